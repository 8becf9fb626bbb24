"""The data of the first page: what needs a person, and then what does not."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from gridstation.beads.model import DRIVEABLE_TYPES, Bead
from gridstation.engine import admission
from gridstation.engine.records import Gate
from gridstation.engine.session import Order, Session
from gridstation.engine.station import SubstationParts
from gridstation.ops.board import BoardRow, StationStatus, status_of
from gridstation.ops.filing.approve import NO_WAIVER, Approved, Refused, judge
from gridstation.ops.filing.dependencies import exports_of
from gridstation.web.request_view import RequestView

MOST_CARDS = 20
MOST_PROPOSALS = 5
MOST_JUDGED = 10
SHORT_BYTES = 1500


class Proposal(NamedTuple):
    """A bead that is offered for approval. Its text and verdict come from one read, so the revision fits the text."""

    order: Order
    verdict: Approved | Refused
    edited: bool
    """Whether it has changed since an earlier approval."""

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
        """The number of things that need a person, by the id of their section on the page."""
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
    snapshot = request_view.snapshot
    status = status_of(snapshot)
    live = (admission.live_session(snapshot, bead_id) for bead_id in snapshot.sessions)
    sessions = {session.bead: session for session in live if session}
    open_gates = request_view.station.ledger.open_gates()
    gates = [(gate, sessions[gate.bead].order.title) for gate in open_gates if gate.bead in sessions]
    merges = [row for row in status.waiting_on_you if row.state == "in_review"]
    lifecycle_failed = [row for row in status.active if row.id in sessions and sessions[row.id].state.lifecycle_failure]
    candidates = _candidates(request_view, status)
    judged = [proposal(request_view, *pair) for pair in candidates[:MOST_JUDGED]]
    proposals = [offer for offer in judged if isinstance(offer.verdict, Approved)][:MOST_PROPOSALS]
    shown_ids = {
        *(gate.bead for gate, _ in gates),
        *(row.id for row in merges),
        *(offer.order.id for offer in proposals),
    }
    return NowPage(
        status=status,
        gates=gates,
        merges=merges,
        stopped=[*lifecycle_failed, *(row for row in status.waiting_on_you if row.state == "paused")],
        proposals=proposals,
        unfit=[offer for offer in judged if isinstance(offer.verdict, Refused)][:MOST_PROPOSALS],
        unapproved=len(candidates),
        waiters=waiters(request_view, shown_ids),
        active=[(row, sessions[row.id]) for row in status.active if row.id in sessions and row not in lifecycle_failed],
        landed=request_view.board_rows(status.recently_landed[::-1][:MOST_CARDS]),
    )


def proposal(request_view: RequestView, substation: SubstationParts, bead: Bead) -> Proposal:
    verdict = judge(request_view.station, request_view.evidence, substation, bead, NO_WAIVER)
    return Proposal(substation.order_for(bead), verdict, bead.id in request_view.snapshot.approvals)


def waiters(request_view: RequestView, ids: Collection[str]) -> dict[str, list[WaitingBead]]:
    """Return, for each id, the open beads that it blocks directly or through an export that it provides."""
    if not ids:
        return {}
    snapshot = request_view.snapshot
    providers = _providers(request_view, ids)
    found = defaultdict(list)
    for name, store in request_view.stores.items():
        id_of_target = {bead_id: bead_id for bead_id in ids if bead_id in store.beads} | providers
        edges = ((bead, edge.depends_on_id) for bead in store.beads.values() for edge in bead.dependencies)
        for bead, target in edges:
            if target not in id_of_target or bead.closed:
                continue
            blockers = snapshot.readiness[name].blockers(bead)
            if target in blockers:
                approved = admission.is_approved(snapshot, request_view.station.substations[name], bead)
                others = [blocker for blocker in blockers if blocker != target]
                found[id_of_target[target]].append(WaitingBead(bead, approved, others))
    return dict(found)


def _providers(request_view: RequestView, ids: Collection[str]) -> dict[str, str]:
    """Map each export that one of these beads provides to that bead's id."""
    return {
        export: bead.id
        for name, store in request_view.stores.items()
        for bead in filter(None, map(store.get, ids))
        for export in exports_of(bead, name)
    }


def _candidates(request_view: RequestView, status: StationStatus) -> list[tuple[SubstationParts, Bead]]:
    """Return the beads to offer for approval: those whose approval has lapsed, then ready ones, most urgent first."""
    approvals = request_view.snapshot.approvals
    lapsed = [row.id for row in status.waiting_on_you if row.state == "unapproved"]
    fresh = [
        bead.id for bead in request_view.view.ready if bead.id not in approvals and bead.issue_type in DRIVEABLE_TYPES
    ]
    candidates = []
    for bead_id in dict.fromkeys([*lapsed, *fresh]):
        for name, store in request_view.stores.items():
            bead = store.beads.get(bead_id)
            if bead and (bead.status == "open" or bead_id in lapsed):
                candidates.append((request_view.station.substations[name], bead))
    return candidates
