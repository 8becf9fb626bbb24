"""Gives a running station a new configuration, or new code. Either is tried first, and a bad one changes nothing."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.daemon import restarts
from gridstation.engine import intents, resident
from gridstation.engine.intents import StationCommand
from gridstation.ops.preflight import preflight
from gridstation.packs.grid import Grid


class Reloaded(NamedTuple):
    generation: int
    """How many reloads and restarts this station has been through."""
    substations: int
    """How many were composed anew."""
    refusal: GridError | None = None


def vetted(grid: Grid) -> Grid:
    """Return the grid, or refuse it if it could not take over from the running one."""
    preflight(grid)
    resident.check_roster(grid.station)
    return grid


class Reloader:
    """The station's current grid, and the requests to replace it.

    Other threads call `reload` and `restart`, which wait for the station's thread. That thread calls the rest.
    """

    def __init__(self, grid: Grid, load: Callable[[], Grid], generation: int = 0) -> None:
        self.grid = grid
        self.generation = generation
        self.restarting = False
        self._load = load
        self._refusal: GridError | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._waiting: list[Future[Reloaded]] = []
        self._being_served: list[Future[Reloaded]] = []

    def reload(self) -> Reloaded:
        return self._request(lambda: vetted(self._load()), restart=False)

    def restart(self) -> Reloaded:
        """Ask for a restart on the installed code. Return just before the process gives way to it."""
        return self._request(restarts.try_new_code, restart=True)

    def renew(self) -> GridError | None:
        """Replace `grid` with a newly composed one, or return why not. Call it between two loops."""
        with self._lock:
            self._being_served = self._waiting
            self._waiting = []
            self._refusal = None
        try:
            self.grid = _keeping_stores(self.grid, vetted(self._load()))
            self.generation += 1
        except GridError as error:
            self._refusal = error
        return self._refusal

    def settle(self) -> None:
        """Answer the requests that `renew` took up. Call it once the next loop serves."""
        while self._being_served:
            self._being_served.pop().set_result(self._outcome(self._refusal))

    def close(self, *, restarted: bool) -> None:
        """Answer every open request and refuse any later one, as the station stops or restarts."""
        if restarted:
            self.generation += 1
        with self._lock:
            self._closed = True
            self._being_served += self._waiting
            self._waiting = []
        self._refusal = None if restarted else _stopping()
        self.settle()

    def _request(self, trial: Callable[[], object], *, restart: bool) -> Reloaded:
        try:
            trial()
        except GridError as error:
            return self._outcome(error)
        with self._lock:
            if self._closed:
                return self._outcome(_stopping())
            station = self.grid.station
            intents.submit(station.ledger, StationCommand(os.getpid(), "reload"))
            answer = Future[Reloaded]()
            self._waiting.append(answer)
            self.restarting |= restart
        station.doorbell.ring()
        return answer.result()

    def _outcome(self, refusal: GridError | None) -> Reloaded:
        return Reloaded(self.generation, 0 if refusal else len(self.grid.station.substations), refusal)


def _keeping_stores(old: Grid, new: Grid) -> Grid:
    """Return the new grid with the old one's stores, for substations whose settings are the same.

    A store holds its beads in memory, and reading them again beside the old ones would double that.
    """
    same = {name for name, settings in new.config.substations.items() if old.config.substations.get(name) == settings}
    kept = {name: replace(new.station.substations[name], store=old.station.substations[name].store) for name in same}
    return replace(new, station=replace(new.station, substations={**new.station.substations, **kept}))


def _stopping() -> GridError:
    return GridError("The station was told to stop first.")
