"""A circuit: the step graph that says how a bead gets done, as a plain value."""

import re
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest


class StepNode(Struct, frozen=True, omit_defaults=True):
    """One use of a capability. In a built circuit, `name` is the step's whole path, such as `land.rebase`.

    A substation's sessions pass through the steps of one `queue` as `train.py` says, and only while their beads have
    no blocker, or are stacked on each.
    """

    name: str
    capability: str
    depends_on: Sequence[str] = ()
    params: dict[str, str] = {}
    queue: str | None = None


class Rewinding(Struct, frozen=True, omit_defaults=True):
    """A way back to step `to`, which a session may take `limit` times before a person is asked.

    One without `new_round` redoes no paid work, and leaves the last round's findings as they are.
    """

    name: str
    to: str
    limit: int
    new_round: bool = True


class Nested(Struct, frozen=True, tag=True):
    """A whole circuit that is used as one part of another."""

    name: str
    circuit: "StepGraph"
    depends_on: Sequence[str] = ()


class StepGraph:
    """A circuit, flattened and checked. `steps` holds only plain steps, each after those that it depends on."""

    def __init__(self, name: str, parts: Sequence[StepNode | Nested], rewindings: Sequence[Rewinding] = ()) -> None:
        self.name = name
        self.steps = {step.name: step for step in _in_order(name, _flattened(name, parts))}
        nested = [
            replace(rewinding, to=f"{part.name}.{rewinding.to}")
            for part in parts
            if isinstance(part, Nested)
            for rewinding in part.circuit.rewindings.values()
        ]
        _refuse_repeats(name, "rewinding", [rewinding.name for rewinding in (*rewindings, *nested)])
        self.rewindings: dict[str, Rewinding] = {rewinding.name: rewinding for rewinding in (*rewindings, *nested)}
        for rewinding in self.rewindings.values():
            _refuse_unknown(name, f"rewinding {rewinding.name}", rewinding.to, self.steps)

    def onward_from(self, path: str) -> set[str]:
        """Return that step and every step that depends on it, however indirectly."""
        reached = {path}
        for step in self.steps.values():
            if reached.intersection(step.depends_on):
                reached.add(step.name)
        return reached

    def runs_alone(self, path: str) -> bool:
        """Return whether every other step comes before or after that one, and none beside it."""
        later = self.onward_from(path)
        return all(other in later or path in self.onward_from(other) for other in self.steps)

    def check_capabilities(self, known: Collection[str]) -> None:
        for step in self.steps.values():
            _refuse_unknown(self.name, f"step {step.name}", step.capability, known)


def _flattened(circuit: str, parts: Sequence[StepNode | Nested]) -> list[StepNode]:
    _refuse_repeats(circuit, "step", [part.name for part in parts])
    if not parts:
        raise GridError(f"The circuit {circuit} has no steps.", "Give it one.")
    # To depend on a nested circuit is to depend on its last steps.
    ends = {part.name: _last_steps(part) if isinstance(part, Nested) else [part.name] for part in parts}
    steps: list[StepNode] = []
    for part in parts:
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", part.name):
            raise GridError(
                f'The circuit {circuit} has a step named "{part.name}".', "Use letters, digits and hyphens."
            )
        for name in part.depends_on:
            _refuse_unknown(circuit, f"step {part.name}", name, ends)
        after = tuple(path for name in part.depends_on for path in ends[name])
        steps += _inner_steps(part, after) if isinstance(part, Nested) else [replace(part, depends_on=after)]
    _refuse_repeats(circuit, "step", [step.name for step in steps])
    return steps


def _inner_steps(nested: Nested, after: tuple[str, ...]) -> Iterator[StepNode]:
    for step in nested.circuit.steps.values():
        inside = tuple(f"{nested.name}.{name}" for name in step.depends_on)
        yield replace(step, name=f"{nested.name}.{step.name}", depends_on=inside or after)


def _last_steps(nested: Nested) -> list[str]:
    awaited = {name for step in nested.circuit.steps.values() for name in step.depends_on}
    return [f"{nested.name}.{name}" for name in nested.circuit.steps if name not in awaited]


def _in_order(circuit: str, steps: list[StepNode]) -> list[StepNode]:
    by_name = {step.name: step for step in steps}
    sorter = TopologicalSorter({step.name: step.depends_on for step in steps})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise GridError(f"The circuit {circuit} has a cycle: {cycle}.", "Go back with a rewinding instead.") from None
    ordered: list[StepNode] = []
    while ready := sorted(sorter.get_ready(), key=list(by_name).index):
        ordered += [by_name[name] for name in ready]
        sorter.done(*ready)
    return ordered


def _refuse_repeats(circuit: str, kind: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise GridError(f"The circuit {circuit} has more than one {kind} named {name}.", "Rename one.")


def _refuse_unknown(circuit: str, user: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise GridError(f'In the circuit {circuit}, {user} names "{name}", which is unknown.', nearest(name, known))
