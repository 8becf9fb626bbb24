"""Turns a change down: it is withdrawn and saved, its bead is parked, and what depends on that stays blocked."""

from shlex import quote

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.ops.calls import Caller, InvalidArguments, Note, OneBead
from gridstation.ops.filing.editing import dependants_of
from gridstation.ops.filing.park import put_aside
from gridstation.steps.facts import BUILT
from gridstation.steps.past_objections import record_objection


class WithReason(OneBead, frozen=True):
    reason: Note

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise InvalidArguments("`reason` is blank")


class Rejected(Struct, frozen=True):
    id: str
    title: str
    outcome: str
    blocked: list[str]
    """The beads that wait for it, and so go on waiting."""


def reject(caller: Caller, arguments: WithReason) -> Rejected:
    station, actor = caller.grid.station, caller.actor()
    _, bead = station.locate(arguments.id)
    session, name = station.ledger.latest_session(bead.id), quote(bead.id)
    ending = session.state.ending if session else None
    if ending and ending.result == "landed" and bead.closed:
        raise GridError(f"{bead.id} has landed.", f'Take it back with: grid revert {name} --reason "..."')
    is_being_parked = ending is None or (ending.parked and not ending.done)
    if not (session and BUILT.of(session) and is_being_parked) or bead.closed:
        raise GridError(f"{bead.id} has no change to reject.", f"See where it stands with: grid bead round {name}")
    message = f"Rejected by {actor}: {one_line(arguments.reason, 2000).rstrip('.')}."
    outcome = put_aside(station, bead, session, message, actor)
    record_objection(station.ledger, session, "rejected", arguments.reason)
    return Rejected(bead.id, bead.title, outcome, dependants_of(station, bead.id))
