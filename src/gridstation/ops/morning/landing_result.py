"""How far a landing that a person waits for has come."""

import time
from collections.abc import Sequence

from msgspec import Struct

from gridstation.engine.bead_status import BeadStatuses
from gridstation.engine.control import TIMEOUT_SECONDS
from gridstation.engine.outcomes import Escalate, Finding, Rewind
from gridstation.engine.session import Hold, Session
from gridstation.engine.snapshot import observe
from gridstation.engine.station import StationParts


class LandingResult(Struct, frozen=True):
    id: str
    title: str
    state: str
    """`landed`, `merging` while it is under way, `sent_back` to its builder, or the bead's state."""
    reason: str
    remedy: str = ""
    findings: tuple[Finding, ...] = ()


def is_under_way(asked: Session, now: Session, landing_first: Sequence[str] = ()) -> bool:
    """Return whether the session will get further with no person, no builder and no long wait.

    The caller knows that the beads in `landing_first` have landed, which the session may have yet to notice.
    """
    state = now.state
    if state.lifecycle_failure:
        return False
    if state.ending:
        return not state.ending.done
    if state.paused or state.round != asked.state.round or state.paths_with("gated") or state.paths_with("in_review"):
        return False
    holds = (step.hold for step in state.steps.values() if step.hold)
    return all(_is_brief(hold) or (hold.kind == "blocked" and landing_first) for hold in holds)


def landing_result(station: StationParts, asked: Session, *, has_waited: bool = False) -> LandingResult:
    """Return where it stands. If the caller `has_waited` for it, whatever is still under way has stalled."""
    now = station.ledger.session(asked.id) or asked
    about = asked.bead, asked.order.title
    if now.state.ending and now.state.ending.result == "landed":
        return LandingResult(*about, "landed", now.state.ending.reason)
    if is_under_way(asked, now) and not has_waited:
        return LandingResult(*about, "merging", "It is on its way to the base.")
    outcomes = (attempt.outcome for attempt in station.ledger.attempts(asked.id) if attempt.round == asked.state.round)
    setbacks = [outcome for outcome in outcomes if isinstance(outcome, Rewind | Escalate)]
    if now.state.round != asked.state.round and setbacks:
        remedy = "Its builder mends that while the station runs, and the new change then waits for you."
        return LandingResult(*about, "sent_back", setbacks[-1].summary, remedy, setbacks[-1].findings)
    status = BeadStatuses(observe(station, time.time())).of(*station.locate(asked.bead))
    findings = setbacks[-1].findings if setbacks and status.state == "gated" else ()
    return LandingResult(*about, status.state, status.reason.text, status.remedy, findings)


def _is_brief(hold: Hold) -> bool:
    is_soon = hold.kind == "turn" or (hold.until is not None and hold.until - hold.since < TIMEOUT_SECONDS)
    return is_soon and not hold.needs_person
