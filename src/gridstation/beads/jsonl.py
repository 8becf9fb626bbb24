"""Reads a backlog in any form that bd or br has written it, and writes one in bd's JSONL."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from gridstation.base.errors import GridError
from gridstation.base.text import decode_file, one_line
from gridstation.beads.bd_output import is_partial, unwrapped
from gridstation.beads.importing import is_newer
from gridstation.beads.model import BUILT_IN_STATUSES, Record, encode_checked, epoch, to_bead

MAX_FILE_BYTES = 1_000_000_000
_REMEDY = "Nothing was imported. Correct that line and import the file again."
_ID = re.compile(r"[^\s\x00-\x1f\x7f]{1,255}")
# What may stand between values: files that were joined keep their byte order marks, and DOS ends one with Ctrl-Z.
_GAP = re.compile(r"[\s\ufeff\x1a]*")


class Backlog(NamedTuple):
    records: list[Record]
    skipped: dict[str, int]
    """By kind, the entries that hold no bead."""


def read_backlog(data: bytes) -> Backlog:
    """Return every bead in the file, and of one that is there twice the newer. One bad line refuses them all."""
    records: dict[str, Record] = {}
    skipped: Counter[str] = Counter()
    for place, value in _entries(_text(data)):
        try:
            record = _as_record(value)
        except (msgspec.ValidationError, GridError) as error:
            problem = error.problem if isinstance(error, GridError) else f"{error}."
            raise GridError(f"The backlog has no valid bead at {place}: {problem}", _REMEDY) from error
        if isinstance(record, str):
            skipped[record] += 1
        elif earlier := records.get(record["id"]):
            skipped["duplicate"] += 1
            records[record["id"]] = earlier if is_newer(earlier, record) else record
        else:
            records[record["id"]] = record
    return Backlog(list(records.values()), dict(skipped))


def write_backlog(records: Iterable[Record]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def _text(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise GridError(f"The backlog is larger than {MAX_FILE_BYTES:,} bytes.", "Split it, and import the parts.")
    try:
        text = decode_file(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GridError(f"The backlog is not valid text at line {line}.", _REMEDY) from error
    # Not splitlines(): JSON strings may hold Unicode's other line separators.
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def _entries(text: str) -> Iterator[tuple[str, Any]]:
    """Yield each entry of the backlog, with the words that say where it is."""
    for line, value in _values(text):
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


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with the line that it starts on. One may span lines, as when jq has indented it."""
    decoder = json.JSONDecoder(parse_constant=_refuse_constant)
    position = 0
    line = 1
    while (start := _past_gap(text, position)) < len(text):
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _syntax_error(text, start, line, error) from error
        except (RecursionError, ValueError) as error:
            raise GridError(f"The backlog cannot be read at line {line}: {error}.", _REMEDY) from error
        yield line, value
        line += text.count("\n", start, position)


def _past_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _syntax_error(text: str, start: int, line: int, error: json.JSONDecodeError) -> GridError:
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>"), error.pos):
        remedy = "Nothing was imported. Delete the marker lines: of a bead that is there twice, the newer is kept."
        return GridError(f"The backlog has an unresolved merge conflict at line {error.lineno}.", remedy)
    if error.lineno > line and (error.colno == 1 or text.startswith('{"', start)):
        # The parser reads on past a line that was cut short, and would blame the next.
        return GridError(f"The backlog is not valid JSON at line {line}: it ends too soon.", _REMEDY)
    cause = "a string is not closed" if text.startswith("\n", error.pos) else error.msg.removesuffix(" at")
    return GridError(f"The backlog is not valid JSON at line {error.lineno}, column {error.colno}: {cause}.", _REMEDY)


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
