"""What a verb asks of the station. The holder of the station lock applies it, and answers in the same transaction."""

from functools import partial
from shlex import quote
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.engine import transitions
from gridstation.engine.budget import REARMED_GATES
from gridstation.engine.ledger import Ledger, to_json
from gridstation.engine.ledger_cache import LedgerCache
from gridstation.engine.outcomes import Escalate, Finding
from gridstation.engine.records import Event
from gridstation.engine.session import Ending, Session
from gridstation.engine.station import StationParts

ExitMode = Literal["down", "leave", "reload"]
"""Only `down` stops the jobs. The other two leave them for the next loop to adopt."""


class Pause(Struct, frozen=True, tag="Pause"):
    bead: str
    actor: str


class Park(Struct, frozen=True, tag="Park"):
    """A request to end that session, whatever its state. The verb has checked its guards and deferred the bead."""

    bead: str
    session: str
    reason: str


class Retry(Struct, frozen=True, tag="Retry"):
    bead: str
    actor: str
    verb: Literal["resolve", "rework", "rearm", "resume", "answer"]
    gate: str | None = None
    note: str = ""
    rulings: dict[str, dict[str, Any]] = {}
    waivers: dict[str, dict[str, Any]] = {}


class Reland(Struct, frozen=True, tag="Reland"):
    """A request to take a change that waits for review through the landing again, from `step` and with new facts."""

    bead: str
    round: int
    step: str
    facts: dict[str, Any]
    message: str


class StationCommand(Struct, frozen=True, tag="Direct"):
    """A command for the station process `pid` itself. Any later holder of the lock ignores it."""

    pid: int
    order: ExitMode | Literal["drive"]
    bead: str | None = None


# The tags are stored, so they stay whatever a class is called.
Intent = Pause | Park | Retry | Reland | StationCommand


class IntentReply(Struct, frozen=True):
    refused: bool = False
    problem: str = ""
    remedy: str = ""


def submit(ledger: Ledger, intent: Intent) -> int:
    """Store the intent for the holder of the lock, and return its number."""
    with ledger.atomically("intent") as connection:
        return connection.execute("INSERT INTO intents (intent) VALUES (?)", (to_json(intent),)).lastrowid or 0


def unanswered(ledger: Ledger) -> list[tuple[int, Intent]]:
    rows = ledger.database.query("SELECT number, intent FROM intents WHERE answer IS NULL ORDER BY number")
    return [(number, msgspec.json.decode(text, type=Intent)) for number, text in rows]


def answer(ledger: Ledger, number: int, reply: IntentReply) -> None:
    with ledger.atomically("answer") as connection:
        connection.execute("UPDATE intents SET answer = ? WHERE number = ?", (to_json(reply), number))


def reply_to(ledger: Ledger, number: int) -> IntentReply | None:
    text = ledger.database.value("SELECT answer FROM intents WHERE number = ?", number)
    return msgspec.json.decode(text, type=IntentReply) if text else None


def apply(station: StationParts, cache: LedgerCache, intent: Pause | Park | Retry | Reland) -> IntentReply:
    """Carry out an intent about one bead, or return a refusal."""
    session = cache.sessions.get(intent.bead)
    if isinstance(intent, Park):
        return _park(cache, session, intent)
    if session and session.state.ending:
        return _refusal(intent.bead, f"is ending: {session.state.ending.reason}")
    if isinstance(intent, Pause):
        return _pause(cache, session, intent)
    if isinstance(intent, Reland):
        return _reland(cache, session, intent)
    if session is None:
        return _retry_before_start(cache, intent)
    return _retry(station, cache, session, intent)


def _pause(cache: LedgerCache, session: Session | None, intent: Pause) -> IntentReply:
    event = Event("paused", f"Paused by {intent.actor}.", intent.bead)
    if session:
        if not session.state.paused:
            cache.change(session, transitions.pause(session.circuit, session.state), event)
        return IntentReply()
    return _set_paused(cache, event, paused=True)


def _park(cache: LedgerCache, session: Session | None, intent: Park) -> IntentReply:
    if session and session.id == intent.session and not session.state.ending:
        if approval := cache.ledger.approval(session.bead):
            cache.ledger.revoke(approval, intent.reason, cache.clock())
            cache.reread_approval(session.bead)
        parked = replace(session.state, ending=Ending("void", intent.reason, parked=True))
        state = transitions.end(session.circuit, parked, "void", intent.reason)
        cache.change(session, state, Event("voiding", intent.reason))
    return IntentReply()


def _reland(cache: LedgerCache, session: Session | None, intent: Reland) -> IntentReply:
    if not (session and session.state.is_offered and session.state.round == intent.round) or session.state.paused:
        return _refusal(intent.bead, "no longer waits with that change.")
    state = replace(session.state, facts=session.state.facts | intent.facts)
    cache.change(session, transitions.requeue(session.circuit, state, intent.step), Event("merge", intent.message))
    return IntentReply()


def _retry_before_start(cache: LedgerCache, intent: Retry) -> IntentReply:
    if intent.verb == "resume":
        # Unless a pause explains the command, it means that the limit which holds the bead back is over.
        approval = cache.ledger.approval(intent.bead)
        if approval and not approval.paused:
            for resource in list(cache.holds):
                cache.lift(resource)
        return _set_paused(cache, Event("resume", f"Resumed by {intent.actor}.", intent.bead), paused=False)
    if intent.verb == "rearm":
        cache.ledger.forgive_spend(intent.bead)
        cache.ledger.record(Event("rearm", f"Rearmed by {intent.actor}.", intent.bead), cache.clock())
        return IntentReply()
    return _refusal(intent.bead, "has no live session.")


def _set_paused(cache: LedgerCache, event: Event, *, paused: bool) -> IntentReply:
    assert event.bead
    if cache.ledger.approval(event.bead) is None:
        return _refusal(event.bead, "is neither running nor approved.")
    cache.ledger.pause_approval(event, cache.clock(), paused=paused)
    cache.reread_approval(event.bead)
    return IntentReply()


def _retry(station: StationParts, cache: LedgerCache, session: Session, intent: Retry) -> IntentReply:
    steps = session.state.steps
    gates = {path: step.awaits for path, step in steps.items() if isinstance(step.awaits, Escalate)}
    retry = partial(transitions.retry, session.circuit, session.state)
    match intent.verb:
        case "resolve" | "answer":
            gate = cache.ledger.gate(intent.gate or "")
            if gate is None or gate.closed_at:
                return IntentReply(True, f"{intent.gate} is no longer open.", "See the open gates with: grid gate ls")
            if busy := [path for path in intent.rulings if steps[path].status == "running"]:
                return _refusal(session.bead, f"is still running {busy[0]}, so that cannot be ruled on yet.")
            if intent.verb == "answer":
                note = Finding(intent.actor, f"{gate.reason}\n\nThe answer: {intent.note}")
                state = transitions.answer(session.circuit, session.state, gate.step, note)
                action = "Answered"
            else:
                state = retry(steps=[gate.step], rulings=intent.rulings, waivers=intent.waivers)
                action = f"{gate.id} resolved"
        case "rework":
            note = Finding(intent.actor, intent.note)
            state = retry(steps=gates, note=note, fresh_caps=True, unpause=True)
            action = "Sent back for rework"
        case "rearm":
            cache.ledger.forgive_spend(session.bead)
            never_started = session.state.failed_starts >= transitions.ATTEMPTS_PER_STEP
            spent = [path for path, gate in gates.items() if never_started or gate.kind in REARMED_GATES]
            state = replace(retry(steps=spent, fresh_caps=True), lifecycle_failure=None)
            action = "Rearmed"
        case "resume":
            limited = [path for path, step in steps.items() if step.hold and step.hold.kind == "limit"]
            if not (session.state.paused or limited):
                return _refusal(session.bead, "is not paused.")
            for path in limited:
                cache.lift(station.demand_of(session, path).resource)
            state = retry(unpause=True)
            action = "Resumed"
    message = f"{action} by {intent.actor}" + (f": {intent.note}" if intent.note else ".")
    details = {"actor": intent.actor, "rulings": intent.rulings | intent.waivers}
    cache.change(session, state, Event(intent.verb, message, details=details))
    return IntentReply()


def _refusal(bead: str, problem: str) -> IntentReply:
    return IntentReply(True, f"{bead} {problem}", f"See where it stands with: grid bead round {quote(bead)}")
