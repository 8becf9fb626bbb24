import pytest

from gridstation.base.errors import GridError
from gridstation.engine.circuit import Nested, Rewinding, StepGraph, StepNode
from gridstation.steps.circuits import built_in_circuits


def step(name, *after):
    return StepNode(name, "work", depends_on=after)


def edges(circuit):
    return {path: list(one.depends_on) for path, one in circuit.steps.items()}


FORK = StepGraph(
    "fork", [step("root"), step("left", "root"), step("right", "root")], [Rewinding("redo", to="root", limit=1)]
)


def test_steps_come_after_those_they_depend_on_and_else_as_written():
    circuit = StepGraph("c", [step("last", "b", "a"), step("b"), step("a")])
    assert list(circuit.steps) == ["b", "a", "last"]


def test_a_nested_circuit_starts_after_its_dependencies_and_is_awaited_at_all_its_ends():
    circuit = StepGraph("c", [step("first"), Nested("in", FORK, depends_on=["first"]), step("last", "in")])
    assert edges(circuit) == {
        "first": [],
        "in.root": ["first"],
        "in.left": ["in.root"],
        "in.right": ["in.root"],
        "last": ["in.left", "in.right"],
    }


def test_paths_and_rewindings_follow_nesting_to_any_depth():
    circuit = StepGraph("c", [Nested("outer", StepGraph("middle", [Nested("inner", FORK)]))])
    assert list(circuit.steps) == ["outer.inner.root", "outer.inner.left", "outer.inner.right"]
    assert circuit.rewindings["redo"].to == "outer.inner.root"


def test_onward_from_a_step_is_all_that_depends_on_it_however_indirectly():
    circuit = StepGraph("c", [step("a"), step("b", "a"), step("aside", "a"), step("c", "b"), step("d", "c", "aside")])
    assert circuit.onward_from("b") == {"b", "c", "d"}


@pytest.mark.parametrize(
    ("parts", "rewindings", "told"),
    [
        ([], [], "has no steps"),
        ([step("a", "a")], [], "cycle: a -> a"),
        ([step("a", "c"), step("b", "a"), step("c", "b")], [], "cycle: a -> b -> c -> a"),
        ([step("a", "in"), Nested("in", FORK, depends_on=["a"])], [], "cycle: a -> in.root"),
        ([step("build"), step("b", "biuld")], [], 'step b names "biuld", which is unknown.\nDid you mean "build"?'),
        ([Nested("in", FORK), step("b", "root")], [], 'step b names "root"'),
        ([step("a"), step("a")], [], "more than one step named a"),
        ([Nested("in", FORK), step("in.left")], [], "more than one step named in.left"),
        ([step("../a")], [], 'a step named "../a"'),
        ([step("")], [], 'a step named ""'),
        ([step("a")], [Rewinding("redo", to="b", limit=1)], 'rewinding redo names "b"'),
        ([Nested("x", FORK), Nested("y", FORK)], [], "more than one rewinding named redo"),
    ],
)
def test_a_circuit_that_could_not_run_is_refused_when_it_is_built(parts, rewindings, told):
    with pytest.raises(GridError) as refusal:
        StepGraph("mine", parts, rewindings)
    assert told in str(refusal.value)
    assert "circuit mine" in refusal.value.problem and refusal.value.remedy


def test_an_unknown_capability_is_named_with_the_nearest_one():
    FORK.check_capabilities(["work"])
    with pytest.raises(GridError, match=r'step root names "work", which is unknown.\nDid you mean "works"'):
        FORK.check_capabilities(["works", "other"])


@pytest.mark.parametrize("circuit", built_in_circuits(3).values(), ids=lambda circuit: circuit.name)
def test_each_built_in_circuit_delivers_only_after_the_build_and_a_run_of_the_plan(circuit):
    def using(capability):
        return [path for path, one in circuit.steps.items() if one.capability == capability]

    (delivery,) = using("git.deliver")
    for capability in ("agent.build", "check.plan"):
        assert using(capability) and all(delivery in circuit.onward_from(path) for path in using(capability))
