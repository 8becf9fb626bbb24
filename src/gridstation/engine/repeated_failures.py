"""Tells a resource that fails every bead from a bead that fails, where the failure itself does not say which.

The same failure on several beads holds the resource, and withdraws the gates that it has opened. Those beads are then
tried last, so that another can show that the resource works. Once one has, each failure is its bead's own.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import counted, listed
from gridstation.engine import transitions
from gridstation.engine.capability import Demand
from gridstation.engine.ledger import to_json
from gridstation.engine.ledger_cache import LONGEST_BACKOFF_FACTOR, LedgerCache
from gridstation.engine.outcomes import Again, Failed, Outcome, Wait
from gridstation.engine.records import Event
from gridstation.engine.remedies import Remedy, remedy_text
from gridstation.engine.session import Session

BEADS_FOR_A_HOLD = 3
FIRST_HOLD_SECONDS = 300
MOST_HOLDS = 5
"""How many holds in a row end by themselves within the night. Each is followed by paid calls."""
LAST_HOLD_SECONDS = 7 * 24 * 3600


class Failure(Struct, frozen=True):
    """The latest failure of one step of one session."""

    bead: str
    session: str
    path: str
    attempt: int | None
    symptom: str
    work: str
    """The capability and the model. A success with any other proves nothing, for one model may be all that fails."""
    is_own: bool = False
    """The same work has since been done for another bead."""


class History(Struct, frozen=True):
    failures: tuple[Failure, ...] = ()
    holds: int = 0
    """How many holds in a row these failures have caused."""


def record_outcome(cache: LedgerCache, session: Session, path: str, demand: Demand, outcome: Outcome) -> Outcome:
    """Record how a call ended. Return the outcome, or a `Wait` in place of a failure that several beads have met."""
    proves_nothing = isinstance(outcome, Wait | Again) or (isinstance(outcome, Failed) and not outcome.symptom)
    if demand.model is None or proves_nothing:
        return outcome
    key = f"failures of {demand.resource}"
    work = f"{session.circuit.steps[path].capability} {demand.model}"
    before = msgspec.json.decode(cache.ledger.setting(key) or "{}", type=History)
    live = {other.id for other in cache.sessions.values() if not other.state.ending}
    history = replace(before, failures=tuple(failure for failure in before.failures if failure.session in live))
    if isinstance(outcome, Failed):
        latest = Failure(session.bead, session.id, path, session.state.steps[path].attempt, outcome.symptom, work)
        history, alike = after_failure(history, latest)
        if len({failure.bead for failure in alike}) >= BEADS_FOR_A_HOLD:
            history, outcome = _hold(cache, demand.resource, history, alike, outcome)
    else:
        history = after_success(history, session.id, path, work)
    if history != before:
        cache.ledger.set_setting(key, to_json(history))
    return outcome


def after_failure(history: History, latest: Failure) -> tuple[History, list[Failure]]:
    """Return the new history, and the like failures for which the resource may be to blame, the latest last."""
    others = [old for old in history.failures if (old.session, old.path) != (latest.session, latest.path)]
    known = (old for old in history.failures if old not in others and old.symptom == latest.symptom)
    latest = replace(latest, is_own=any(old.is_own for old in known))
    failures = (*others, latest)
    alike = [] if latest.is_own else [old for old in failures if old.symptom == latest.symptom and not old.is_own]
    return replace(history, failures=failures), alike


def after_success(history: History, session: str, path: str, work: str) -> History:
    """Return the history without that step's failure, and with other failures of that work marked as their own."""
    others = (failure for failure in history.failures if (failure.session, failure.path) != (session, path))
    failures = tuple(replace(failure, is_own=failure.is_own or failure.work == work) for failure in others)
    return History(failures, 0 if all(failure.is_own for failure in failures) else history.holds)


def _hold(
    cache: LedgerCache, resource: str, history: History, alike: list[Failure], failed: Failed
) -> tuple[History, Wait]:
    now = cache.clock()
    present = cache.holds.get(resource)
    # Calls that were in flight together make one hold.
    if present and present.lasts_at(now):
        until = present.until
    else:
        pause = FIRST_HOLD_SECONDS * min(2**history.holds, LONGEST_BACKOFF_FACTOR)
        until = now + (pause if history.holds < MOST_HOLDS else LAST_HOLD_SECONDS)
        history = replace(history, holds=min(history.holds + 1, 30))
    needs_person = history.holds > MOST_HOLDS
    for failure in alike[:-1]:
        _withdraw_gate(cache, failure)
    beads = sorted({failure.bead for failure in alike})
    summary = (
        f"The {resource.replace(':', ' ')} is held, for it failed in the same way on "
        f"{counted(len(beads), 'bead')} ({listed(beads)}). {failed.summary}"
    )
    what_next = "It has been tried often enough." if needs_person else "It is tried again by itself."
    remedies = Remedy("Read its output", "logs"), Remedy(f"{what_next} Once the cause is mended, try at once", "resume")
    remedy = remedy_text(remedies, alike[-1].bead)
    sessions = tuple(dict.fromkeys(failure.session for failure in alike))
    return history, Wait(
        summary, remedy, until, needs_person=needs_person, last_for=sessions, facts=failed.facts, usage=failed.usage
    )


def _withdraw_gate(cache: LedgerCache, failure: Failure) -> None:
    session = cache.sessions[failure.bead]
    step = session.state.steps[failure.path]
    if step.status == "gated" and step.attempt == failure.attempt:
        state = transitions.retry(session.circuit, session.state, steps=[failure.path])
        message = "Its gate is withdrawn, for other beads have met the same failure."
        cache.change(session, state, Event("resolve", message, details={"actor": "the station", "rulings": {}}))
