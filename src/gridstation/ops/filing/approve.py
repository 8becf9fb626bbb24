"""Approval: a person's word that this text may be built. The ledger's record counts; the stamp only shows it."""

import os
import time
from collections.abc import Collection, Sequence
from shlex import quote
from textwrap import indent

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import Bead, epoch, timestamp
from gridstation.beads.ready import ready_beads, urgency
from gridstation.engine import admission, control
from gridstation.engine.records import Approval
from gridstation.engine.snapshot import observe
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.ops.filing.evidence import Evidence, LiveEvidence
from gridstation.ops.filing.requirements import WAIVABLE, FilingRow, examine, update_command
from gridstation.packs.grid import Grid
from gridstation.steps.orders import PLAN_TERM, STAMP_KEYS
from gridstation.steps.screening.description import held_at_intake


class Waiver(Struct, frozen=True):
    rows: tuple[str, ...] = ()
    reason: str = ""


NO_WAIVER = Waiver()


class Approved(Struct, frozen=True):
    id: str
    title: str
    substation: str
    revision: str
    plan: str
    circuit: str
    agent_calls: int
    """To expect when all goes well."""
    deferred: bool
    """So approval alone will not start it."""
    held: str
    """Why its circuit's intake will hold it at once, or empty."""
    waived: list[str]
    unanswered: list[FilingRow]


class Refused(Struct, frozen=True):
    id: str
    title: str
    reasons: list[FilingRow]

    @property
    def account(self) -> str:
        return "\n".join(f"{row.detail}\n{indent(row.remedy, '  ')}" for row in self.reasons)

    @property
    def waivable(self) -> list[str]:
        return [row.requirement for row in self.reasons if row.requirement in WAIVABLE]


class Approvals(Struct, frozen=True):
    approved: list[Approved]
    refused: list[Refused] = []
    beyond_limit: int = 0
    """Beads that pass, and were left for another time."""
    unreadable: dict[str, str] = {}
    """Why a store did not answer, by substation."""
    dry_run: bool = False


def refuse_inside_a_job(verb: str) -> None:
    if "GRID_SESSION_ID" in os.environ:
        raise GridError(
            f"grid {verb} is a person's decision, and this is one of the station's own jobs.", "Run it yourself."
        )


def is_deferred(bead: Bead) -> bool:
    return bead.status == "deferred" or epoch(bead.defer_until) > time.time()


def approve(
    grid: Grid,
    bead_ids: Sequence[str],
    actor: str,
    waiver: Waiver = NO_WAIVER,
    *,
    dry_run: bool = False,
    seen: Collection[str] | None = None,
) -> Approvals:
    """Approves all of them or, if one is refused, none. Given the revisions that were `seen`, it refuses any other."""
    refuse_inside_a_job("approve")
    station, evidence = grid.station, LiveEvidence(grid)
    verdicts = [judge(station, evidence, *station.locate(one), waiver) for one in dict.fromkeys(bead_ids)]
    if refusals := [_refusal(one) for one in verdicts if isinstance(one, Refused)]:
        raise GridError("\n\n".join(refusals), "\nNothing was approved." if len(verdicts) > 1 else "")
    approved = [one for one in verdicts if isinstance(one, Approved)]
    if stale := next((one for one in approved if seen is not None and one.revision not in seen), None):
        problem = f"{stale.id} was not approved: its text or plan has changed since it was shown to you."
        raise GridError(problem, "Read it as it is now, then approve it again.")
    for one in () if dry_run else approved:
        _stamp(station, one, actor, waiver)
    return Approvals(approved, dry_run=dry_run)


def approve_ready(
    grid: Grid, actor: str, waiver: Waiver = NO_WAIVER, *, limit: int | None = None, dry_run: bool = False
) -> Approvals:
    """Approves the ready beads that pass and are not approved yet, the most urgent first."""
    refuse_inside_a_job("approve")
    station, evidence = grid.station, LiveEvidence(grid)
    snapshot = observe(station, time.time(), whole=True)
    ready = [
        (station.substations[name], bead)
        for name, graph in snapshot.graphs.items()
        if isinstance(graph, StoreSnapshot)
        for bead in ready_beads(graph, snapshot.graphs, snapshot.now)
        if not admission.is_approved(snapshot, station.substations[name], bead)
    ]
    verdicts = [judge(station, evidence, *pair, waiver) for pair in sorted(ready, key=lambda pair: urgency(pair[1]))]
    passing = [one for one in verdicts if isinstance(one, Approved)]
    approved = passing[:limit]
    for one in () if dry_run else approved:
        _stamp(station, one, actor, waiver)
    refused = [one for one in verdicts if isinstance(one, Refused)]
    unreadable = {name: error.problem for name, error in snapshot.troubles.items()}
    return Approvals(approved, refused, len(passing) - len(approved), unreadable, dry_run)


def judge(
    station: StationParts, evidence: Evidence, substation: SubstationParts, bead: Bead, waiver: Waiver, mend: str = ""
) -> Approved | Refused:
    """What `approve` would do with it. Nothing is written."""
    if bead.closed:
        reopen = f"Reopen it with: grid bead reopen {quote(bead.id)}"
        return Refused(bead.id, bead.title, [FilingRow("status", "failed", "It is closed.", reopen)])
    order, report = substation.order_for(bead), examine(evidence, substation, bead, mend)
    waived = [row.requirement for row in report.having("failed") if row.requirement in set(waiver.rows) & set(WAIVABLE)]
    reasons = [row for row in report.having("failed") if row.requirement not in waived]
    try:
        circuit = substation.circuit_for(order)
    except GridError as error:
        remedy = f"Choose one with: {mend or update_command(bead.id)} --set grid.circuit=..."
        reasons.append(FilingRow("circuit", "failed", f"{error.problem} {error.remedy}", remedy))
    if reasons:
        return Refused(bead.id, bead.title, reasons)
    demands = (station.demand(substation.name, order, step) for step in circuit.steps.values())
    return Approved(
        id=bead.id,
        title=bead.title,
        substation=substation.name,
        revision=order.revision(),
        plan=order.terms[PLAN_TERM],
        circuit=circuit.name,
        agent_calls=sum(bool(demand and demand.model) for demand in demands),
        deferred=is_deferred(bead),
        held=held_at_intake(circuit, order),
        waived=waived,
        unanswered=report.having("unanswered"),
    )


def _stamp(station: StationParts, one: Approved, actor: str, waiver: Waiver) -> None:
    now = time.time()
    stamp = dict(zip(STAMP_KEYS, (actor, timestamp(now), one.revision), strict=True))
    if station.substations[one.substation].store.update(one.id, Edit(metadata=stamp), actor) is None:
        raise GridError(f"{one.id} was deleted while it was being approved.", "See what is left with: grid bead list")
    waived, reason = " ".join(one.waived), waiver.reason if one.waived else ""
    station.ledger.approve(Approval(one.id, one.substation, one.revision, actor, now, False, waived, reason))
    station.home.keep_config()
    control.wake(station)


def _refusal(refused: Refused) -> str:
    options = "".join(f" --waive {row}" for row in refused.waivable)
    waive = f"\nIf the text is right as it is, say so with: grid approve {quote(refused.id)}{options} --reason '...'"
    return f"{refused.id} cannot be approved.\n{refused.account}{waive if options else ''}"
