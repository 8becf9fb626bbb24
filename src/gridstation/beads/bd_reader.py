"""Reads a bd store with `bd list` alone: `show` writes a file and guesses at ids, and `ready` ignores some edges."""

import time
from collections.abc import Collection, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import msgspec

from gridstation.base.errors import GridError
from gridstation.beads import fulltext
from gridstation.beads.bd_audit import closings
from gridstation.beads.bd_edits import label_arguments
from gridstation.beads.bd_output import BadAnswer, answer_of, check_success, records_of
from gridstation.beads.bd_program import Bd
from gridstation.beads.graph import PROVIDES, Graph, StoreSnapshot, ancestors_and_blockers
from gridstation.beads.jsonl import read_backlog
from gridstation.beads.model import BLOCKING_EDGES, Bead, Record, timestamp, to_bead
from gridstation.beads.store import OpenBeads, open_among
from gridstation.runtime.programs import Completed

LAST_TOUCHED = "last-touched"
AUDIT_FILE = "interactions.jsonl"
TOUCHED_FILES = (LAST_TOUCHED, AUDIT_FILE, "issues.jsonl")
_HIDDEN_BEADS = ("--include-infra", "--include-gates", "--include-templates", "--include-ephemeral")
_MOST_IDS = 200
_MOST_LOOKUPS = 5
_MOST_OPEN = 20
_CACHE_SECONDS = 1
# bd stamps a write, to the second, some time before others can see it.
_SLACK_SECONDS = 3


class BdReader:
    """The `WorkReader` of bd.

    bd marks only some writes, so grid touches `stamp` after each of its own. It touches a second file after a write
    that `updated_at` does not show: edges, labels and imports.
    """

    def __init__(self, bd: Bd, stamp: Path, poll_seconds: float) -> None:
        self.touched = (stamp, *(bd.folder / name for name in TOUCHED_FILES))
        self.poll_seconds = poll_seconds
        self._bd = bd
        self._stamp = stamp
        self._relinked = stamp.with_suffix(".relinked")
        self._cache: dict[Hashable, tuple[float, list[Record] | GridError]] = {}
        self._closings: tuple[int | None, dict[str, float]] = None, {}

    def version(self) -> Hashable:
        return tuple(map(_changed_at, self.touched))

    def snapshot(self) -> StoreSnapshot:
        return StoreSnapshot(_beads(self._list_and_cache((), None)))

    def snapshot_around(
        self, ids: Collection[str], *, unclosed_too: bool = False, whole_up_to: int = 0
    ) -> StoreSnapshot:
        return self.snapshot()

    def catch_up(self, held: StoreSnapshot, since: float, around: Collection[str] = ()) -> StoreSnapshot:
        """Update `held` with just the beads that have a new `updated_at`, since bd takes 1 to 2 ms to list each."""
        recent = self._bd.supported_flags("list", f"--updated-after={timestamp(int(since - _SLACK_SECONDS))}")
        if not recent or (_changed_at(self._relinked) or 0) / 1e9 > since - _SLACK_SECONDS:
            return self.snapshot()
        beads = _beads(self._list(*recent))
        # A label or an edge leaves `updated_at` as it was. bd names the last bead that it touched, for some of them.
        to_reread = ancestors_and_blockers(held, around)
        with suppress(OSError):
            to_reread.add((self._bd.folder / LAST_TOUCHED).read_text(errors="replace").strip())
        to_reread -= {"", *beads}
        if to_reread:
            beads |= _beads(self._list(*_by_id(to_reread)))
        deleted = to_reread - beads.keys()
        return StoreSnapshot({key: bead for key, bead in {**held.beads, **beads}.items() if key not in deleted})

    def closed_since(self, bead_id: str, moment: float) -> bool:
        """Return whether bd's audit file notes a closing after `moment`. A reopened bead shows no trace of one."""
        path = self._bd.folder / AUDIT_FILE
        changed_at = _changed_at(path)
        if changed_at != self._closings[0]:
            self._closings = changed_at, closings(path)
        # Another clone's clock may be ahead, and a closing still to come would defeat every new approval.
        return moment < self._closings[1].get(bead_id, 0) <= time.time()

    def graph(self) -> Graph:
        self._list_cached("--limit=1")  # A store that is down fails here, not half way through the caller's walk.
        return FetchedGraph(self)

    def open_beads(self, leaving_out: Collection[str], most: int) -> OpenBeads:
        limit = len(leaving_out) + _MOST_OPEN
        records = self._list_cached("--status=open", f"--limit={limit}")
        return open_among(map(to_bead, records), leaving_out, most)._replace(exact=len(records) < limit)

    def get(self, bead_id: str) -> Bead | None:
        record = self.record(bead_id)
        return to_bead(record) if record else None

    def record(self, bead_id: str, *, patience: float | None = None) -> Record | None:
        return _with_id(bead_id, self._list_cached(*_by_id([bead_id]), patience=patience))

    def records(self, ids: Collection[str] | None = None) -> list[Record]:
        if ids is None:
            return self._list()
        wanted = set(ids)
        if not wanted:
            return []
        return [record for record in self._list_cached(*_by_id(wanted)) if record["id"] in wanted]

    def labelled(self, label: str) -> list[Record]:
        records = self._list_cached(*label_arguments("--label", (label,)))
        return [record for record in records if label in record.get("labels", ())]

    def export(self) -> list[Record]:
        records = self._list()
        commented = [record for record in records if record.get("comment_count")]
        exported = self._exported_comments() if len(commented) > 1 else {}
        for record in commented:
            arguments = ["--json", "--readonly", "--", record["id"]]
            record["comments"] = exported.get(record["id"]) or self._bd.call("comments", arguments, answer_of)
        return records

    def full_text(self) -> AbstractContextManager[fulltext.FullText | None]:
        if not self._bd.folder.exists():
            return nullcontext()
        return fulltext.in_memory(map(fulltext.document_of, self._list()))

    def prefix(self) -> str:
        answer = self._bd.call("config get", ["--json", "--readonly", "issue_prefix"], answer_of)
        return str(answer.get("value", "")) if isinstance(answer, dict) else ""

    def _exported_comments(self) -> dict[str, object]:
        """Return every bead's comments by id, from one call where that works.

        An older bd's export has no comments, and a proxied bd has no export.
        """
        with suppress(GridError):
            records = self._bd.call("export", ["--all", "--readonly"], _exported)
            return {record["id"]: record.get("comments") for record in records}
        return {}

    def _read_fresh(self, bead_id: str) -> Record | None:
        return _with_id(bead_id, self._list(*_by_id([bead_id])))

    def _list(self, *filters: str, patience: float | None = None) -> list[Record]:
        hidden = self._bd.supported_flags("list", *_HIDDEN_BEADS, timeout=patience)
        arguments = ["--json", "--readonly", "--all", "--limit=0", *hidden, *filters]
        return self._bd.call("list", arguments, _valid_records, timeout=patience)

    def _list_cached(self, *filters: str, patience: float | None = None) -> list[Record]:
        """List beads, reusing an answer or an error from the last second.

        A verb asks the same thing several times over, and must not wait out a hung bd for each.
        """
        until, answer = self._cache.get((self.version(), filters, patience), (0, []))
        if time.monotonic() >= until:
            return self._list_and_cache(filters, patience)
        if isinstance(answer, GridError):
            raise answer
        return answer

    def _list_and_cache(self, filters: tuple[str, ...], patience: float | None) -> list[Record]:
        now = time.monotonic()
        key = (self.version(), filters, patience)
        self._cache = {asked: kept for asked, kept in list(self._cache.items()) if now < kept[0]}
        try:
            records = self._list(*filters, patience=patience)
        except GridError as error:
            self._cache[key] = time.monotonic() + _CACHE_SECONDS, error
            raise
        self._cache[key] = time.monotonic() + _CACHE_SECONDS, records
        return records


class FetchedGraph:
    """A `Graph` that fetches beads a layer of edges at a time, and the whole store once that would be quicker."""

    def __init__(self, store: BdReader, *known: Bead) -> None:
        self._store = store
        self._known: dict[str, Bead | None] = {bead.id: bead for bead in known}
        self._lookups = 0
        self._whole: StoreSnapshot | None = None

    def get(self, bead_id: str) -> Bead | None:
        if bead_id not in self._known:
            if self._whole or self._lookups >= _MOST_LOOKUPS:
                return self._snapshot().get(bead_id)
            edges = (edge for bead in self._known.values() if bead for edge in bead.dependencies)
            ids = {bead_id, *(edge.depends_on_id for edge in edges if edge.type in BLOCKING_EDGES)} - self._known.keys()
            self._known |= dict.fromkeys(ids) | _beads(self._store.records(ids))
            self._lookups += 1
        return self._known[bead_id]

    def children(self, bead_id: str) -> Sequence[Bead]:
        return self._snapshot().children(bead_id)

    def provides(self, export: str) -> bool:
        return any(to_bead(record).closed for record in self._store.labelled(PROVIDES + export))

    def _snapshot(self) -> StoreSnapshot:
        self._whole = self._whole or self._store.snapshot()
        return self._whole


def _beads(records: list[Record]) -> dict[str, Bead]:
    return {record["id"]: to_bead(record) for record in records}


def _by_id(ids: Collection[str]) -> list[str]:
    """Return the filter for these ids. It is empty, and so lists every bead, if they are too many or unusual."""
    fits = len(ids) <= _MOST_IDS and all(
        0 < len(bead_id) <= 255 and "," not in bead_id and bead_id.isprintable() for bead_id in ids
    )
    return [f"--id={','.join(sorted(ids))}"] if fits else []


def _with_id(bead_id: str, records: list[Record]) -> Record | None:
    return next((record for record in records if record["id"] == bead_id), None)


def _valid_records(done: Completed) -> list[Record]:
    records = records_of(done)
    try:
        msgspec.convert(records, list[Bead])
    except msgspec.ValidationError as error:
        raise BadAnswer(f"printed a bead that cannot be read ({error})") from error
    return records


def _exported(done: Completed) -> list[Record]:
    check_success(done)
    return read_backlog(done.stdout)


def _changed_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
