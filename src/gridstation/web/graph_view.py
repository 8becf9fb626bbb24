"""Chooses the part of the dependency graph to draw: what lies nearest to the work, or to one bead."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gridstation.beads.model import BLOCKING_EDGES, PARENT_CHILD
from gridstation.ops.board import RECENT_SECONDS, BoardRow, ended_since
from gridstation.ops.filing.dependencies import exports_of
from gridstation.web.graph_layout import Arrow, GraphLayout, lay_out
from gridstation.web.request_view import RequestView

MOST_NODES = 60


class GraphView(NamedTuple):
    layouts: list[GraphLayout]
    rows: dict[str, BoardRow]
    """By id. A node without a row is an export, or an id that no store holds."""
    to_parents: set[Arrow]
    left_out: int


def graph_view(request_view: RequestView, focus: str | None) -> GraphView:
    snapshot = request_view.snapshot
    closed = {bead.id for store in request_view.stores.values() for bead in store.beads.values() if bead.closed}
    hidden = closed - ended_since(request_view.station, snapshot.now - RECENT_SECONDS)
    arrows = {
        (start, end): to_parent
        for start, end, to_parent in _arrows(request_view)
        if focus in (start, end) or not (start in hidden or end in hidden)
    }
    neighbours = defaultdict(list)
    for start, end in arrows:
        neighbours[start].append(end)
        neighbours[end].append(start)
    if focus:
        reached = list(_breadth_first([request_view.station.locate(focus)[1].id], neighbours))
    else:
        seeds = [*snapshot.sessions, *snapshot.approvals, *(bead.id for bead in request_view.view.ready), *neighbours]
        reached = list(_breadth_first([seed for seed in seeds if seed in neighbours], neighbours))
    nodes = dict.fromkeys(reached[:MOST_NODES])
    drawn = [arrow for arrow in arrows if arrow[0] in nodes and arrow[1] in nodes]
    rows = {row.id: row for row in request_view.board_rows(nodes)}
    to_parents = {arrow for arrow in drawn if arrows[arrow]}
    return GraphView(lay_out(list(nodes), drawn), rows, to_parents, len(reached) - len(nodes))


def _arrows(request_view: RequestView) -> Iterator[tuple[str, str, bool]]:
    """Yield each edge as what must be done first, what waits for it, and whether the latter is its parent."""
    for name, store in request_view.stores.items():
        for bead in store.beads.values():
            for edge in bead.dependencies:
                if edge.type == PARENT_CHILD:
                    yield bead.id, edge.depends_on_id, True
                elif edge.type in BLOCKING_EDGES:
                    yield edge.depends_on_id, bead.id, False
            for export in exports_of(bead, name):
                yield bead.id, export, False


def _breadth_first(seeds: Iterable[str], neighbours: dict[str, list[str]]) -> Iterator[str]:
    """Yield all that is connected to the first seed, nearest first, and then the same for each other seed."""
    seen = set()
    for seed in seeds:
        queue = deque([seed])
        while queue:
            node = queue.popleft()
            if node not in seen:
                seen.add(node)
                queue += neighbours.get(node, ())
                yield node
