"""Runs the loop in this process: takes the lock, ticks, and sleeps until something wakes it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from gridstation.base.errors import GridError
from gridstation.engine.lock import HolderKind, running_station, try_lock
from gridstation.engine.loop import Loop, TickResult
from gridstation.engine.station import StationParts
from gridstation.runtime.doorbell import FileWatcher

WORKER_THREADS = 128
# Timers are wall-clock times, so look at the clock now and then: the machine may have slept.
LONGEST_TIMED_SLEEP = 30
LOCK_TIMEOUT_SECONDS = 60


@contextmanager
def station_lock(station: StationParts) -> Iterator[None]:
    """Take the lock for a resident station. Wait for a verb that holds it, and refuse if another station runs."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with try_lock(station) as held:
            if held:
                yield
                return
        if other := running_station(station.home):
            raise GridError(
                f"A station is already running on {station.home.path}, as pid {other.pid}.",
                "See it with: grid status\nStop it with: grid down",
            )
        time.sleep(0.02)
    raise GridError(f"Another grid command has held the lock of {station.home.path} for a minute.", "Let it finish.")


def check_roster(station: StationParts) -> None:
    """Refuse to go on if a live session belongs to a substation that is not in the settings."""
    for session in station.ledger.live_sessions():
        if session.substation not in station.substations:
            raise GridError(
                f"{session.bead} has a live session in {session.substation}, which grid.toml no longer lists.",
                f"Put that substation back, and finish the bead or close it with: grid bead close {session.bead}",
            )


@contextmanager
def new_loop(station: StationParts, role: HolderKind, scope: set[str] | None, *, spends: bool = True) -> Iterator[Loop]:
    """Yield a loop for the holder of the lock. Its threads have all returned before another loop can begin."""
    with ThreadPoolExecutor(WORKER_THREADS) as executor:
        loop = Loop(station, executor, scope=scope, spends=spends)
        check_roster(station)
        if role != "verb":
            # Whoever starts a station has probably just fixed the login or the remote, so try at once.
            for resource in [resource for resource, hold in loop.cache.holds.items() if hold.needs_person]:
                loop.cache.lift(resource)
        yield loop


def serve(
    loop: Loop, finished: Callable[[TickResult], bool], before_tick: Callable[[], None] = lambda: None
) -> TickResult:
    """Tick until `finished` says so, and sleep between ticks."""
    doorbell = loop.station.doorbell

    def changed(path: str) -> None:
        loop.poll_times.path_changed(path)
        doorbell.ring()

    watcher = FileWatcher(changed)
    try:
        while True:
            before_tick()
            result = loop.tick()
            if finished(result):
                return result
            if not loop.tasks:
                watcher.watch(loop.poll_times.paths)
            timers = result.resume_times + result.check_times
            doorbell.wait(min(min(timers) - time.time(), LONGEST_TIMED_SLEEP) if timers else None)
    finally:
        watcher.close()
