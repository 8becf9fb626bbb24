"""Tells a person, through Apprise, of gates, of a station that has stopped, and of the end of a night's work."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.base.text import counted, listed, one_line
from gridstation.engine.records import Event
from gridstation.ops.cost import spent
from gridstation.ops.doctor_notify import services_of
from gridstation.ops.morning.report import report_since
from gridstation.packs.grid import Grid

QUIET_SECONDS = 20
"""News is sent once there has been none for this long, or after `LONGEST_SECONDS`."""
LONGEST_SECONDS = 120
CLOSING_SECONDS = 20
MOST_LINES = 12
REPEAT_SECONDS = 3600
"""A service restarts a station that fails, and the same failure is told at most this often."""


class News(NamedTuple):
    headline: str
    text: Callable[[], str]
    """It is worked out on the sender's thread, so that the loop never waits."""


class Messenger:
    """The sender of messages. It has its own thread, and whatever goes wrong there is only a warning."""

    def __init__(self, grid: Grid, warn: Callable[[str], None], *, is_on: bool) -> None:
        self._grid = grid
        self._warn = warn
        self._is_on = is_on and bool(grid.config.station.notify)
        self._queue: SimpleQueue[News | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._working_since: float | None = None
        self._working_note = grid.station.home.control / "working-since"
        """Carries the start of the work over a reload or a restart."""

    def __enter__(self) -> "Messenger":
        if self._is_on:
            with suppress(OSError, ValueError):
                self._working_since = float(self._working_note.read_text())
            self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not self._is_on:
            return
        if isinstance(error, Exception):
            why = f"It met an error: {one_line(str(error) or repr(error), 300)}"
            if not self._was_told_lately(why):
                self.stopped(why)
        self._queue.put(None)
        self._thread.join(CLOSING_SECONDS)

    def note(self, event: Event) -> None:
        """Take in one of the station's events."""
        if event.kind == "started" and event.message:  # It names a model, so this is work and no mere landing.
            if self._is_on and not self._working_since:
                self._working_since = event.at
                with suppress(OSError):
                    write_whole(self._working_note, repr(event.at).encode())
        elif event.kind == "gate":
            self._send("needs you", lambda: f"{event.bead}: {one_line(event.message, 300)}")
        elif event.kind in ("limit", "budget", "disk"):
            self._send("is held", lambda: one_line(event.message, 300))

    def idle(self) -> None:
        """Take in that nothing more will move without a person."""
        since, self._working_since = self._working_since, None
        if since:
            with suppress(OSError):
                self._working_note.unlink()
            self._send("has finished", lambda: _summary(self._grid, since))

    def stopped(self, why: str) -> None:
        self._send("has stopped", lambda: f"The station has stopped. {why}")

    def _was_told_lately(self, why: str) -> bool:
        note = self._grid.station.home.control / "failure-told"
        with suppress(OSError):
            is_recent = note.exists() and time.time() - note.stat().st_mtime < REPEAT_SECONDS
            if is_recent and note.read_bytes() == why.encode():
                return True
            write_whole(note, why.encode())
        return False

    def _send(self, headline: str, text: Callable[[], str]) -> None:
        if self._is_on:
            self._queue.put(News(headline, text))

    def _run(self) -> None:
        while first := self._queue.get():
            burst, is_last = self._burst(first)
            try:
                self._deliver(burst)
            except Exception as error:
                self._warn(
                    f"A notification was not sent. {error if isinstance(error, GridError) else type(error).__name__}"
                )
            if is_last:
                return

    def _burst(self, first: News) -> tuple[list[News], bool]:
        """Return the news that follows closely on the first, and whether the station is ending."""
        burst = [first]
        deadline = time.monotonic() + LONGEST_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            try:
                news = self._queue.get(timeout=min(QUIET_SECONDS, left))
            except Empty:
                break
            if news is None:
                return burst, True
            burst.append(news)
        return burst, False

    def _deliver(self, burst: list[News]) -> None:
        lines = list(dict.fromkeys(news.text() for news in burst))
        if len(lines) > MOST_LINES:
            lines[MOST_LINES - 2 : -1] = [f"and {len(lines) - MOST_LINES + 1:,} more"]
        title = f"{self._grid.station.home.path.name} {' and '.join(dict.fromkeys(news.headline for news in burst))}"
        sender, problems = services_of(self._grid.config.station.notify)
        for problem in problems:
            self._warn(str(problem))
        if len(sender) and not sender.notify(title=title, body="\n".join(lines), body_format="text"):
            raise GridError("A service in station.notify did not take it.")


def notify_warnings(addresses: Sequence[str]) -> list[GridError]:
    """Return what would keep messages from being sent. Nothing is sent."""
    try:
        return services_of(addresses)[1] if addresses else []
    except GridError as error:
        return [error]


def _summary(grid: Grid, since: float) -> str:
    try:
        # The first call's own record is a moment older than its event.
        night = report_since(grid, since - 1)
    except GridError:  # The gates in the same message must still go out.
        return "The work is done. Read: grid report"
    counts = {
        "landed": len(night.landed),
        "to merge": len(night.in_review),
        "for you": len(night.needs_you),
        "proposed": len(night.proposed),
    }
    told = listed([f"{count:,} {what}" for what, count in counts.items() if count]) or "nothing landed"
    return f"The work is done: {told}. {counted(night.cost.calls, 'call')}, cost {spent(night.cost)}. Read: grid report"
