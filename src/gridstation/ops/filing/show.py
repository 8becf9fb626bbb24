"""`grid show`: one bead, session or gate, as it is recorded. It writes nothing."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType

from gridstation.base.errors import GridError, nearest
from gridstation.base.home import SESSION_PREFIX
from gridstation.base.text import one_line
from gridstation.beads.model import Edge
from gridstation.engine.ledger import GATE_PREFIX
from gridstation.engine.outcomes import Finding
from gridstation.engine.records import Approval, Gate
from gridstation.engine.session import Session
from gridstation.engine.station import StationParts
from gridstation.steps.orders import PLAN_TERM

PROSE = ("description", "design", "acceptance_criteria", "notes")


class ShownBead(Struct, frozen=True):
    id: str
    title: str
    status: str
    issue_type: str
    priority: int
    substation: str
    assignee: str
    labels: tuple[str, ...]
    defer_until: str
    close_reason: str
    validation_plan: str
    metadata: Any
    dependencies: tuple[Edge, ...]
    approval: Approval | None
    """Only one that covers the present text."""
    revision: str
    unchanged: bool
    """The caller has this revision already, so the prose is left out."""
    description: str | UnsetType = UNSET
    design: str | UnsetType = UNSET
    acceptance_criteria: str | UnsetType = UNSET
    notes: str | UnsetType = UNSET


class ShownStep(Struct, frozen=True):
    path: str
    state: str
    attempts: int
    summary: str


class ShownSession(Struct, frozen=True):
    id: str
    title: str
    status: str
    """live, paused, ending, landed, void or parked."""
    reason: str
    bead: str
    substation: str
    circuit: str
    round: int
    started_at: float
    approved_rev: str
    validation_plan: str
    steps: list[ShownStep]
    gates: list[str]
    """The open ones."""


class ShownGate(Struct, frozen=True):
    id: str
    title: str
    status: str
    bead: str
    session: str
    step: str
    kind: str
    reason: str
    remedy: str
    opened_at: float
    closed_at: float | None
    evidence: tuple[Finding, ...]


Shown = ShownBead | ShownSession | ShownGate


def show(station: StationParts, name: str, if_revision: str | None = None) -> Shown:
    """Return the session, gate or bead with this id. A bead's prose is left out if `if_revision` is its revision."""
    session = station.ledger.session(name) if name.startswith(SESSION_PREFIX) else None
    if session:
        return _session(station, session)
    gate = station.ledger.gate(name) if name.startswith(GATE_PREFIX) else None
    if gate:
        return _gate(gate)
    try:
        substation, bead = station.locate(name)
    except GridError as error:
        raise _unknown_record(station, name) or error from None
    order = substation.order_for(bead)
    approval = station.ledger.approval(bead.id)
    unchanged = if_revision == bead.updated_at
    shared = set(ShownBead.__struct_fields__) & set(bead.__struct_fields__)
    if unchanged:
        shared -= set(PROSE)
    covers = (
        approval is not None
        and approval.substation == substation.name
        and substation.covers(approval.revision, order)
        and not substation.store.closed_since(bead.id, approval.at)
    )
    return ShownBead(
        **{field: getattr(bead, field) for field in shared},
        substation=substation.name,
        validation_plan=order.terms[PLAN_TERM],
        approval=approval if covers else None,
        revision=bead.updated_at,
        unchanged=unchanged,
    )


def _session(station: StationParts, session: Session) -> ShownSession:
    state, ending = session.state, session.state.ending
    if not ending:
        status = "paused" if state.paused else "live"
    elif not ending.done:
        status = "ending"
    else:
        status = "parked" if ending.parked else ending.result
    end_reason = ending.reason if ending else ""
    return ShownSession(
        id=session.id,
        title=session.order.title,
        status=status,
        reason=state.lifecycle_failure.trouble if state.lifecycle_failure else end_reason,
        bead=session.bead,
        substation=session.substation,
        circuit=session.circuit.name,
        round=state.round,
        started_at=session.started_at,
        approved_rev=session.revision,
        validation_plan=session.order.terms.get(PLAN_TERM, ""),
        steps=[ShownStep(path, step.status, step.attempts, step.summary) for path, step in state.steps.items()],
        gates=[gate.id for gate in station.ledger.open_gates() if gate.session == session.id],
    )


def _gate(gate: Gate) -> ShownGate:
    shared = {field: getattr(gate, field) for field in gate.__struct_fields__ if field in ShownGate.__struct_fields__}
    if gate.closed_at:
        shared["remedy"] = ""
    return ShownGate(**shared, title=f"{gate.bead} at {gate.step}", status="closed" if gate.closed_at else "open")


def _unknown_record(station: StationParts, name: str) -> GridError | None:
    """Return the error for an unknown id that looks like a gate's or a session's, or None for any other id."""
    ledger = station.ledger
    if name.startswith(GATE_PREFIX):
        return GridError(f"No gate has the id {one_line(name)}.", "See the open gates with: grid gate ls")
    if name.startswith(SESSION_PREFIX):
        known = [*(session.id for session in ledger.live_sessions()), *(row[0] for row in ledger.ended_sessions())]
        hint = (
            nearest(name, known) if len(known) < 10 or any(session_id[:11] == name[:11] for session_id in known) else ""
        )
        return GridError(f"No session has the id {one_line(name)}. {hint}", "Find a bead's with: grid bead round ID")
    return None
