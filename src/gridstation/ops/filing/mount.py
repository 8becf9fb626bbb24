"""`grid mount`: why a bead will not start. It uses admission's own rules, names each remedy, and performs none."""

import time
from collections.abc import Iterator
from shlex import quote
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import counted, listed, local_time
from gridstation.beads.model import Bead
from gridstation.engine import admission, budget
from gridstation.engine.admission import Cause, Objection
from gridstation.engine.bead_status import BeadStatuses
from gridstation.engine.budget import REARMED_GATES
from gridstation.engine.session import Session
from gridstation.engine.snapshot import StationSnapshot, observe
from gridstation.engine.station import SubstationParts, unanswered
from gridstation.engine.transitions import ATTEMPTS_PER_STEP
from gridstation.ops.filing.dependencies import Dependency
from gridstation.ops.filing.evidence import Evidence
from gridstation.ops.filing.requirements import FilingReport, examine
from gridstation.packs.grid import Grid
from gridstation.steps.orders import STAMP_KEYS

MountVerdict = Literal["PASS", "UNCHECKED", "BLOCKED"]
_WORST_FIRST: tuple[MountVerdict, ...] = ("BLOCKED", "UNCHECKED", "PASS")

PRECONDITIONS = (
    *("driveable_type", "validation_plan", "acceptance_criteria", "dependencies", "approval_stamp"),
    *("session_occupancy", "defer_state", "verdict_cap", "mount_attempt_cap", "live_admission"),
)
ROW_OF_CAUSE: dict[Cause, str] = {
    "kind": "driveable_type",
    "circuit": "driveable_type",
    "blockers": "dependencies",
    "approval": "approval_stamp",
    "closed": "session_occupancy",
    "status": "session_occupancy",
    "paused": "session_occupancy",
    "deferred": "defer_state",
    "held": "live_admission",
    "turn": "live_admission",
    "review": "live_admission",
    "limit": "live_admission",
}
_STATUS_REMEDY = "See that with: grid status"


class Precondition(Struct, frozen=True):
    precondition: str
    outcome: MountVerdict
    detail: str
    remedy: str = ""


class MountReport(Struct, frozen=True):
    id: str
    title: str
    verdict: MountVerdict
    preconditions: list[Precondition]
    dependencies: list[Dependency]
    filing: FilingReport | None
    """None if the bead could not be read."""

    @property
    def exit_code(self) -> int:
        if self.verdict == "BLOCKED":
            return 1
        return 3 if any(row.outcome == "UNCHECKED" for row in self.preconditions[:-1]) else 0


def mount(grid: Grid, bead_id: str) -> MountReport:
    """Return a row for each precondition of the bead's start, and the worst of their outcomes as the verdict."""
    snapshot = observe(grid.station, time.time())
    if snapshot.troubles and not any(graph.get(bead_id) for graph in snapshot.graphs.values()):
        return _unread_report(bead_id, *next(iter(snapshot.troubles.items())))
    substation, bead = grid.station.locate(bead_id)
    filing = examine(Evidence(grid), substation, bead)
    dependencies = [_with_state(snapshot, substation, dependency) for dependency in filing.dependencies]
    session = admission.live_session(snapshot, bead.id)
    findings = [
        *_from_filing(filing),
        *_from_admission(snapshot, substation, bead, session, filing),
        *_from_session(snapshot, bead, session),
    ]
    passes = _pass_details(snapshot, bead, dependencies) | {
        row.requirement: row.detail for row in filing.requirements[:3]
    }
    rows = [
        _merged_row(name, [finding for finding in findings if finding.precondition == name], passes.get(name, ""))
        for name in PRECONDITIONS
    ]
    verdict = min((row.outcome for row in rows), key=_WORST_FIRST.index)
    return MountReport(bead.id, bead.title, verdict, rows, dependencies, filing)


def _merged_row(name: str, findings: list[Precondition], pass_detail: str) -> Precondition:
    """Merge the findings that have the worst outcome into one row. With no findings, the row passes."""
    if not findings:
        return Precondition(name, "PASS", pass_detail)
    outcome = min((finding.outcome for finding in findings), key=_WORST_FIRST.index)
    worst = [finding for finding in findings if finding.outcome == outcome]
    remedies = dict.fromkeys(line for finding in worst for line in finding.remedy.splitlines())
    return Precondition(name, outcome, " ".join(finding.detail for finding in worst), "\n".join(remedies))


def _pass_details(snapshot: StationSnapshot, bead: Bead, dependencies: list[Dependency]) -> dict[str, str]:
    """Return what each row says when it passes, by precondition."""
    edges = listed([f"{edge.target} ({edge.state})" for edge in dependencies])
    approved = ""
    if approval := snapshot.approvals.get(bead.id):
        waiver = f" Waived {approval.waived}: {approval.waiver_reason}" if approval.waived else ""
        approved = f"Approved by {approval.actor} at {local_time(approval.at)}.{waiver}"
    return {
        "dependencies": f"None holds it back: {edges}." if edges else "It has none.",
        "approval_stamp": approved,
        "session_occupancy": "It has no session, and nobody else has claimed it.",
        "defer_state": "It is not deferred.",
        "verdict_cap": "No cap is spent.",
        "mount_attempt_cap": "No start has failed.",
    }


def _from_filing(filing: FilingReport) -> Iterator[Precondition]:
    for row in filing.having("failed"):
        if row.requirement in PRECONDITIONS:
            yield Precondition(row.requirement, "BLOCKED", row.detail, row.remedy)


def _from_admission(
    snapshot: StationSnapshot, substation: SubstationParts, bead: Bead, session: Session | None, filing: FilingReport
) -> Iterator[Precondition]:
    for objection in admission.objections(snapshot, substation, bead):
        name = ROW_OF_CAUSE[objection.cause]
        if session and name == "live_admission":
            continue
        until = f" That lasts until {local_time(objection.until)}." if objection.until else ""
        row = Precondition(name, "BLOCKED", objection.reason + until, objection.remedy)
        yield _refined(snapshot, substation, bead, filing, objection, row)
    detail = "Only a running station knows its free slots, its agents' limits and which processes live."
    yield Precondition("live_admission", "UNCHECKED", detail, _STATUS_REMEDY)


def _refined(
    snapshot: StationSnapshot,
    substation: SubstationParts,
    bead: Bead,
    filing: FilingReport,
    objection: Objection,
    row: Precondition,
) -> Precondition:
    """Return the row of an objection, with the details that a person needs and admission does not."""
    name = quote(bead.id)
    parked = BeadStatuses(snapshot).parked(bead) if objection.cause in ("approval", "deferred") else None
    match objection.cause:
        case "deferred" if parked:
            return replace(row, detail=f"{row.detail} {parked.reason.text}", remedy=parked.remedy)
        case "approval":
            if bead.id not in snapshot.approvals and any(bead.meta(key) for key in STAMP_KEYS):
                row = replace(row, detail=f"{row.detail} The stamp that it carries does not count.")
            remedy = parked.remedy if parked else row.remedy
            first = "" if filing.passed else f"First mend what fails in: grid filing {name}\n"
            return replace(row, remedy=first + remedy)
        case "blockers":
            in_unreadable_stores = {
                edge.target: edge.substation for edge in filing.dependencies if edge.substation in snapshot.troubles
            }
            if in_unreadable_stores.keys() >= set(snapshot.readiness[substation.name].blockers(bead)):
                store = next(iter(in_unreadable_stores.values())) or ""
                return _unanswered_row(row.precondition, store, snapshot.troubles[store])
        case "limit" if objection.needs_person:
            # A station tries the login again when it starts, so this hold says nothing of the next one.
            return replace(row, outcome="UNCHECKED")
    return row


def _from_session(snapshot: StationSnapshot, bead: Bead, session: Session | None) -> Iterator[Precondition]:
    station = snapshot.station
    rearm = f"grid bead rearm {quote(bead.id)}"
    if session is None:
        if spent := budget.bead_gate(station.ledger.spend_against_budget(bead.id), station.limits):
            detail = f"{spent.summary} It can start, but is gated before any call unless you run: {rearm}"
            yield Precondition("verdict_cap", "PASS", detail)
        return
    status = BeadStatuses(snapshot).of_session(session)
    detail = f"Its session {session.id} is {status.state.replace('_', ' ')}. {status.reason.text}"
    if status.state in ("running", "queued"):
        yield Precondition("session_occupancy", "PASS", f"It has started. {detail}")
    else:
        remedy = status.remedy
        if status.state in ("gated", "paused"):
            remedy += f"\nOr put it aside with: grid park {quote(bead.id)} --reason '...'"
        yield Precondition("session_occupancy", "BLOCKED", detail, remedy)
    for gate in station.ledger.open_gates():
        if gate.session == session.id and gate.kind in REARMED_GATES:
            detail = f"{gate.id} stopped it in round {session.state.round}"
            remedy = f"Reset that with: {rearm}"
            if gate.kind == budget.BUDGET_GATE:
                yield Precondition("verdict_cap", "BLOCKED", f"{detail}: its budget is spent.", remedy)
            else:
                remedy += f"\nOr guide a new round with: grid rework {quote(bead.id)} --note '...'"
                yield Precondition("verdict_cap", "BLOCKED", f"{detail}: its rounds are spent.", remedy)
    if failures := session.state.failed_starts:
        detail = f"{counted(failures, 'start')} failed before any step ran."
        capped = failures >= ATTEMPTS_PER_STEP
        remedy = f"Mend the cause above, then try again with: {rearm}" if capped else ""
        yield Precondition("mount_attempt_cap", "BLOCKED" if capped else "PASS", detail, remedy)


def _with_state(snapshot: StationSnapshot, substation: SubstationParts, dependency: Dependency) -> Dependency:
    if dependency.substation is None:
        target = snapshot.graphs[substation.name].get(dependency.target)
        if target is None:
            return replace(dependency, state="missing")
        return replace(dependency, state="closed" if target.closed else "open")
    graph = snapshot.graphs.get(dependency.substation)
    if graph is None:
        return replace(dependency, state="unknown")
    export = dependency.target.split(":", 2)[-1]
    return replace(dependency, state="shipped" if graph.provides(export) else "not shipped")


def _unanswered_row(name: str, store: str, error: GridError) -> Precondition:
    return Precondition(
        name, "UNCHECKED", unanswered(store, error).problem, error.remedy or "Check it with: grid doctor"
    )


def _unread_report(bead_id: str, store: str, error: GridError) -> MountReport:
    first, *others = PRECONDITIONS
    rest = [Precondition(name, "UNCHECKED", "The bead could not be read.", "Mend its store first.") for name in others]
    return MountReport(bead_id, "", "UNCHECKED", [_unanswered_row(first, store, error), *rest], [], None)
