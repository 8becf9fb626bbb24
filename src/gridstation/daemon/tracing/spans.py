"""What the ledger holds, as spans. Only names, counts and times go in, and never a brief, a diff or a reason."""

from hashlib import sha256
from typing import NamedTuple

from gridstation.engine.ledger import Ledger
from gridstation.engine.outcomes import Escalate, Failed, Usage
from gridstation.engine.records import Attempt, Event
from gridstation.engine.session import Session

Attributes = dict[str, str | int | float | bool]
_ROOT = 0
"""Attempts are numbered from 1, so this is free for the session's own span."""


class Span(NamedTuple):
    name: str
    trace_id: int
    span_id: int
    parent_id: int | None
    started_at: float
    ended_at: float
    attributes: Attributes
    failed: bool = False


def spans_ended_by(ledger: Ledger, events: list[Event], since: float) -> list[Span]:
    """Return the spans of those events' sessions that ended after `since`, and no later than the last event."""
    until = events[-1].at
    endings = {session: (result, at) for session, _, result, at in ledger.ended_sessions(since) if since < at <= until}
    spans = []
    for session in filter(None, map(ledger.session, {event.session for event in events if event.session})):
        for attempt in ledger.attempts(session.id):
            if attempt.ended_at and since < attempt.ended_at <= until:
                spans.append(_step_span(session, attempt, attempt.ended_at))
        if session.id in endings:
            spans.append(_session_span(session, *endings[session.id]))
    return spans


def _session_span(session: Session, result: str, ended_at: float) -> Span:
    attributes: Attributes = {**_about(session), "gridstation.result": result, "gridstation.round": session.state.round}
    return Span("session", _trace_id(session), _span_id(session, _ROOT), None, session.started_at, ended_at, attributes)


def _step_span(session: Session, attempt: Attempt, ended_at: float) -> Span:
    outcome = attempt.outcome
    attributes: Attributes = {
        **_about(session),
        "gridstation.step": attempt.step,
        "gridstation.round": attempt.round,
        "gridstation.outcome": type(outcome).__name__.lower(),
    }
    if isinstance(outcome, Escalate):
        attributes["gridstation.gate.kind"] = outcome.kind
    if attempt.model:
        attributes |= _of_the_call(attempt, attempt.model)
    name = f"invoke_agent {attempt.step}" if attempt.model else attempt.step
    ids = _trace_id(session), _span_id(session, attempt.number), _span_id(session, _ROOT)
    return Span(name, *ids, attempt.started_at, ended_at, attributes, isinstance(outcome, Failed))


def _of_the_call(attempt: Attempt, model: str) -> Attributes:
    """Return the attributes of the GenAI conventions. They have none for cost. What is unknown is left out."""
    usage = attempt.usage or Usage()
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": attempt.step,
        "gen_ai.request.model": model,
        "gen_ai.response.model": ", ".join(usage.models) or None,
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cost": usage.cost_usd,
        "gridstation.cost.estimated": usage.estimated or None,
        "gridstation.tier": attempt.tier,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def _about(session: Session) -> Attributes:
    return {
        "gridstation.bead": session.bead,
        "gridstation.session": session.id,
        "gridstation.substation": session.substation,
        "gridstation.circuit": session.circuit.name,
    }


def _trace_id(session: Session) -> int:
    """Return an id that any later station derives too. The start time tells apart two homes' sessions of one name."""
    return int.from_bytes(sha256(f"{session.id} {session.bead} {session.started_at}".encode()).digest()[:16])


def _span_id(session: Session, attempt: int) -> int:
    return int.from_bytes(sha256(f"{_trace_id(session)} {attempt}".encode()).digest()[:8])
