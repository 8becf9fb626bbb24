"""The part of the dependency graph that is worth a picture: what lies nearest to the work, or to one bead."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gridstation.beads.graph import PROVIDES
from gridstation.beads.model import BLOCKING_EDGES, PARENT_CHILD
from gridstation.beads.ready import EXTERNAL
from gridstation.ops.board import RECENT_SECONDS, Entry
from gridstation.web.picture import Arrow, Picture, pictures
from gridstation.web.sight import Sight

MOST_NODES = 60


class Atlas(NamedTuple):
    pictures: list[Picture]
    entries: dict[str, Entry]
    """A node without one is a capability, or an id that no store holds."""
    of_parents: set[Arrow]
    left_out: int


def atlas(sight: Sight, focus: str | None) -> Atlas:
    outlook = sight.outlook
    lately = [bead for _, bead, _, _ in sight.station.ledger.ended_sessions(outlook.now - RECENT_SECONDS)]
    hidden = {one.id for its in sight.snapshots.values() for one in its.beads.values() if one.closed} - {*lately}
    arrows = {
        (start, end): of_parent
        for start, end, of_parent in _arrows(sight)
        if focus in (start, end) or not (start in hidden or end in hidden)
    }
    neighbours = defaultdict(list)
    for start, end in arrows:
        neighbours[start].append(end)
        neighbours[end].append(start)
    if focus:
        reached = list(_outward([sight.station.locate(focus)[1].id], neighbours))
    else:
        seeds = [*outlook.sessions, *outlook.approvals, *(bead.id for bead in sight.view.ready), *neighbours]
        reached = list(_outward([one for one in seeds if one in neighbours], neighbours))
    nodes = dict.fromkeys(reached[:MOST_NODES])
    drawn = [arrow for arrow in arrows if arrow[0] in nodes and arrow[1] in nodes]
    entries = {entry.id: entry for entry in sight.entries(nodes)}
    of_parents = {arrow for arrow in drawn if arrows[arrow]}
    return Atlas(pictures(list(nodes), drawn), entries, of_parents, len(reached) - len(nodes))


def _arrows(sight: Sight) -> Iterator[tuple[str, str, bool]]:
    """From what must be done first, and whether that is a child of the other."""
    for name, snapshot in sight.snapshots.items():
        for bead in snapshot.beads.values():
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
