"""Tells a person, through Apprise, of gates, of a station that has stopped, and of the end of a night's work."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from gridstation.base.errors import GridError, extra_remedy
from gridstation.base.text import cost, counted, listed, one_line
from gridstation.engine.records import Event
from gridstation.engine.snapshot import observe
from gridstation.ops.board import status_of
from gridstation.ops.morning.report import night_report
from gridstation.packs.grid import Grid

QUIET_SECONDS = 20
"""News is sent once there has been none for this long, or after `LONGEST_SECONDS`."""
LONGEST_SECONDS = 120
CLOSING_SECONDS = 20
MOST_LINES = 12
_FROM_VARIABLE = "env:"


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

    def __enter__(self) -> "Messenger":
        if self._is_on:
            self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception):
            self.stopped(f"It met an error: {one_line(str(error) or repr(error), 300)}")
        if self._is_on:
            self._queue.put(None)
            self._thread.join(CLOSING_SECONDS)

    def note(self, event: Event) -> None:
        """Take in one of the station's events."""
        if event.kind == "started" and event.message:  # It names a model, so this is work and no mere landing.
            self._working_since = self._working_since or event.at
        elif event.kind == "gate":
            self._send("needs you", lambda: f"{event.bead}: {one_line(event.message, 300)}")
        elif event.kind in ("limit", "budget", "disk"):
            self._send("is held", lambda: one_line(event.message, 300))

    def idle(self) -> None:
        """Take in that nothing more will move without a person."""
        since, self._working_since = self._working_since, None
        if since:
            self._send("has finished", lambda: _summary(self._grid, since))

    def stopped(self, why: str) -> None:
        self._send("has stopped", lambda: f"The station has stopped. {why}")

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


def services_of(addresses: Sequence[str]) -> tuple[Any, list[GridError]]:
    """Return Apprise with each usable address, and what is wrong with the others. No address is ever repeated."""
    try:
        import apprise
    except ImportError:
        raise GridError("station.notify needs the notify extra.", extra_remedy("notify")) from None
    sender = apprise.Apprise()
    problems = []
    for number, address in enumerate(addresses, 1):
        variable = address.removeprefix(_FROM_VARIABLE) if address.startswith(_FROM_VARIABLE) else ""
        url = os.environ.get(variable, "") if variable else address
        if not url:
            problems.append(GridError(f"station.notify names {variable}, which is not set.", "Set it for the station."))
        elif not sender.add(url):
            problems.append(
                GridError(f"Entry {number} of station.notify is no Apprise URL.", "Correct it in grid.toml.")
            )
    return sender, problems


def notify_warnings(addresses: Sequence[str]) -> list[GridError]:
    """Return what would keep messages from being sent. Nothing is sent."""
    try:
        return services_of(addresses)[1] if addresses else []
    except GridError as error:
        return [error]


def _summary(grid: Grid, since: float) -> str:
    snapshot = observe(grid.station, time.time(), whole=True)
    # The first call's own record is a moment older than its event.
    night = night_report(grid, snapshot, status_of(snapshot), since - 1)
    counts = {
        "landed": len(night.landed),
        "to merge": len(night.in_review),
        "for you": len(night.needs_you),
        "proposed": len(night.proposed),
    }
    told = listed([f"{count:,} {what}" for what, count in counts.items() if count]) or "nothing landed"
    spent = cost(night.cost_usd, night.cost.calls, night.cost.unpriced_calls)
    return f"The work is done: {told}. {counted(night.cost.calls, 'call')}, cost {spent}. Read: grid report"
