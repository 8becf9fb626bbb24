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
from gridstation.engine.station import StationParts
from gridstation.git.repository import Repository
from gridstation.ops.calls import Caller
from gridstation.ops.filing import editing
from gridstation.ops.morning.landing_result import LandingResult, is_under_way, landing_result
from gridstation.ops.morning.reject import WithReason
from gridstation.steps.circuits import REVERT_TERM
from gridstation.steps.facts import CHANGE
from gridstation.steps.orders import PLAN_TERM, RevertedChange, plans_of, reverted_by
from gridstation.steps.past_objections import record_objection


class RevertOptions(WithReason, frozen=True):
    """The command line's arguments of `revert`. It waits for the result, where a client gets an answer at once."""


def revert(caller: Caller, arguments: WithReason) -> LandingResult:
    """File and approve the revert, and return where it stands. The reverted bead reopens once that has landed."""
    grid, station, actor = caller.grid, caller.grid.station, caller.actor()
    substation, bead = station.locate(arguments.id)
    landed = _landed_session(station, bead)
    project = grid.projects[substation.name]
    reverted = _landed_change(project.repository, landed)
    plans = plans_of(landed.order, project.config.validation_plan)
    fields = {
        "title": f'Revert "{one_line(bead.title, 100)}"',
        "description": printable(arguments.reason).strip(),
        "acceptance_criteria": f"The change of {bead.id} is undone.",
        "issue_type": "chore",
        "priority": 0,
    }
    # With a plan of its own, it is not held by a red base, which may be the very reason for it.
    terms = {REVERT_TERM: to_builtins(reverted), PLAN_TERM: "true" if plans.substations else plans.own}
    made = editing.create(station, substation, Edit(fields, terms, add_edges=(Edge(bead.id, "caused-by"),)), actor)
    revision = substation.order_for(made).revision()
    station.ledger.approve(Approval(made.id, substation.name, revision, actor, time.time()))
    control.wake(station)
    result = LandingResult(made.id, made.title, "merging", "It is on its way to the base.")
    if isinstance(arguments, RevertOptions):
        result = _await_revert(station, made, bead, actor)
    record_objection(station.ledger, landed, "reverted", arguments.reason)
    return result


def _landed_session(station: StationParts, bead: Bead) -> Session:
    session, name = station.ledger.latest_session(bead.id), quote(bead.id)
    ending = session.state.ending if session else None
    if not (session and ending and ending.result == "landed" and bead.closed):
        remedy = f'Turn it down with: grid reject {name} --reason "..."' if session and not ending else ""
        raise GridError(
            f"{bead.id} has no landed change.", remedy or f"See where it stands with: grid bead round {name}"
        )
    for other in station.ledger.live_sessions():
        reverted = reverted_by(other.order)
        if reverted and reverted.bead == bead.id:
            raise GridError(
                f"{other.bead} is taking it back already.", f"See that with: grid bead round {quote(other.bead)}"
            )
    return session


def _landed_change(repository: Repository, session: Session) -> RevertedChange:
    """Return the change as the base has it: the one commit that names the bead alone, or else as it was delivered."""
    change, tip = CHANGE.of(session), repository.latest_base()
    if change is None or change.is_empty:
        raise GridError(f"{session.bead} changed nothing, so there is nothing to take back.")
    since = [f"^{change.base}"] if repository.resolve(change.base) else []
    log = repository.git(
        "log", "--no-show-signature", "--fixed-strings", f"--grep=Refs: {session.bead}", "--format=%H %P", tip, *since
    )
    rows = [line.split() for line in log.splitlines()]
    own = [row for row in rows if len(row) == 2 and set(filter(None, repository.beads_named(*row))) == {session.bead}]
    if len(own) == 1 and not (change.parents and repository.resolve(change.head)):
        return RevertedChange(session.bead, own[0][1], own[0][0])
    if not repository.resolve(change.head):
        raise GridError(f"The commit of {session.bead} cannot be found.", "Revert it by hand, then reopen the bead.")
    return RevertedChange(session.bead, change.base, change.head)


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
    gates = [step.awaits for step in session.state.steps.values() if isinstance(step.awaits, Escalate)]
    if not any(gate.kind in ("revert", "cap") for gate in gates):
        return landing_result(station, session)
    outcomes = [attempt.outcome for attempt in station.ledger.attempts(session.id)]
    cause = [outcome for outcome in outcomes if isinstance(outcome, Rewind | Escalate)][-1]
    editing.update(station, made.id, Edit({"status": "closed", "close_reason": cause.summary}), actor)
    printed = "".join(f"\n{finding.text[-2000:].removeprefix(cause.summary).strip()}" for finding in cause.findings)
    raise GridError(
        f"{original.id} cannot be reverted, and the base is as it was. {cause.summary}{printed}",
        "Revert the later changes first, or file the work as a bead.",
    )
