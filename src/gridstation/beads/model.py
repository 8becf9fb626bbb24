"""The bead, in bd's record shape."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import one_line

Record = dict[str, Any]
"""A bead as bd writes it, unknown keys included. Stores keep records, so that nothing is lost."""

MAX_TITLE_BYTES = 500
MAX_RECORD_BYTES = 4_000_000

BUILT_IN_TYPES = ("task", "bug", "feature", "chore", "epic", "decision", "spike", "story", "milestone")
DRIVEABLE_TYPES = ("task", "bug", "feature", "chore")
"""The types that a station builds."""
BUILT_IN_STATUSES = ("open", "in_progress", "blocked", "deferred", "closed", "pinned", "hooked")
BLOCKS = "blocks"
PARENT_CHILD = "parent-child"
WAITS_FOR = "waits-for"
HARD_BLOCKS = frozenset({BLOCKS, "conditional-blocks"})
BLOCKING_EDGES = HARD_BLOCKS | {PARENT_CHILD, WAITS_FOR}
INERT_EDGES = (
    *("related", "relates-to", "discovered-from", "replies-to", "duplicates", "supersedes", "tracks", "until"),
    *("caused-by", "validates", "delegated-from", "authored-by", "assigned-to", "approved-by", "attests"),
)


class Edge(Struct, frozen=True, gc=False):
    """A dependency. It points from the bead that waits, or the child, to the blocker or parent."""

    depends_on_id: str
    type: str = BLOCKS
    metadata: Any = None


class Bead(Struct, frozen=True, gc=False):
    """The fields of a record that the station reads."""

    id: str
    title: str
    status: str = "open"
    priority: int = 2
    issue_type: str = "task"
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    notes: str = ""
    assignee: str = ""
    close_reason: str = ""
    created_at: str = ""
    updated_at: str = ""
    defer_until: str = ""
    pinned: bool = False
    ephemeral: bool = False
    labels: tuple[str, ...] = ()
    dependencies: tuple[Edge, ...] = ()
    metadata: Any = None
    # Read only to tell that they changed, so any value will do.
    spec_id: Any = None
    owner: Any = None
    estimated_minutes: Any = None
    created_by: Any = None
    started_at: Any = None
    closed_at: Any = None
    closed_by_session: Any = None
    due_at: Any = None
    external_ref: Any = None
    source_system: Any = None
    comment_count: Any = 0

    @property
    def closed(self) -> bool:
        return self.status == "closed"

    def meta(self, key: str) -> Any:
        """Return one metadata value, or None. bd allows any JSON value as the metadata, so there may be no keys."""
        return self.metadata.get(key) if isinstance(self.metadata, dict) else None


def to_bead(record: Record) -> Bead:
    return msgspec.convert(record, Bead)


def encode_checked(record: Record) -> bytes:
    """Return the record as JSON. Raise GridError if it is not within the limits of a store."""
    try:
        encoded = msgspec.json.encode(record)
    except UnicodeError as error:
        raise GridError("The bead's text is not valid UTF-8.", "Convert it to UTF-8 and try again.") from error
    if len(encoded) > MAX_RECORD_BYTES:
        raise GridError(
            f'The bead "{one_line(record["title"], 40)}" is larger than {MAX_RECORD_BYTES:,} bytes.',
            "Put the long text in a file in the repository, and name that file in the bead.",
        )
    return encoded


def timestamp(moment: float) -> str:
    """Format seconds since 1970 as one of bd's times."""
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def epoch(text: str) -> float:
    """Return seconds since 1970 for one of bd's times, or minus infinity for a missing or unreadable one."""
    if not text:
        return float("-inf")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return float("-inf")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
