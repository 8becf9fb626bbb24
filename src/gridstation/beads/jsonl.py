"""Reads a backlog in any form that bd or br has written it, and writes one in bd's JSONL."""

import io
import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, BinaryIO

import msgspec

from gridstation.base.errors import GridError
from gridstation.base.text import encoding_of, one_line
from gridstation.beads.bd_output import is_partial, unwrapped
from gridstation.beads.model import BUILT_IN_STATUSES, Record, encode_checked, epoch, to_bead

MAX_FILE_BYTES = 1_000_000_000
_REMEDY = "Nothing was imported. Correct that line and import the file again."
_ID = re.compile(r"[^\s\x00-\x1f\x7f]{1,255}")
# What may stand between values: files that were joined keep their byte order marks, and DOS ends one with Ctrl-Z.
_GAP = re.compile(r"[\s\ufeff\x1a]*")
_UNDECODED = re.compile("[\udc80-\udcff]")
_KEEP_NEWER = """INSERT INTO beads VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET updated_at = excluded.updated_at, record = excluded.record WHERE excluded.updated_at >= updated_at"""


class Backlog:
    """The beads of a file, and of one that is there twice the newer. One bad line refuses them all.

    They wait in a temporary database, so that a large file needs little memory. Close it after use.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.skipped: Counter[str] = Counter()
        """By kind, the entries that hold no bead."""
        self._staged = sqlite3.connect("")
        try:
            self._staged.execute("CREATE TABLE beads (id TEXT PRIMARY KEY, updated_at REAL, record BLOB)")
            self._stage(file)
        except sqlite3.Error as error:
            self.close()
            remedy = "Nothing was imported. Free some space in the temporary folder, or name another in TMPDIR."
            raise GridError(f"The backlog could not be set aside for the import: {error}.", remedy) from error
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[Record]:
        return (msgspec.json.decode(record) for (record,) in self._staged.execute("SELECT record FROM beads"))

    def ids(self) -> Iterator[str]:
        return (bead_id for (bead_id,) in self._staged.execute("SELECT id FROM beads ORDER BY rowid"))

    def close(self) -> None:
        self._staged.close()

    def _stage(self, file: BinaryIO) -> None:
        count = 0
        for entry in _records(file):
            if isinstance(entry, str):
                self.skipped[entry] += 1
                continue
            count += 1
            self._staged.execute(_KEEP_NEWER, (entry["id"], epoch(entry.get("updated_at", "")), encode_checked(entry)))
        if duplicates := count - self._staged.execute("SELECT count(*) FROM beads").fetchone()[0]:
            self.skipped["duplicate"] = duplicates


def read_backlog(data: bytes) -> list[Record]:
    with closing(Backlog(io.BytesIO(data))) as backlog:
        return list(backlog)


def write_backlog(records: Iterable[Record]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def _records(file: BinaryIO) -> Iterator[Record | str]:
    """Yield each entry as a record, or as the name of the kind of thing that it holds instead."""
    for place, value in _entries(file):
        try:
            yield _as_record(value)
        except (msgspec.ValidationError, GridError) as error:
            problem = error.problem if isinstance(error, GridError) else f"{error}."
            raise GridError(f"The backlog has no valid bead at {place}: {problem}", _REMEDY) from error


def _lines(file: BinaryIO) -> Iterator[str]:
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise GridError(f"The backlog is larger than {MAX_FILE_BYTES:,} bytes.", "Split it, and import the parts.")
    file.seek(0)
    encoding = encoding_of(file)
    file.seek(0)
    try:
        with io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="") as text:
            # A line that ends in two carriage returns is one line.
            for number, line in enumerate((line for line in text if line != "\r"), 1):
                if _UNDECODED.search(line):
                    raise GridError(f"The backlog is not valid text at line {number}.", _REMEDY)
                yield line.rstrip("\r\n") + "\n"
    except UnicodeDecodeError as error:
        raise GridError(f"The backlog is not valid {encoding.upper()}.", _REMEDY) from error


def _entries(file: BinaryIO) -> Iterator[tuple[str, Any]]:
    """Yield each entry of the backlog, with the words that say where it is."""
    for line, value in _values(_lines(file)):
        if is_partial(value):
            raise GridError(
                f"The listing at line {line} says that it holds only some of the beads.",
                "Nothing was imported. List them all with: bd list --all --limit 0 --json",
            )
        payload = unwrapped(value)
        if isinstance(payload, list):
            for number, entry in enumerate(payload, 1):
                yield f"entry {number} of the list at line {line}", entry
        elif not (isinstance(value, dict) and value.keys() == {"_schema"}):
            yield f"line {line}", payload


def _values(lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with the line that it starts on. One may span lines, as when jq has indented it."""
    decoder = json.JSONDecoder(parse_constant=_refuse_constant)
    text, position, line = "", 0, 1
    while True:
        start = _past_gap(text, position)
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # Twice as many lines each time, so that a long value is not parsed once for each of them.
            more = "".join(islice(lines, text.count("\n", start) + 1)) if error.pos == len(text) else ""
            if more:
                text, position = text[start:] + more, 0
                continue
            if start == len(text):
                return
            raise _syntax_error(text, start, line, error) from error
        except (RecursionError, ValueError) as error:
            raise GridError(f"The backlog cannot be read at line {line}: {error}.", _REMEDY) from error
        yield line, value
        line += text.count("\n", start, position)


def _past_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _syntax_error(text: str, start: int, line: int, error: json.JSONDecodeError) -> GridError:
    at_line = line + text.count("\n", start, error.pos)
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>"), error.pos):
        remedy = "Nothing was imported. Delete the marker lines: of a bead that is there twice, the newer is kept."
        return GridError(f"The backlog has an unresolved merge conflict at line {at_line}.", remedy)
    if at_line > line and (error.colno == 1 or text.startswith('{"', start)):
        # The parser reads on past a line that was cut short, and would blame the next.
        return GridError(f"The backlog is not valid JSON at line {line}: it ends too soon.", _REMEDY)
    cause = "a string is not closed" if text.startswith("\n", error.pos) else error.msg.removesuffix(" at")
    return GridError(f"The backlog is not valid JSON at line {at_line}, column {error.colno}: {cause}.", _REMEDY)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _as_record(value: Any) -> Record | str:
    """Return the entry as a bead's record, or the name of the kind of thing that it holds instead."""
    if not isinstance(value, dict):
        raise GridError("It is not a JSON object.")
    if value.get("status") == "tombstone":
        return "tombstone"
    kind = value.get("_type") or "issue"
    if kind != "issue" and not value.keys() >= {"id", "title"}:
        return str(kind)
    record = {key: field for key, field in value.items() if field is not None}
    for key, default in {"status": "open", "issue_type": "task"}.items():
        record[key] = record.get(key) or default
    # Typed by hand, "Closed" would otherwise pass for a custom status, and block for ever.
    status = str(record["status"]).strip().lower()
    if status in BUILT_IN_STATUSES:
        record["status"] = status
    # bd leaves an empty value out, and priority 0 is one. A spreadsheet turns 2 into 2.0 or "2".
    priority = record.setdefault("priority", 0)
    if type(priority) is not int and re.fullmatch(r"[0-4](\.0)?", str(priority)):
        record["priority"] = int(float(priority))
    if record.get("wisp"):
        record["ephemeral"] = True
    edges = record.get("dependencies")
    if isinstance(edges, list):
        record["dependencies"] = [_as_edge(record, edge) for edge in edges]
    bead = to_bead(record)
    if not _ID.fullmatch(bead.id):
        raise GridError("Its id must be 1 to 255 characters, with no space.")
    # The other times only affect the order of beads. An unreadable defer_until would let a deferred bead start.
    if bead.defer_until and epoch(bead.defer_until) == float("-inf"):
        raise GridError(f'Its defer_until, "{one_line(bead.defer_until, 40)}", is not a date such as 2030-01-31.')
    encode_checked(record)
    return record


def _as_edge(record: Record, edge: Any) -> Any:
    """Return an edge in the stored form. `bd show` prints the whole bead at the far end in place of the edge."""
    if isinstance(edge, dict) and "dependency_type" in edge and "depends_on_id" not in edge:
        return {"issue_id": record.get("id"), "depends_on_id": edge.get("id"), "type": edge["dependency_type"]}
    return edge
