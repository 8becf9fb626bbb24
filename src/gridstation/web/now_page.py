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
from gridstation.engine.station import SubstationParts
from gridstation.ops.board import BoardRow, StationStatus, status_of
from gridstation.ops.filing.approve import NO_WAIVER, Approved, Refused, judge
from gridstation.web.request_view import RequestView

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


class WaitingBead(NamedTuple):
    bead: Bead
    approved: bool
    others: list[str]
    """What else it waits for."""


class NowPage(NamedTuple):
    status: StationStatus
    gates: list[tuple[Gate, str]]
    """Each with its bead's title."""
    merges: list[BoardRow]
    stopped: list[BoardRow]
    """Paused, or stuck for a reason that no gate or hold tells."""
    proposals: list[Proposal]
    unfit: list[Proposal]
    unapproved: int
    """How many beads could start once approved."""
    waiters: dict[str, list[WaitingBead]]
    active: list[tuple[BoardRow, Session]]
    landed: list[BoardRow]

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


def now_page(request_view: RequestView) -> NowPage:
    now, snapshot = status_of(request_view.snapshot), request_view.snapshot
    sessions = {bead: one for bead in snapshot.sessions if (one := admission.live_session(snapshot, bead))}
    gates = [
        (one, sessions[one.bead].order.title)
        for one in request_view.station.ledger.open_gates()
        if one.bead in sessions
    ]
    merges = [entry for entry in now.waiting_on_you if entry.state == "in_review"]
    lifecycle_failed = [
        entry for entry in now.active if entry.id in sessions and sessions[entry.id].state.lifecycle_failure
    ]
    candidates = _candidates(request_view, now)
    judged = [proposal(request_view, *pair) for pair in candidates[:MOST_JUDGED]]
    proposals = [one for one in judged if isinstance(one.verdict, Approved)][:MOST_PROPOSALS]
    holders = {*(gate.bead for gate, _ in gates), *(one.id for one in merges), *(one.order.id for one in proposals)}
    return NowPage(
        status=now,
        gates=gates,
        merges=merges,
        stopped=[*lifecycle_failed, *(entry for entry in now.waiting_on_you if entry.state == "paused")],
        proposals=proposals,
        unfit=[one for one in judged if isinstance(one.verdict, Refused)][:MOST_PROPOSALS],
        unapproved=len(candidates),
        waiters=waiters(request_view, holders),
        active=[
            (entry, sessions[entry.id])
            for entry in now.active
            if entry.id in sessions and entry not in lifecycle_failed
        ],
        landed=request_view.board_rows(now.recently_landed[::-1][:MOST_CARDS]),
    )


def proposal(request_view: RequestView, substation: SubstationParts, bead: Bead) -> Proposal:
    verdict = judge(request_view.station, request_view.evidence, substation, bead, NO_WAIVER)
    return Proposal(substation.order_for(bead), verdict, bead.id in request_view.snapshot.approvals)


def waiters(request_view: RequestView, ids: Collection[str]) -> dict[str, list[WaitingBead]]:
    """By id, the open beads that it holds back itself: by an edge to it, or to a capability that it provides."""
    snapshot, found = request_view.snapshot, defaultdict(list)
    for name, store in request_view.stores.items() if ids else ():
        meant = {one: one for one in ids if one in store.beads} | _promises(request_view, ids)
        edges = ((bead, edge) for bead in store.beads.values() for edge in bead.dependencies)
        for bead, target in ((bead, edge.depends_on_id) for bead, edge in edges if edge.depends_on_id in meant):
            if not bead.closed and target in (blockers := snapshot.readiness[name].blockers(bead)):
                approved = admission.is_approved(snapshot, request_view.station.substations[name], bead)
                found[meant[target]].append(WaitingBead(bead, approved, [one for one in blockers if one != target]))
    return dict(found)


def _promises(request_view: RequestView, ids: Collection[str]) -> dict[str, str]:
    return {
        f"{EXTERNAL}{name}:{label.removeprefix(PROVIDES)}": bead.id
        for name, store in request_view.stores.items()
        for bead in filter(None, map(store.get, ids))
        for label in bead.labels
        if label.startswith(PROVIDES)
    }


def _candidates(request_view: RequestView, now: StationStatus) -> list[tuple[SubstationParts, Bead]]:
    """Those whose approval has lapsed, then the ready ones that never had one, the most urgent first."""
    approvals, lapsed = (
        request_view.snapshot.approvals,
        [one.id for one in now.waiting_on_you if one.state == "unapproved"],
    )
    fresh = [
        bead.id for bead in request_view.view.ready if bead.id not in approvals and bead.issue_type in DRIVEABLE_TYPES
    ]
    return [
        (request_view.station.substations[name], bead)
        for one in dict.fromkeys([*lapsed, *fresh])
        for name, store in request_view.stores.items()
        if (bead := store.beads.get(one)) and (bead.status == "open" or one in lapsed)
    ]
