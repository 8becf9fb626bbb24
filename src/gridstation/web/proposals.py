"""The beads that the pages offer for approval, alone and in chains."""

from typing import NamedTuple

import msgspec

from gridstation.beads.model import DRIVEABLE_TYPES, Bead
from gridstation.engine.session import Order
from gridstation.engine.station import SubstationParts
from gridstation.ops.board import StationStatus
from gridstation.ops.filing.approve import NO_WAIVER, Approved, Refused, is_deferred, judge
from gridstation.ops.filing.estimate import Estimate, estimate
from gridstation.web.request_view import RequestView
from gridstation.web.waiters import waiters

MOST_PROPOSALS = 5
MOST_JUDGED = 300
LONGEST_CHAIN = 40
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


class Chain(NamedTuple):
    """A bead and the unapproved ones behind it, which one button approves."""

    members: list[Proposal]
    unfit: list[Proposal]
    estimate: Estimate | None

    @property
    def revisions(self) -> dict[str, str]:
        return {member.order.id: member.order.revision() for member in self.members}


class Proposals(NamedTuple):
    fit: list[Proposal]
    unfit: list[Proposal]
    chains: dict[str, Chain]
    """By the id of the first bead."""
    total: int
    """How many beads have nothing unapproved before them, shown or not."""


def proposals(request_view: RequestView, status: StationStatus) -> Proposals:
    """Judge the candidates until enough have passed, so that those that fail take no place from them."""
    candidates = _candidates(request_view, status)
    likeliest_first = sorted(candidates, key=lambda pair: not pair[1].acceptance_criteria.strip())
    fit: list[Proposal] = []
    unfit: list[Proposal] = []
    for substation, bead in likeliest_first[:MOST_JUDGED]:
        if len(fit) == MOST_PROPOSALS:
            break
        offer = proposal(request_view, substation, bead)
        (fit if isinstance(offer.verdict, Approved) else unfit).append(offer)
    chains = {offer.order.id: chain for offer in fit if (chain := _chain(request_view, offer))}
    return Proposals(fit, unfit[:MOST_PROPOSALS], chains, len(candidates))


def proposal(request_view: RequestView, substation: SubstationParts, bead: Bead) -> Proposal:
    verdict = judge(request_view.station, request_view.evidence, substation, bead, NO_WAIVER)
    return Proposal(substation.order_for(bead), verdict, bead.id in request_view.snapshot.approvals)


def _chain(request_view: RequestView, first: Proposal) -> Chain | None:
    """Return the chain that starts at that bead, nearest first, or None if no fit bead waits behind it."""
    found = {first.order.id: first}
    frontier = [first.order.id]
    while frontier:
        behind = [waiter for group in waiters(request_view, frontier).values() for waiter in group]
        frontier = []
        for bead, substation, approved, _ in behind:
            if bead.id not in found and not approved and _is_open_work(bead) and len(found) < LONGEST_CHAIN:
                found[bead.id] = proposal(request_view, request_view.station.substations[substation], bead)
                frontier.append(bead.id)
    circuits = {name: offer.verdict.circuit for name, offer in found.items() if isinstance(offer.verdict, Approved)}
    if len(circuits) == 1:
        return None
    unfit = [offer for name, offer in found.items() if name not in circuits]
    return Chain([found[name] for name in circuits], unfit, estimate(request_view.station, circuits))


def _is_open_work(bead: Bead) -> bool:
    return bead.status == "open" and bead.issue_type in DRIVEABLE_TYPES and not is_deferred(bead)


def _candidates(request_view: RequestView, status: StationStatus) -> list[tuple[SubstationParts, Bead]]:
    """Return the beads to offer for approval: those whose approval has lapsed, then ready ones, most urgent first.

    Last come those that wait for approved beads alone.
    """
    approvals = request_view.snapshot.approvals
    lapsed = [row.id for row in status.waiting_on_you if row.state == "unapproved"]
    fresh = [
        bead.id for bead in request_view.view.ready if bead.id not in approvals and bead.issue_type in DRIVEABLE_TYPES
    ]
    next_in_line = [
        waiter.bead.id
        for group in waiters(request_view, approvals).values()
        for waiter in group
        if not waiter.approved and _is_open_work(waiter.bead) and approvals.keys() >= set(waiter.others)
    ]
    candidates = []
    for bead_id in dict.fromkeys([*lapsed, *fresh, *next_in_line]):
        for name, store in request_view.stores.items():
            bead = store.beads.get(bead_id)
            if bead and (bead.status == "open" or bead_id in lapsed):
                candidates.append((request_view.station.substations[name], bead))
    return candidates
