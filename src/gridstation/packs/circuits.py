"""Puts a pack's steps into the circuit that it extends, where they cannot undo a guarantee."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest
from gridstation.engine import circuit as engine
from gridstation.engine.budget import REARMED_GATES
from gridstation.engine.session import Order
from gridstation.extension.pack import Circuit, Step
from gridstation.packs.installed import what_broke
from gridstation.steps.circuits import AUTO, CIRCUIT_TERM, SCAN_STEP, resolve_circuit

if TYPE_CHECKING:
    from gridstation.extension.work import Bead

Resolver = Callable[["Bead"], str]
CRITIC, ROUTE = "agent.critic", "route.code"
OPEN_CAPABILITIES = (CRITIC, ROUTE, "compute.run")
"""The built-in ones that a pack's step may name. Each of the others is sound only in its own place."""
RESERVED_STEPS = ("describe", *REARMED_GATES)
"""A pull request's step, and the kinds of gate that `bead rearm` answers."""


def graph_of(circuit: Circuit, earlier: Mapping[str, engine.StepGraph]) -> engine.StepGraph:
    if circuit.name == AUTO:
        raise GridError(f'No circuit can be named "{AUTO}", which stands for a choice between two.', "Rename it.")
    if circuit.extends not in earlier:
        problem = f'The circuit {circuit.name} extends "{circuit.extends}", which is no circuit that comes before it.'
        raise GridError(problem, nearest(circuit.extends, earlier))
    base = earlier[circuit.extends]
    graph = engine.StepGraph(circuit.name, list(base.steps.values()), list(base.rewindings.values()))
    for step in circuit.steps:
        graph = _with_step(graph, step, own=graph.steps.keys() - base.steps.keys())
    for step in circuit.steps:
        _check_critic(graph, graph.steps[step.name])
    return graph


def check_open(circuit: Circuit, built_in: Collection[str]) -> None:
    for step in circuit.steps:
        if step.capability in built_in and step.capability not in OPEN_CAPABILITIES:
            problem = f"In the circuit {circuit.name}, the step {step.name} cannot use {step.capability}."
            raise GridError(problem, f"Name a pack's capability, or one of: {', '.join(OPEN_CAPABILITIES)}.")


def ask_resolver(resolver: Resolver, circuits: Mapping[str, engine.StepGraph], order: Order) -> engine.StepGraph:
    """A bead's own choice comes first. A resolver that breaks holds that bead, and no other."""
    try:
        name = order.terms.get(CIRCUIT_TERM) or resolver(bead_of(order))
    except (Exception, SystemExit) as error:
        problem = f"The circuit resolver broke on {order.id}: {what_broke(error)}"
        raise GridError(problem, "Mend it, and restart the station.") from error
    return resolve_circuit(circuits, str(name), order)


def bead_of(order: Order) -> "Bead":
    from gridstation.extension.work import Bead

    return Bead(
        id=order.id,
        title=order.title,
        type=order.issue_type,
        description=order.description,
        design=order.design,
        acceptance_criteria=order.acceptance_criteria,
    )


def _with_step(graph: engine.StepGraph, step: Step, own: Collection[str]) -> engine.StepGraph:
    if step.name in RESERVED_STEPS:
        raise GridError(f'In the circuit {graph.name}, no step can be named "{step.name}".', "Rename it.")
    if step.after not in (places := _places(graph)):
        problem = f'In the circuit {graph.name}, the step {step.name} cannot come after "{step.after}".'
        raise GridError(problem, f"Put it after one of: {', '.join(places)}.")
    # Nothing that could print a credential comes before the scan.
    after = SCAN_STEP if step.after == "build" else step.after
    # Past the circuit's own steps that are there already, so that they run in the order in which they are written.
    for one in graph.steps.values():
        after = one.name if one.name in own and after in one.depends_on else after
    steps = [
        replace(one, depends_on=[step.name if name == after else name for name in one.depends_on])
        for one in graph.steps.values()
    ]
    new = engine.StepNode(step.name, step.capability, [after], dict(step.params))
    return engine.StepGraph(graph.name, [*steps, new], list(graph.rewindings.values()))


def _check_critic(graph: engine.StepGraph, step: engine.StepNode) -> None:
    """A grade that no route reads would let an F through."""
    which = f"In the circuit {graph.name}, the step {step.name}"
    before = {graph.steps[name].capability for name in step.depends_on}
    following = {one.capability for one in graph.steps.values() if step.name in one.depends_on}
    if step.capability == ROUTE and before != {CRITIC}:
        raise GridError(f"{which} has no grade to read.", f"Put it right after a step of {CRITIC}.")
    if step.capability != CRITIC:
        return
    if step.name not in graph.onward_from("validation"):
        raise GridError(f"{which} would grade a change that has not passed its plan.", "Put it after validation.")
    if "lane" not in step.params:
        raise GridError(f"{which} names no rubric.", 'Give it params={"lane": "NAME"}, for .grid/rubrics/NAME.md.')
    if following != {ROUTE}:
        raise GridError(f"{which} gives a grade that nothing reads.", f"Put a step of {ROUTE} right after it.")


def _places(graph: engine.StepGraph) -> list[str]:
    """Once there is a worktree and before the landing; beside no other step; and not between a grade and its route."""
    steps = graph.steps.values()
    onward = {step.name: graph.onward_from(step.name) for step in steps}
    with_worktree = {name for step in steps if step.capability == "git.workspace" for name in onward[step.name]}
    landing = {name for step in steps if step.queue for name in onward[step.name]}
    graded = {name for step in steps if step.capability.startswith("route.") for name in step.depends_on}
    return [
        name
        for name in graph.steps
        if name in with_worktree - landing - graded - {SCAN_STEP} and graph.runs_alone(name)
    ]
