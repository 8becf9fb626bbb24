"""Runs the `on_event` command for each event that a person would want to hear of."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

import msgspec

from gridstation.base.errors import GridError
from gridstation.beads.model import timestamp
from gridstation.engine.records import Event
from gridstation.packs.grid import Grid
from gridstation.runtime.programs import ProgramError, run_program

NOTIFIED_KINDS = ("gate", "review", "landed", "void", "limit", "budget", "room")
COMMAND_SECONDS = 30
_CURSOR = "notified_through"


class Notifier:
    """The sender of events to the `on_event` command.

    It has its own thread, so a slow command delays no bead. Its position is kept in the ledger, so each event comes at
    least once.
    """

    def __init__(self, grid: Grid, warn: Callable[[str], None]) -> None:
        self._command = grid.config.station.on_event
        self._home = grid.station.home.path
        self._ledger = grid.station.ledger
        self._warn = warn
        self._queue: SimpleQueue[Event | bool] = SimpleQueue()
        """An event to send as it is, True for news in the ledger, or False for the end."""
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "Notifier":
        # What happened while there was no command is nobody's news.
        if bool(self._command) != bool(self._ledger.setting(_CURSOR)):
            self._ledger.set_setting(_CURSOR, str(self._ledger.last_event()) if self._command else "")
        if self._command:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._command:
            self._queue.put(False)
            self._thread.join(COMMAND_SECONDS)

    def nudge(self, event: Event) -> None:
        """Wake the thread if this event, which is in the ledger, is one to send."""
        if self._command and event.kind in NOTIFIED_KINDS:
            self._queue.put(True)

    def send_unrecorded(self, event: Event) -> None:
        """Send an event that the ledger may have no room for. It comes once, and its number is 0."""
        if self._command:
            self._queue.put(event)

    def _run(self) -> None:
        self._catch_up()
        while news := self._queue.get():
            if isinstance(news, Event):
                self._send(news)
            else:
                self._catch_up()
        self._catch_up()

    def _catch_up(self) -> None:
        try:
            for event in self._ledger.events(after=int(self._ledger.setting(_CURSOR) or 0)):
                if event.kind in NOTIFIED_KINDS:
                    self._send(event)
                    self._ledger.set_setting(_CURSOR, str(event.number))
        except GridError as error:
            self._warn(f"on_event is behind. {error.problem}")

    def _send(self, event: Event) -> None:
        common = {name: getattr(event, name) for name in ("number", "kind", "bead", "session", "step", "message")}
        line = msgspec.json.encode(event.details | common | {"at": timestamp(event.at)}) + b"\n"
        try:
            done = run_program(self._command, cwd=self._home, stdin=line, timeout=COMMAND_SECONDS)
            if done.code:
                self._warn(f"on_event failed: {done.complaint}.")
        except ProgramError as error:
            self._warn(f"on_event failed: {error.problem}")
