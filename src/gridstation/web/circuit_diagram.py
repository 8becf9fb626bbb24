"""Any circuit as a diagram: a row for each step, and beside the rows a line for each dependency."""

from typing import NamedTuple

from gridstation.engine.circuit import StepGraph

ROW_HEIGHT = 28
COLUMN_WIDTH = 14


class DiagramRow(NamedTuple):
    step: str
    x: int
    y: int


class DiagramLine(NamedTuple):
    start: str
    end: str
    path: str


class CircuitDiagram(NamedTuple):
    rows: list[DiagramRow]
    lines: list[DiagramLine]
    width: int
    height: int


def circuit_diagram(circuit: StepGraph) -> CircuitDiagram:
    """Place the circuit's steps and lines so that no line runs through another step.

    A line runs in the column of its end if that step has no other dependency, and else in the column of its start.
    """
    steps = circuit.steps.values()
    columns = _columns(circuit)
    rows = {
        step.name: DiagramRow(
            step.name, columns[step.name] * COLUMN_WIDTH + COLUMN_WIDTH // 2, row * ROW_HEIGHT + ROW_HEIGHT // 2
        )
        for row, step in enumerate(steps)
    }
    lines = [
        DiagramLine(before, step.name, _path(rows[before], rows[step.name], turn_early=len(step.depends_on) == 1))
        for step in steps
        for before in step.depends_on
    ]
    return CircuitDiagram(
        list(rows.values()), lines, (max(columns.values()) + 1) * COLUMN_WIDTH, len(rows) * ROW_HEIGHT
    )


def _columns(circuit: StepGraph) -> dict[str, int]:
    """Give each step the first column that is free for as far as its lines run there, counted in half rows."""
    rows = {name: 2 * row for row, name in enumerate(circuit.steps)}
    joins = [step for step in circuit.steps.values() if len(step.depends_on) > 1]
    taken: list[set[int]] = []
    columns = {}
    for name, step in circuit.steps.items():
        top = rows[step.depends_on[0]] + 1 if len(step.depends_on) == 1 else rows[name]
        bottom = max((rows[join.name] - 1 for join in joins if name in join.depends_on), default=rows[name])
        stretch = set(range(top, bottom + 1))
        columns[name] = next((column for column, used in enumerate(taken) if not used & stretch), len(taken))
        if columns[name] == len(taken):
            taken.append(set())
        taken[columns[name]] |= stretch
    return columns


def _path(start: DiagramRow, end: DiagramRow, *, turn_early: bool) -> str:
    top = start.y if turn_early else end.y - ROW_HEIGHT
    middle = top + ROW_HEIGHT // 2
    return f"M{start.x} {start.y}V{top}C{start.x} {middle} {end.x} {middle} {end.x} {top + ROW_HEIGHT}V{end.y}"
