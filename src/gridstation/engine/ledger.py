"""The station's own database. Each transition is one transaction that also appends its event."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple, replace

from gridstation.base.backups import Backups
from gridstation.base.crashpoints import effect
from gridstation.base.database import Database
from gridstation.engine.capability import Demand
from gridstation.engine.circuit import Rewinding, StepGraph, StepNode
from gridstation.engine.outcomes import Escalate, Outcome, Usage
from gridstation.engine.records import Approval, Attempt, Charges, Event, Gate, PaidCall, Spend
from gridstation.engine.remedies import remedies_of, remedy_text
from gridstation.engine.schema import MIGRATIONS
from gridstation.engine.session import Hold, Order, Session, SessionState

SqlRow = TypeVar("SqlRow", bound=msgspec.Struct)

GATE_PREFIX = "gate-"
_SESSIONS = """SELECT id, substation, bead_order, revision, circuit, priority, assignee, started_at, state
               FROM sessions JOIN session_states ON session = id"""
_EVENTS = "SELECT kind, message, bead, session, step, details, at, number FROM events"
_CHARGES = """SELECT total(cost_usd), count(*) FROM attempts
              WHERE model IS NOT NULL AND started_at >= ? AND started_at < ?"""
_SPEND = """SELECT total(cost_usd), count(*), count(*) - count(json_extract(usage, '$.cost_usd'))
            FROM attempts WHERE model IS NOT NULL"""


class Ledger:
    """The database. Anyone may read it, approve and leave intents. Only the lock's holder changes sessions."""

    def __init__(self, path: Path, *, synchronous: bool = True, backups: Path | None = None) -> None:
        kept = Backups(backups / "ledger", "SELECT max(number) FROM events") if backups else None
        # A new ledger approves nothing, so it can do no harm.
        self.database = Database(
            path, MIGRATIONS, label="ledger", synchronous=synchronous, backups=kept, may_start_anew=True
        )

    @contextmanager
    def atomically(self, name: str) -> Iterator[sqlite3.Connection]:
        """Make the writes inside the block one transaction, with a crash point on each side."""
        crash_points = nullcontext() if self.database.in_transaction else effect(f"ledger {name}")
        with crash_points, self.database.transaction() as connection:
            yield connection

    @contextmanager
    def recording(self, event: Event, now: float) -> Iterator[sqlite3.Connection]:
        """Append the event, in one transaction with the writes inside the block."""
        with self.atomically(f"{event.kind} {event.step or ''}".strip()) as connection:
            connection.execute(
                "INSERT INTO events (at, kind, bead, session, step, message, details) VALUES (?, ?, ?, ?, ?, ?, ?)",
                (now, event.kind, event.bead, event.session, event.step, event.message, to_json(event.details)),
            )
            yield connection

    def record(self, event: Event, now: float) -> None:
        with self.recording(event, now):
            pass

    def events(self, *, after: int = 0, session: str | None = None) -> list[Event]:
        sql = f"{_EVENTS} WHERE number > ? {'AND session = ?' if session else ''} ORDER BY number"
        rows = self.database.query(sql, *([after, session] if session else [after]))
        return [_from_row(Event, row, "details") for row in rows]

    def events_of(self, bead: str, limit: int) -> list[Event]:
        """Return the bead's latest events, from its approvals and all of its sessions, newest first."""
        rows = self.database.query(f"{_EVENTS} WHERE bead = ? ORDER BY number DESC LIMIT ?", bead, limit)
        return [_from_row(Event, row, "details") for row in rows]

    def last_event(self) -> int:
        return self.database.value("SELECT max(number) FROM events") or 0

    def setting(self, key: str) -> str | None:
        value: str | None = self.database.value("SELECT value FROM settings WHERE key = ?", key)
        return value

    def set_setting(self, key: str, value: str) -> None:
        with self.atomically("setting") as connection:
            connection.execute("REPLACE INTO settings VALUES (?, ?)", (key, value))

    def outside_writes(self) -> int:
        """Return a number that changes when another connection has written."""
        number: int = self.database.value("PRAGMA data_version")
        return number

    # Approvals

    def approve(self, approval: Approval) -> None:
        waiver = f" Waived {approval.waived}: {approval.waiver_reason}" if approval.waived else ""
        event = Event(
            "approved", f"Approved by {approval.actor}.{waiver}", approval.bead, details={"rev": approval.revision}
        )
        with self.recording(event, approval.at) as connection:
            connection.execute("REPLACE INTO approvals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(approval))

    def pause_approval(self, event: Event, now: float, *, paused: bool) -> None:
        with self.recording(event, now) as connection:
            connection.execute("UPDATE approvals SET paused = ? WHERE bead = ?", (paused, event.bead))

    def revoke(self, approval: Approval, reason: str, now: float) -> None:
        """Withdraw exactly that approval, and never one that has been given since."""
        with self.recording(Event("revoked", reason, approval.bead), now) as connection:
            connection.execute("DELETE FROM approvals WHERE bead = ? AND at = ?", (approval.bead, approval.at))

    def approval(self, bead: str) -> Approval | None:
        rows = self.database.query("SELECT * FROM approvals WHERE bead = ?", bead)
        return Approval(*rows[0]) if rows else None

    def approvals(self) -> dict[str, Approval]:
        return {row[0]: Approval(*row) for row in self.database.query("SELECT * FROM approvals")}

    # Sessions

    def open_session(self, session: Session) -> None:
        circuit = session.circuit
        event = Event("admitted", f"Started on the {circuit.name} circuit.", session.bead, session.id)
        with self.recording(event, session.started_at) as connection:
            connection.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?, ?)",
                (
                    *(session.id, session.bead, session.substation, session.revision),
                    *(session.priority, session.assignee, session.started_at),
                    to_json([circuit.name, list(circuit.steps.values()), list(circuit.rewindings.values())]),
                    to_json(session.order),
                ),
            )
            connection.execute("INSERT INTO session_states VALUES (?, ?)", (session.id, to_json(session.state)))
            sql = "UPDATE approvals SET used = 1 WHERE bead = ? AND revision = ?"
            connection.execute(sql, (session.bead, session.revision))

    def transition(self, session: Session, state: SessionState, event: Event, now: float) -> Session:
        """Store the new state with its event, and open and close gates to match it."""
        with self.recording(replace(event, bead=session.bead, session=session.id), now) as connection:
            connection.execute("UPDATE session_states SET state = ? WHERE session = ?", (to_json(state), session.id))
            for path, step in state.steps.items():
                if step.awaits != session.state.steps[path].awaits:
                    self._replace_gate(connection, session, path, step.awaits, now)
            if state.ending and state.ending.done:
                connection.execute(
                    "UPDATE sessions SET ended_at = ?, result = ? WHERE id = ?", (now, state.ending.result, session.id)
                )
                # An approval is for one landing. After a void, only one given since the start counts.
                sql = "DELETE FROM approvals WHERE bead = ? AND (used OR ? = 'landed')"
                connection.execute(sql, (session.bead, state.ending.result))
        return replace(session, state=state)

    def live_sessions(self) -> list[Session]:
        live = "SELECT id FROM sessions INDEXED BY one_live_session_per_bead WHERE ended_at IS NULL"
        sql = f"{_SESSIONS} WHERE id IN ({live})"
        return sorted(map(_session, self.database.query(sql)), key=lambda session: (session.started_at, session.id))

    def session(self, session_id: str) -> Session | None:
        return next(map(_session, self.database.query(f"{_SESSIONS} WHERE id = ?", session_id)), None)

    def latest_session(self, bead: str) -> Session | None:
        rows = self.database.query(f"{_SESSIONS} WHERE bead = ? ORDER BY sessions.rowid DESC LIMIT 1", bead)
        return next(map(_session, rows), None)

    def dropped_at(self, bead: str) -> float | None:
        """Return when the bead's latest session ended, if that left a change which has not landed."""
        sql = """SELECT CASE WHEN json_extract(state, '$.ending.unlanded') THEN ended_at END
                 FROM sessions JOIN session_states ON session = id
                 WHERE bead = ? ORDER BY sessions.rowid DESC LIMIT 1"""
        moment: float | None = self.database.value(sql, bead)
        return moment

    def was_approved_after(self, bead: str, other: str) -> bool:
        """Return whether the bead was approved after the last event of any session of `other`, whatever the clock."""
        sql = """SELECT (SELECT max(number) FROM events WHERE bead = ? AND kind = 'approved')
                      > (SELECT max(number) FROM events WHERE bead = ? AND session IS NOT NULL)"""
        return bool(self.database.value(sql, bead, other))

    def beads_with_sessions(self) -> set[str]:
        return {bead for (bead,) in self.database.query("SELECT DISTINCT bead FROM sessions")}

    def mark_unlanded(self, session_id: str) -> None:
        """Record that the base no longer holds the change of a session that has ended."""
        sql = "UPDATE session_states SET state = json_set(state, '$.ending.unlanded', json('true')) WHERE session = ?"
        with self.atomically("unlanded") as connection:
            connection.execute(sql, (session_id,))

    def latest_landed(self, most: int) -> list[Session]:
        latest = (
            "SELECT id FROM sessions WHERE ended_at IS NOT NULL AND result = 'landed' ORDER BY ended_at DESC LIMIT ?"
        )
        return list(map(_session, self.database.query(f"{_SESSIONS} WHERE id IN ({latest})", most)))

    def ended_sessions(self, since: float = 0) -> list[tuple[str, str, str, float]]:
        """Return the id, bead, result and end time of each ended session, oldest first."""
        sql = "SELECT id, bead, result, ended_at FROM sessions WHERE ended_at >= ? ORDER BY ended_at"
        return self.database.query(sql, since)

    # Attempts

    def begin_attempt(self, session: Session, path: str, demand: Demand | None, now: float) -> None:
        state = session.state
        tier, model = (demand.tier, demand.model) if demand else (None, None)
        with self.atomically("attempt begin") as connection:
            connection.execute(
                "INSERT INTO attempts (session, number, bead, step, round, started_at, tier, model)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (session.id, state.steps[path].attempt, session.bead, path, state.round, now, tier, model),
            )

    def meter_attempt(self, session: Session, path: str, usage: Usage) -> None:
        """Record what the step's running attempt has used so far."""
        with self.atomically("attempt meter") as connection:
            connection.execute(
                "UPDATE attempts SET cost_usd = coalesce(?, cost_usd), usage = ?"
                " WHERE session = ? AND step = ? AND ended_at IS NULL",
                (usage.known_usd, to_json(usage), session.id, path),
            )

    def end_attempt(self, session: Session, path: str, outcome: Outcome, now: float, *, ran: bool) -> None:
        """Record the attempt's outcome. Unless it `ran` a job, it does not count as a paid call."""
        with self.atomically("attempt end") as connection:
            if outcome.usage:
                self.meter_attempt(session, path, outcome.usage)
            connection.execute(
                "UPDATE attempts SET ended_at = ?, outcome = ?, model = CASE WHEN ? THEN model END"
                " WHERE session = ? AND step = ? AND ended_at IS NULL",
                (now, to_json(replace(outcome, facts={}, usage=None)), ran, session.id, path),
            )

    def attempts(self, session_id: str) -> list[Attempt]:
        rows = self.database.query(
            "SELECT number, step, round, started_at, ended_at, tier, model, usage, outcome"
            " FROM attempts WHERE session = ? ORDER BY number",
            session_id,
        )
        return [_from_row(Attempt, row, "usage", "outcome") for row in rows]

    # Spend

    def spend_since(self, moment: float, until: float = float("inf")) -> Spend:
        return Spend(*self.database.query(f"{_SPEND} AND started_at >= ? AND started_at < ?", moment, until)[0])

    def charges_between(self, start: float, end: float) -> Charges:
        """Sum the calls without parsing their usage, because the loop asks after every step."""
        return Charges(*self.database.query(_CHARGES, start, end)[0])

    def spend_against_budget(self, bead: str) -> Spend:
        """Return what all of the bead's sessions have spent since it was last rearmed."""
        return Spend(*self.database.query(f"{_SPEND} AND bead = ? AND NOT forgiven", bead)[0])

    def forgive_spend(self, bead: str) -> None:
        """Stop counting the bead's ended calls against its own budget."""
        with self.atomically("forgive") as connection:
            sql = "UPDATE attempts SET forgiven = 1 WHERE bead = ? AND model IS NOT NULL AND ended_at IS NOT NULL"
            connection.execute(sql, (bead,))

    def calls(self, since: float) -> list[PaidCall]:
        rows = self.database.query(
            "SELECT bead, started_at, tier, model, coalesce(usage, '{}') FROM attempts"
            " WHERE model IS NOT NULL AND started_at >= ?",
            since,
        )
        decode = msgspec.json.Decoder(Usage).decode
        return [PaidCall(bead, started_at, tier, model, decode(usage)) for bead, started_at, tier, model, usage in rows]

    # Gates

    def open_gates(self) -> list[Gate]:
        rows = self.database.query("SELECT * FROM gates INDEXED BY one_open_gate_per_step WHERE closed_at IS NULL")
        return [_gate(*row) for row in sorted(rows)]

    def gate(self, gate_id: str) -> Gate | None:
        rows = self.database.query("SELECT * FROM gates WHERE number = ?", gate_id.removeprefix(GATE_PREFIX))
        return _gate(*rows[0]) if rows and gate_id.startswith(GATE_PREFIX) else None

    def _replace_gate(
        self, connection: sqlite3.Connection, session: Session, path: str, cause: object, now: float
    ) -> None:
        sql = "UPDATE gates SET closed_at = ? WHERE session = ? AND step = ? AND closed_at IS NULL"
        connection.execute(sql, (now, session.id, path))
        if isinstance(cause, Escalate):
            row = (session.id, session.bead, path, now, None, to_json(cause))
            number = connection.execute("INSERT INTO gates VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
            gate = _gate(number, *row)
            details = {"gate": gate.id, "gate_kind": gate.kind, "remedy": gate.remedy}
            self.record(Event("gate", gate.reason, session.bead, session.id, path, details), now)

    # Holds on resources

    def holds(self) -> dict[str, tuple[Hold, int]]:
        """Return each resource's latest hold, lapsed or not, and how many holds came in a row."""
        rows = self.database.query("SELECT resource, hold, strikes FROM holds")
        return {resource: (msgspec.json.decode(hold, type=Hold), strikes) for resource, hold, strikes in rows}

    def set_hold(self, resource: str, hold: Hold, strikes: int) -> None:
        with self.atomically("hold") as connection:
            connection.execute("REPLACE INTO holds VALUES (?, ?, ?)", (resource, strikes, to_json(hold)))

    def clear_hold(self, resource: str) -> None:
        with self.atomically("hold lift") as connection:
            connection.execute("DELETE FROM holds WHERE resource = ?", (resource,))


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _from_row(kind: type[SqlRow], row: tuple[Any, ...], *json_columns: str) -> SqlRow:
    named = dict(zip(kind.__struct_fields__, row, strict=True))
    return msgspec.convert(named | {name: msgspec.json.decode(named[name] or "null") for name in json_columns}, kind)


@lru_cache(maxsize=64)
def _circuit(text: str) -> StepGraph:
    return StepGraph(*msgspec.json.decode(text, type=tuple[str, list[StepNode], list[Rewinding]]))


def _session(row: tuple[Any, ...]) -> Session:
    session_id, substation, order, revision, circuit, priority, assignee, started_at, state = row
    order = msgspec.json.decode(order, type=Order)
    state = msgspec.json.decode(state, type=SessionState)
    return Session(session_id, substation, order, revision, _circuit(circuit), priority, assignee, started_at, state)


def _gate(*row: Any) -> Gate:
    number, session, bead, step, opened_at, closed_at, text = row
    cause = msgspec.json.decode(text, type=Escalate)
    gate_id = f"{GATE_PREFIX}{number}"
    remedies = remedies_of(cause.remedy, bead, gate_id)
    return Gate(
        gate_id,
        bead,
        session,
        step,
        cause.kind,
        cause.summary,
        remedy_text(remedies),
        cause.findings,
        opened_at,
        closed_at,
        remedies,
    )
