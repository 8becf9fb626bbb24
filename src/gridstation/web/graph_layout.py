"""Lays out a directed graph in columns, each node to the right of all that it waits for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeVar

T = TypeVar("T")

BOX_WIDTH, BOX_HEIGHT = 224, 52
_COLUMN, _GAP, _PASSAGE, _MARGIN = BOX_WIDTH + 56, 14, 2, 4

Arrow = tuple[str, str]
Slot = tuple[str] | tuple[str, int]
"""A node, or the place where the arrows from a node pass through a column on their way."""


class GraphLayout(NamedTuple):
    boxes: dict[str, tuple[int, int]]
    paths: dict[Arrow, str]
    width: int
    height: int


def lay_out(nodes: Sequence[str], arrows: Sequence[Arrow]) -> list[GraphLayout]:
    """Return a layout for each set of connected nodes, in the order of their first nodes."""
    groups = {node: {node} for node in nodes}
    for start, end in arrows:
        joined = groups[start] | groups[end]
        groups |= dict.fromkeys(joined, joined)
    parts = dict.fromkeys(frozenset(groups[node]) for node in nodes)
    return [_lay_out_connected([n for n in nodes if n in part], [a for a in arrows if a[0] in part]) for part in parts]


def _lay_out_connected(nodes: list[str], arrows: list[Arrow]) -> GraphLayout:
    column_of = _columns(nodes, arrows)
    routes: dict[Arrow, list[Slot]] = {
        (start, end): [(start,), *((start, n) for n in range(column_of[start] + 1, column_of[end])), (end,)]
        for start, end in arrows
    }
    columns: list[list[Slot]] = [[] for _ in range(max(column_of.values()) + 1)]
    for slot in dict.fromkeys([*((node,) for node in nodes), *(slot for route in routes.values() for slot in route)]):
        columns[column_of[slot[0]] if len(slot) == 1 else slot[1]].append(slot)
    middles = _middles(columns, [pair for route in routes.values() for pair in pairwise(route)])
    points = {slot: (_MARGIN + n * _COLUMN, middles[slot]) for n, column in enumerate(columns) for slot in column}
    boxes = {node: (points[node,][0], points[node,][1] - BOX_HEIGHT // 2) for node in nodes}
    paths = {arrow: _path([points[slot] for slot in route]) for arrow, route in routes.items()}
    width = (len(columns) - 1) * _COLUMN + BOX_WIDTH + 2 * _MARGIN
    return GraphLayout(
        boxes, paths, width, max(middle + _half_height(slot) for slot, middle in middles.items()) + _MARGIN
    )


def _columns(nodes: list[str], arrows: list[Arrow]) -> dict[str, int]:
    """Return each node's column. An imported backlog may hold a cycle, one of whose arrows then points back."""
    before = _grouped((end, start) for start, end in arrows)
    columns: dict[str, int] = {}
    while left := [node for node in nodes if node not in columns]:
        placeable = [node for node in left if all(earlier in columns for earlier in before[node])]
        for node in placeable or left[:1]:
            columns[node] = 1 + max((columns[earlier] for earlier in before[node] if earlier in columns), default=-1)
    # A node that waits for nothing moves to the column just before the first node that waits for it.
    after = _grouped(arrows)
    return columns | {
        node: min(map(columns.__getitem__, after[node])) - 1 for node in nodes if after[node] and not before[node]
    }


def _middles(columns: list[list[Slot]], links: list[tuple[Slot, Slot]]) -> dict[Slot, int]:
    """Return the y of each slot's middle, and sort each column by it.

    Each slot moves towards its neighbours in the column before it, on sweeps to the right, left and right.
    """
    middles: dict[Slot, int] = {}
    before = _grouped((end, start) for start, end in links)
    after = _grouped(links)
    for neighbours, sweep in ((before, columns), (after, columns[::-1]), (before, columns)):
        for column in sweep:
            neighbour_middles = {
                slot: [middles[other] for other in neighbours[slot] if other in middles] for slot in column
            }
            targets = {slot: fmean(ys or [middles.get(slot, 0)]) for slot, ys in neighbour_middles.items()}
            column.sort(key=targets.__getitem__)
            floor = targets[column[0]] - _half_height(column[0])
            for slot in column:
                middles[slot] = round(max(targets[slot], floor + _half_height(slot)))
                floor = middles[slot] + _half_height(slot) + _GAP
            # Making room has only pushed downwards.
            drift = round(fmean(middles[slot] - targets[slot] for slot in column))
            middles |= {slot: middles[slot] - drift for slot in column}
    top = min(middle - _half_height(slot) for slot, middle in middles.items())
    return {slot: middle - top + _MARGIN for slot, middle in middles.items()}


def _half_height(slot: Slot) -> int:
    return BOX_HEIGHT // 2 if len(slot) == 1 else _PASSAGE


def _path(points: list[tuple[int, int]]) -> str:
    """Return the SVG path of an arrow through these points."""
    bend = (_COLUMN - BOX_WIDTH) // 2
    curves = (
        f"H{x + BOX_WIDTH}C{x + BOX_WIDTH + bend} {y} {to_x - bend} {to_y} {to_x} {to_y}"
        for (x, y), (to_x, to_y) in pairwise(points)
    )
    return f"M{points[0][0] + BOX_WIDTH} {points[0][1]}{''.join(curves)}"


def _grouped(pairs: Iterable[tuple[T, T]]) -> defaultdict[T, list[T]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
