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
    """A limit on concurrency. While the step runs, at `most` that many steps with this `name` do, itself included."""

    name: str
    most: int


class GoesAlone(Struct, frozen=True):
    """A session's need to run alone among those of its substation with the same `terms`.

    Of the sessions that have this need, one goes on. No bead with those terms starts meanwhile.
    """

    terms: dict[str, Any]
    reason: str
    remedy: str
    begun: bool = False
    """It has gone ahead already, and so stays first."""


def may_take(turn: Turn, running: Iterable[Turn], waiting: Iterable[Turn]) -> bool:
    """Return whether a step may start. A waiting one with a lower limit goes first, or it might wait for ever."""
    if any(other.name == turn.name and other.most < turn.most for other in waiting):
        return False
    peers = [other for other in running if other.name == turn.name]
    return all(len(peers) < member.most for member in (turn, *peers))


def goes_alone(session: Session) -> GoesAlone | None:
    fact = session.state.facts.get(GOES_ALONE)
    return msgspec.convert(fact, GoesAlone) if fact else None


def first_in_line(sessions: Iterable[Session], substation: str, terms: dict[str, Any]) -> Session | None:
    """Return the session that a bead with these terms would wait for. One that is itself stopped does not count."""
    ranked = []
    for session in sessions:
        alone, state = goes_alone(session), session.state
        if not (alone and session.substation == substation and alone.terms.items() <= terms.items()):
            continue
        if state.paused or state.ending or (state.paths_with("gated") and not _holding_gate(session)):
            continue
        if any(step.hold and step.hold.kind == "blocked" for step in state.steps.values()):
            continue
        rank = not alone.begun, not state.paths_with("running"), session.priority, session.started_at, session.id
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
