"""What needs a person, and then what does not."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from gridstation.beads.graph import PROVIDES
from gridstation.beads.model import DRIVEABLE_TYPES, Bead
from gridstation.beads.ready import EXTERNAL
from gridstation.engine import admission
from gridstation.engine.records import Gate
from gridstation.engine.session import Order, Session
from gridstation.engine.station import Substation
from gridstation.ops.board import Entry, Status, status_of
from gridstation.ops.filing.approve import NO_WAIVER, Approved, Refused, judge
from gridstation.web.sight import Sight

MOST_CARDS = 20
MOST_PROPOSALS = 5
MOST_JUDGED = 10
SHORT_BYTES = 1500


class Proposal(NamedTuple):
    """The text and its verdict come from one reading of the bead, so the revision is that of the text."""

    order: Order
    verdict: Approved | Refused
    edited: bool
    """Since an earlier approval."""

    @property
    def is_short(self) -> bool:
        """Whether it can be shown whole among others. Nothing is approved from an excerpt."""
        return len(msgspec.json.encode(self.order)) <= SHORT_BYTES


class Waiter(NamedTuple):
    bead: Bead
    approved: bool
    others: list[str]
    """What else it waits for."""


class Morning(NamedTuple):
    status: Status
    gates: list[tuple[Gate, str]]
    """Each with its bead's title."""
    merges: list[Entry]
    stopped: list[Entry]
    """Paused, or stuck for a reason that no gate or hold tells."""
    proposals: list[Proposal]
    unfit: list[Proposal]
    unapproved: int
    """How many beads could start once approved."""
    waiters: dict[str, list[Waiter]]
    active: list[tuple[Entry, Session]]
    landed: list[Entry]

    @property
    def needs(self) -> dict[str, int]:
        """By the id of its section."""
        counts = {
            "unknown": len(self.status.unreadable),
            "held": sum(hold.needs_person for hold in self.status.holds),
            "gates": len(self.gates),
            "merges": len(self.merges),
            "stopped": len(self.stopped),
            "approvals": self.unapproved,
        }
        return {name: count for name, count in counts.items() if count}


def morning(sight: Sight) -> Morning:
    now, outlook = status_of(sight.outlook), sight.outlook
    sessions = {bead: one for bead in outlook.sessions if (one := admission.standing_session(outlook, bead))}
    gates = [(one, sessions[one.bead].order.title) for one in sight.station.ledger.open_gates() if one.bead in sessions]
    merges = [entry for entry in now.waiting_on_you if entry.state == "in_review"]
    snagged = [entry for entry in now.active if entry.id in sessions and sessions[entry.id].state.snag]
    candidates = _candidates(sight, now)
    judged = [proposal(sight, *pair) for pair in candidates[:MOST_JUDGED]]
    proposals = [one for one in judged if isinstance(one.verdict, Approved)][:MOST_PROPOSALS]
    holders = {*(gate.bead for gate, _ in gates), *(one.id for one in merges), *(one.order.id for one in proposals)}
    return Morning(
        status=now,
        gates=gates,
        merges=merges,
        stopped=[*snagged, *(entry for entry in now.waiting_on_you if entry.state == "paused")],
        proposals=proposals,
        unfit=[one for one in judged if isinstance(one.verdict, Refused)][:MOST_PROPOSALS],
        unapproved=len(candidates),
        waiters=waiters(sight, holders),
        active=[(entry, sessions[entry.id]) for entry in now.active if entry.id in sessions and entry not in snagged],
        landed=sight.entries(now.recently_landed[::-1][:MOST_CARDS]),
    )


def proposal(sight: Sight, substation: Substation, bead: Bead) -> Proposal:
    verdict = judge(sight.station, sight.evidence, substation, bead, NO_WAIVER)
    return Proposal(substation.order_for(bead), verdict, bead.id in sight.outlook.approvals)


def waiters(sight: Sight, ids: Collection[str]) -> dict[str, list[Waiter]]:
    """By id, the open beads that it holds back itself: by an edge to it, or to a capability that it provides."""
    outlook, found = sight.outlook, defaultdict(list)
    for name, snapshot in sight.snapshots.items() if ids else ():
        meant = {one: one for one in ids if one in snapshot.beads} | _promises(sight, ids)
        edges = ((bead, edge) for bead in snapshot.beads.values() for edge in bead.dependencies)
        for bead, target in ((bead, edge.depends_on_id) for bead, edge in edges if edge.depends_on_id in meant):
            if not bead.closed and target in (blockers := outlook.readiness[name].blockers(bead)):
                approved = admission.is_approved(outlook, sight.station.substations[name], bead)
                found[meant[target]].append(Waiter(bead, approved, [one for one in blockers if one != target]))
    return dict(found)


def _promises(sight: Sight, ids: Collection[str]) -> dict[str, str]:
    return {
        f"{EXTERNAL}{name}:{label.removeprefix(PROVIDES)}": bead.id
        for name, snapshot in sight.snapshots.items()
        for bead in filter(None, map(snapshot.get, ids))
        for label in bead.labels
        if label.startswith(PROVIDES)
    }


def _candidates(sight: Sight, now: Status) -> list[tuple[Substation, Bead]]:
    """Those whose approval has lapsed, then the ready ones that never had one, the most urgent first."""
    approvals, lapsed = sight.outlook.approvals, [one.id for one in now.waiting_on_you if one.state == "unapproved"]
    fresh = [bead.id for bead in sight.view.ready if bead.id not in approvals and bead.issue_type in DRIVEABLE_TYPES]
    return [
        (sight.station.substations[name], bead)
        for one in dict.fromkeys([*lapsed, *fresh])
        for name, snapshot in sight.snapshots.items()
        if (bead := snapshot.beads.get(one)) and (bead.status == "open" or one in lapsed)
    ]
