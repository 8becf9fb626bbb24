"""A store's beads as a graph to look things up in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Protocol

from gridstation.beads.model import BLOCKING_EDGES, PARENT_CHILD, Bead

PROVIDES = "provides:"


class Graph(Protocol):
    """The questions that the ready rule asks. An id that the store does not hold is None, never an error."""

    def get(self, bead_id: str) -> Bead | None: ...

    def children(self, bead_id: str) -> Sequence[Bead]: ...

    def provides(self, export: str) -> bool:
        """Return whether a closed bead is labelled `provides:<export>`."""


class StoreSnapshot:
    """The beads of one store at one moment: all of them, or some with all that decides whether those are ready."""

    def __init__(self, beads: Mapping[str, Bead], *, is_whole: bool = True) -> None:
        self.beads = beads
        self.is_whole = is_whole

    def get(self, bead_id: str) -> Bead | None:
        return self.beads.get(bead_id)

    def children(self, bead_id: str) -> Sequence[Bead]:
        return self._children.get(bead_id, ())

    def provides(self, export: str) -> bool:
        return PROVIDES + export in self._labels_of_closed

    @cached_property
    def _children(self) -> dict[str, list[Bead]]:
        children = defaultdict(list)
        for bead in self.beads.values():
            for edge in bead.dependencies:
                if edge.type == PARENT_CHILD:
                    children[edge.depends_on_id].append(bead)
        return children

    @cached_property
    def _labels_of_closed(self) -> set[str]:
        return {label for bead in self.beads.values() if bead.closed for label in bead.labels}


def blocking_path(graph: Graph, start: str, goal: str) -> list[str] | None:
    """Return the ids from `start` to `goal` along edges that can block, or None if there is no such way."""
    came_from = {start: start}
    frontier = [start]
    while frontier and goal not in came_from:
        bead = graph.get(frontier.pop())
        if bead is None:
            continue
        for target in blocking_targets(bead):
            if target not in came_from:
                came_from[target] = bead.id
                frontier.append(target)
    if goal not in came_from:
        return None
    path = [goal]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]


def ancestors_and_blockers(graph: Graph, ids: Iterable[str]) -> set[str]:
    """Return these ids, those of their ancestors, and those of all that any of them waits for."""
    queue = list(ids)
    lineage = set(queue)
    targets: set[str] = set()
    # The queue grows while it is read.
    for bead in filter(None, map(graph.get, queue)):
        parents = {edge.depends_on_id for edge in bead.dependencies if edge.type == PARENT_CHILD} - lineage
        queue += parents
        lineage |= parents
        targets.update(filter(graph.get, blocking_targets(bead)))
    return lineage | targets


def cycles(graph: Graph, starts: Iterable[str]) -> list[list[str]]:
    """Return the cycles of edges that can block, as the ids along each, that are reached from `starts`.

    They share no bead, and any other meets one.
    """
    found: list[list[str]] = []
    done: set[str] = set()
    for start in filter(None, (graph.get(bead_id) for bead_id in starts if bead_id not in done)):
        # The path so far, each id with the edges that it has yet to follow. Not recursion: it may be thousands deep.
        path = {start.id: blocking_targets(start)}
        while path:
            targets = path[next(reversed(path))]
            if not targets:
                done.add(path.popitem()[0])
                continue
            target = targets.pop()
            if target in path:
                cycle = [path.popitem()[0]]
                while cycle[-1] != target:
                    cycle.append(path.popitem()[0])
                done.update(cycle)
                found.append(cycle[::-1])
            elif target not in done and (bead := graph.get(target)):
                path[target] = blocking_targets(bead)
    return found


def blocking_targets(bead: Bead) -> list[str]:
    """Return the ids at the far end of the bead's edges that can block."""
    return [edge.depends_on_id for edge in bead.dependencies if edge.type in BLOCKING_EDGES]
