"""Approval: a person's word that this text may be built. The ledger's record counts; the stamp only shows it."""

import time
from collections.abc import Collection, Iterator, Sequence
from shlex import quote
from textwrap import indent

from msgspec import Struct, field
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.graph import Graph, StoreSnapshot
from gridstation.beads.model import DRIVEABLE_TYPES, HARD_BLOCKS, Bead, epoch, timestamp
from gridstation.beads.ready import ready_beads, urgency
from gridstation.engine import admission, control
from gridstation.engine.bead_status import BeadStatuses
from gridstation.engine.records import Approval
from gridstation.engine.snapshot import StationSnapshot, graph_around, observe
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.ops.calls import Arguments, Caller, InvalidArguments, Name, OneBead
from gridstation.ops.filing.estimate import Estimate, estimate
from gridstation.ops.filing.evidence import Evidence
from gridstation.ops.filing.requirements import WAIVABLE, FilingInput, FilingRow, run_checks, update_command
from gridstation.ops.operations import OPERATIONS
from gridstation.packs.grid import Grid
from gridstation.steps.orders import PLAN_TERM, STAMP_KEYS
from gridstation.steps.screening.description import intake_fault


class Waiver(Struct, frozen=True):
    """The filing rows that a person lets fail, and why."""

    rows: tuple[str, ...] = ()
    reason: str = ""


NO_WAIVER = Waiver()


class Approve(OneBead, frozen=True):
    """A client's approval of a bead, and perhaps of others with it, each at the revision that it has shown."""

    revision: Name
    others: dict[Name, Name] = field(default_factory=dict)


class ApproveOptions(Arguments, frozen=True):
    """The command line's arguments of `approve`: several beads or epics, all that are ready, or all."""

    ids: tuple[str, ...]
    ready: bool
    limit: int | None
    dry_run: bool
    waiver: Waiver
    everything: bool = False

    def __post_init__(self) -> None:
        if bool(self.ids) + self.ready + self.everything > 1:
            raise InvalidArguments("Name the beads, or give `ready` or `everything`, but only one of those")
        if not (self.ids or self.ready or self.everything):
            raise InvalidArguments("Name a bead or an epic, or give `ready` or `everything`")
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
    in_bulk: bool = False
    """Beads that do not pass were skipped, and did not keep the others from being approved."""
    already: list[str] = []
    """Those of an epic that were approved before."""
    estimate: Estimate | None = None
    """None if this station has no history to go by."""
    waits_for: dict[str, list[str]] = {}
    """The blockers that nobody has approved, by the bead that cannot start without them."""


def is_deferred(bead: Bead) -> bool:
    return bead.status == "deferred" or epoch(bead.defer_until) > time.time()


def run_approve(caller: Caller, arguments: Approve | ApproveOptions) -> Approvals:
    grid, actor = caller.grid, caller.actor()
    if isinstance(arguments, Approve):
        seen = {arguments.id: arguments.revision, **arguments.others}
        done = approve(grid, list(seen), actor, seen=list(seen.values()))
    elif arguments.ids and not any(is_epic(*grid.station.locate(bead_id)) for bead_id in arguments.ids):
        done = approve(grid, arguments.ids, actor, arguments.waiver, dry_run=arguments.dry_run)
    else:
        done = _approve_in_bulk(grid, actor, arguments)
    expected = estimate(grid.station, {bead.id: bead.circuit for bead in done.approved})
    all_are_ready = isinstance(arguments, ApproveOptions) and arguments.ready
    waits_for = {} if all_are_ready else _unapproved_blockers(grid.station, done.approved)
    return replace(done, estimate=expected, waits_for=waits_for)


def _unapproved_blockers(station: StationParts, approved: list[Approved]) -> dict[str, list[str]]:
    ids = [bead.id for bead in approved]
    covered = {*station.ledger.approvals(), *ids}
    graphs = {name: graph_around(station.stores[name], ids) for name in {bead.substation for bead in approved}}
    found: dict[str, list[str]] = {}
    for passed in approved:
        graph = graphs[passed.substation]
        bead = graph.get(passed.id)
        for edge in bead.dependencies if bead else ():
            blocker = graph.get(edge.depends_on_id) if edge.type in HARD_BLOCKS else None
            if blocker and not blocker.closed and blocker.id not in covered and blocker.issue_type in DRIVEABLE_TYPES:
                found.setdefault(passed.id, []).append(blocker.id)
    return found


def is_epic(substation: SubstationParts, bead: Bead) -> bool:
    """Return whether the bead is not built itself, and stands for its children."""
    return bead.issue_type not in DRIVEABLE_TYPES and bool(substation.store.graph().children(bead.id))


def open_descendants(graph: Graph, epic: Bead) -> list[Bead]:
    """Return the open beads under the epic, without the epics between."""
    found = {epic.id: epic}
    frontier = [epic]
    while frontier:
        children = [child for child in graph.children(frontier.pop().id) if child.id not in found]
        found |= {child.id: child for child in children}
        frontier += children
    is_work = (bead for bead in found.values() if bead.issue_type in DRIVEABLE_TYPES or not graph.children(bead.id))
    return sorted((bead for bead in is_work if not bead.closed), key=urgency)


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
    located = {bead.id: (owner, bead) for owner, bead in map(station.locate, bead_ids)}
    verdicts = [judge(evidence, owner, bead, waiver, count_calls=False) for owner, bead in located.values()]
    if refusals := [_refusal(verdict) for verdict in verdicts if isinstance(verdict, Refused)]:
        raise GridError("\n\n".join(refusals), "\nNothing was approved." if len(verdicts) > 1 else "")
    approved = [verdict for verdict in verdicts if isinstance(verdict, Approved)]
    for passed in approved:
        if seen is not None and passed.revision not in seen:
            problem = f"{passed.id} was not approved: its text or plan has changed since it was shown to you."
            raise GridError(problem, "Read it as it is now, then approve it again.")
    if not dry_run:
        _record(station, approved, actor, waiver)
    # Counting loads the code of every step, which the station need not wait for.
    return Approvals([_with_calls(evidence, *located[passed.id], passed) for passed in approved], dry_run=dry_run)


def _with_calls(evidence: Evidence, substation: SubstationParts, bead: Bead, approved: Approved) -> Approved:
    order = substation.order_for(bead)
    return replace(approved, agent_calls=evidence.agent_calls(substation.name, order, substation.circuit_for(order)))


def _approve_in_bulk(grid: Grid, actor: str, options: ApproveOptions) -> Approvals:
    """Approve those of the chosen beads that pass and are not approved yet, the most urgent first."""
    station = grid.station
    snapshot = observe(station, time.time(), reading="all" if options.ids else "unclosed")
    evidence = Evidence(grid, snapshot.graphs)
    chosen = {bead.id: (substation, bead) for substation, bead in _chosen(snapshot, options)}
    already = [
        name for name, pair in chosen.items() if name in snapshot.approvals and admission.is_approved(snapshot, *pair)
    ]
    wanted = sorted((chosen[name] for name in chosen.keys() - set(already)), key=lambda pair: urgency(pair[1]))
    verdicts = [
        _only_by_name(snapshot, owner, bead, options) or judge(evidence, owner, bead, options.waiver)
        for owner, bead in wanted
    ]
    passing = [verdict for verdict in verdicts if isinstance(verdict, Approved)]
    approved = passing[: options.limit]
    if not options.dry_run:
        _record(station, approved, actor, options.waiver)
    refused = [verdict for verdict in verdicts if isinstance(verdict, Refused)]
    unreadable = {name: error.problem for name, error in snapshot.troubles.items()}
    beyond_limit = len(passing) - len(approved)
    return Approvals(approved, refused, beyond_limit, unreadable, options.dry_run, True, already if options.ids else [])


def _chosen(snapshot: StationSnapshot, options: ApproveOptions) -> Iterator[tuple[SubstationParts, Bead]]:
    station = snapshot.station
    for substation, bead in map(station.locate, options.ids):
        members = open_descendants(substation.store.graph(), bead) if is_epic(substation, bead) else [bead]
        yield from ((substation, member) for member in members)
    for name, graph in snapshot.graphs.items():
        assert isinstance(graph, StoreSnapshot)
        if options.ready:
            yield from ((station.substations[name], bead) for bead in ready_beads(graph, snapshot.graphs, snapshot.now))
        elif options.everything:
            is_open = (bead for bead in graph.beads.values() if not bead.closed and bead.issue_type != "epic")
            yield from ((station.substations[name], bead) for bead in is_open)


def _only_by_name(
    snapshot: StationSnapshot, substation: SubstationParts, bead: Bead, options: ApproveOptions
) -> Refused | None:
    """Refuse a bead that a person has put aside or taken on, or that has lost a change that it was to follow."""
    if status := BeadStatuses(snapshot).parked(bead) if is_deferred(bead) else None:
        row = FilingRow("status", "failed", f"It is parked. {status.reason.text}", status.remedy)
    elif bead.status not in ("open", "blocked") and not (options.ready or bead.closed or bead.id in options.ids):
        if bead.assignee == snapshot.station.claimant:  # This station's own claim, which is about to be let go.
            return None
        remedy = f"Approve it by name: grid approve {quote(bead.id)}"
        row = FilingRow("status", "failed", f"Its status is {bead.status}.", remedy)
    elif bead.id not in options.ids and (dropped := admission.dropped_blocker(snapshot, substation, bead)):
        reason = f"It follows {dropped}, which is closed, and whose change did not land or was reverted."
        remedy = f"If it can do without that, approve it by name: grid approve {quote(bead.id)}"
        row = FilingRow("status", "failed", reason, remedy)
    else:
        return None
    return Refused(bead.id, bead.title, [row])


def judge(
    evidence: Evidence,
    substation: SubstationParts,
    bead: Bead,
    waiver: Waiver,
    fix_command: str = "",
    *,
    count_calls: bool = True,
) -> Approved | Refused:
    """Return what `approve` would do with the bead, and write nothing. Remedies start with `fix_command`."""
    if bead.closed:
        reopen = f"Reopen it with: grid bead reopen {quote(bead.id)}"
        return Refused(bead.id, bead.title, [FilingRow("status", "failed", "It is closed.", reopen)])
    order = substation.order_for(bead)
    fix_command = fix_command or update_command(bead.id)
    rows = run_checks(FilingInput(bead, substation.name, order, evidence, fix_command))
    failed = [row for row in rows if row.status == "failed"]
    waived = [row.requirement for row in failed if row.requirement in set(waiver.rows) & set(WAIVABLE)]
    reasons = [row for row in failed if row.requirement not in waived]
    try:
        circuit = substation.circuit_for(order)
    except GridError as error:
        remedy = f"Choose one with: {fix_command} --set grid.circuit=..."
        reasons.append(FilingRow("circuit", "failed", f"{error.problem} {error.remedy}", remedy))
    if reasons:
        return Refused(bead.id, bead.title, reasons)
    return Approved(
        id=bead.id,
        title=bead.title,
        substation=substation.name,
        revision=order.revision(),
        plan=order.terms[PLAN_TERM],
        circuit=circuit.name,
        agent_calls=evidence.agent_calls(substation.name, order, circuit) if count_calls else 0,
        deferred=is_deferred(bead),
        held=intake_fault(circuit, order),
        waived=waived,
        unanswered=[row for row in rows if row.status == "unanswered"],
    )


def _record(station: StationParts, approved: list[Approved], actor: str, waiver: Waiver) -> None:
    try:
        for passed in approved:
            _stamp(station, passed, actor, waiver)
    finally:
        station.home.save_config_copy()
        control.wake(station)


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


def _refusal(refused: Refused) -> str:
    options = "".join(f" --waive {row}" for row in refused.waivable)
    waive = f"\nIf the text is right as it is, say so with: grid approve {quote(refused.id)}{options} --reason '...'"
    return f"{refused.id} cannot be approved.\n{refused.explanation}{waive if options else ''}"
