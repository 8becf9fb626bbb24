"""The station as one request sees it."""

import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import wait
from functools import cached_property
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import Bead, Record
from gridstation.beads.store import WorkStore
from gridstation.config.reading import digest_of, read_config
from gridstation.daemon.live import LiveStation
from gridstation.engine.snapshot import StationSnapshot, observe
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.engine.workgraph import GraphState
from gridstation.ops.board import BoardRow, board_rows
from gridstation.ops.filing.evidence import Evidence

_CATCHING_UP_SECONDS = 3


class RequestView:
    """A view of the station for reading. Its `grid` works with any operation, and starts no bd for each question."""

    def __init__(self, live: LiveStation) -> None:
        grid = live.grid
        self.view = _caught_up(live)
        substations = {name: _as_last_read(parts, self.view) for name, parts in grid.station.substations.items()}
        self.station = replace(grid.station, substations=substations, config_digest=_present_digest(grid.station))
        self.grid = replace(grid, station=self.station)

    @cached_property
    def snapshot(self) -> StationSnapshot:
        return observe(self.station, time.time(), reading="all")

    @cached_property
    def stores(self) -> dict[str, StoreSnapshot]:
        return {name: graph for name, graph in self.snapshot.graphs.items() if isinstance(graph, StoreSnapshot)}

    @cached_property
    def dependants(self) -> dict[tuple[str, str], list[Bead]]:
        """The beads that are not closed, by their store and the target of each of their edges."""
        found = defaultdict(list)
        for name, store in self.stores.items():
            for bead in store.beads.values():
                for edge in () if bead.closed else bead.dependencies:
                    found[name, edge.depends_on_id].append(bead)
        return dict(found)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.grid)

    def board_rows(self, ids: Iterable[str]) -> list[BoardRow]:
        """Return the board's rows for those of the ids that a store holds, in the order given."""
        ranks = {bead_id: rank for rank, bead_id in enumerate(dict.fromkeys(ids))}
        held = ((name, bead_id) for bead_id in ranks for name, store in self.stores.items() if bead_id in store.beads)
        return sorted(board_rows(self.snapshot, held), key=lambda row: ranks[row.id])


class _LastRead:
    """A stand-in for a store that is slow to ask. It answers from what the station last read there and decides by."""

    def __init__(self, name: str, store: WorkStore, view: GraphState) -> None:
        self._name, self._store, self._view = name, store, view

    def snapshot(self) -> StoreSnapshot:
        if trouble := self._view.troubles.get(self._name):
            raise GridError(trouble.problem, trouble.remedy)
        if self._name not in self._view.snapshots:
            raise GridError("The station is still reading it for the first time.")
        return self._view.snapshots[self._name]

    graph = snapshot

    def snapshot_around(self, ids: Iterable[str], **options: object) -> StoreSnapshot:
        return self.snapshot()

    def record(self, bead_id: str, *, patience: float | None = None) -> Record | None:
        bead = self.snapshot().get(bead_id)
        return msgspec.to_builtins(bead) if bead else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


def _caught_up(live: LiveStation) -> GraphState:
    """Return the graph, read again first if a session has ended since its last read.

    Otherwise a bead that has just landed would look open and unapproved.
    """
    station = live.grid.station
    graph = live.graph
    read_at = graph.view.captured_at
    if graph.paths and read_at and any(end <= time.time() for *_, end in station.ledger.ended_sessions(read_at)):
        wait([graph.requery()], _CATCHING_UP_SECONDS)
    return graph.view


def _present_digest(station: StationParts) -> str:
    """Return the digest of grid.toml as it is on disk. The station's own digest would never show a change."""
    if station.home.program_note.exists() or not station.home.config_file.exists():
        return station.config_digest
    try:
        return digest_of(read_config(station.home.config_file))
    except GridError:
        return ""


def _as_last_read(substation: SubstationParts, view: GraphState) -> SubstationParts:
    if substation.store.poll_seconds is None:
        return substation
    return replace(substation, store=cast(WorkStore, _LastRead(substation.name, substation.store, view)))
