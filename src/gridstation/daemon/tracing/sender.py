"""Sends a station's spans as they end, if the OTEL_* variables ask for that."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from gridstation.base.errors import DiskFull, GridError, extra_remedy
from gridstation.daemon.tracing.spans import spans_ended_by
from gridstation.engine.ledger import Ledger

if TYPE_CHECKING:
    from gridstation.daemon.tracing.otlp import Collector

PAUSE_SECONDS = 1
RETRY_SECONDS = 30
CLOSING_SECONDS = 2
EVENTS_AT_ONCE = 500
_CURSOR = "traced_through"
_PROTOCOL = "http/protobuf"


def is_wanted(env: Mapping[str, str]) -> bool:
    """Return whether the variables ask for traces. Without an endpoint or an exporter, they do not."""
    if env.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    if exporters := env.get("OTEL_TRACES_EXPORTER"):
        return "otlp" in map(str.strip, exporters.lower().split(","))
    return bool(env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or env.get("OTEL_EXPORTER_OTLP_ENDPOINT"))


class TraceSender:
    """The sender of spans. It has its own thread, so a dead collector delays no bead.

    Its position is kept in the ledger, and moves only when the collector has taken the spans. So they outlast an outage
    and a restart.
    """

    def __init__(self, ledger: Ledger, warn: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._warn = warn
        self._is_on = is_wanted(os.environ)
        self._is_behind = False
        self._news = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="traces", daemon=True)

    def __enter__(self) -> "TraceSender":
        # What happened while tracing was off is not sent.
        if self._is_on != bool(self._ledger.setting(_CURSOR)):
            self._ledger.set_setting(_CURSOR, str(self._ledger.last_event()) if self._is_on else "")
        if self._is_on:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._news.set()
        if self._is_on and not self._is_behind:
            self._thread.join(CLOSING_SECONDS)

    def nudge(self) -> None:
        """Say that the ledger has a new event."""
        self._news.set()

    def _run(self) -> None:
        try:
            collector = _connect()
        except GridError as error:
            self._warn(f"No traces are sent. {error}")
            return
        while True:
            is_last = self._closing.is_set()
            self._news.clear()
            was_behind, self._is_behind = self._is_behind, not self._catch_up(collector)
            if self._is_behind and not was_behind:
                self._warn("The collector does not take traces. They are kept, and sent when it does.")
            if is_last:
                return
            if not self._is_behind:
                self._news.wait()
            self._closing.wait(RETRY_SECONDS if self._is_behind else PAUSE_SECONDS)

    def _catch_up(self, collector: "Collector") -> bool:
        """Send what has ended since the cursor. Return whether all of it was taken."""
        try:
            cursor = int(self._ledger.setting(_CURSOR) or 0)
            events = self._ledger.events(after=cursor - 1)
            since = events.pop(0).at if events and events[0].number == cursor else 0
            for start in range(0, len(events), EVENTS_AT_ONCE):
                batch = events[start : start + EVENTS_AT_ONCE]
                spans = spans_ended_by(self._ledger, batch, since)
                if spans and not collector.send(spans):
                    return False
                self._ledger.set_setting(_CURSOR, str(batch[-1].number))
                since = batch[-1].at
        except (GridError, DiskFull):
            return False
        return True


def _connect() -> "Collector":
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol and protocol != _PROTOCOL:
        remedy = f"Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL={_PROTOCOL}, and the endpoint for it, usually on port 4318."
        raise GridError(f"The station speaks {_PROTOCOL}, and not {protocol}.", remedy)
    try:
        from gridstation.daemon.tracing.otlp import Collector

        return Collector()
    except ImportError:
        raise GridError("They need the otel extra.", extra_remedy("otel")) from None
    except ValueError as error:
        raise GridError(f"An OTEL_* variable is wrong: {error}") from None
