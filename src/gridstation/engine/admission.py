"""Which beads may start, and in what order. The station and its explanations ask the same predicate."""

from collections import Counter
from collections.abc import Collection, Iterator
from shlex import quote
from typing import Literal

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import counted, listed
from gridstation.beads.model import Bead, epoch
from gridstation.beads.ready import is_workable, urgency
from gridstation.engine import stacks, turns
from gridstation.engine.remedies import Reason, Remedy, remedy_text
from gridstation.engine.session import Order, Session
from gridstation.engine.snapshot import StationSnapshot, unblock_remedy
from gridstation.engine.station import SubstationParts

CLOSED_BY_OTHERS = Reason("closed", "The bead was closed, and not by the station.")
RESUME_REMEDY = (Remedy("Go on", "resume"),)
Cause = Literal[
    "kind", "closed", "status", "approval", "paused", "deferred", "blockers", "circuit", "held", "turn", "review",
    "limit",
]  # fmt: skip


class Objection(Struct, frozen=True):
    """One reason why a bead does not start, with its remedy."""

    cause: Cause
    reason: str
    remedy: str
    until: float | None = None
    needs_person: bool = False


def objections(snapshot: StationSnapshot, substation: SubstationParts, bead: Bead) -> Iterator[Objection]:
    """Yield every reason, apart from slots, why a bead with no live session does not start, the most basic first."""
    order = substation.order_for(bead)
    yield from _approval(snapshot, substation, bead, order)
    yield from _readiness(snapshot, substation, bead)
    yield from _capacity(snapshot, substation, order)


def is_approved(snapshot: StationSnapshot, substation: SubstationParts, bead: Bead) -> bool:
    return not why_unapproved(snapshot, substation, bead)


def why_unapproved(snapshot: StationSnapshot, substation: SubstationParts, bead: Bead) -> str:
    found = _approval(snapshot, substation, bead, substation.order_for(bead))
    return next((objection.reason for objection in found if objection.cause == "approval"), "")


def _approval(snapshot: StationSnapshot, substation: SubstationParts, bead: Bead, order: Order) -> Iterator[Objection]:
    approval = snapshot.approvals.get(order.id)
    approve = f"grid approve {quote(order.id)}"
    remedy = f"Approve it with: {approve}"
    if approval is None or approval.substation != substation.name:
        yield Objection("approval", "Nobody has approved its present text on this station.", remedy)
    elif not substation.covers(approval.revision, order):
        yield Objection("approval", "Its text or plan has changed since it was approved.", remedy)
    elif substation.store.closed_since(order.id, approval.at):
        yield Objection("approval", "It has been closed since it was approved.", remedy)
    elif dropped := dropped_blocker(snapshot, substation, bead, approval.at):
        reason = f"It was approved to follow {dropped}, which is closed, and whose change did not land or was reverted."
        reopen = f"grid bead reopen {quote(dropped)} && grid approve {quote(dropped)}"
        yield Objection("approval", reason, f"If it can do without that: {approve}\nOr have that built again: {reopen}")
    elif approval.paused:
        yield Objection("paused", "It was paused before it started.", remedy_text(RESUME_REMEDY, order.id))


def dropped_blocker(snapshot: StationSnapshot, substation: SubstationParts, bead: Bead, since: float = 0) -> str:
    """Return a blocker that was closed since that moment without its change landing, if there is one."""
    if bead.id in snapshot.sessions or not bead.dependencies:
        return ""  # One that was built on that change has a gate of its own.
    for name in snapshot.readiness[substation.name].prerequisites(bead).done:
        if ending := snapshot.sessions.get(name):
            # Whether its change is on the base is known once its session has ended, which is a moment away.
            if ending.state.ending is None or ending.state.ending.result == "void":
                return name
        elif dropped_at := snapshot.dropped_at(name):
            blocker = snapshot.graphs[substation.name].get(name)
            # If the clock has been set back, even an approval given now would seem to be the earlier.
            if since and dropped_at > snapshot.now and snapshot.station.ledger.was_approved_after(bead.id, name):
                continue
            if max(dropped_at, epoch(str(blocker.closed_at or "")) if blocker else 0) > since:
                return name
    return ""


def _readiness(snapshot: StationSnapshot, substation: SubstationParts, bead: Bead) -> Iterator[Objection]:
    readiness = snapshot.readiness[substation.name]
    name = quote(bead.id)
    if not is_workable(bead):
        what = "ephemeral" if bead.ephemeral else f"of the type {bead.issue_type}"
        if bead.pinned:
            what = "pinned"
        remedy = "File the work as a task with: grid bead create TITLE"
        yield Objection("kind", f"It is {what}, and so is never ready.", remedy)
    if bead.closed:
        yield Objection("closed", "It is closed.", f"Reopen it with: grid bead reopen {name}")
    elif bead.status not in ("open", "deferred") and (bead.status, bead.assignee) != ("in_progress", snapshot.claimant):
        holder = f", assigned to {bead.assignee}" if bead.assignee else ""
        remedy = f"Hand it to the station with: grid bead update {name} --status open"
        yield Objection("status", f"Its status is {bead.status}{holder}.", remedy)
    deferred = bead if bead.status == "deferred" else readiness.deferred_by(bead, snapshot.now)
    if deferred:
        subject = "It" if deferred.id == bead.id else f"Its parent {deferred.id}"
        remedy = f"Lift that with: grid bead update {quote(deferred.id)} --status open --defer ''"
        # A bead's own status never lapses, whatever its date says.
        ends_at = epoch(deferred.defer_until)
        until = ends_at if ends_at > snapshot.now and bead.status != "deferred" else None
        yield Objection("deferred", f"{subject} is deferred{'' if until else ' until further notice'}.", remedy, until)
    if blockers := readiness.blockers(bead):
        yield from _blockers(snapshot, substation, bead, blockers)


def _blockers(
    snapshot: StationSnapshot, substation: SubstationParts, bead: Bead, blockers: list[str]
) -> Iterator[Objection]:
    stack = stacks.stack_of(snapshot, substation.name, bead.id) if substation.stacks_on else None
    reason = f"It waits for {listed(blockers)}."
    if stack is None or stack.is_blocked:
        yield Objection("blockers", reason, unblock_remedy(bead, blockers[0]))
    elif stack.depth >= substation.max_stack:
        reason += f" The stack beneath it has {counted(stack.depth, 'change')}, which is max_stack."
        yield Objection("blockers", reason, f"Merge the lowest, {stack.below[0].bead}. See how with: grid review")


def _capacity(snapshot: StationSnapshot, substation: SubstationParts, order: Order) -> Iterator[Objection]:
    try:
        circuit = substation.circuit_for(order)
    except GridError as error:
        yield Objection("circuit", error.problem, error.remedy)
        return
    for session, gate in snapshot.holding_gates:
        if session.substation == substation.name and gate.holds_terms.items() <= order.terms.items():
            behind = turns.hold_at_gate(session, gate)
            yield Objection("held", behind.reason, behind.remedy)
            break
    else:
        if first := turns.first_in_line(snapshot.going_alone, substation.name, order.terms):
            behind = turns.hold_behind(first)
            yield Objection("held" if behind.needs_person else "turn", behind.reason, behind.remedy)
    waiting = sum(session.substation == substation.name for session in snapshot.in_review)
    # The limit saves calls, and a circuit without any, as that of a revert, must not wait behind it.
    demands = (snapshot.station.demand(substation.name, order, step) for step in circuit.steps.values())
    if waiting >= snapshot.station.limits.max_in_review and any(demand and demand.model for demand in demands):
        reason = f"{substation.name} has {counted(waiting, 'change')} waiting for a merge, which is max_in_review."
        yield Objection("review", reason, "Merge or reject one. See them with: grid review", needs_person=True)
    if snapshot.day_hold or snapshot.active_holds:
        demands = (snapshot.station.demand(substation.name, order, step) for step in circuit.steps.values())
        for demand in demands:
            if hold := snapshot.hold_on(demand):
                yield Objection("limit", hold.reason, hold.remedy, hold.until, hold.needs_person)
                break


def reason_to_void(snapshot: StationSnapshot, session: Session) -> Reason | None:
    """Return why a live session must be voided, if its store has answered and shows a reason."""
    if (graph := snapshot.graphs.get(session.substation)) is None:
        return None
    bead = graph.get(session.bead)
    if bead is None:
        return Reason("deleted", "The bead was deleted.")
    if bead.closed:
        return CLOSED_BY_OTHERS
    substation = snapshot.station.substations[session.substation]
    order = substation.order_for(bead)
    if order != session.order and not substation.covers(session.revision, order):
        return Reason("edited", "The bead's text or plan was edited after it was approved.")
    approval = snapshot.approvals.get(session.bead)
    if approval is None or not (approval.revision == session.revision or substation.covers(approval.revision, order)):
        return Reason("unapproved", "The bead's approval was withdrawn.")
    if substation.store.closed_since(session.bead, approval.at):
        return Reason("reopened", "The bead was closed and reopened.")
    return None


def live_session(snapshot: StationSnapshot, bead_id: str) -> Session | None:
    """Return the bead's live session, unless the station is about to void it."""
    session = snapshot.sessions.get(bead_id)
    return session if session and (session.state.ending or not reason_to_void(snapshot, session)) else None


class Choice(Struct, frozen=True):
    admitted: list[tuple[SubstationParts, Bead]]
    timed: list[Objection]
    """What holds back beads that would start by themselves later."""


class Chooser:
    """The choice of beads for the free slots: by priority, then by age.

    At equal priority substations take turns, the one with the fewest sessions first, so that a long backlog starves no
    short one.
    """

    def __init__(self) -> None:
        self._turns: dict[str, int] = {}
        self._empty_search: tuple[object, Choice] | None = None

    def forget(self) -> None:
        """Drop the cached search, because approvals may have changed."""
        self._empty_search = None

    def took_turn(self, name: str) -> None:
        _take_turn(self._turns, name)

    def choose(self, snapshot: StationSnapshot, names: list[str], scope: Collection[str] | None) -> Choice:
        # With thousands of blocked beads a search is slow, so an empty result is kept until its inputs change.
        gated = [session.id for session, _ in snapshot.holding_gates]
        waiting = snapshot.in_review, gated, snapshot.going_alone
        inputs = names, snapshot.graphs, list(snapshot.sessions), snapshot.active_holds, snapshot.day_hold, waiting
        if self._empty_search and self._empty_search[0] == inputs:
            choice = self._empty_search[1]
            if all((objection.until or 0) > snapshot.now for objection in choice.timed):
                return choice
        choice = self._search(snapshot, names, scope)
        self._empty_search = None if choice.admitted else (inputs, choice)
        return choice

    def _search(self, snapshot: StationSnapshot, names: list[str], scope: Collection[str] | None) -> Choice:
        choice = Choice([], [])
        substations = snapshot.station.substations
        taken = dict(self._turns)
        queues = {name: _startable_beads(snapshot, substations[name], scope, choice.timed) for name in names}
        heads: dict[str, Bead] = {}
        busy = Counter(session.substation for session in snapshot.sessions.values() if session.state.has_slot)

        def advance(name: str) -> None:
            if bead := next(queues[name], None):
                heads[name] = bead

        for name in names:
            advance(name)
        while heads and len(choice.admitted) < snapshot.free_slots:
            name = min(heads, key=lambda key: (heads[key].priority, busy[key], taken.get(key, 0), urgency(heads[key])))
            choice.admitted.append((substations[name], heads.pop(name)))
            busy[name] += 1
            _take_turn(taken, name)
            advance(name)
        return choice


def _take_turn(taken: dict[str, int], name: str) -> None:
    taken[name] = max(taken.values(), default=0) + 1


def _startable_beads(
    snapshot: StationSnapshot, substation: SubstationParts, scope: Collection[str] | None, timed: list[Objection]
) -> Iterator[Bead]:
    """Yield the beads that may start, most urgent first. Add to `timed` each objection that ends by itself."""
    graph = snapshot.graphs[substation.name]
    approved = (graph.get(bead_id) for bead_id in (snapshot.approvals if scope is None else scope))
    for bead in sorted((bead for bead in approved if bead and bead.id not in snapshot.sessions), key=urgency):
        if (objection := next(objections(snapshot, substation, bead), None)) is None:
            yield bead
        elif objection.until:
            timed.append(objection)
