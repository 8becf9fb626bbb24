"""The work store that needs nothing installed: bd's records in one SQLite file."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

from gridstation.base.backups import Backups
from gridstation.base.database import Database
from gridstation.beads import fulltext
from gridstation.beads.edits import Edit, check_edit, check_new, edited
from gridstation.beads.graph import PROVIDES, Graph, StoreSnapshot
from gridstation.beads.importing import ImportReport, plan_import
from gridstation.beads.model import (
    BLOCKING_EDGES,
    PARENT_CHILD,
    WAITS_FOR,
    Bead,
    Record,
    encode_checked,
    timestamp,
    to_bead,
)
from gridstation.beads.store import OpenBeads

MIGRATIONS = (
    f"""
    -- `version` rises with every write, so a reader can ask for what changed since it last looked.
    CREATE TABLE beads (id TEXT PRIMARY KEY, version INTEGER NOT NULL, record TEXT NOT NULL);
    CREATE INDEX beads_by_version ON beads (version);
    -- Derived from the records: a child under its parent's id, a provider under its label.
    CREATE TABLE lookups (bead TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (bead, kind, key));
    CREATE INDEX lookups_by_key ON lookups (kind, key);
    {fulltext.SCHEMA}
    """,
)

_VERSION = "SELECT max(version) FROM beads"
_AMONG = "IN (SELECT value FROM json_each(?))"
# The search table has each bead's status, in rows far smaller than the records.
_UNCLOSED = "documents CROSS JOIN beads USING (id) WHERE status != 'closed' ORDER BY number"
_NAMED = f"beads WHERE id {_AMONG}"
_PROVIDERS = "beads WHERE id IN (SELECT bead FROM lookups WHERE kind = 'label')"
_CHILDREN = f"beads WHERE id IN (SELECT bead FROM lookups WHERE kind = 'parent' AND key {_AMONG})"
_IMPORTED_AT_ONCE = 1000
_decode_bead = msgspec.json.Decoder(Bead).decode
_decode_record = msgspec.json.Decoder(Record).decode


class EmbeddedStore:
    """The `WorkStore` in SQLite. It is also its own `Graph`."""

    poll_seconds = None

    def __init__(self, path: Path, prefix: str, backups: Path | None = None) -> None:
        self.touched = (path, path.with_name(f"{path.name}-wal"))
        kept = Backups(backups / f"store-{path.stem}", _VERSION) if backups else None
        self.database = Database(path, MIGRATIONS, label="work store", backups=kept)
        self._prefix = prefix
        self._last_snapshot: Callable[[], StoreSnapshot | None] = lambda: None
        self._last_version = 0
        self._refreshing = threading.Lock()

    def version(self) -> int:
        return self.database.value(_VERSION) or 0

    def snapshot(self) -> StoreSnapshot:
        """Return every bead. While someone holds the last snapshot, only what has changed since is read."""
        with self._refreshing:
            last = self._last_snapshot()
            since = self._last_version if last else 0
            rows = self.database.query("SELECT version, record FROM beads WHERE version > ?", since)
            if last and not rows:
                return last
            changed = {bead.id: bead for bead in (_decode_bead(record) for _, record in rows)}
            snapshot = StoreSnapshot({**last.beads, **changed} if last else changed)
            self._last_snapshot = weakref.ref(snapshot)
            self._last_version = max((version for version, _ in rows), default=0)
            return snapshot

    def snapshot_around(
        self, ids: Collection[str], *, unclosed_too: bool = False, whole_up_to: int = 0
    ) -> StoreSnapshot:
        # No bead is ever deleted, so the last rowid counts them.
        if (self.database.value("SELECT max(rowid) FROM beads") or 0) <= whole_up_to:
            return self.snapshot()
        beads: dict[str, Bead] = {}

        def read(source: str, *values: object) -> list[Bead]:
            found = self.database.values(_decode_bead, f"SELECT CAST(record AS BLOB) FROM {source}", *values)
            beads.update({bead.id: bead for bead in found})
            return found

        def read_named(names: Set[str]) -> list[Bead]:
            read(_NAMED, _as_list(names - beads.keys()))
            return [beads[name] for name in names if name in beads]

        with self.database.one_view():
            if unclosed_too:
                # Few closed beads bear on whether these are ready: a deferred parent, and an awaited child.
                unclosed = read(_UNCLOSED)
                parent_ids = _targets(unclosed, [PARENT_CHILD]) - beads.keys()
                read(f"{_NAMED} AND instr(record, 'defer_until')", _as_list(parent_ids))
                read(_CHILDREN, _as_list(_targets(unclosed, [WAITS_FOR])))
            read(_PROVIDERS)
            lineage = read_named(set(ids))
            followed: set[str] = set()
            while lineage:
                followed.update([bead.id for bead in lineage])
                read_named(_targets(lineage, BLOCKING_EDGES))
                read(_CHILDREN, _as_list(_targets(lineage, [WAITS_FOR])))
                parents = read_named(_targets(lineage, [PARENT_CHILD]) - followed)
                lineage = [parent for parent in parents if not parent.closed]
        return StoreSnapshot(beads, is_whole=False)

    def catch_up(self, held: StoreSnapshot, since: float, around: Collection[str] = ()) -> StoreSnapshot:
        return self.snapshot()

    def closed_since(self, bead_id: str, moment: float) -> bool:
        return False  # No other tool writes here.

    def graph(self) -> Graph:
        return self

    def get(self, bead_id: str) -> Bead | None:
        text = self._text(bead_id)
        return None if text is None else _decode_bead(text)

    def children(self, bead_id: str) -> Sequence[Bead]:
        return self._look_up("parent", bead_id)

    def provides(self, export: str) -> bool:
        return any(bead.closed for bead in self._look_up("label", PROVIDES + export))

    def record(self, bead_id: str, *, patience: float | None = None) -> Record | None:
        text = self._text(bead_id)
        return None if text is None else _decode_record(text)

    def records(self, ids: Collection[str] | None = None) -> list[Record]:
        if ids is None:
            rows = self.database.query("SELECT record FROM beads ORDER BY rowid")
        else:
            rows = self.database.query(f"SELECT record FROM beads WHERE id {_AMONG} ORDER BY rowid", _as_list(ids))
        return [_decode_record(text) for (text,) in rows]

    def open_beads(self, leaving_out: Collection[str], most: int) -> OpenBeads:
        others = f"FROM documents WHERE status = 'open' AND type IS NOT 'epic' AND id NOT {_AMONG}"
        left_out = _as_list(leaving_out)
        rows = self.database.query(f"SELECT id {others} ORDER BY number LIMIT ?", left_out, most)
        total = self.database.value(f"SELECT count(*) {others}", left_out)
        return OpenBeads(total, exact=True, ids=[bead_id for (bead_id,) in rows])

    def export(self) -> list[Record]:
        return self.records()

    @contextmanager
    def full_text(self) -> Iterator[fulltext.FullText | None]:
        def load(bead_id: str) -> fulltext.Document:
            assert query
            [(text,)] = query("SELECT record FROM beads WHERE id = ?", bead_id)
            return fulltext.document_of(_decode_record(text))

        with self.database.reading() as query:
            yield fulltext.FullText(query, load) if query else None

    def create(self, edit: Edit, actor: str) -> Bead:
        at = timestamp(time.time())
        blank = {"title": "", "status": "open", "priority": 2, "issue_type": "task", "created_at": at}
        # Checked before the transaction too, so that a refused first bead creates no file.
        check_new(self, edit)
        with self.database.transaction() as connection:
            bead_id = self._new_id()
            check_edit(self, bead_id, edit)
            record = edited({"id": bead_id, **blank, "created_by": actor}, edit, actor=actor, at=at)
            return self._put(connection, [record])[0]

    def update(self, bead_id: str, edit: Edit, actor: str, *, if_status: str | None = None) -> Bead | None:
        with self.database.transaction() as connection:
            record = self.record(bead_id)
            if record is None or if_status not in (None, to_bead(record).status):
                return None
            check_edit(self, bead_id, edit)
            record = edited(record, edit, actor=actor, at=timestamp(time.time()))
            return self._put(connection, [record])[0]

    def import_records(self, records: Iterable[Record]) -> ImportReport:
        report, rest = ImportReport(), iter(records)
        with self.database.transaction() as connection:
            while batch := list(islice(rest, _IMPORTED_AT_ONCE)):
                self._put(connection, plan_import(report, batch, self.records([record["id"] for record in batch])))
        return report

    def _text(self, bead_id: str) -> str | None:
        text: str | None = self.database.value("SELECT record FROM beads WHERE id = ?", bead_id)
        return text

    def _look_up(self, kind: str, key: str) -> list[Bead]:
        sql = "SELECT record FROM lookups JOIN beads ON id = bead WHERE kind = ? AND key = ?"
        return [_decode_bead(text) for (text,) in self.database.query(sql, kind, key)]

    def _put(self, connection: sqlite3.Connection, records: Sequence[Record]) -> list[Bead]:
        version = self.version() + 1
        beads = [self._put_one(connection, record, version) for record in records]
        fulltext.put(connection, map(fulltext.document_of, records))
        return beads

    def _put_one(self, connection: sqlite3.Connection, record: Record, version: int) -> Bead:
        bead = to_bead(record)
        connection.execute(
            "INSERT INTO beads VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET version = excluded.version, record = excluded.record",
            (bead.id, version, encode_checked(record).decode()),
        )
        keys = [("parent", edge.depends_on_id) for edge in bead.dependencies if edge.type == PARENT_CHILD]
        keys += [("label", label) for label in bead.labels if label.startswith(PROVIDES)]
        connection.execute("DELETE FROM lookups WHERE bead = ?", (bead.id,))
        connection.executemany("INSERT OR IGNORE INTO lookups VALUES (?, ?, ?)", [(bead.id, *key) for key in keys])
        return bead

    def _new_id(self) -> str:
        """Return an unused `prefix-hash`, as in bd. The hash starts with a digit so that it never reads as a word."""
        import random
        import string

        count = self.database.value("SELECT count(*) FROM beads")
        length = 3
        while 10 * 36 ** (length - 1) < 50 * count:
            length += 1
        while True:
            rest = random.choices(string.digits + string.ascii_lowercase, k=length - 1)
            bead_id = f"{self._prefix}-{random.choice(string.digits)}{''.join(rest)}"
            if self._text(bead_id) is None:
                return bead_id


def _targets(beads: Iterable[Bead], edge_types: Collection[str]) -> set[str]:
    """Return the ids that the beads' edges of those types point at."""
    return {edge.depends_on_id for bead in beads for edge in bead.dependencies if edge.type in edge_types}


def _as_list(names: Iterable[str]) -> str:
    """Return the parameter for `_AMONG`. A statement may have only so many of its own."""
    return msgspec.json.encode(list(names)).decode()
