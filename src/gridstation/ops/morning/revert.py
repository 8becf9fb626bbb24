"""Takes a landed change back. That is a bead of its own, so it passes the plan and is delivered as any other."""

import time
from shlex import quote

from msgspec import to_builtins

from gridstation.base.errors import GridError
from gridstation.base.text import one_line, printable
from gridstation.beads.edits import Edit
from gridstation.beads.model import Bead, Edge
from gridstation.engine import admission, control
from gridstation.engine.bead_status import BeadStatuses
from gridstation.engine.outcomes import Escalate, Rewind
from gridstation.engine.records import Approval
from gridstation.engine.session import Session
from gridstation.engine.snapshot import observe
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.git.repository import Repository
from gridstation.ops.calls import Caller
from gridstation.ops.filing import editing
from gridstation.ops.morning.landed_change import as_landed
from gridstation.ops.morning.landing_result import LandingResult, is_under_way, landing_result
from gridstation.ops.morning.reject import WithReason
from gridstation.packs.grid import Grid
from gridstation.steps.circuits import REVERT_TERM
from gridstation.steps.facts import CHANGE
from gridstation.steps.orders import PLAN_TERM, RevertedChange, plans_of, reverted_by


class RevertOptions(WithReason, frozen=True):
    """The command line's arguments of `revert`. It waits for the result, where a client gets an answer at once."""


def revert(caller: Caller, arguments: WithReason) -> LandingResult:
    """File and approve the revert, and return where it stands. The reverted bead reopens once that has landed.

    A revert of the same change that was cut off is taken up again.
    """
    grid, station, actor = caller.grid, caller.grid.station, caller.actor()
    substation, bead = station.locate(arguments.id)
    made = _unfinished_revert(station, substation, bead) or _file(grid, substation, bead, arguments.reason, actor)
    session = station.ledger.latest_session(made.id)
    if session is None or (session.state.ending and session.state.ending.done):
        revision = substation.order_for(made).revision()
        station.ledger.approve(Approval(made.id, substation.name, revision, actor, time.time()))
    control.wake(station)
    if isinstance(arguments, RevertOptions):
        return _await_revert(station, made, bead, actor)
    return LandingResult(made.id, made.title, "merging", "It is on its way to the base.")


def _unfinished_revert(station: StationParts, substation: SubstationParts, bead: Bead) -> Bead | None:
    """Return the revert of that bead which has yet to be seen through. Refuse if one waits for a person."""
    live = {session.bead: session for session in station.ledger.live_sessions()}
    for other in substation.store.snapshot().beads.values():
        reverted = reverted_by(substation.order_for(other)) if other.meta(REVERT_TERM) else None
        if not reverted or reverted.bead != bead.id:
            continue
        session = live.get(other.id)
        if session and not (session.state.ending or is_under_way(session, session) or _has_failed(session)):
            remedy = f"See that with: grid bead round {quote(other.id)}"
            raise GridError(f"{other.id} is taking it back already.", remedy)
        if session or (other.status == "open" and bead.closed and not station.ledger.latest_session(other.id)):
            return other
    return None


def _file(grid: Grid, substation: SubstationParts, bead: Bead, reason: str, actor: str) -> Bead:
    landed = _landed_session(grid.station, bead)
    project = grid.projects[substation.name]
    reverted = _landed_change(project.repository, landed)
    plans = plans_of(landed.order, project.config.validation_plan)
    fields = {
        "title": f'Revert "{one_line(bead.title, 100)}"',
        "description": printable(reason).strip(),
        "acceptance_criteria": f"The change of {bead.id} is undone.",
        "issue_type": "chore",
        "priority": 0,
    }
    # With a plan of its own, it is not held by a red base, which may be the very reason for it.
    terms = {REVERT_TERM: to_builtins(reverted), PLAN_TERM: "true" if plans.substations else plans.own}
    return editing.create(grid.station, substation, Edit(fields, terms, add_edges=(Edge(bead.id, "caused-by"),)), actor)


def _landed_session(station: StationParts, bead: Bead) -> Session:
    session, name = station.ledger.latest_session(bead.id), quote(bead.id)
    ending = session.state.ending if session else None
    if not (session and ending and ending.result == "landed" and bead.closed) or ending.unlanded:
        remedy = f'Turn it down with: grid reject {name} --reason "..."' if session and not ending else ""
        raise GridError(
            f"{bead.id} has no landed change.", remedy or f"See where it stands with: grid bead round {name}"
        )
    if reverted := reverted_by(session.order):
        # The first bead would stay open, with its change on the base.
        remedy = f"Have that built again with: grid approve {quote(reverted.bead)}"
        raise GridError(f"{bead.id} is itself the revert of {reverted.bead}.", remedy)
    return session


def _landed_change(repository: Repository, session: Session) -> RevertedChange:
    change = CHANGE.of(session)
    if change is None or change.is_empty:
        raise GridError(f"{session.bead} changed nothing, so there is nothing to take back.")
    if commits := as_landed(repository, session.bead, change, repository.latest_base()):
        return RevertedChange(session.bead, *commits)
    raise GridError(f"The commit of {session.bead} cannot be found.", "Revert it by hand, then reopen the bead.")


def _has_failed(session: Session) -> bool:
    """Return whether the revert conflicts or fails its plan."""
    awaited = (step.awaits for step in session.state.steps.values())
    return any(isinstance(gate, Escalate) and gate.kind in ("revert", "cap") for gate in awaited)


def _await_revert(station: StationParts, made: Bead, original: Bead, actor: str) -> LandingResult:
    """Wait for the revert to land or to wait for review. If it conflicts or fails its plan, drop it and refuse."""

    def has_settled() -> bool:
        if session := station.ledger.latest_session(made.id):
            return not is_under_way(session, session)
        substation, bead = station.locate(made.id)
        objections = admission.objections(observe(station, time.time()), substation, bead)
        return any(objection.cause != "turn" for objection in objections)

    control.drive_without_spending(station, [made.id], has_settled)
    session = station.ledger.latest_session(made.id)
    if session is None:
        status = BeadStatuses(observe(station, time.time())).of(*station.locate(made.id))
        return LandingResult(made.id, made.title, status.state, status.reason.text, status.remedy)
    if not _has_failed(session):
        return landing_result(station, session, has_waited=True)
    outcomes = [attempt.outcome for attempt in station.ledger.attempts(session.id)]
    cause = [outcome for outcome in outcomes if isinstance(outcome, Rewind | Escalate)][-1]
    editing.update(station, made.id, Edit({"status": "closed", "close_reason": cause.summary}), actor)
    printed = "".join(f"\n{finding.text[-2000:].removeprefix(cause.summary).strip()}" for finding in cause.findings)
    raise GridError(
        f"{original.id} cannot be reverted, and the base is as it was. {cause.summary}{printed}",
        "Revert the later changes first, or file the work as a bead.",
    )
