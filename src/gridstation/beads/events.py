"""What changed between two snapshots of a store, as values. Their JSON is the form that other programs read."""

from collections.abc import Set

from msgspec import Struct

from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import Bead


class BeadSummary(Struct, frozen=True, rename="camel"):
    id: str
    title: str
    status: str
    issue_type: str
    priority: int


class _Event(Struct, frozen=True, rename="camel", tag=lambda name: name[0].lower() + name[1:]):
    pass


class SnapshotInitialized(_Event, frozen=True):
    bead_count: int
    ready_count: int


class BeadCreated(_Event, frozen=True):
    bead: BeadSummary


class BeadClosed(_Event, frozen=True):
    id: str
    status: str


class BeadReopened(_Event, frozen=True):
    id: str
    status: str


class BeadUpdated(_Event, frozen=True):
    id: str
    changed_fields: list[str]


class BeadDeleted(_Event, frozen=True):
    id: str


class DependencyAdded(_Event, frozen=True):
    issue_id: str
    depends_on_id: str
    dep_type: str


class DependencyRemoved(_Event, frozen=True):
    issue_id: str
    depends_on_id: str
    dep_type: str


class ReadySetChanged(_Event, frozen=True):
    entered: list[str]
    exited: list[str]


GraphEvent = (
    SnapshotInitialized
    | BeadCreated
    | BeadClosed
    | BeadReopened
    | BeadUpdated
    | BeadDeleted
    | DependencyAdded
    | DependencyRemoved
    | ReadySetChanged
)

_FIELD_NAMES = {
    name: name.split("_")[0] + "".join(map(str.title, name.split("_")[1:]))
    for name in Bead.__struct_fields__
    if name != "dependencies"
}


def summary_of(bead: Bead) -> BeadSummary:
    return BeadSummary(bead.id, bead.title, bead.status, bead.issue_type, bead.priority)


def changes(before: StoreSnapshot, after: StoreSnapshot, was_ready: Set[str], is_ready: Set[str]) -> list[GraphEvent]:
    """Return the events that lead from `before` to `after`, in the order of `GraphEvent` and then by id.

    A closing or reopening stands for that bead's update too.
    """
    old, new = before.beads, after.beads
    created = sorted(new.keys() - old.keys())
    deleted = sorted(old.keys() - new.keys())
    # Snapshots share most of their beads, and identity is far quicker to test than equality.
    differing = sorted(key for key, bead in new.items() if old.get(key, bead) is not bead and old[key] != bead)
    pairs = [(old[key], new[key]) for key in differing]
    updated = [(now, _changed_fields(was, now)) for was, now in pairs if was.closed == now.closed]
    old_edges = _edges(before, differing + deleted)
    new_edges = _edges(after, differing + created)
    events: list[GraphEvent] = [
        *(BeadCreated(summary_of(new[key])) for key in created),
        *(BeadClosed(now.id, now.status) for was, now in pairs if now.closed and not was.closed),
        *(BeadReopened(now.id, now.status) for was, now in pairs if was.closed and not now.closed),
        *(BeadUpdated(now.id, names) for now, names in updated if names),
        *map(BeadDeleted, deleted),
        *(DependencyAdded(*edge) for edge in sorted(new_edges - old_edges)),
        *(DependencyRemoved(*edge) for edge in sorted(old_edges - new_edges)),
    ]
    if is_ready != was_ready:
        events.append(ReadySetChanged(entered=sorted(is_ready - was_ready), exited=sorted(was_ready - is_ready)))
    return events


def _changed_fields(was: Bead, now: Bead) -> list[str]:
    differing = {shown for name, shown in _FIELD_NAMES.items() if getattr(was, name) != getattr(now, name)}
    if set(was.labels) == set(now.labels):
        differing.discard("labels")
    return sorted(differing)


def _edges(snapshot: StoreSnapshot, ids: list[str]) -> set[tuple[str, str, str]]:
    return {(key, edge.depends_on_id, edge.type) for key in ids for edge in snapshot.beads[key].dependencies}
