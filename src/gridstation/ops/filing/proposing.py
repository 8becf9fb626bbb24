"""Files and edits beads for an agent. It can touch nothing that a person has approved, started or put aside."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.model import PARENT_CHILD, Bead
from gridstation.engine.station import StationParts
from gridstation.ops.calls import Arguments, Caller, InvalidArguments, Name, Note
from gridstation.ops.filing import editing
from gridstation.ops.filing.approve import is_deferred, open_descendants
from gridstation.ops.filing.requirements import FilingRow, filing


class BeadText(Arguments, frozen=True, kw_only=True):
    description: Annotated[Note, Meta(description="What is wanted and why, for one who cannot ask you.")] | None = None
    acceptance: Annotated[Note, Meta(description="What can be checked when it is done.")] | None = None
    design: Note | None = None
    plan: Annotated[Note, Meta(description="A test command of its own. It rarely needs one.")] | None = None
    type: Literal["task", "bug", "feature", "chore", "epic"] | None = None
    priority: Annotated[int, Meta(ge=0, le=4, description="0 is the most urgent.")] | None = None
    blocked_by: Annotated[tuple[Name, ...], Meta(max_length=100, description="Beads that must land first.")] = ()


class NewBead(BeadText, frozen=True, kw_only=True):
    title: Name
    parent: Annotated[Name, Meta(description="The epic that it belongs to.")] | None = None
    substation: Name | None = None


class BeadChanges(BeadText, frozen=True, kw_only=True):
    id: Name
    title: Name | None = None
    not_blocked_by: Annotated[tuple[Name, ...], Meta(max_length=100, description="Blockers to remove.")] = ()

    def __post_init__(self) -> None:
        if editing.edit_from(asdict(self)) == Edit():
            raise InvalidArguments("Give something to change besides `id`")


class ProposedBead(Struct, frozen=True):
    id: str
    title: str
    faults: list[FilingRow]
    """What keeps it from being approved."""


def create(caller: Caller, arguments: NewBead) -> ProposedBead:
    station, edit = caller.grid.station, editing.edit_from(asdict(arguments))
    if arguments.parent:
        _require_unapproved(station, arguments.parent)
    substation = editing.substation_for(station, arguments.substation, edit)
    return _proposed(caller, editing.create(station, substation, edit, caller.actor()))


def update(caller: Caller, arguments: BeadChanges) -> ProposedBead:
    station = caller.grid.station
    _require_unapproved(station, arguments.id)
    for edge in station.locate(arguments.id)[1].dependencies:
        # An epic can close without it, and release approved beads that wait for the whole.
        if edge.type == PARENT_CHILD and edge.depends_on_id in arguments.not_blocked_by:
            raise GridError(f"{arguments.id} belongs to {edge.depends_on_id}, and only a person may take it out.")
    edit = editing.edit_from(asdict(arguments))
    return _proposed(caller, editing.update(station, arguments.id, edit, caller.actor()).bead)


def _require_unapproved(station: StationParts, bead_id: str) -> None:
    """Refuse a bead unless nothing of a person's rests on it. Its edges hold back the beads under it too."""
    substation, bead = station.locate(bead_id)
    status = "deferred" if bead.status == "open" and is_deferred(bead) else bead.status
    if status != "open":
        raise GridError(f"{bead.id} is {status.replace('_', ' ')}, so only a person may change it.")
    decided = {*station.ledger.approvals(), *(session.bead for session in station.ledger.live_sessions())}
    for one in (bead, *open_descendants(substation.store.graph(), bead)):
        if one.id in decided:
            raise GridError(f"{one.id} is approved, so only a person may change {bead.id}.", "Ask them to.")


def _proposed(caller: Caller, bead: Bead) -> ProposedBead:
    faults = [] if bead.issue_type == "epic" else filing(caller.grid, bead.id).having("failed")
    return ProposedBead(bead.id, bead.title, faults)
