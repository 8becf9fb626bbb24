"""The beads of every substation as one graph of what needs what, and that graph as a tree."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from gridstation.beads.graph import PROVIDES, StoreSnapshot
from gridstation.beads.model import BLOCKING_EDGES, PARENT_CHILD, Bead
from gridstation.beads.ready import EXTERNAL, Readiness, urgency
from gridstation.engine.station import StationParts
from gridstation.ops.filing.listing import ask_each

PROVIDED_BY = "provided-by"
DEEPEST = 16


class BeadNode(Struct, frozen=True):
    id: str
    title: str
    substation: str | None
    state: str
    """`ready`, `blocked`, or a bead's status; `shipped` or `unshipped` for a capability; `missing` for neither."""


class BeadLink(Struct, frozen=True):
    """As in bd: from the bead that waits, or the child, to the blocker or parent."""

    issue_id: str
    depends_on_id: str
    type: str

    @property
    def need(self) -> tuple[str, str]:
        """Who is not done without whom. A parent needs its children."""
        return (self.depends_on_id, self.issue_id) if self.type == PARENT_CHILD else (self.issue_id, self.depends_on_id)


class DependencyGraph(Struct, frozen=True):
    nodes: list[BeadNode]
    edges: list[BeadLink]


class TreeLine(NamedTuple):
    """One line of the tree."""

    stem: str
    node: BeadNode
    via: str
    remark: str


def dependencies(station: StationParts, bead_id: str | None, now: float, *, closed_too: bool) -> DependencyGraph:
    """All that `bead_id` needs, or the whole graph, most urgent first."""
    if bead_id:
        station.locate(bead_id)
    snapshots = ask_each(station, None, lambda store: store.snapshot())
    readiness = {name: Readiness(snapshot, snapshots) for name, snapshot in snapshots.items()}
    held = [(bead, name) for name, snapshot in snapshots.items() for bead in snapshot.beads.values()]
    held.sort(key=lambda pair: urgency(pair[0]))
    shown = [(bead, name) for bead, name in held if closed_too or not bead.closed or bead.id == bead_id]
    hidden = {bead.id for bead, _ in held} - {bead.id for bead, _ in shown}
    nodes = {bead.id: BeadNode(bead.id, bead.title, name, _state(readiness[name], bead, now)) for bead, name in shown}
    links = [
        BeadLink(bead.id, edge.depends_on_id, edge.type)
        for bead, _ in shown
        for edge in bead.dependencies
        if edge.type in BLOCKING_EDGES and edge.depends_on_id not in hidden
    ]
    nodes |= {end: _outsider(end, snapshots) for link in links if (end := link.depends_on_id) not in nodes}
    promised = ((bead.id, name, label) for bead, name in shown for label in bead.labels if label.startswith(PROVIDES))
    for provider, name, label in promised:
        if (capability := f"{EXTERNAL}{name}:{label.removeprefix(PROVIDES)}") in nodes:
            links.append(BeadLink(capability, provider, PROVIDED_BY))
    wanted = _needed_by(bead_id, links) if bead_id else dict.fromkeys(nodes)
    return DependencyGraph([nodes[one] for one in wanted], [link for link in links if link.need[0] in wanted])


def tree(graph: DependencyGraph) -> Iterator[TreeLine]:
    """Each node under one that needs it, spelled out once. A branch that grows too deep starts again at the margin."""
    nodes, needs = {node.id: node for node in graph.nodes}, _needs(graph.edges)
    needed = {link.need[1] for link in graph.edges}
    # After the true roots come all the rest, for the nodes of a cycle have none.
    roots, seen = deque([*(one for one in nodes if one not in needed), *nodes]), set[str]()
    while roots:
        stack = [] if (root := roots.popleft()) in seen else [("", "", root, "")]
        while stack:
            indent, fork, one, via = stack.pop()
            below = needs.get(one, [])
            if one in seen:
                yield TreeLine(indent + fork, nodes[one], via, "see above" if below else "")
            elif below and len(indent) >= 3 * DEEPEST:
                roots.appendleft(one)
                yield TreeLine(indent + fork, nodes[one], via, "see below")
            else:
                seen.add(one)
                yield TreeLine(indent + fork, nodes[one], via, "")
                indent += {"": "", "├─ ": "│  ", "└─ ": "   "}[fork]
                stack += [(indent, "├─ " if n else "└─ ", x.need[1], x.type) for n, x in enumerate(reversed(below))]


def _state(readiness: Readiness, bead: Bead, now: float) -> str:
    if bead.status != "open":
        return bead.status
    if readiness.is_ready(bead, now):
        return "ready"
    return "blocked" if readiness.blockers(bead) else "deferred" if readiness.deferred_by(bead, now) else "open"


def _outsider(target: str, snapshots: Mapping[str, StoreSnapshot]) -> BeadNode:
    name, _, capability = target.removeprefix(EXTERNAL).partition(":")
    if not target.startswith(EXTERNAL):
        return BeadNode(target, "", None, "missing")
    if name not in snapshots:
        return BeadNode(target, f"No substation is named {name}.", None, "unshipped")
    return BeadNode(target, "", name, "shipped" if snapshots[name].provides(capability) else "unshipped")


def _needs(links: list[BeadLink]) -> dict[str, list[BeadLink]]:
    needs = defaultdict(list)
    for link in links:
        needs[link.need[0]].append(link)
    return needs


def _needed_by(start: str, links: list[BeadLink]) -> dict[str, None]:
    needs, reached, frontier = _needs(links), dict.fromkeys([start]), [start]
    while frontier:
        fresh = [one for link in needs.get(frontier.pop(), ()) if (one := link.need[1]) not in reached]
        reached |= dict.fromkeys(fresh)
        frontier += fresh
    return reached
