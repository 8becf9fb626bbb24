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

    def provides(self, capability: str) -> bool:
        """Whether a closed bead is labelled `provides:<capability>`."""


class StoreSnapshot:
    """Every bead of one store at one moment."""

    def __init__(self, beads: Mapping[str, Bead]) -> None:
        self.beads = beads

    def get(self, bead_id: str) -> Bead | None:
        return self.beads.get(bead_id)

    def children(self, bead_id: str) -> Sequence[Bead]:
        return self._children.get(bead_id, ())

    def provides(self, capability: str) -> bool:
        return PROVIDES + capability in self._labels_of_closed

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
    """The ids from `start` to `goal` along edges that can block, if there is such a way."""
    came_from: dict[str, str | None] = {start: None}
    frontier = [start]
    while frontier and goal not in came_from:
        bead = graph.get(frontier.pop())
        for edge in bead.dependencies if bead else ():
            if bead and edge.type in BLOCKING_EDGES and edge.depends_on_id not in came_from:
                came_from[edge.depends_on_id] = bead.id
                frontier.append(edge.depends_on_id)
    if goal not in came_from:
        return None
    path = [goal]
    while (previous := came_from[path[-1]]) is not None:
        path.append(previous)
    return path[::-1]


def surroundings(graph: Graph, ids: Iterable[str]) -> set[str]:
    """Those beads, their ancestors, and all that any of these waits for."""
    line = list(ids)
    climbed, targets = set(line), set[str]()
    for bead in filter(None, map(graph.get, line)):
        parents = {edge.depends_on_id for edge in bead.dependencies if edge.type == PARENT_CHILD} - climbed
        line += parents
        climbed |= parents
        targets.update(filter(graph.get, blocking_targets(bead)))
    return climbed | targets


def cycles(snapshot: StoreSnapshot) -> list[list[str]]:
    """Cycles of edges that can block, as the ids along each. They share no bead, and every other cycle meets one."""
    found: list[list[str]] = []
    done: set[str] = set()
    for start in (bead.id for bead in snapshot.beads.values() if bead.dependencies and bead.id not in done):
        # The path so far, each id with the edges that it has yet to follow. Not recursion: it may be thousands deep.
        path = {start: blocking_targets(snapshot.beads[start])}
        while path:
            if not (targets := path[next(reversed(path))]):
                done.add(path.popitem()[0])
            elif (target := targets.pop()) in path:
                cycle = [path.popitem()[0]]
                while cycle[-1] != target:
                    cycle.append(path.popitem()[0])
                done.update(cycle)
                found.append(cycle[::-1])
            elif target not in done and (bead := snapshot.get(target)):
                path[target] = blocking_targets(bead)
    return found


def blocking_targets(bead: Bead) -> list[str]:
    return [edge.depends_on_id for edge in bead.dependencies if edge.type in BLOCKING_EDGES]
