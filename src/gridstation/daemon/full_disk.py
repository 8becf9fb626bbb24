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
from gridstation.engine.intents import ExitMode
from gridstation.engine.records import Event
from gridstation.engine.session import Session
from gridstation.packs.grid import Grid

GLANCE_SECONDS = 0.5
WATCH_SECONDS = 5
"""How often a station with running jobs measures its disks."""
FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 300


class DiskWatch:
    """The state of a station's disks. `announce` gets the news of a full one, which cannot go through the ledger."""

    def __init__(self, grid: Grid, announce: Callable[[Event], None]) -> None:
        self._station = grid.station
        self._folders = [*folders_of(grid.station), *(project.repository.root for project in grid.projects.values())]
        self._announce = announce
        self._cause = ""
        self._full_since: float | None = None
        self._last_failure_at = float("-inf")
        self._pause = 0.0
        self._next_stop_attempt_at = 0.0
        self._recorded = bool(grid.station.ledger.setting(FULL_DISK))

    def require_room(self) -> None:
        """Raise before a tick on a full disk, so that no failure for lack of room is held against a bead."""
        if cause := first_shortage(self._folders):
            raise DiskFull(cause)

    def note_full(self, error: Exception) -> None:
        """Announce a full disk, once. Each further failure doubles the pause, as a step may need more than is free."""
        now = time.monotonic()
        again = now - self._last_failure_at < 2 * LONGEST_PAUSE_SECONDS
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS) if again else FIRST_PAUSE_SECONDS
        self._cause = one_line(getattr(error, "problem", str(error)), 600)
        self._last_failure_at = now
        if self._full_since is None:
            self._full_since = now
            self._announce(
                Event("disk", full_disk_reason(self._cause), details={"remedy": ROOM_REMEDY}, at=time.time())
            )
        with _if_there_is_room():
            self._station.ledger.set_setting(FULL_DISK, self._cause)
            self._recorded = True

    def note_recovery(self) -> None:
        """Record that the trouble is over. Call it when a loop has finished all that it began."""
        if self._full_since is None and not self._recorded:
            return
        message = "There is room again, and the station goes on."
        if self._full_since is not None:
            message += f" A disk was full for {duration(time.monotonic() - self._full_since)}: {self._cause}"
        with self._station.ledger.recording(Event("room", message), time.time()):
            self._station.ledger.set_setting(FULL_DISK, "")
        self._full_since = None
        self._recorded = False

    def await_room(self, interrupted: Callable[[], bool], patience: float | None) -> ExitMode | None:
        """Return None once there is room, or how the station was told to leave. Raise after `patience` seconds."""
        assert self._full_since is not None
        while not interrupted():
            if leaving := self._apply_requests():
                return leaving
            now = time.monotonic()
            if now >= self._last_failure_at + self._pause and not first_shortage(self._folders):
                return None
            if patience is not None and now >= self._full_since + patience:
                raise DiskFull(self._cause)
            self._station.doorbell.wait(GLANCE_SECONDS)
        return "down"

    def _apply_requests(self) -> ExitMode | None:
        """Apply what people have asked meanwhile, such as a pause or a closing, with a loop that starts nothing."""
        ledger = self._station.ledger
        leaving = None
        with _if_there_is_room():
            approvals = ledger.approvals()
            stopping = any(
                _is_stopping(session, approved=session.bead in approvals) for session in ledger.live_sessions()
            )
            if intents.unanswered(ledger) or (stopping and time.monotonic() >= self._next_stop_attempt_at):
                self._next_stop_attempt_at = time.monotonic() + WATCH_SECONDS  # Unless it gets through.
                with resident.new_loop(self._station, "verb", scope=set()) as loop, _if_there_is_room():
                    resident.serve(loop, lambda _: not loop.tasks)
                    self._next_stop_attempt_at = 0.0
                leaving = loop.exit_mode
        return leaving


def _is_stopping(session: Session, *, approved: bool) -> bool:
    state = session.state
    if state.ending:
        return state.ending.result == "void" and not state.lifecycle_failure
    return not approved or (state.paused and bool(state.paths_with("running")))


@contextmanager
def _if_there_is_room() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_disk_full(error):
            raise
