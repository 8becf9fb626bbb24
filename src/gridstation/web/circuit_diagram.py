"""Any circuit as a diagram: a row for each step, and beside the rows a line for each dependency."""

from typing import NamedTuple

from gridstation.engine.circuit import StepGraph

ROW = 28
LANE = 14


class DiagramRow(NamedTuple):
    step: str
    x: int
    y: int


class DiagramLine(NamedTuple):
    start: str
    end: str
    path: str


class CircuitDiagram(NamedTuple):
    stops: list[DiagramRow]
    tracks: list[DiagramLine]
    width: int
    height: int


def circuit_diagram(circuit: StepGraph) -> CircuitDiagram:
    """A line runs in the lane of its end if that has no other, else in the lane of its start. It meets no step."""
    steps, lanes = circuit.steps.values(), _lanes(circuit)
    stops = {
        step.name: DiagramRow(step.name, lanes[step.name] * LANE + LANE // 2, row * ROW + ROW // 2)
        for row, step in enumerate(steps)
    }
    tracks = [
        DiagramLine(before, step.name, _path(stops[before], stops[step.name], turn_early=len(step.depends_on) == 1))
        for step in steps
        for before in step.depends_on
    ]
    return CircuitDiagram(list(stops.values()), tracks, (max(lanes.values()) + 1) * LANE, len(stops) * ROW)


def _lanes(circuit: StepGraph) -> dict[str, int]:
    """Each step takes the first lane that is free for as far as its lines run there, counted in half rows."""
    rows = {name: 2 * row for row, name in enumerate(circuit.steps)}
    joins = [step for step in circuit.steps.values() if len(step.depends_on) > 1]
    taken: list[set[int]] = []
    lanes = {}
    for name, step in circuit.steps.items():
        top = rows[step.depends_on[0]] + 1 if len(step.depends_on) == 1 else rows[name]
        bottom = max((rows[join.name] - 1 for join in joins if name in join.depends_on), default=rows[name])
        stretch = set(range(top, bottom + 1))
        lanes[name] = next((lane for lane, used in enumerate(taken) if not used & stretch), len(taken))
        taken += [set()] * (lanes[name] == len(taken))
        taken[lanes[name]] |= stretch
    return lanes


def _path(start: DiagramRow, end: DiagramRow, *, turn_early: bool) -> str:
    top = start.y if turn_early else end.y - ROW
    middle = top + ROW // 2
    return f"M{start.x} {start.y}V{top}C{start.x} {middle} {end.x} {middle} {end.x} {top + ROW}V{end.y}"
