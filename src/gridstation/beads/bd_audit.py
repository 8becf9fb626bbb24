"""bd's audit file: a line of JSON for some of its writes. Not every bd keeps one, so it proves only what it holds."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from gridstation.beads.model import epoch


class _AuditLine(Struct):
    issue_id: str
    created_at: str
    extra: dict[str, object]


def closings(path: Path) -> dict[str, float]:
    """Return the time at which each bead was last closed, by id."""
    try:
        lines = path.read_bytes().split(b"\n")
    except OSError:
        return {}
    latest: dict[str, float] = {}
    for line in lines:
        if b'"closed"' not in line:
            continue
        with suppress(ValueError, msgspec.DecodeError):
            entry = msgspec.json.decode(line, type=_AuditLine)
            if (entry.extra.get("field"), entry.extra.get("new_value")) == ("status", "closed"):
                latest[entry.issue_id] = max(epoch(entry.created_at), latest.get(entry.issue_id, 0))
    return latest
