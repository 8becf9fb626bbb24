"""What became of a merge that did not land. Its button answers at once, so the pages have to tell the end."""

from typing import NamedTuple

from gridstation.engine.ledger import Ledger
from gridstation.engine.outcomes import Escalate, Finding, Review, Rewind
from gridstation.engine.session import Session

_MOST_EVENTS = 400


class FailedMerge(NamedTuple):
    reason: str
    findings: tuple[Finding, ...] = ()
    sent_back: bool = False
    """The change went back to its builder, and not just back to waiting."""


def failed_merge(ledger: Ledger, session: Session) -> FailedMerge | None:
    """Return how the session's latest merge failed, or None if none was asked for, or it may still land."""
    events = ledger.events_of(session.bead, _MOST_EVENTS)
    asked = next((event for event in events if (event.kind, event.session) == ("merge", session.id)), None)
    if asked is None or session.state.ending:
        return None
    since = [attempt for attempt in ledger.attempts(session.id) if attempt.started_at >= asked.at]
    outcomes = [attempt.outcome for attempt in since if attempt.round == since[0].round]
    if waits := next((outcome for outcome in outcomes if isinstance(outcome, Review)), None):
        return FailedMerge(waits.summary) if since[0].round == session.state.round else None
    setbacks = [outcome for outcome in outcomes if isinstance(outcome, Rewind | Escalate)]
    if setbacks and since[0].round != session.state.round:
        return FailedMerge(setbacks[-1].summary, setbacks[-1].findings, sent_back=True)
    return None
