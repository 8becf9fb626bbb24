"""The reconcile loop: observe, plan, act. It never blocks, and it never asks what woke it."""

import os
import random
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import assert_never

from msgspec.structs import replace

from gridstation.beads.graph import StoreSnapshot
from gridstation.engine import admission, intents, train, transitions, turns
from gridstation.engine.ledger_cache import LedgerCache
from gridstation.engine.lifecycle import Lifecycle
from gridstation.engine.planner import (
    Claim,
    Look,
    Retire,
    Sleep,
    Start,
    Stop,
    TakeSlot,
    due,
    plan,
    startable,
)
from gridstation.engine.poll_times import PollTimes
from gridstation.engine.records import Event
from gridstation.engine.session import Session
from gridstation.engine.snapshot import StationSnapshot
from gridstation.engine.station import StationParts
from gridstation.engine.steps import StepRunner
from gridstation.engine.suspensions import Suspensions
from gridstation.engine.tasks import Tasks
from gridstation.engine.workgraph import WorkGraph

METER_SECONDS = 0.5
_ANNOUNCED_BUDGET = "announced_budget"


@dataclass
class TickResult:
    """What a tick leaves behind, for whoever decides how long to sleep and when to end."""

    busy: bool = False
    """Something is under way whose end will wake the loop."""
    resume_times: list[float] = field(default_factory=list)
    """When work that waits on a limit or a retry goes on by itself."""
    check_times: list[float] = field(default_factory=list)
    """When to look again at something that only a person or the calendar moves."""

    def wake_at(self, moment: float, *, by_itself: bool) -> None:
        """Ask for a tick at that time. `by_itself` says that the work then goes on without a person."""
        timers = self.resume_times if by_itself else self.check_times
        timers.append(moment)


class Loop:
    """The loop of one station, which its owner drives by calling `tick`.

    `scope` names the beads that may move, and None means all. The others are still stopped, collected and retired. A
    loop with any bead to move also learns which of the others were merged, because its own may wait on that. Unless
    it `spends`, it moves no bead whose next step is a paid call.
    """

    def __init__(
        self,
        station: StationParts,
        executor: Executor,
        *,
        scope: set[str] | None = None,
        spends: bool = True,
        clock: Callable[[], float] = time.time,
        chance: random.Random | None = None,
    ) -> None:
        self.station = station
        self.scope = scope
        self._spends = spends
        self.exit_mode: intents.ExitMode | None = None
        self.cache = LedgerCache(station.ledger, clock)
        self.tasks = Tasks(executor, station.doorbell.ring)
        self.graph = WorkGraph(station.stores, self.tasks, station.doorbell.ring)
        self.poll_times = PollTimes(self.graph.paths)
        self._steps = StepRunner(station, self.cache, self.tasks, lambda session: self.snapshot().stack_of(session))
        self._lifecycle = Lifecycle(station, self.cache, self.tasks, chance or random.Random())
        self._suspensions = Suspensions(station, self.cache, self.tasks)
        self._checked_for_closed: dict[str, tuple[StoreSnapshot, set[str]]] = {}
        self._metered_at = 0.0
        self._announced = station.ledger.setting(_ANNOUNCED_BUDGET)
        self._chooser = admission.Chooser()

    def tick(self) -> TickResult:
        """Do everything that can be done without blocking, and say when there will be more to do."""
        self.tasks.collect()
        # Read the ledger before the stores, so that no approval is compared with an older copy of its bead.
        if self.cache.catch_up():
            self._chooser.forget()
            self._checked_for_closed.clear()
            self._answer_intents()
        current = self.graph.advance(
            self.cache.clock(), {*self.cache.approvals, *self.cache.sessions, *(self.scope or ())}
        )
        self._revoke_closed()
        while True:
            result = TickResult()
            before = dict(self.cache.sessions)
            self._reconcile(current, result)
            if before.keys() == self.cache.sessions.keys() and all(
                session is before[bead] for bead, session in self.cache.sessions.items()
            ):
                break
        self._meter(result)
        result.busy |= bool(self.tasks)
        result.check_times += self.graph.check_times
        return result

    def snapshot(self) -> StationSnapshot:
        cache = self.cache
        feeds = self.graph.feeds.items()
        graphs = {name: feed.snapshot for name, feed in feeds if feed.snapshot}
        troubles = {name: feed.trouble for name, feed in feeds if feed.trouble}
        now = cache.clock()
        return StationSnapshot(
            self.station, now, graphs, troubles, cache.approvals, cache.sessions, cache.holds, cache.today(), self.scope
        )

    def _may_move(self, bead: str) -> bool:
        is_in_scope = self.exit_mode is None and (self.scope is None or bead in self.scope)
        return is_in_scope and (self._spends or not self._is_at_a_paid_step(bead))

    def _is_at_a_paid_step(self, bead: str) -> bool:
        session = self.cache.sessions.get(bead)
        paths = [*due(session.circuit, session.state), *session.state.paths_with("running")] if session else []
        return any(session and self.station.demand_of(session, path).model for path in paths)

    def _answer_intents(self) -> None:
        ledger = self.station.ledger
        for number, intent in intents.unanswered(ledger):
            with ledger.atomically("answer"):
                reply = intents.IntentReply()
                if not isinstance(intent, intents.StationCommand):
                    reply = intents.apply(self.station, self.cache, intent)
                elif intent.pid == os.getpid():
                    self._obey(intent)
                intents.answer(ledger, number, reply)

    def _obey(self, command: intents.StationCommand) -> None:
        if command.order == "drive":
            if command.bead and self.scope is not None:
                self.scope.add(command.bead)
        # A reload must not bring back a station that was told to stop.
        elif command.order != "reload" or self.exit_mode is None:
            self.exit_mode = command.order

    def _revoke_closed(self) -> None:
        """Revoke the approval of each closed bead, so that reopening it, with any tool, starts nothing."""
        live = set(self.cache.sessions)
        for name, feed in self.graph.feeds.items():
            # A snapshot that is being replaced may be from before the bead was reopened and approved.
            if feed.snapshot is None or feed.refreshing or self._checked_for_closed.get(name) == (feed.snapshot, live):
                continue
            approvals = self.cache.approvals.values()
            approved = (feed.snapshot.get(approval.bead) for approval in approvals if approval.substation == name)
            closed = [bead.id for bead in approved if bead and bead.closed and bead.id not in live]
            if not feed.confirms(closed):
                continue
            self._checked_for_closed[name] = feed.snapshot, live
            for bead_id in closed:
                self.station.ledger.revoke(self.cache.approvals[bead_id], "The bead was closed.", self.cache.clock())
                self.cache.reread_approval(bead_id)

    def _reconcile(self, current: set[str], result: TickResult) -> None:
        snapshot = self.snapshot()
        self._announce_budget(snapshot)
        queues = train.arrange(self.cache.sessions.values(), self.station.train_length)
        self.poll_times.follow(self.cache.sessions.values())
        for session in sorted(self.cache.sessions.values(), key=lambda live: (live.priority, live.started_at)):
            is_current = session.substation in current
            if is_current and self._observe(snapshot, session, result):
                continue
            if first := queues.outdated.get(session.id):
                event = Event("requeued", "What lay ahead of it in the merge train has changed.")
                self.cache.change(session, transitions.requeue(session.circuit, session.state, first), event)
                continue
            may_lift = is_current and self._may_move(session.bead)
            if self._suspensions.tend(snapshot, session, result, may_lift=may_lift):
                continue
            for path in session.state.paths_with("running"):
                self._steps.tend(self.cache.sessions[session.bead], path, stop=self.exit_mode == "down")
                result.busy |= self._may_move(session.bead) or self.exit_mode == "down"
            self._act(snapshot, session, queues, result, is_current=is_current)
        if self.exit_mode is None:
            self._admit(current, result)

    def _observe(self, snapshot: StationSnapshot, session: Session, result: TickResult) -> bool:
        """Bring what the stores and the budgets say into the session's state. Return whether that changed it."""
        if session.state.ending:
            return False
        if reason := admission.reason_to_void(snapshot, session):
            state = transitions.end(session.circuit, session.state, "void", reason.text, reason.code)
            self.cache.change(session, state, Event("voiding", reason.text))
            return True
        for path in due(session.circuit, session.state):
            hold = snapshot.hold_on_step(session, path)
            if hold != session.state.steps[path].hold:
                event = Event("held", hold.reason, step=path) if hold else Event("released", "", step=path)
                self.cache.change(session, transitions.hold(session.circuit, session.state, path, hold), event)
                return True
            if hold and hold.until and self._may_move(session.bead) and not session.state.paused:
                result.wake_at(hold.until, by_itself=not hold.needs_person)
        return False

    def _act(
        self,
        snapshot: StationSnapshot,
        session: Session,
        queues: train.Arrangement,
        result: TickResult,
        *,
        is_current: bool,
    ) -> None:
        may_move = is_current and self._may_move(session.bead)
        may_look = may_move or (is_current and self.exit_mode is None and bool(self.scope))
        if session.state.has_slot and not self._may_move(session.bead) and not session.state.paths_with("running"):
            self.cache.change(session, replace(session.state, has_slot=False, train=None), Event("unseated", ""))
        for action in plan(session.circuit, session.state, snapshot.now):
            if self.cache.sessions.get(session.bead) is not session:
                return  # The plan is out of date. The next pass makes a new one.
            match action:
                case Stop(path):
                    self._steps.tend(session, path, stop=True)
                    result.busy = True
                case Retire():
                    self._lifecycle.retire(session)
                case Look(path):
                    if may_look:
                        self._look(snapshot, session, path, result)
                case _ if not may_move:
                    pass
                case Claim():
                    self._lifecycle.claim(session)
                case TakeSlot():
                    if snapshot.free_slots > 0:
                        self.cache.change(session, replace(session.state, has_slot=True), Event("seated", ""))
                case Start(path):
                    self._start(session, path, queues)
                case Sleep(until):
                    result.resume_times.append(until)
                case _:
                    assert_never(action)

    def _look(self, snapshot: StationSnapshot, session: Session, path: str, result: TickResult) -> None:
        key, now = (session.id, path), snapshot.now
        if key not in self.tasks and self.poll_times.take_turn(key, now, snapshot.stack_of(session).version):
            self._steps.look(session, path, may_move=self._may_move(session.bead))
        result.check_times.append(self.poll_times.next_turn(key, now))

    def _start(self, session: Session, path: str, queues: train.Arrangement) -> None:
        # A look that is still under way may be using the workspace.
        if any((session.id, other) in self.tasks for other in session.state.paths_with("pending")):
            return
        feed = self.graph.feeds[session.substation]
        if session.circuit.steps[path].queue and not (session.id in queues.cleared and feed.confirms([session.bead])):
            return
        if not self._has_turn(session, path, queues):
            return
        # Asked afresh, because a step started earlier in this pass may have taken the day's last call.
        demand = self.station.demand_of(session, path)
        if self.snapshot().hold_on(demand) is None:
            self._steps.start(session, path, demand, queues.cleared.get(session.id), queues.ahead.get(session.id))

    def _has_turn(self, session: Session, path: str, queues: train.Arrangement) -> bool:
        if (turn := self.station.turn_of(session, path)) is None:
            return True
        running: list[turns.Turn | None] = []
        waiting: list[turns.Turn | None] = []
        for other in self.cache.sessions.values():
            running += [self.station.turn_of(other, step) for step in other.state.paths_with("running")]
            if other.state.has_slot and self._may_move(other.bead):
                paths = startable(other.circuit, other.state)
                paths = [step for step in paths if other.id in queues.cleared or not other.circuit.steps[step].queue]
                waiting += [self.station.turn_of(other, step) for step in paths]
        return turns.may_take(turn, filter(None, running), filter(None, waiting))

    def _admit(self, current: set[str], result: TickResult) -> None:
        snapshot = self.snapshot()
        if snapshot.free_slots <= 0:
            return
        # Sessions that wait for a slot come before new beads, unless their store keeps them from taking one.
        for session in snapshot.sessions.values():
            may_move = session.substation in current and self._may_move(session.bead)
            if may_move and TakeSlot() in plan(session.circuit, session.state, snapshot.now):
                return
        choice = self._chooser.choose(snapshot, sorted(current & snapshot.graphs.keys()), self.scope)
        for substation, bead in choice.admitted:
            together = [other.id for owner, other in choice.admitted if owner is substation]
            if self.graph.feeds[substation.name].confirms(together):
                self._lifecycle.admit(substation, bead)
                self._chooser.took_turn(substation.name)
        for objection in choice.timed:
            result.wake_at(objection.until or 0, by_itself=objection.cause == "limit" and not objection.needs_person)

    def _meter(self, result: TickResult) -> None:
        now = self.cache.clock()
        paid = [
            (session, path)
            for session in self.cache.sessions.values()
            for path in session.state.paths_with("running")
            if self._may_move(session.bead) and self.station.demand_of(session, path).model
        ]
        if not paid:
            self._metered_at = now
            return
        if not 0 <= now - self._metered_at < METER_SECONDS:
            self._metered_at = now
            self._steps.meter(paid)
        result.check_times.append(self._metered_at + METER_SECONDS)

    def _announce_budget(self, snapshot: StationSnapshot) -> None:
        hold = snapshot.day_hold
        if hold is None:
            return
        mark = f"{hold.until} {hold.reason}"
        if mark != self._announced:
            event = Event("budget", hold.reason, details={"until": hold.until, "remedy": hold.remedy})
            with self.station.ledger.recording(event, snapshot.now):
                self.station.ledger.set_setting(_ANNOUNCED_BUDGET, mark)
            self._announced = mark
