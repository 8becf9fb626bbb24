"""Properties of the planner and the transitions together, over random circuits and the states that they can reach."""

from itertools import pairwise

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gridstation.engine import transitions
from gridstation.engine.circuit import Nested, Rewinding, StepGraph, StepNode
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Finding, PollSchedule, Review, Rewind, Wait
from gridstation.engine.planner import (
    LONGEST_RETRY_SECONDS,
    Claim,
    Look,
    Retire,
    Sleep,
    Start,
    Stop,
    TakeSlot,
    plan,
)
from gridstation.engine.session import CleanUp, Hold, SessionState

NOW = 1_000_000.0
seeds = st.randoms(use_true_random=True)
quickly = settings(max_examples=60)


def random_circuit(chance, name="c", depth=0):
    parts = []
    for index in range(chance.randint(1, 4)):
        after = [part.name for part in parts if chance.random() < 0.5]
        if depth < 2 and chance.random() < 0.2:
            parts.append(Nested(f"n{index}", random_circuit(chance, f"{name}{index}", depth + 1), after))
        else:
            parts.append(StepNode(f"s{index}", "work", after))
    targets = [part.name for part in parts if isinstance(part, StepNode) and chance.random() < 0.5]
    rewindings = [Rewinding(f"{name}-{to}", to, chance.randint(0, 2), chance.random() < 0.7) for to in targets]
    chance.shuffle(parts)
    return StepGraph(name, parts, rewindings)


def bad_outcomes(circuit):
    return [Failed("Broke."), *(Rewind(name, "Wrong.") for name in (*circuit.rewindings, "unknown"))]


def any_outcome(chance, circuit):
    waits = [
        Wait("Down.", "Wait."),
        Again("Cut."),
        Escalate("ask", "Ask.", "Answer."),
        Review("R.", "Do.", PollSchedule(9)),
    ]
    return chance.choice(waits + bad_outcomes(circuit)) if chance.random() < 0.5 else Advance("Done.")


def carry_out(circuit, state, action, now, outcome):
    match action:
        case Claim():
            return transitions.claimed(state)
        case TakeSlot():
            return replace(state, has_slot=True)
        case Start(path):
            return transitions.begin(state, path)
        case Stop(path) | Look(path):
            return transitions.settle(circuit, state, path, outcome, now)
        case Retire():
            return transitions.retired(state, CleanUp())
    return state


def interfere(chance, circuit, state, now):
    path = chance.choice(list(circuit.steps))
    limit = chance.choice([None, Hold("limit", "Limited.", "Wait.")]) if state.steps[path].status == "pending" else None
    gates = state.paths_with("gated")
    if chance.random() < 0.03:
        return transitions.end(circuit, state, "void", "Closed.")
    return chance.choice(
        [
            transitions.pause(circuit, state),
            transitions.retry(circuit, state, unpause=True),
            transitions.retry(circuit, state, steps=gates, unpause=True),
            transitions.retry(circuit, state, steps=gates, note=Finding("pat", "Redo."), fresh_caps=True, unpause=True),
            transitions.hold(circuit, state, path, limit),
            state if state.claimed else transitions.stuck(state, "No claim.", now),
        ]
    )


def history(chance):
    """A circuit, and each state and time of a session that meets any answer and any command."""
    circuit = random_circuit(chance)
    state, now, moments = transitions.initial_state(circuit), NOW, []
    while len(moments) < 60 and not (state.ending and state.ending.done):
        moments.append((state, now))
        now += chance.choice([0, 0.5, 2])
        options = [*plan(circuit, state, now), *map(Stop, state.paths_with("running"))]
        if not state.ending and (not options or chance.random() < 0.2):
            state = interfere(chance, circuit, state, now)
        elif options:
            state = carry_out(circuit, state, chance.choice(options), now, any_outcome(chance, circuit))
    return circuit, [*moments, (state, now)]


def drive(circuit, state, now, answer):
    """Does all that the planner asks, until it asks for nothing."""
    for _ in range(20_000):
        if not (actions := [*plan(circuit, state, now), *map(Stop, state.paths_with("running"))]):
            return state
        action = next((one for one in actions if not isinstance(one, Sleep)), actions[0])
        now = action.until if isinstance(action, Sleep) else now
        state = carry_out(circuit, state, action, now, answer(action))
    raise AssertionError("it never ends")


@quickly
@given(seeds)
def test_a_step_starts_only_when_all_before_it_is_done_and_nothing_forbids_it(chance):
    circuit, moments = history(chance)
    for state, now in moments:
        for path in [action.path for action in plan(circuit, state, now) if isinstance(action, Start)]:
            step = state.steps[path]
            assert state.claimed and state.has_slot and not state.paused and not state.ending
            assert (step.status, step.hold) == ("pending", None) and step.not_before <= now
            earlier = [other for other in circuit.steps if other != path and path in circuit.onward_from(other)]
            assert all(state.steps[other].status == "done" for other in earlier)
            assert not any(other.superseded for other in state.steps.values())


@quickly
@given(seeds)
def test_a_paused_or_ending_session_stops_every_step_before_anything_else(chance):
    circuit, moments = history(chance)
    for state, now in moments:
        actions, running = plan(circuit, state, now), state.paths_with("running")
        if running and (state.paused or state.ending):
            assert actions == [Stop(path) for path in running]
        assert Retire() not in actions or (state.ending and not running)
        assert all(action.until > now for action in actions if isinstance(action, Sleep))


@quickly
@given(seeds)
def test_a_session_with_no_action_waits_on_something_that_can_be_named(chance):
    circuit, moments = history(chance)
    for state, now in moments:
        if not plan(circuit, state, now):
            waits = any(step.status in ("running", "gated") or step.hold for step in state.steps.values())
            assert waits or state.paused or state.ending.done


@quickly
@given(seeds)
def test_a_slot_is_held_by_every_session_that_runs_and_by_none_that_waits_for_a_person(chance):
    circuit, moments = history(chance)
    for state, now in moments:
        if state.paths_with("running"):
            assert state.has_slot
        elif state.has_slot:
            assert any(isinstance(action, Claim | Start | Sleep) for action in plan(circuit, state, now))


@quickly
@given(seeds)
def test_a_state_survives_the_ledger_and_its_counts_never_fall(chance):
    circuit, moments = history(chance)
    for (before, _), (state, now) in pairwise(moments):
        restored = msgspec.json.decode(msgspec.json.encode(state), type=SessionState)
        assert restored == state and plan(circuit, restored, now) == plan(circuit, state, now)
        assert state.round >= before.round
        assert state.attempts == sum(step.attempts for step in state.steps.values()) >= before.attempts


@quickly
@given(seeds)
def test_from_any_state_a_person_and_good_answers_bring_a_session_to_its_end(chance):
    circuit, moments = history(chance)
    for state, now in moments[::10]:
        voided = state.ending and state.ending.result == "void"
        for path in circuit.steps:
            state = transitions.hold(circuit, state, path, None)
        state = transitions.retry(circuit, state, steps=state.paths_with("gated"), unpause=True)
        state = drive(circuit, state, now + chance.choice([0, -1e5]), lambda _: Advance("Done."))
        assert state.ending.done and state.ending.result == ("void" if voided else "landed")
        assert voided or state.paths_with("done") == list(circuit.steps)


@quickly
@given(seeds)
def test_without_a_person_bad_answers_spend_no_more_than_the_caps_allow(chance):
    circuit = random_circuit(chance)
    answers = [Advance(), Advance(), *bad_outcomes(circuit)]
    state = drive(circuit, transitions.initial_state(circuit), NOW, lambda _: chance.choice(answers))
    assert state.ending or state.paths_with("gated")
    assert state.round <= 1 + sum(one.limit for one in circuit.rewindings.values() if one.new_round)
    for path, step in state.steps.items():
        passes = 1 + sum(one.limit for one in circuit.rewindings.values() if path in circuit.onward_from(one.to))
        assert step.attempts <= passes * transitions.ATTEMPTS_PER_STEP


LANDING = StepGraph("landing", [StepNode("a", "work", queue="q"), StepNode("b", "work", ["a"], queue="q")])


def test_a_retry_waits_its_time_but_not_for_a_clock_that_was_set_back():
    opened = transitions.initial_state(LANDING)
    failed = transitions.settle(LANDING, transitions.begin(transitions.claimed(opened), "a"), "a", Failed("No."), NOW)
    for state, then in ((failed, Start("a")), (transitions.stuck(opened, "No claim.", NOW), Claim())):
        assert plan(LANDING, state, NOW) == [Sleep(NOW + 1)]
        assert plan(LANDING, state, NOW + 1) == plan(LANDING, state, NOW - LONGEST_RETRY_SECONDS) == [then]
