"""The beads of every substation as one graph of what needs what, and that graph as a tree."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import BLOCKING_EDGES, PARENT_CHILD, Bead
from gridstation.beads.ready import EXTERNAL, Readiness, urgency
from gridstation.engine.station import StationParts
from gridstation.ops.filing.dependencies import exports_of
from gridstation.ops.filing.listing import ask_each

PROVIDED_BY = "provided-by"
MAX_DEPTH = 16


class BeadNode(Struct, frozen=True):
    id: str
    title: str
    substation: str | None
    state: str
    """`ready`, `blocked`, or a bead's status; `shipped` or `unshipped` for an export; `missing` for neither."""


class BeadLink(Struct, frozen=True):
    """An edge as in bd: from the bead that waits, or the child, to the blocker or parent."""

    issue_id: str
    depends_on_id: str
    type: str

    @property
    def need(self) -> tuple[str, str]:
        """The id that needs the other, and the id that it needs. A parent needs its children."""
        return (self.depends_on_id, self.issue_id) if self.type == PARENT_CHILD else (self.issue_id, self.depends_on_id)


class DependencyGraph(Struct, frozen=True):
    nodes: list[BeadNode]
    edges: list[BeadLink]


class TreeLine(NamedTuple):
    """One line of the tree. `stem` is its drawn indent, and `via` the type of the edge that leads to it."""

    stem: str
    node: BeadNode
    via: str
    remark: str


def dependencies(station: StationParts, bead_id: str | None, now: float, *, closed_too: bool) -> DependencyGraph:
    """Return the graph of all that `bead_id` needs, or without an id the whole graph, most urgent first."""
    if bead_id:
        station.locate(bead_id)
    snapshots = ask_each(station, None, lambda store: store.snapshot())
    readiness = {name: Readiness(snapshot, snapshots) for name, snapshot in snapshots.items()}
    beads = [(bead, name) for name, snapshot in snapshots.items() for bead in snapshot.beads.values()]
    beads.sort(key=lambda pair: urgency(pair[0]))
    shown = [(bead, name) for bead, name in beads if closed_too or not bead.closed or bead.id == bead_id]
    hidden = {bead.id for bead, _ in beads} - {bead.id for bead, _ in shown}
    nodes = {bead.id: BeadNode(bead.id, bead.title, name, _state(readiness[name], bead, now)) for bead, name in shown}
    links = [
        BeadLink(bead.id, edge.depends_on_id, edge.type)
        for bead, _ in shown
        for edge in bead.dependencies
        if edge.type in BLOCKING_EDGES and edge.depends_on_id not in hidden
    ]
    for link in links:
        if link.depends_on_id not in nodes:
            nodes[link.depends_on_id] = _node_without_bead(link.depends_on_id, snapshots)
    for bead, name in shown:
        links += [BeadLink(export, bead.id, PROVIDED_BY) for export in exports_of(bead, name) if export in nodes]
    wanted = _needed_by(bead_id, links) if bead_id else dict.fromkeys(nodes)
    return DependencyGraph([nodes[node_id] for node_id in wanted], [link for link in links if link.need[0] in wanted])


def tree(graph: DependencyGraph) -> Iterator[TreeLine]:
    """Yield each node under one that needs it, expanded only once. A branch that grows too deep starts a new tree."""
    nodes = {node.id: node for node in graph.nodes}
    needs = _needs(graph.edges)
    needed = {link.need[1] for link in graph.edges}
    # After the true roots come all the rest, for the nodes of a cycle have none.
    roots = deque([*(node_id for node_id in nodes if node_id not in needed), *nodes])
    seen: set[str] = set()
    while roots:
        root = roots.popleft()
        if root in seen:
            continue
        stack = [("", "", root, "")]
        while stack:
            indent, fork, node_id, via = stack.pop()
            below = needs.get(node_id, [])
            if node_id in seen:
                yield TreeLine(indent + fork, nodes[node_id], via, "see above" if below else "")
            elif below and len(indent) >= 3 * MAX_DEPTH:
                roots.appendleft(node_id)
                yield TreeLine(indent + fork, nodes[node_id], via, "see below")
            else:
                seen.add(node_id)
                yield TreeLine(indent + fork, nodes[node_id], via, "")
                indent += {"": "", "├─ ": "│  ", "└─ ": "   "}[fork]
                for link in reversed(below):
                    stack.append((indent, "└─ " if link is below[-1] else "├─ ", link.need[1], link.type))


def _state(readiness: Readiness, bead: Bead, now: float) -> str:
    if bead.status != "open":
        return bead.status
    if readiness.is_ready(bead, now):
        return "ready"
    if readiness.blockers(bead):
        return "blocked"
    return "deferred" if readiness.deferred_by(bead, now) else "open"


def _node_without_bead(target: str, snapshots: Mapping[str, StoreSnapshot]) -> BeadNode:
    name, _, export = target.removeprefix(EXTERNAL).partition(":")
    if not target.startswith(EXTERNAL):
        return BeadNode(target, "", None, "missing")
    if name not in snapshots:
        return BeadNode(target, f"No substation is named {name}.", None, "unshipped")
    return BeadNode(target, "", name, "shipped" if snapshots[name].provides(export) else "unshipped")


def _needs(links: list[BeadLink]) -> dict[str, list[BeadLink]]:
    """Group the links by the id that needs the other."""
    needs = defaultdict(list)
    for link in links:
        needs[link.need[0]].append(link)
    return needs


def _needed_by(start: str, links: list[BeadLink]) -> dict[str, None]:
    """Return `start` and all that it needs, directly or not, as an ordered set."""
    needs = _needs(links)
    reached = dict.fromkeys([start])
    frontier = [start]
    while frontier:
        fresh = [link.need[1] for link in needs.get(frontier.pop(), ()) if link.need[1] not in reached]
        reached |= dict.fromkeys(fresh)
        frontier += fresh
    return reached
