"""Tells a resource that fails every bead from a bead that fails, where the failure itself does not say which.

The same failure on several beads holds the resource, and withdraws the gates that it has opened. Those beads are then
tried last, so that another can show that the resource works. Once one has, each failure is its bead's own.
"""

from collections.abc import Mapping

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
from gridstation.engine.session import Hold, Session

SEVERAL = 3
FIRST_HOLD_SECONDS = 300
MOST_HOLDS = 5
"""That end by themselves within the night. Each is followed by paid calls."""
LAST_HOLD_SECONDS = 7 * 24 * 3600
HEAD_START_SECONDS = 60
"""How much sooner a hold ends for the beads that have not met the failure."""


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
    """How many in a row these have caused."""


def weigh(cache: LedgerCache, session: Session, path: str, demand: Demand, outcome: Outcome) -> Outcome:
    """Records how a call ended. Answers with a `Wait` in place of a failure that several beads have met."""
    is_silent = isinstance(outcome, Wait | Again) or (isinstance(outcome, Failed) and not outcome.symptom)
    if demand.model is None or is_silent:
        return outcome
    key, work = f"failures of {demand.resource}", f"{session.circuit.steps[path].capability} {demand.model}"
    before = msgspec.json.decode(cache.ledger.setting(key) or "{}", type=History)
    live = {one.id for one in cache.sessions.values() if not one.state.ending}
    history = replace(before, failures=tuple(one for one in before.failures if one.session in live))
    if isinstance(outcome, Failed):
        latest = Failure(session.bead, session.id, path, session.state.steps[path].attempt, outcome.symptom, work)
        history, alike = after_failure(history, latest)
        if len({one.bead for one in alike}) >= SEVERAL:
            history, outcome = _hold(cache, demand.resource, history, alike, outcome)
    else:
        history = after_success(history, session.id, path, work)
    if history != before:
        cache.ledger.set_setting(key, to_json(history))
    return outcome


def after_failure(history: History, latest: Failure) -> tuple[History, list[Failure]]:
    """Also answers with the failures like the latest for which the resource may be to blame, that one last."""
    others = [one for one in history.failures if (one.session, one.path) != (latest.session, latest.path)]
    known = (one for one in history.failures if one not in others and one.symptom == latest.symptom)
    latest = replace(latest, is_own=any(one.is_own for one in known))
    failures = (*others, latest)
    alike = [] if latest.is_own else [one for one in failures if one.symptom == latest.symptom and not one.is_own]
    return replace(history, failures=failures), alike


def after_success(history: History, session: str, path: str, work: str) -> History:
    others = (one for one in history.failures if (one.session, one.path) != (session, path))
    failures = tuple(replace(one, is_own=one.is_own or one.work == work) for one in others)
    return History(failures, 0 if all(one.is_own for one in failures) else history.holds)


def longer_hold(holds: Mapping[str, Hold], session: Session, now: float) -> Hold | None:
    """The hold on a session that has met the failure, which outlasts that on the others."""
    for hold in holds.values():
        if session.id in hold.last_for:
            longer = replace(hold, until=(hold.until or 0) + HEAD_START_SECONDS, last_for=())
            if longer.lasts_at(now):
                return longer
    return None


def _hold(
    cache: LedgerCache, resource: str, history: History, alike: list[Failure], failed: Failed
) -> tuple[History, Wait]:
    now, present = cache.clock(), cache.holds.get(resource)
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
    sessions = tuple(dict.fromkeys(one.session for one in alike))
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
