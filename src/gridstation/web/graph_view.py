"""The part of the dependency graph that is worth a picture: what lies nearest to the work, or to one bead."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gridstation.beads.graph import PROVIDES
from gridstation.beads.model import BLOCKING_EDGES, PARENT_CHILD
from gridstation.beads.ready import EXTERNAL
from gridstation.ops.board import RECENT_SECONDS, BoardRow
from gridstation.web.graph_layout import Arrow, GraphLayout, pictures
from gridstation.web.request_view import RequestView

MOST_NODES = 60


class GraphView(NamedTuple):
    pictures: list[GraphLayout]
    entries: dict[str, BoardRow]
    """A node without one is a capability, or an id that no store holds."""
    of_parents: set[Arrow]
    left_out: int


def graph_view(request_view: RequestView, focus: str | None) -> GraphView:
    snapshot = request_view.snapshot
    lately = [bead for _, bead, _, _ in request_view.station.ledger.ended_sessions(snapshot.now - RECENT_SECONDS)]
    hidden = {one.id for its in request_view.stores.values() for one in its.beads.values() if one.closed} - {*lately}
    arrows = {
        (start, end): of_parent
        for start, end, of_parent in _arrows(request_view)
        if focus in (start, end) or not (start in hidden or end in hidden)
    }
    neighbours = defaultdict(list)
    for start, end in arrows:
        neighbours[start].append(end)
        neighbours[end].append(start)
    if focus:
        reached = list(_outward([request_view.station.locate(focus)[1].id], neighbours))
    else:
        seeds = [*snapshot.sessions, *snapshot.approvals, *(bead.id for bead in request_view.view.ready), *neighbours]
        reached = list(_outward([one for one in seeds if one in neighbours], neighbours))
    nodes = dict.fromkeys(reached[:MOST_NODES])
    drawn = [arrow for arrow in arrows if arrow[0] in nodes and arrow[1] in nodes]
    entries = {entry.id: entry for entry in request_view.board_rows(nodes)}
    of_parents = {arrow for arrow in drawn if arrows[arrow]}
    return GraphView(pictures(list(nodes), drawn), entries, of_parents, len(reached) - len(nodes))


def _arrows(request_view: RequestView) -> Iterator[tuple[str, str, bool]]:
    """From what must be done first, and whether that is a child of the other."""
    for name, store in request_view.stores.items():
        for bead in store.beads.values():
            for edge in bead.dependencies:
                if edge.type == PARENT_CHILD:
                    yield bead.id, edge.depends_on_id, True
                elif edge.type in BLOCKING_EDGES:
                    yield edge.depends_on_id, bead.id, False
            for label in bead.labels:
                if label.startswith(PROVIDES):
                    yield bead.id, f"{EXTERNAL}{name}:{label.removeprefix(PROVIDES)}", False


def _outward(seeds: Iterable[str], neighbours: dict[str, list[str]]) -> Iterator[str]:
    """All that hangs together with the first seed, nearest first. Then the same for the next."""
    seen = set()
    for seed in seeds:
        queue = deque([seed])
        while queue:
            if (node := queue.popleft()) not in seen:
                seen.add(node)
                queue += neighbours.get(node, ())
                yield node
