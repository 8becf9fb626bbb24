"""Runs steps: records each attempt, calls its capability, and applies the outcome."""

import traceback
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.base.text import one_line, printable
from gridstation.engine import budget, repeated_failures, transitions
from gridstation.engine.capability import Capability, Context, Demand
from gridstation.engine.ledger_cache import LedgerCache
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Finding, Outcome, Review, Rewind, Usage, Wait
from gridstation.engine.records import Event
from gridstation.engine.session import Session, TrainPlace
from gridstation.engine.stacks import Stack
from gridstation.engine.station import StationParts
from gridstation.engine.tasks import Tasks
from gridstation.runtime.jobs import Exit, Job, Place, Progress

T = TypeVar("T")


class StepRunner:
    def __init__(
        self, station: StationParts, cache: LedgerCache, tasks: Tasks, stack_of: Callable[[Session], Stack]
    ) -> None:
        self._station = station
        self._stack_of = stack_of
        self._cache = cache
        self._tasks = tasks
        self._folder = station.work_folder
        self._metered: dict[str, Usage] = {}
        self._stopped: set[str] = set()
        self._placed: dict[str, Place] = {}

    def start(
        self, session: Session, path: str, demand: Demand, place: TrainPlace | None, ahead: Session | None
    ) -> None:
        """Record a new attempt and start it on a thread, or open the budget gate if the bead's budget is spent."""
        cache = self._cache
        allowance = None
        if demand.model:
            spend = cache.ledger.spend_against_budget(session.bead)
            if gate := budget.bead_gate(spend, self._station.limits):
                self._apply(session, path, gate)
                return
            allowance = budget.allowance(spend, cache.today(), self._station.limits)
        state = transitions.begin(session.state, path, place)
        with cache.ledger.atomically(f"start {path}"):
            session = cache.change(session, state, Event("started", demand.model or "", step=path))
            cache.ledger.begin_attempt(session, path, demand, cache.clock())
        if demand.model:
            cache.spend_changed()
        launch = partial(self._launch, replace(self._context(session, path), allowance_usd=allowance, ahead=ahead))
        self._tasks.start((session.id, path), lambda: _guarded(launch), partial(self._settle, session, path, ran=False))

    def tend(self, session: Session, path: str, *, stop: bool) -> None:
        """Collect a running step's job if it has ended. Otherwise stop it, if `stop` is set."""
        if (session.id, path) in self._tasks:
            return
        job_id = session.job_id(path)
        found = self._station.runner.find(job_id)
        place = self._station.runner.place(job_id)
        if place:
            self._record_place(session, path, place)
        match found:
            case Exit() as ended:
                context = self._context(session, path)
                finish = partial(_guarded, lambda: self._capability(context).finish(context, ended))
                ran = place is None or bool(place.holder)
                self._tasks.start((session.id, path), finish, partial(self._settle, session, path, ran=ran))
            case Progress.ABSENT:
                cut_off = Again("The station stopped while it was in this step.", counts=False)
                self._settle(session, path, cut_off, ran=False)
            case Progress.RUNNING if stop:
                self._stop(job_id)

    def look(self, session: Session, path: str, *, may_move: bool) -> None:
        """Poll a waiting step on a thread, and apply its outcome unless the step has changed meanwhile."""
        context = self._context(session, path)

        def looked(outcome: Outcome | None) -> None:
            latest = self._cache.sessions[session.bead]
            if isinstance(outcome, Rewind) and outcome.after_move and not may_move:
                return  # This loop would not bring the change back to review.
            if outcome and latest.state.steps[path] == session.state.steps[path]:
                self._apply(latest, path, outcome)

        self._tasks.start((session.id, path), lambda: _guarded(lambda: self._capability(context).look(context)), looked)

    def meter(self, paid: list[tuple[Session, str]]) -> None:
        """Record what running calls have used, and stop those that have crossed a budget."""
        contexts = [self._context(session, path) for session, path in paid if (session.id, path) not in self._tasks]

        def read(context: Context) -> tuple[Context, object]:
            return context, _guarded(lambda: self._capability(context).spent(context))

        self._tasks.start(("station", "meter"), lambda: list(map(read, contexts)), self._on_metered)

    def _on_metered(self, readings: list[tuple[Context, object]]) -> None:
        cache = self._cache
        running = []
        for context, usage in readings:
            session = cache.sessions.get(context.session.bead)
            path = context.step.name
            # The reading took a while, and by now the bead may be in another session, even on another circuit.
            if session is None or session.id != context.session.id:
                continue
            if session.job_id(path) == context.job_id and session.state.steps[path].status == "running":
                running.append(context)
                if isinstance(usage, Usage) and usage != self._metered.get(context.job_id):
                    self._metered[context.job_id] = usage
                    cache.ledger.meter_attempt(session, path, usage)
                    cache.spend_changed()
        for context in running:
            # A call that reports no cost may finish: stopping it would waste it and save nothing that is known.
            if self._metered.get(context.job_id, Usage()).cost_usd:
                spend = cache.ledger.spend_against_budget(context.session.bead)
                if budget.allowance(spend, cache.today(), self._station.limits) <= 0:
                    self._stop(context.job_id)

    def _record_place(self, session: Session, path: str, place: Place) -> None:
        job_id = session.job_id(path)
        previous = self._placed.get(job_id, Place())
        self._placed[job_id] = place
        event = partial(Event, bead=session.bead, session=session.id, step=path)
        if place.holder != previous.holder:
            leased = event("leased", f"It runs on {place.holder}.", details={"where": place.holder})
            self._cache.ledger.record(leased, self._cache.clock())
        if place.waiting not in ("", previous.waiting):
            held = event("held", place.waiting, details={"remedy": place.remedy})
            self._cache.ledger.record(held, self._cache.clock())

    def _stop(self, job_id: str) -> None:
        if job_id not in self._stopped:
            self._stopped.add(job_id)
            self._station.runner.stop(job_id)

    def _launch(self, context: Context) -> Outcome | None:
        answer = self._capability(context).start(context)
        if not isinstance(answer, Job):
            return answer
        self._station.runner.submit(context.job_id, answer)
        return None

    def _settle(self, started: Session, path: str, outcome: Outcome | None, *, ran: bool) -> None:
        if outcome is None:
            return
        cache = self._cache
        session = cache.sessions[started.bead]
        job_id = session.job_id(path)
        if isinstance(outcome, Again) and (job_id in self._stopped or session.state.paused):
            outcome = replace(outcome, counts=False)
        self._metered.pop(job_id, None)
        self._stopped.discard(job_id)
        self._placed.pop(job_id, None)
        with cache.ledger.atomically(f"settle {path}"):
            demand = self._station.demand_of(session, path)
            if ran:
                outcome = repeated_failures.record_outcome(cache, session, path, demand, outcome)
                session = cache.sessions[started.bead]
            cache.ledger.end_attempt(session, path, outcome, cache.clock(), ran=ran)
            if isinstance(outcome, Wait):
                cache.hold(demand.resource, outcome)
            elif not isinstance(outcome, Again):
                cache.recovered(demand.resource)
            self._apply(session, path, outcome)
        cache.spend_changed()

    def _apply(self, session: Session, path: str, outcome: Outcome) -> None:
        state = transitions.settle(session.circuit, session.state, path, outcome, self._cache.clock())
        if session.state.steps[path].superseded:
            # Listeners must not be told of a pass or a review that counts for nothing.
            outcome = Again("Its answer was dropped, because the work was sent back meanwhile.")
        details: dict[str, object] = {"remedy": outcome.remedy} if isinstance(outcome, Review) else {}
        if isinstance(outcome, Advance) and outcome.skipped:
            details["skipped"] = True
        if isinstance(outcome, Rewind):
            details |= {"rewinding": outcome.rewinding, "findings": outcome.findings}
        event = Event(_kind_of(session, outcome), outcome.summary, step=path, details=details)
        self._cache.change(session, state, event)

    def _context(self, session: Session, path: str) -> Context:
        step, folder = session.circuit.steps[path], self._folder / session.id
        return Context(session, step, folder, self._station.runner, stack=self._stack_of(session))

    def _capability(self, context: Context) -> Capability:
        return self._station.capabilities.get(context.step.capability) or _MissingCapability()


class _MissingCapability(Capability):
    """The stand-in for a capability that is gone. A session keeps its circuit, and so can outlive one."""

    def start(self, context: Context) -> Escalate:
        step = context.step
        return Escalate(
            "capability",
            f"Its step {step.name} needs the capability {step.capability}, which this station no longer has.",
            "Put back the pack that had it, then: grid reload && grid gate resolve {gate}\n"
            "Or start the bead over without it, with its work saved: "
            'grid park {bead} --reason "..." && grid unpark {bead}',
        )

    def finish(self, context: Context, ended: Exit) -> Escalate:
        return self.start(context)


def _kind_of(session: Session, outcome: Outcome) -> str:
    """Return the kind of an outcome's event. Keeping up with the base is routine, and no news for listeners."""
    state = session.state
    if isinstance(outcome, Rewind) and outcome.after_move not in ("", state.last_move):
        return "requeued"
    if isinstance(outcome, Review) and (state.offered_in, state.offered_as) == (state.round, outcome.summary):
        return "waiting"
    return type(outcome).__name__.lower()


def _guarded(work: Callable[[], T]) -> T | Outcome:
    """Call `work`, and turn an exception into an outcome. One bead's trouble must not end the station."""
    try:
        return work()
    except Exception as error:
        stop_if_disk_is_full(error)
        if isinstance(error, GridError | OSError):
            return Failed(one_line(str(error), 2000))
        summary = f"The step broke with {one_line(repr(error))}. That is a fault in its code, not in the bead."
        evidence = Finding("where", printable("".join(traceback.format_tb(error.__traceback__))))
        return Escalate("error", summary, transitions.RETRY_REMEDY, (evidence,))
