"""Everything known at one moment. The loop and the verbs that explain it decide from the same value."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from shlex import quote
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.beads.graph import Graph
from gridstation.beads.model import PARENT_CHILD, WAITS_FOR, Bead
from gridstation.beads.ready import EXTERNAL, Readiness
from gridstation.beads.store import WorkReader
from gridstation.engine import budget, stacks, turns
from gridstation.engine.capability import Demand
from gridstation.engine.outcomes import Escalate
from gridstation.engine.records import Approval, Charges
from gridstation.engine.session import Hold, Session
from gridstation.engine.station import StationParts

Reading = Literal["few", "approved", "unclosed", "all"]
_FEW_BEADS = 500
HEAD_START_SECONDS = 60
"""How much sooner a hold for a repeated failure ends for the beads that have not met it."""


class StationSnapshot(Struct, frozen=True, dict=True):
    station: StationParts
    now: float
    graphs: Mapping[str, Graph]
    troubles: Mapping[str, GridError]
    """The stores that did not answer. They have no graph, for they are not known to be empty."""
    approvals: Mapping[str, Approval]
    sessions: Mapping[str, Session]
    """The live ones, by bead."""
    holds: Mapping[str, Hold]
    today: Charges
    scope: Collection[str] | None = None
    """The beads that the loop moves, if not all."""

    @cached_property
    def claimant(self) -> str:
        return self.station.claimant

    @cached_property
    def readiness(self) -> dict[str, Readiness]:
        return {name: Readiness(graph, self.graphs) for name, graph in self.graphs.items()}

    @cached_property
    def day_hold(self) -> Hold | None:
        return budget.day_hold(self.today, self.station.limits, self.now)

    @cached_property
    def active_holds(self) -> dict[str, Hold]:
        return {resource: hold for resource, hold in self.holds.items() if hold.lasts_at(self.now)}

    @cached_property
    def in_review(self) -> list[Session]:
        """The sessions whose changes wait for a merge, though one may be having its plan run again."""
        offered = (session for session in self.sessions.values() if session.state.is_offered)
        waiting = (session for session in offered if not (session.state.paths_with("gated") or session.state.ending))
        # Or they could use up max_in_review, and so keep the bead that they wait for from starting.
        return [session for session in waiting if not self.withdrawn_beneath(session)]

    def withdrawn_beneath(self, session: Session) -> str:
        """Return the bead beneath a stacked session that the station is not working on, if there is one."""
        missing = self.stack_of(session).missing
        return "" if missing in self.sessions else missing

    def dropped_at(self, bead: str) -> float | None:
        """Answer `Ledger.dropped_at`. With many approved beads, one query first rules out most of their blockers."""
        if len(self.approvals) >= _FEW_BEADS and bead not in self._beads_with_sessions:
            return None
        return self.station.ledger.dropped_at(bead)

    @cached_property
    def _beads_with_sessions(self) -> set[str]:
        return self.station.ledger.beads_with_sessions()

    def stack_of(self, session: Session) -> stacks.Stack:
        return stacks.stack_of(self, session.substation, session.bead)

    @cached_property
    def holding_gates(self) -> list[tuple[Session, Escalate]]:
        """The open gates that keep other beads from starting, each with its session."""
        causes = ((session, step.awaits) for session in self.sessions.values() for step in session.state.steps.values())
        return [(session, cause) for session, cause in causes if isinstance(cause, Escalate) and cause.holds_terms]

    @cached_property
    def going_alone(self) -> list[Session]:
        return list(self._going_alone())

    def _going_alone(self) -> Iterator[Session]:
        """Yield the sessions that go alone, except those that this loop does not move: nothing would end the wait."""
        for session in self.sessions.values():
            moves = self.scope is None or session.bead in self.scope or session.state.paths_with("gated")
            if moves and session.state.facts.get(turns.GOES_ALONE):
                yield session

    @property
    def free_slots(self) -> int:
        return self.station.limits.max_sessions - sum(session.state.has_slot for session in self.sessions.values())

    def hold_on(self, demand: Demand | None) -> Hold | None:
        """Return why a step with that demand may not start: the day's budget, or a hold on its resource."""
        if demand is None:
            return None
        if demand.model and self.day_hold:
            return self.day_hold
        return self.active_holds.get(demand.resource)

    def hold_by_blockers(self, session: Session) -> Hold | None:
        """Return why the session's blockers hold it, or None if it has none or is stacked on each."""
        graph = self.graphs.get(session.substation)
        bead = graph.get(session.bead) if graph else None
        blockers = self.readiness[session.substation].blockers(bead) if bead else []
        if not (bead and blockers) or not (stack := self.stack_of(session)).is_blocked:
            return None
        if stack.missing:
            return stacks.hold_on_stacked(self, stack.missing)
        return Hold("blocked", f"It cannot land before {listed(blockers)}.", unblock_remedy(bead, blockers[0]))

    def hold_on_step(self, session: Session, path: str) -> Hold | None:
        """Return why a step that is due may not start, or None if it may."""
        step = session.circuit.steps[path]
        if trouble := self.troubles.get(session.substation):
            return Hold("store", f"Its work store did not answer. {trouble.problem}", trouble.remedy, needs_person=True)
        minds_blockers = step.queue or self.station.substations[session.substation].stacks_on
        if minds_blockers and (hold := self.hold_by_blockers(session)):
            return hold
        if alone := turns.goes_alone(session):
            # Not from `going_alone`, for the loop has changed sessions since that was worked out.
            first = turns.first_in_line(self._going_alone(), session.substation, alone.terms)
            if first and first.id != session.id:
                return turns.hold_behind(first)
        if longer := longer_hold(self.holds, session, self.now):
            return longer
        # Asking a step loads its code, which `status` can mostly do without.
        return self.hold_on(self.station.demand_of(session, path)) if self.day_hold or self.active_holds else None


def longer_hold(holds: Mapping[str, Hold], session: Session, now: float) -> Hold | None:
    """Return the hold on a session that has met the failure, which outlasts the hold on the others."""
    for hold in holds.values():
        if session.id in hold.last_for:
            longer = replace(hold, until=(hold.until or 0) + HEAD_START_SECONDS, last_for=())
            if longer.lasts_at(now):
                return longer
    return None


def unblock_remedy(bead: Bead, blocker: str) -> str:
    drop = f"drop the edge with: grid bead dep remove {quote(bead.id)} {quote(blocker)}"
    kinds = {edge.type for edge in bead.dependencies if edge.depends_on_id == blocker}
    if PARENT_CHILD in kinds:
        return f"That is its parent, which is blocked. See by what with: grid mount {quote(blocker)}"
    if WAITS_FOR in kinds:
        return f"Finish the children of {blocker} first, or {drop}"
    if not blocker.startswith(EXTERNAL):
        return f"Finish that first, or {drop}"
    project, _, export = blocker.removeprefix(EXTERNAL).partition(":")
    return f"Once a closed bead in {project} provides it, say so with: grid bead ship ID {quote(export)}\nOr {drop}"


def observe(
    station: StationParts, now: float, *, reading: Reading = "few", also: Iterable[str] = ()
) -> StationSnapshot:
    """Take a snapshot for a verb. `reading` says which beads it will look at, beside those in `also`."""
    ledger = station.ledger
    sessions = {session.bead: session for session in ledger.live_sessions()}
    approvals = ledger.approvals()
    graphs: dict[str, Graph] = {}
    troubles = {}
    for name, substation in station.substations.items():
        try:
            graphs[name] = _graph_of(substation.store, reading, [*approvals, *sessions, *also])
        except GridError as error:
            troubles[name] = error
    holds = {resource: hold for resource, (hold, _) in ledger.holds().items()}
    today = budget.charged_today(ledger, now)
    return StationSnapshot(station, now, graphs, troubles, approvals, sessions, holds, today)


def _graph_of(store: WorkReader, reading: Reading, wanted: Collection[str]) -> Graph:
    store.version()
    if reading == "all":
        return store.snapshot()
    if reading == "unclosed":
        return store.snapshot_around(wanted, unclosed_too=True)
    return graph_around(store, wanted) if reading == "approved" else store.graph()


def graph_around(store: WorkReader, ids: Collection[str]) -> Graph:
    """Return the graph in which these beads and their edges are quickest to follow."""
    return store.graph() if len(ids) < _FEW_BEADS else store.snapshot_around(ids)
