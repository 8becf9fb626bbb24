"""The open beads that nobody has approved. `status` counts them without reading a whole backlog."""

from contextlib import suppress

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.store import OpenBeads, open_among
from gridstation.engine.snapshot import StationSnapshot

MOST_NAMED = 5


class Unapproved(Struct, frozen=True):
    count: int = 0
    exact: bool = True
    """False if a slow store was asked for only its first few, so that there may be more."""
    ids: list[str] = []
    """A few of them."""


def unapproved(snapshot: StationSnapshot) -> Unapproved:
    """Count the open beads with neither an approval nor a session. An epic needs neither.

    A store that does not answer adds none.
    """
    known = {*snapshot.approvals, *snapshot.sessions}
    found: list[OpenBeads] = []
    for name, graph in snapshot.graphs.items():
        with suppress(GridError):
            if isinstance(graph, StoreSnapshot) and graph.is_whole:
                found.append(open_among(graph.beads.values(), known, MOST_NAMED))
            else:
                found.append(snapshot.station.stores[name].open_beads(known, MOST_NAMED))
    exact = len(found) == len(snapshot.station.substations) and all(beads.exact for beads in found)
    ids = [bead_id for beads in found for bead_id in beads.ids]
    return Unapproved(sum(beads.total for beads in found), exact, ids[:MOST_NAMED])
