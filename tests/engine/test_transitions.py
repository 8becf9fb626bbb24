import pytest

from gridstation.engine import transitions
from gridstation.engine.circuit import Rewinding, StepGraph, StepNode
from gridstation.engine.outcomes import (
    Advance,
    Again,
    Escalate,
    Failed,
    Finding,
    PollSchedule,
    Review,
    Rewind,
    Usage,
    Wait,
)
from gridstation.engine.remedies import remedy_text

CIRCUIT = StepGraph("c", [
    StepNode("workspace", "work"),
    StepNode("build", "work", ["workspace"]),
    StepNode("left", "work", ["build"]),
    StepNode("right", "work", ["build"]),
    StepNode("land", "work", ["left", "right"]),
], [Rewinding("rebuild", "build", 1), Rewinding("reland", "land", 1, new_round=False)])  # fmt: skip
WRONG = Rewind("rebuild", "It is wrong.", (Finding("left", "Off by one."),))
GATE = Escalate("rejected", "A person must look.", "Look.", (Finding("left", "Dangerous."),))


def answer(state, path, outcome, now=100):
    return transitions.settle(CIRCUIT, transitions.begin(state, path), path, outcome, now)


def passing(*paths, state=None):
    state = state or transitions.claimed(transitions.initial_state(CIRCUIT))
    for path in paths:
        state = answer(state, path, Advance(f"{path} passed."))
    return state


BUILT = passing("workspace", "build")


def test_the_last_step_lands_the_session_with_its_summary():
    state = passing("left", "right", "land", state=BUILT)
    assert (state.ending.result, state.ending.reason, state.ending.done) == ("landed", "land passed.", False)
    assert not state.has_slot


def test_wrong_work_spends_a_round_and_carries_its_findings_back():
    state = answer(passing("right", state=BUILT), "left", WRONG)
    assert (state.round, state.findings, state.paths_with("done")) == (2, WRONG.findings, ["workspace"])


def test_a_fresh_cap_allows_one_round_where_the_cap_is_none():
    circuit = StepGraph("c", [StepNode("build", "work")], [Rewinding("rebuild", "build", 0)])

    def fail(state):
        return transitions.settle(circuit, transitions.begin(state, "build"), "build", WRONG, 100)

    gated = fail(transitions.initial_state(circuit))
    for note in (None, Finding("pat", "Try again.")):
        state = fail(transitions.retry(circuit, gated, steps=["build"], note=note, fresh_caps=True))
        state = state if note else fail(state)
        assert (state.round, state.paths_with("gated")) == (2, ["build"])


@pytest.mark.parametrize(("findings", "has_log"), [((), False), (WRONG.findings, True)])
def test_a_failure_sends_a_person_to_the_log_only_if_a_job_wrote_one(findings, has_log):
    state = BUILT
    for _ in range(transitions.ATTEMPTS_PER_STEP):
        state = answer(state, "left", Failed("It broke.", findings=findings))
    assert ("grid logs" in remedy_text(state.steps["left"].awaits.remedy)) == has_log


def test_a_spent_cap_is_a_gate_with_the_evidence_and_only_a_fresh_cap_allows_more():
    state = answer(passing("build", state=answer(BUILT, "left", WRONG)), "left", WRONG)
    gate = state.steps["left"].awaits
    assert (state.round, gate.kind, gate.findings) == (2, "cap", WRONG.findings)
    assert answer(transitions.retry(CIRCUIT, state, steps=["left"]), "left", WRONG).paths_with("gated") == ["left"]
    assert answer(transitions.retry(CIRCUIT, state, steps=["left"], fresh_caps=True), "left", WRONG).round == 3


def test_a_cap_of_none_is_not_said_to_be_spent():
    circuit = StepGraph("c", list(CIRCUIT.steps.values()), [Rewinding("rebuild", "build", 0)])
    gate = transitions.settle(circuit, transitions.begin(BUILT, "left"), "left", WRONG, 100).steps["left"].awaits
    assert gate.summary == "It is wrong. No rebuild is allowed until a person asks for one."


def test_a_missing_result_retries_its_step_alone_ever_more_slowly_and_then_gates():
    state, waits = passing("right", state=BUILT), []
    for _ in range(3):
        state = answer(state, "left", Failed("No verdict.", "no-verdict"))
        waits.append(state.steps["left"].not_before)
    assert waits[:2] == [101, 102] and state.steps["left"].awaits.kind == "no-verdict"
    assert (state.round, state.steps["right"].status, state.has_slot) == (1, "done", False)


@pytest.mark.parametrize("outcome", [Wait("Limited.", "Wait."), Again("Stopped.")])
def test_trouble_with_the_infrastructure_spends_nothing_and_forgives_nothing(outcome):
    state = answer(BUILT, "left", Failed("No."))
    for _ in range(10):
        state = answer(state, "left", outcome)
    step = state.steps["left"]
    assert (state.round, step.status, step.failures, step.attempts) == (1, "pending", 1, 11)


def test_a_way_back_that_redoes_no_paid_work_keeps_the_round_and_its_findings():
    state = passing("build", "left", "right", state=answer(BUILT, "left", WRONG))
    state = answer(state, "land", Rewind("reland", "The base moved."))
    assert (state.round, state.findings, state.paths_with("pending")) == (2, WRONG.findings, ["land"])


@pytest.mark.parametrize("name", ["unknown", "reland"])
def test_a_way_back_that_does_not_exist_from_this_step_is_a_gate(name):
    assert answer(BUILT, "left", Rewind(name, "Wrong.")).steps["left"].awaits.kind == "circuit"


@pytest.mark.parametrize("late", [Advance("Passed.", facts={"seen": 1}), Rewind("rebuild", "No.", facts={"seen": 1})])
def test_the_answer_of_a_step_that_a_rewind_overtook_counts_for_nothing_but_its_facts(late):
    state = answer(transitions.begin(BUILT, "right"), "left", WRONG)
    state = transitions.settle(CIRCUIT, state, "right", late, 100)
    assert (state.round, state.steps["right"].status, state.facts) == (2, "pending", {"seen": 1})


def test_rework_starts_a_round_with_the_note_and_the_gates_evidence():
    note = Finding("pat", "Use a loop.")
    state = transitions.retry(CIRCUIT, answer(BUILT, "left", GATE), steps=["left"], note=note)
    assert (state.round, state.notes, state.findings) == (2, (note,), GATE.findings)
    assert state.paths_with("done") == ["workspace"] and not state.paths_with("gated")


def test_rework_before_the_first_build_only_leaves_its_note():
    state = transitions.retry(CIRCUIT, passing("workspace"), note=Finding("pat", "Use a loop."))
    assert (state.round, len(state.notes), state.paths_with("done")) == (1, 1, ["workspace"])


def test_a_ruling_stands_as_the_steps_output_until_the_work_is_rebuilt():
    state = transitions.retry(CIRCUIT, answer(BUILT, "left", GATE), steps=["left"], rulings={"left": {"grade": "A"}})
    assert (state.steps["left"].status, state.steps["left"].output) == ("done", {"grade": "A"})
    assert answer(state, "right", WRONG).steps["left"].output == {}


def test_an_ending_closes_gates_and_reviews_and_the_first_ending_stands():
    state = answer(answer(BUILT, "left", GATE), "right", Review("Waiting.", "Merge.", PollSchedule(60)))
    state = transitions.end(CIRCUIT, transitions.end(CIRCUIT, state, "void", "Edited."), "void", "Closed.")
    assert state.ending.reason == "Edited." and not any(step.awaits for step in state.steps.values())


def test_a_snag_is_tried_again_ever_more_slowly_up_to_five_minutes():
    state, waits = transitions.initial_state(CIRCUIT), []
    for _ in range(2000):
        state = transitions.stuck(state, "The store is down.", 0)
        waits.append(state.lifecycle_failure.not_before)
    assert waits[:3] == [1, 2, 4] and max(waits) == waits[-1] == 300
    assert transitions.claimed(state).lifecycle_failure is None


@pytest.mark.parametrize(("usage", "cap"), [(None, transitions.MOST_REPEATS), (Usage(), transitions.ATTEMPTS_PER_STEP)])
def test_a_step_that_keeps_starting_over_is_gated_unless_the_station_stopped_it(usage, cap):
    state = BUILT
    for _ in range(cap - 1):
        state = answer(state, "left", Again("Once more.", usage=usage))
        state = answer(state, "left", Again("It was paused.", counts=False, usage=usage))
    assert state.paths_with("gated") == []
    assert answer(state, "left", Again("Once more.", usage=usage)).steps["left"].awaits.kind == "repeats"
