"""Two ways in which a session waits for others, as pure functions of their states.

A step that needs a `Turn` waits briefly, and its session keeps its slot. A session that `GoesAlone` may take hours, so
those behind it give up their slots, and no more are admitted.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from gridstation.engine.outcomes import Escalate
from gridstation.engine.session import Hold, Session

GOES_ALONE = "goes_alone"
"""The fact in which a step leaves a `GoesAlone`, or None to end it."""


class Turn(Struct, frozen=True):
    """While the step runs, at `most` that many steps with this `name` do, itself included."""

    name: str
    most: int


class GoesAlone(Struct, frozen=True):
    """Of a substation's sessions that say this with the same `terms`, one goes on. No bead with those terms starts."""

    terms: dict[str, Any]
    reason: str
    remedy: str
    begun: bool = False
    """It has gone ahead already, and so stays first."""


def may_take(turn: Turn, running: Iterable[Turn], waiting: Iterable[Turn]) -> bool:
    """A waiting step that bears less company goes first, or it might never find the others gone."""
    if any(other.name == turn.name and other.most < turn.most for other in waiting):
        return False
    company = [other for other in running if other.name == turn.name]
    return all(len(company) < one.most for one in (turn, *company))


def goes_alone(session: Session) -> GoesAlone | None:
    fact = session.state.facts.get(GOES_ALONE)
    return msgspec.convert(fact, GoesAlone) if fact else None


def first_in_line(sessions: Iterable[Session], substation: str, terms: dict[str, Any]) -> Session | None:
    """The session that a bead with these terms would wait for. One that waits for something else holds nobody up."""
    ranked = []
    for session in sessions:
        alone, state = goes_alone(session), session.state
        if not (alone and session.substation == substation and alone.terms.items() <= terms.items()):
            continue
        if state.paused or state.ending or (state.having("gated") and not _holding_gate(session)):
            continue
        rank = not alone.begun, not state.having("running"), session.priority, session.started_at, session.id
        ranked.append((rank, session))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def hold_behind(first: Session) -> Hold:
    if gate := _holding_gate(first):
        return hold_at_gate(first, gate)
    alone = goes_alone(first)
    assert alone
    return Hold("turn", f"It waits for {first.bead}. {alone.reason}", alone.remedy)


def hold_at_gate(first: Session, gate: Escalate) -> Hold:
    reason = f"It would meet the same {gate.kind} gate as {first.bead}. {gate.summary}"
    return Hold("turn", reason, "See how to answer it with: grid gate ls", needs_person=True)


def _holding_gate(session: Session) -> Escalate | None:
    causes = (step.awaits for step in session.state.steps.values())
    return next((cause for cause in causes if isinstance(cause, Escalate) and cause.holds_terms), None)
