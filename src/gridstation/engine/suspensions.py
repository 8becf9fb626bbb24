"""Keeps work that a step has handed over from landing without the station, while its session is held back.

A suspension is recorded before it is carried out, so one that a crash cut short is finished, or undone, all the same.
To undo it, the step runs again.
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gridstation.base.errors import stop_if_disk_is_full
from gridstation.base.text import listed, one_line
from gridstation.engine import transitions
from gridstation.engine.capability import Capability, Context
from gridstation.engine.ledger_cache import LedgerCache
from gridstation.engine.outcomes import Advance, Again, Outcome, Wait
from gridstation.engine.planner import LONGEST_RETRY_SECONDS
from gridstation.engine.records import Event
from gridstation.engine.session import Session, SessionState, Suspension
from gridstation.engine.snapshot import StationSnapshot
from gridstation.engine.station import StationParts
from gridstation.engine.tasks import Key, Tasks

if TYPE_CHECKING:
    from gridstation.engine.loop import TickResult


def landing_steps(session: Session) -> list[str]:
    """Return the steps that may have handed something over."""
    if session.state.ending:
        return []
    steps = session.state.steps.items()
    return [path for path, step in steps if step.attempts and session.circuit.steps[path].queue]


def reason_to_suspend(snapshot: StationSnapshot, session: Session, path: str) -> str:
    """Return why what the step has handed over must not land now. Return "" if it may, or if there is nothing."""
    state, step = session.state, session.state.steps[path]
    reason = _why_held_back(snapshot, session)
    is_rewound = step.status == "pending" or step.superseded
    # Asking a step loads its code, which a verb can mostly do without.
    if not (reason or is_rewound):
        return ""
    capability = snapshot.station.capabilities.get(session.circuit.steps[path].capability)
    handed_over_in = None if capability is None else capability.handed_over_in(session)
    if handed_over_in is None:
        return ""
    if reason:
        return reason
    if handed_over_in == 0:
        return "It is being checked again."
    return f"Round {state.round} will replace it." if handed_over_in < state.round else ""


def untried(snapshot: StationSnapshot, session: Session) -> Iterator[str]:
    """Yield the steps that need a suspension which has neither been carried out nor failed."""
    for path in landing_steps(session):
        reason = reason_to_suspend(snapshot, session, path)
        present = session.state.steps[path].suspension
        if reason and not (present and present.reason == reason and (present.done or present.remark)):
            yield path


def _why_held_back(snapshot: StationSnapshot, session: Session) -> str:
    if session.state.paused:
        return "It is paused."
    graph = snapshot.graphs.get(session.substation)
    bead = graph.get(session.bead) if graph else None
    blockers = snapshot.readiness[session.substation].blockers(bead) if bead else []
    if blockers:
        return f"It cannot land before {listed(blockers)}."
    return "It is gated." if session.state.paths_with("gated") else ""


class Suspensions:
    def __init__(self, station: StationParts, cache: LedgerCache, tasks: Tasks) -> None:
        self._station = station
        self._cache = cache
        self._tasks = tasks
        self._folder = station.work_folder
        self._retries: dict[Key, tuple[Wait, float]] = {}
        """The last trouble, with the time of the next try in `until`, and the pause before it."""

    def tend(self, snapshot: StationSnapshot, session: Session, result: "TickResult", *, may_lift: bool) -> bool:
        """Start, repeat or lift the session's suspensions. Return whether that changed its state."""
        for path in landing_steps(session):
            step = session.state.steps[path]
            if step.status == "running":
                # It may hand the work over anew, so what was done before no longer counts.
                if step.suspension:
                    return self._lift(session, path)
            elif not (reason := reason_to_suspend(snapshot, session, path)):
                if step.suspension and may_lift and session.substation in snapshot.graphs:
                    return self._lift(session, path)
            # Until its store has been read, a blocker that was the reason cannot be seen.
            elif step.suspension is None or (
                step.suspension.reason != reason and session.substation in snapshot.graphs
            ):
                state = _with_suspension(session.state, path, Suspension(reason))
                self._cache.change(session, state, Event("suspending", reason, step=path))
                return True
            elif not step.suspension.done:
                self._carry_out(session, path, snapshot.now, result)
        return False

    def _lift(self, session: Session, path: str) -> bool:
        state = _with_suspension(session.state, path, None)
        if state.steps[path].status == "in_review":
            again = Again("Nothing holds it back any more.")
            state = transitions.settle(session.circuit, state, path, again, self._cache.clock())
        self._retries.pop((session.id, path), None)
        self._cache.change(session, state, Event("released", ""))
        return True

    def _carry_out(self, session: Session, path: str, now: float, result: "TickResult") -> None:
        key = session.id, path
        step = session.circuit.steps[path]
        trouble, _ = self._retries.get(key, (None, 0))
        if trouble and trouble.until and now < trouble.until <= now + LONGEST_RETRY_SECONDS:
            result.wake_at(trouble.until, by_itself=not trouble.needs_person)
            return
        context = Context(session, step, self._folder / session.id, self._station.runner)
        work = partial(_suspend, self._station.capabilities[step.capability], context)
        # Under the step's own key, so that the step neither runs nor looks meanwhile.
        self._tasks.start(key, work, partial(self._settle, session, path))

    def _settle(self, asked: Session, path: str, outcome: Outcome) -> None:
        session = self._cache.sessions[asked.bead]
        key = asked.id, path
        _, pause = self._retries.pop(key, (None, 0))
        present = session.state.steps[path].suspension
        kind = "suspending"
        details = {}
        is_current = present == asked.state.steps[path].suspension
        if present and is_current and isinstance(outcome, Advance):
            present = replace(present, done=True, remark=outcome.summary)
            kind = "suspended" if outcome.summary else kind
        elif present and is_current and isinstance(outcome, Wait):
            pause = min(2 * pause or outcome.backoff, LONGEST_RETRY_SECONDS)
            self._retries[key] = replace(outcome, until=self._cache.clock() + pause), pause
            remark = f"{outcome.summary} {outcome.remedy}".strip()
            if remark == present.remark:
                return
            present = replace(present, remark=remark)
            kind = "held"
            details = {"remedy": outcome.remedy}
        state = _with_suspension(replace(session.state, facts=session.state.facts | outcome.facts), path, present)
        self._cache.change(session, state, Event(kind, outcome.summary, step=path, details=details))


def _suspend(capability: Capability, context: Context) -> Outcome:
    try:
        return capability.suspend(context)
    except Exception as error:  # One bead's trouble must not end the station.
        stop_if_disk_is_full(error)
        problem = f"What it has handed over may still land: {one_line(str(error) or repr(error), 600)}"
        return Wait(problem, "", needs_person=True)


def _with_suspension(state: SessionState, path: str, suspension: Suspension | None) -> SessionState:
    return replace(state, steps=state.steps | {path: replace(state.steps[path], suspension=suspension)})
