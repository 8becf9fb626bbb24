import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from gridstation.base.database import DatabaseError
from gridstation.engine import budget, transitions
from gridstation.engine.capability import Demand
from gridstation.engine.circuit import StepGraph, StepNode
from gridstation.engine.ledger import Ledger
from gridstation.engine.ledger_cache import LedgerCache
from gridstation.engine.outcomes import Advance, Escalate, Usage, Wait
from gridstation.engine.records import Approval, Event, Spend
from gridstation.engine.schema import MIGRATIONS
from gridstation.engine.session import CleanUp, Order, Session
from gridstation.steps.circuits import built_in_circuits

NOON = datetime(2030, 1, 15, 12).timestamp()
DAY = 24 * 3600
ONE_STEP = StepGraph("one", [StepNode("build", "work")])
ORDER = Order("app-1", "Work", terms={"validation_plan": "true"})
GATE = Escalate("ask", "Look at it.", "grid gate resolve {gate} for {bead}")


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path / "ledger.db", synchronous=False)
    yield ledger
    ledger.database.close()


def opened(ledger, name="session-1", circuit=ONE_STEP, at=NOON):
    session = Session(name, "app", ORDER, ORDER.revision(), circuit, 2, "", at, transitions.initial_state(circuit))
    ledger.open_session(session)
    return session


def change(ledger, session, state):
    return ledger.transition(session, state, Event("changed", ""), NOON)


def gated(ledger, session):
    return change(ledger, session, transitions.settle(ONE_STEP, session.state, "build", GATE, NOON))


def ended(ledger, session, result="void"):
    return change(
        ledger, session, transitions.retired(transitions.end(ONE_STEP, session.state, result, "Over."), CleanUp())
    )


def approve(ledger, at):
    ledger.approve(Approval(ORDER.id, "app", ORDER.revision(), "pat", at))


def call(ledger, session, cost, at=NOON, ran=True):
    session = change(ledger, session, transitions.begin(session.state, "build"))
    ledger.begin_attempt(session, "build", Demand("agent", "mid", "model"), at)
    ledger.end_attempt(session, "build", Advance(usage=Usage(cost_usd=cost)), at, ran=ran)
    return session


def test_the_database_itself_refuses_a_second_live_session_for_a_bead(ledger):
    first = opened(ledger)
    with pytest.raises(DatabaseError, match=r"UNIQUE constraint failed: sessions\.bead"):
        opened(Ledger(ledger.database.path), "session-2")
    assert [event.session for event in ledger.events()] == ["session-1"]
    ended(ledger, first)
    opened(ledger, "session-2")
    assert [session.id for session in ledger.live_sessions()] == ["session-2"]


def test_the_database_itself_refuses_a_second_open_gate_or_running_attempt_for_a_step(ledger):
    session = gated(ledger, opened(ledger))
    with pytest.raises(DatabaseError, match="UNIQUE constraint failed: gates"), ledger.atomically("test") as connection:
        connection.execute("INSERT INTO gates SELECT NULL, session, bead, step, 0, NULL, cause FROM gates")
    for state in (first := transitions.begin(session.state, "build"), transitions.begin(first, "build")):
        session = change(ledger, session, state)
        if state is first:
            ledger.begin_attempt(session, "build", None, NOON)
    with pytest.raises(DatabaseError, match=r"UNIQUE constraint failed: attempts\.session, attempts\.step"):
        ledger.begin_attempt(session, "build", None, NOON)


def test_a_gate_opens_and_closes_with_its_step_and_its_remedy_names_it(ledger):
    session = gated(ledger, opened(ledger))
    assert [(gate.id, gate.remedy) for gate in ledger.open_gates()] == [
        ("gate-1", "grid gate resolve gate-1 for app-1")
    ]
    session = change(ledger, session, transitions.retry(ONE_STEP, session.state, steps=["build"]))
    session = gated(ledger, session)
    assert ledger.gate("gate-1").closed_at and [gate.id for gate in ledger.open_gates()] == ["gate-2"]
    ended(ledger, session)
    assert ledger.open_gates() == []


@pytest.mark.parametrize("write", ["INSERT ON events", "UPDATE ON session_states", "INSERT ON gates"])
def test_a_transition_its_event_and_its_gate_are_written_together_or_not_at_all(ledger, write):
    session = opened(ledger)
    with ledger.atomically("test") as connection:
        connection.execute(f"CREATE TRIGGER broken BEFORE {write} BEGIN SELECT RAISE(ABORT, 'no room'); END")
    with pytest.raises(DatabaseError, match="could not be written: no room"):
        gated(ledger, session)
    assert ledger.session(session.id).state == session.state
    assert [event.kind for event in ledger.events()] == ["admitted"] and ledger.open_gates() == []


@pytest.mark.parametrize("circuit", built_in_circuits(3).values(), ids=lambda circuit: circuit.name)
def test_a_session_comes_back_with_the_circuit_and_the_text_that_it_began_with(ledger, circuit):
    session = opened(ledger, circuit=circuit)
    (restored,) = Ledger(ledger.database.path).live_sessions()
    assert (restored.order, restored.state) == (ORDER, session.state)
    assert list(restored.circuit.steps.items()) == list(circuit.steps.items())
    assert restored.circuit.rewindings == circuit.rewindings


def test_a_ledger_from_a_newer_version_is_refused_and_left_as_it_is(ledger):
    opened(ledger)
    ledger.database.close()
    with closing(sqlite3.connect(ledger.database.path)) as connection:
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS) + 1}")
    before = ledger.database.path.read_bytes()
    for use in (ledger.live_sessions, lambda: approve(ledger, NOON)):
        with pytest.raises(DatabaseError, match=rf"has format {len(MIGRATIONS) + 1}.*\nUpgrade gridstation"):
            use()
    assert ledger.database.path.read_bytes() == before


def test_reading_a_ledger_that_does_not_exist_makes_no_file(ledger):
    assert ledger.live_sessions() == [] and not ledger.database.path.exists()


@pytest.mark.parametrize("clock_moves_by", [DAY, -DAY])
def test_a_void_uses_up_the_approval_it_began_with_and_not_a_later_one_whatever_the_clock_says(ledger, clock_moves_by):
    approve(ledger, NOON)
    ended(ledger, opened(ledger, at=NOON + clock_moves_by))
    assert ledger.approval(ORDER.id) is None
    approve(ledger, NOON)
    session = opened(ledger, "session-2")
    approve(ledger, NOON + clock_moves_by)
    ended(ledger, session)
    assert ledger.approval(ORDER.id).at == NOON + clock_moves_by


def test_a_landing_uses_up_every_approval(ledger):
    session = opened(ledger)
    approve(ledger, NOON + 1)
    ended(ledger, session, "landed")
    assert ledger.approval(ORDER.id) is None


def test_revoking_an_approval_spares_one_given_since(ledger):
    approve(ledger, NOON)
    first = ledger.approval(ORDER.id)
    approve(ledger, NOON + 1)
    ledger.revoke(first, "Edited.", NOON + 2)
    assert ledger.approval(ORDER.id).at == NOON + 1


def test_spend_adds_up_over_sessions_with_unknown_costs_apart_and_rearming_forgives_only_the_bead(ledger):
    ended(ledger, call(ledger, call(ledger, opened(ledger), 1.5), None))
    call(ledger, call(ledger, opened(ledger, "session-2"), 2), None, ran=False)
    assert ledger.spend_against_budget(ORDER.id) == Spend(3.5, calls=3, unpriced_calls=1)
    ledger.forgive_spend(ORDER.id)
    assert (ledger.spend_against_budget(ORDER.id), budget.spent_today(ledger, NOON).cost_usd) == (Spend(), 3.5)


def test_a_call_made_while_the_clock_was_ahead_does_not_count_against_every_day_until_then(ledger):
    session = opened(ledger)
    for cost, at in ((1, NOON - DAY), (2, NOON), (4, NOON + 400 * DAY)):
        session = call(ledger, session, cost, at)
    assert budget.spent_today(ledger, NOON) == Spend(2, calls=1)


def test_a_limit_backs_off_across_restarts_and_calls_that_hit_it_together_are_one_strike(ledger):
    now, waits = NOON, []
    for _ in range(6):
        cache = LedgerCache(ledger, lambda now=now: now)
        for _ in range(3):
            cache.hold("agent", Wait("Limited.", "Wait.", backoff=10))
        waits.append(cache.holds["agent"].until - now)
        now += waits[-1]
    assert waits == [10, 20, 40, 80, 120, 120]
    assert [event.kind for event in ledger.events()] == ["limit"]


def test_a_limit_is_not_stretched_by_a_clock_that_was_set_back(ledger):
    LedgerCache(ledger, lambda: NOON).hold("agent", Wait("Limited.", "Wait.", backoff=10))
    cache = LedgerCache(ledger, lambda: NOON - DAY)
    assert cache.holds["agent"].lasts_at(NOON + 9) and not cache.holds["agent"].lasts_at(NOON - DAY)
    cache.hold("agent", Wait("Limited.", "Wait.", backoff=10))
    assert cache.holds["agent"].until == NOON - DAY + 20
