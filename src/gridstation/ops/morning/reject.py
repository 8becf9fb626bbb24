"""Turns a change down: it is withdrawn and saved, its bead is parked, and what depends on that stays blocked."""

from contextlib import suppress
from shlex import quote

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.engine.session import Session
from gridstation.git.comparing import contains_change
from gridstation.git.repository import Repository
from gridstation.ops.calls import Caller, InvalidArguments, Note, OneBead
from gridstation.ops.filing.editing import dependants_of
from gridstation.ops.filing.park import put_aside
from gridstation.steps.facts import BUILT, CHANGE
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
    substation, bead = station.locate(arguments.id)
    session, name = station.ledger.latest_session(bead.id), quote(bead.id)
    ending = session.state.ending if session else None
    if ending and ending.result == "landed" and bead.closed:
        raise GridError(f"{bead.id} has landed.", f'Take it back with: grid revert {name} --reason "..."')
    is_being_parked = ending is None or (ending.parked and not ending.done)
    if not (session and BUILT.of(session) and is_being_parked) or bead.closed:
        raise GridError(f"{bead.id} has no change to reject.", f"See where it stands with: grid bead round {name}")
    if ending is None and _is_on_base(caller.grid.projects[substation.name].repository, session):
        remedy = f'Record that with: grid merge {name}\nThen take it back with: grid revert {name} --reason "..."'
        raise GridError(f"The change of {bead.id} has been merged already.", remedy)
    # First, for the station finishes a rejection that is cut off, and does not know the reason.
    record_objection(station.ledger, session, "rejected", arguments.reason)
    message = f"Rejected by {actor}: {one_line(arguments.reason, 2000).rstrip('.')}."
    outcome = put_aside(station, bead, session, message, actor)
    return Rejected(bead.id, bead.title, outcome, dependants_of(station, bead.id))


def _is_on_base(repository: Repository, session: Session) -> bool:
    """Return whether someone has merged the waiting change, and the station has yet to notice."""
    change = CHANGE.of(session)
    if change and not change.is_empty and session.state.paths_with("in_review"):
        with suppress(GridError):  # A remote that is down must not keep anyone from turning a change down.
            return contains_change(repository, repository.latest_base(), change.base, change.head)
    return False
