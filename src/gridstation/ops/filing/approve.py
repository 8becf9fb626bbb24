"""Approval: a person's word that this text may be built. The ledger's record counts; the stamp only shows it."""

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
from gridstation.ops.calls import Arguments, Caller, InvalidArguments, Name, OneBead
from gridstation.ops.filing.evidence import Evidence
from gridstation.ops.filing.requirements import WAIVABLE, FilingRow, examine, update_command
from gridstation.ops.operations import OPERATIONS
from gridstation.packs.grid import Grid
from gridstation.steps.circuits import is_usually_run
from gridstation.steps.orders import PLAN_TERM, STAMP_KEYS
from gridstation.steps.screening.description import intake_fault


class Waiver(Struct, frozen=True):
    """The filing rows that a person lets fail, and why."""

    rows: tuple[str, ...] = ()
    reason: str = ""


NO_WAIVER = Waiver()


class Approve(OneBead, frozen=True):
    """A client's approval of one bead, at the revision that it has shown."""

    revision: Name


class ApproveOptions(Arguments, frozen=True):
    """The command line's arguments of `approve`: several beads, or all that are ready."""

    ids: tuple[str, ...]
    ready: bool
    limit: int | None
    dry_run: bool
    waiver: Waiver

    def __post_init__(self) -> None:
        if self.ids and self.ready:
            raise InvalidArguments("Name the beads or give `ready`, not both")
        if not self.ids and not self.ready:
            raise InvalidArguments("Name a bead, or give `ready`")
        if self.limit and not self.ready:
            raise InvalidArguments("`limit` goes with `ready`")


class Approved(Struct, frozen=True):
    id: str
    title: str
    substation: str
    revision: str
    plan: str
    circuit: str
    agent_calls: int
    """How many to expect when all goes well."""
    deferred: bool
    """Whether it is deferred, in which case approval alone will not start it."""
    held: str
    """Why its circuit's intake will hold it at once, or empty."""
    waived: list[str]
    unanswered: list[FilingRow]


class Refused(Struct, frozen=True):
    id: str
    title: str
    reasons: list[FilingRow]

    @property
    def explanation(self) -> str:
        """Every reason with its remedy, as text."""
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


def is_deferred(bead: Bead) -> bool:
    return bead.status == "deferred" or epoch(bead.defer_until) > time.time()


def run_approve(caller: Caller, arguments: Approve | ApproveOptions) -> Approvals:
    grid = caller.grid
    if isinstance(arguments, Approve):
        return approve(grid, [arguments.id], caller.actor(), seen=[arguments.revision])
    if arguments.ready:
        return approve_ready(grid, caller.actor(), arguments.waiver, limit=arguments.limit, dry_run=arguments.dry_run)
    return approve(grid, arguments.ids, caller.actor(), arguments.waiver, dry_run=arguments.dry_run)


def approve(
    grid: Grid,
    bead_ids: Sequence[str],
    actor: str,
    waiver: Waiver = NO_WAIVER,
    *,
    dry_run: bool = False,
    seen: Collection[str] | None = None,
) -> Approvals:
    """Approve all the beads or, if one is refused, none. Given the revisions that were `seen`, refuse any other."""
    OPERATIONS["approve"].check_caller()  # Other operations approve too, and none may do so for a job.
    station = grid.station
    evidence = Evidence(grid)
    verdicts = [judge(station, evidence, *station.locate(bead_id), waiver) for bead_id in dict.fromkeys(bead_ids)]
    if refusals := [_refusal(verdict) for verdict in verdicts if isinstance(verdict, Refused)]:
        raise GridError("\n\n".join(refusals), "\nNothing was approved." if len(verdicts) > 1 else "")
    approved = [verdict for verdict in verdicts if isinstance(verdict, Approved)]
    for passed in approved:
        if seen is not None and passed.revision not in seen:
            problem = f"{passed.id} was not approved: its text or plan has changed since it was shown to you."
            raise GridError(problem, "Read it as it is now, then approve it again.")
    if not dry_run:
        for passed in approved:
            _stamp(station, passed, actor, waiver)
    return Approvals(approved, dry_run=dry_run)


def approve_ready(
    grid: Grid, actor: str, waiver: Waiver = NO_WAIVER, *, limit: int | None = None, dry_run: bool = False
) -> Approvals:
    """Approve the ready beads that pass and are not approved yet, the most urgent first."""
    OPERATIONS["approve"].check_caller()
    station = grid.station
    evidence = Evidence(grid)
    snapshot = observe(station, time.time(), whole=True)
    ready = [
        (station.substations[name], bead)
        for name, graph in snapshot.graphs.items()
        if isinstance(graph, StoreSnapshot)
        for bead in ready_beads(graph, snapshot.graphs, snapshot.now)
        if not admission.is_approved(snapshot, station.substations[name], bead)
    ]
    verdicts = [judge(station, evidence, *pair, waiver) for pair in sorted(ready, key=lambda pair: urgency(pair[1]))]
    passing = [verdict for verdict in verdicts if isinstance(verdict, Approved)]
    approved = passing[:limit]
    if not dry_run:
        for passed in approved:
            _stamp(station, passed, actor, waiver)
    refused = [verdict for verdict in verdicts if isinstance(verdict, Refused)]
    unreadable = {name: error.problem for name, error in snapshot.troubles.items()}
    return Approvals(approved, refused, len(passing) - len(approved), unreadable, dry_run)


def judge(
    station: StationParts,
    evidence: Evidence,
    substation: SubstationParts,
    bead: Bead,
    waiver: Waiver,
    fix_command: str = "",
) -> Approved | Refused:
    """Return what `approve` would do with the bead, and write nothing. Remedies start with `fix_command`."""
    if bead.closed:
        reopen = f"Reopen it with: grid bead reopen {quote(bead.id)}"
        return Refused(bead.id, bead.title, [FilingRow("status", "failed", "It is closed.", reopen)])
    order = substation.order_for(bead)
    report = examine(evidence, substation, bead, fix_command)
    waived = [row.requirement for row in report.having("failed") if row.requirement in set(waiver.rows) & set(WAIVABLE)]
    reasons = [row for row in report.having("failed") if row.requirement not in waived]
    try:
        circuit = substation.circuit_for(order)
    except GridError as error:
        remedy = f"Choose one with: {fix_command or update_command(bead.id)} --set grid.circuit=..."
        reasons.append(FilingRow("circuit", "failed", f"{error.problem} {error.remedy}", remedy))
    if reasons:
        return Refused(bead.id, bead.title, reasons)
    demands = (station.demand(substation.name, order, step) for step in circuit.steps.values() if is_usually_run(step))
    return Approved(
        id=bead.id,
        title=bead.title,
        substation=substation.name,
        revision=order.revision(),
        plan=order.terms[PLAN_TERM],
        circuit=circuit.name,
        agent_calls=sum(bool(demand and demand.model) for demand in demands),
        deferred=is_deferred(bead),
        held=intake_fault(circuit, order),
        waived=waived,
        unanswered=report.having("unanswered"),
    )


def _stamp(station: StationParts, approved: Approved, actor: str, waiver: Waiver) -> None:
    now = time.time()
    stamp = dict(zip(STAMP_KEYS, (actor, timestamp(now), approved.revision), strict=True))
    if station.substations[approved.substation].store.update(approved.id, Edit(metadata=stamp), actor) is None:
        raise GridError(
            f"{approved.id} was deleted while it was being approved.", "See what is left with: grid bead list"
        )
    waived = " ".join(approved.waived)
    reason = waiver.reason if approved.waived else ""
    station.ledger.approve(
        Approval(approved.id, approved.substation, approved.revision, actor, now, False, waived, reason)
    )
    station.home.save_config_copy()
    control.wake(station)


def _refusal(refused: Refused) -> str:
    options = "".join(f" --waive {row}" for row in refused.waivable)
    waive = f"\nIf the text is right as it is, say so with: grid approve {quote(refused.id)}{options} --reason '...'"
    return f"{refused.id} cannot be approved.\n{refused.explanation}{waive if options else ''}"
