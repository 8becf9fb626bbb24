"""Lands waiting changes at a person's word. Each goes through the landing's steps, as any other landing does."""

from collections.abc import Sequence
from shlex import quote

from msgspec import Struct, field

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.engine import control
from gridstation.engine.bead_status import BeadStatuses
from gridstation.engine.intents import Reland
from gridstation.engine.planner import queue_steps
from gridstation.engine.session import Session
from gridstation.engine.snapshot import StationSnapshot
from gridstation.engine.station import StationParts
from gridstation.ops.calls import Arguments, Caller, InvalidArguments, Name
from gridstation.ops.morning.landing_result import LandingResult, is_under_way, landing_result
from gridstation.ops.morning.review import WaitingChange, observe_with_latest_bases, waiting_changes
from gridstation.packs.grid import Grid
from gridstation.steps.deliveries.choice import MERGE_ASKED_WITH
from gridstation.steps.facts import MERGE_ASKED_IN
from gridstation.steps.pulls.model import PULL_REQUEST
from gridstation.steps.stacks.model import TRIAL_MERGE


class MergeChanges(Arguments, frozen=True):
    ids: tuple[Name, ...] = ()
    all: bool = False
    rounds: dict[Name, int] = field(default_factory=dict)
    """By bead, the round whose change the person has seen. Any other is refused."""
    wait: bool = False

    def __post_init__(self) -> None:
        if bool(self.ids) == self.all:
            raise InvalidArguments("Name the beads or give `all`, but not both")


class Merges(Struct, frozen=True):
    changes: list[LandingResult]

    @property
    def failed(self) -> list[LandingResult]:
        return [change for change in self.changes if change.state not in ("landed", "merging")]


def merge(caller: Caller, arguments: MergeChanges) -> Merges:
    """Ask for the merges, lowest first. If a named change cannot be asked for, none is. `all` passes over those."""
    grid, station = caller.grid, caller.grid.station
    snapshot = observe_with_latest_bases(grid)
    waiting = waiting_changes(grid, snapshot)
    chosen = [change for change in waiting if arguments.all or change.id in arguments.ids]
    landing = _landing_already(snapshot, arguments)
    known = {change.id for change in chosen} | {session.bead for session in landing}
    if strangers := [bead for bead in arguments.ids if bead not in known]:
        raise _does_not_wait(snapshot, strangers[0])
    asked = list(landing)
    results = {}
    for change in chosen:
        refusal = _refusal(grid, change, [session.bead for session in asked], arguments.rounds)
        if refusal and not arguments.all:
            raise GridError(f"{change.id} cannot be merged. {refusal.problem}", refusal.remedy)
        if refusal:
            results[change.id] = LandingResult(change.id, change.title, "in_review", refusal.problem, refusal.remedy)
        else:
            asked.append(snapshot.sessions[change.id])
    after = {change.id: change.after for change in chosen}
    requests = [
        _request(session, [snapshot.sessions[bead] for bead in after[session.bead]], caller.actor())
        for session in asked[len(landing) :]
    ]
    control.ask_together(station, requests)  # If one has changed just now, its result says where it stands.
    if arguments.wait:
        beads = [session.bead for session in asked]
        control.drive_without_spending(station, beads, lambda: not _any_under_way(station, asked, after))
    results |= {session.bead: landing_result(station, session, has_waited=arguments.wait) for session in asked}
    return Merges([results[bead] for bead in (*(one.bead for one in landing), *(change.id for change in chosen))])


def _landing_already(snapshot: StationSnapshot, arguments: MergeChanges) -> list[Session]:
    """Return the chosen sessions that have reached the base and have yet to end, as after a merge that was cut off."""
    chosen = (session for bead, session in snapshot.sessions.items() if arguments.all or bead in arguments.ids)
    return [session for session in chosen if session.state.ending and session.state.ending.result == "landed"]


def _refusal(grid: Grid, change: WaitingChange, asked: Sequence[str], seen: dict[str, int]) -> GridError | None:
    name = quote(change.id)
    if seen.get(change.id, change.round) != change.round:
        return GridError("It has been rebuilt since it was shown to you.", f"Read it again with: grid diff {name}")
    if change.obstacle:
        return GridError(
            change.obstacle, "A running station has it rebuilt when that is needed. Start one with: grid up"
        )
    if lower := [bead for bead in change.after if bead not in asked]:
        together = " ".join(map(quote, [*change.after, change.id]))
        return GridError(
            f"It is built on {listed(lower)}, which must land first.", f"Merge them with: grid merge {together}"
        )
    repository = grid.projects[change.substation].repository
    theirs = [path for path in repository.checkouts_of(change.branch) if grid.station.work_folder not in path.parents]
    if theirs:
        return GridError(f"{change.branch} is checked out in {theirs[0]}.", "Switch to another branch there first.")
    return None


def _does_not_wait(snapshot: StationSnapshot, bead_id: str) -> GridError:
    status = BeadStatuses(snapshot).of(*snapshot.station.locate(bead_id))
    state = status.state.replace("_", " ")
    return GridError(f"{bead_id} has no change that waits: it is {state}. {status.reason.text}".strip(), status.remedy)


def _request(session: Session, beneath: Sequence[Session], actor: str) -> Reland:
    """Return the intent. A pull request is merged as it stands, and any other change is first moved to the base."""
    delivery = next(step for step in session.circuit.steps.values() if step.capability == "git.deliver")
    # An earlier trial may have been let off because the base was red.
    facts = MERGE_ASKED_IN.set(session.state.round) | TRIAL_MERGE.set(None)
    facts |= MERGE_ASKED_WITH.set({lower.id: lower.state.round for lower in beneath})
    first = delivery.name if PULL_REQUEST.of(session) else queue_steps(session.circuit, delivery.name)[0]
    return Reland(session.bead, session.state.round, first, facts, f"{actor} has asked for it to be merged.")


def _any_under_way(station: StationParts, asked: Sequence[Session], after: dict[str, list[str]]) -> bool:
    """Return whether any may still land by itself. One above a change that has failed to will not."""
    given_up: set[str] = set()
    for session in asked:
        now = station.ledger.session(session.id) or session
        has_landed = now.state.ending is not None and now.state.ending.result == "landed"
        beneath = after.get(session.bead, [])
        if given_up.isdisjoint(beneath) and is_under_way(session, now, beneath):
            return True
        if not has_landed:
            given_up.add(session.bead)
    return False
