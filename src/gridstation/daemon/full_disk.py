"""Sees a station through a full disk: it says so, waits for room, and lets a new loop begin.

The loop that met the full disk is dropped with whatever it had in flight, as in a crash. Jobs go on meanwhile, and
the next loop collects them, so none is run again.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gridstation.base.errors import DiskFull, is_disk_full
from gridstation.base.text import duration, one_line
from gridstation.engine import intents, resident
from gridstation.engine.disk_space import FULL_DISK, ROOM_REMEDY, first_shortage, folders_of, full_disk_reason
from gridstation.engine.intents import Leaving
from gridstation.engine.records import Event
from gridstation.engine.session import Session
from gridstation.packs.grid import Grid

GLANCE_SECONDS = 0.5
WATCH_SECONDS = 5
"""How often a station with running jobs measures its disks."""
FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 300


class DiskWatch:
    """`tell` gets the news of a full disk, which cannot go through the ledger."""

    def __init__(self, grid: Grid, tell: Callable[[Event], None]) -> None:
        self._station = grid.station
        self._folders = [*folders_of(grid.station), *(one.repository.root for one in grid.projects.values())]
        self._tell = tell
        self._cause = ""
        self._full_since: float | None = None
        self._met_at = float("-inf")
        self._pause = 0.0
        self._tend_at = 0.0
        self._recorded = bool(grid.station.ledger.setting(FULL_DISK))

    def require_room(self) -> None:
        """Raises before a tick on a full disk, so that nothing that failed for lack of room is held against a bead."""
        if cause := first_shortage(self._folders):
            raise DiskFull(cause)

    def note_full(self, error: Exception) -> None:
        """Tells people once. Each further failure doubles the pause, since a step may need more room than there is."""
        now = time.monotonic()
        again = now - self._met_at < 2 * LONGEST_PAUSE_SECONDS
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS) if again else FIRST_PAUSE_SECONDS
        self._cause, self._met_at = one_line(getattr(error, "problem", str(error)), 600), now
        if self._full_since is None:
            self._full_since = now
            self._tell(Event("disk", full_disk_reason(self._cause), details={"remedy": ROOM_REMEDY}, at=time.time()))
        with _if_there_is_room():
            self._station.ledger.set_setting(FULL_DISK, self._cause)
            self._recorded = True

    def note_recovery(self) -> None:
        """Records that the trouble is over. For when a loop has got through all that it began."""
        if self._full_since is None and not self._recorded:
            return
        message = "There is room again, and the station goes on."
        if self._full_since is not None:
            message += f" A disk was full for {duration(time.monotonic() - self._full_since)}: {self._cause}"
        with self._station.ledger.recording(Event("room", message), time.time()):
            self._station.ledger.set_setting(FULL_DISK, "")
        self._full_since, self._recorded = None, False

    def await_room(self, interrupted: Callable[[], bool], patience: float | None) -> Leaving | None:
        """Returns None once there is room, or how the station was told to leave. It raises after `patience` seconds."""
        assert self._full_since is not None
        while not interrupted():
            if leaving := self._obey():
                return leaving
            now = time.monotonic()
            if now >= self._met_at + self._pause and not first_shortage(self._folders):
                return None
            if patience is not None and now >= self._full_since + patience:
                raise DiskFull(self._cause)
            self._station.doorbell.wait(GLANCE_SECONDS)
        return "down"

    def _obey(self) -> Leaving | None:
        """Applies what people have asked meanwhile, such as a pause or a closing, with a loop that starts nothing."""
        ledger, leaving = self._station.ledger, None
        with _if_there_is_room():
            approvals = ledger.approvals()
            stopping = any(_is_stopping(one, approved=one.bead in approvals) for one in ledger.live_sessions())
            if intents.unanswered(ledger) or (stopping and time.monotonic() >= self._tend_at):
                self._tend_at = time.monotonic() + WATCH_SECONDS  # Unless it gets through.
                with resident.new_loop(self._station, "verb", scope=set()) as loop, _if_there_is_room():
                    resident.serve(loop, lambda _: not loop.tasks)
                    self._tend_at = 0.0
                leaving = loop.leaving
        return leaving


def _is_stopping(session: Session, *, approved: bool) -> bool:
    state = session.state
    if state.ending:
        return state.ending.result == "void" and not state.lifecycle_failure
    return not approved or (state.paused and bool(state.having("running")))


@contextmanager
def _if_there_is_room() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_disk_full(error):
            raise
