"""The beads that the pages offer for approval, alone and in chains."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import msgspec

from gridstation.beads.model import DRIVEABLE_TYPES, Bead
from gridstation.engine import admission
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
    lapsed: str
    """Why an earlier approval no longer holds, if there was one."""

    @property
    def is_short(self) -> bool:
        """Whether it can be shown whole among others. Nothing is approved from an excerpt."""
        return len(msgspec.json.encode(self.order)) <= SHORT_BYTES


class Chain(NamedTuple):
    """Unapproved beads that wait for each other, which one button approves."""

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
    """By the id of the offered bead that each is shown under."""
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
    chains: dict[str, Chain] = {}
    for offer in fit:
        is_in_a_chain = any(offer.order.id in chain.revisions for chain in chains.values())
        if not is_in_a_chain and (chain := _chain(request_view, offer)):
            chains[offer.order.id] = chain
    return Proposals(fit, unfit[:MOST_PROPOSALS], chains, len(candidates))


def proposal(request_view: RequestView, substation: SubstationParts, bead: Bead) -> Proposal:
    verdict = judge(request_view.evidence, substation, bead, NO_WAIVER)
    snapshot = request_view.snapshot
    lapsed = admission.why_unapproved(snapshot, substation, bead) if bead.id in snapshot.approvals else ""
    return Proposal(substation.order_for(bead), verdict, lapsed)


def _chain(request_view: RequestView, first: Proposal) -> Chain | None:
    """Return the chain around that bead in the order of its building, or None if no other bead in it is fit."""
    joined = _joined_to(request_view, first.order.id)
    offers = {bead.id: proposal(request_view, substation, bead) for substation, bead in joined}
    circuits = {name: offer.verdict.circuit for name, offer in offers.items() if isinstance(offer.verdict, Approved)}
    if len(circuits) < 2:
        return None
    order = list(circuits)
    with suppress(CycleError):
        blockers = {bead.id: [edge.depends_on_id for edge in bead.dependencies] for _, bead in joined}
        order = [name for name in TopologicalSorter(blockers).static_order() if name in circuits]
    unfit = [offer for name, offer in offers.items() if name not in circuits]
    return Chain([offers[name] for name in order], unfit, estimate(request_view.station, circuits))


def _joined_to(request_view: RequestView, bead_id: str) -> list[tuple[SubstationParts, Bead]]:
    """Return the bead, the unapproved ones that wait for it, and the unapproved ones that those wait for."""
    snapshot = request_view.snapshot
    found: dict[str, tuple[SubstationParts, Bead]] = {}
    frontier = [bead_id]
    while frontier:
        fresh = [
            (substation, bead)
            for substation, bead in _located(request_view, frontier)
            if bead.id not in found and _is_open_work(bead) and not admission.is_approved(snapshot, substation, bead)
        ][: LONGEST_CHAIN - len(found)]
        found |= {bead.id: (substation, bead) for substation, bead in fresh}
        behind = waiters(request_view, [bead.id for _, bead in fresh]).values()
        frontier = [waiter.bead.id for group in behind for waiter in group]
        frontier += [name for substation, bead in fresh for name in snapshot.readiness[substation.name].blockers(bead)]
    return list(found.values())


def _located(request_view: RequestView, ids: list[str]) -> list[tuple[SubstationParts, Bead]]:
    return [
        (request_view.station.substations[name], store.beads[bead_id])
        for bead_id in dict.fromkeys(ids)
        for name, store in request_view.stores.items()
        if bead_id in store.beads
    ]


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
    located = _located(request_view, [*lapsed, *fresh, *next_in_line])
    return [(substation, bead) for substation, bead in located if bead.status == "open" or bead.id in lapsed]
