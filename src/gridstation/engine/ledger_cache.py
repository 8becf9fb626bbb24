"""The lock holder's working copy of the ledger. Every change goes to the ledger first."""

from collections.abc import Callable

from msgspec.structs import replace

from gridstation.engine import budget
from gridstation.engine.ledger import Ledger
from gridstation.engine.outcomes import Wait
from gridstation.engine.records import Approval, Charges, Event
from gridstation.engine.session import Hold, Session, SessionState

_BEYOND_ANY_HOLD_SECONDS = 8 * 24 * 3600
LONGEST_BACKOFF_FACTOR = 12
SHORTEST_HOLD_SECONDS = 1


class LedgerCache:
    def __init__(self, ledger: Ledger, clock: Callable[[], float]) -> None:
        self.ledger = ledger
        self.clock = clock
        self.sessions = {session.bead: session for session in ledger.live_sessions()}
        self.approvals: dict[str, Approval] = {}
        self.holds = {resource: hold for resource, (hold, _) in ledger.holds().items()}
        self._outside_writes: int | None = None
        self._today: tuple[float, Charges] | None = None

    def catch_up(self) -> bool:
        """Read what the verbs have written, and return whether there was anything."""
        writes = self.ledger.outside_writes()
        if writes == self._outside_writes:
            return False
        self._outside_writes = writes
        self.approvals = self.ledger.approvals()
        self.spend_changed()
        return True

    def reread_approval(self, bead: str) -> None:
        self.approvals.pop(bead, None)
        if approval := self.ledger.approval(bead):
            self.approvals[bead] = approval

    def open(self, session: Session) -> None:
        self.ledger.open_session(session)
        self.sessions[session.bead] = session

    def change(self, session: Session, state: SessionState, event: Event) -> Session:
        """Store the session's new state with its event, and return the changed session."""
        session = self.sessions[session.bead] = self.ledger.transition(session, state, event, self.clock())
        if state.ending and state.ending.done:
            del self.sessions[session.bead]
            self.reread_approval(session.bead)
        return session

    def today(self) -> Charges:
        now = self.clock()
        midnight = budget.start_of_day(now)
        if self._today is None or self._today[0] != midnight:
            self._today = midnight, budget.charged_today(self.ledger, now)
        return self._today[1]

    def spend_changed(self) -> None:
        self._today = None

    def hold(self, resource: str, wait: Wait) -> None:
        """Hold the resource, for longer with each strike in a row. Calls that hit one limit make one message."""
        now = self.clock()
        if wait.until and wait.until > now + _BEYOND_ANY_HOLD_SECONDS:
            wait = replace(wait, until=None)  # The clock has been set back since the step read it.
        previous, strikes = self.ledger.holds().get(resource, (None, 0))
        if previous and previous.lasts_at(now) and (previous.until or 0) > (wait.until or 0):
            return
        until = wait.until or now + wait.backoff * min(2**strikes, LONGEST_BACKOFF_FACTOR)
        # A reset time that is always just past would otherwise spin.
        until = max(until, now + SHORTEST_HOLD_SECONDS * min(2**strikes, 60))
        hold = Hold("limit", wait.summary, wait.remedy, until, wait.needs_person, now, wait.last_for)
        self.holds[resource] = hold
        self.ledger.set_hold(resource, hold, min(strikes + 1, 30))
        if previous is None or previous.needs_person != wait.needs_person:
            details = {"resource": resource, "until": until, "remedy": wait.remedy}
            self.ledger.record(Event("limit", wait.summary, details=details), now)

    def recovered(self, resource: str) -> None:
        """Forget the strikes after a step got through, unless the hold lasts: that call began before the hold."""
        if resource in self.holds and not self.holds[resource].lasts_at(self.clock()):
            self.lift(resource)

    def lift(self, resource: str) -> None:
        if self.holds.pop(resource, None):
            self.ledger.clear_hold(resource)
