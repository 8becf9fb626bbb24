"""Keeps the snapshot of one work store current, with one refresh in flight at a time."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from functools import partial
from typing import Literal

from gridstation.base.errors import GridError
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.store import WorkReader
from gridstation.engine.tasks import Tasks

Origin = Literal["workspaceWatch", "pollTicker", "manual"]
"""What called for a refresh: a write that was noticed, the clock, or a request."""

RETRY_SECONDS = 5
# A slow store is polled less often, so that polling holds it for a tenth of the time at most.
POLL_PER_REFRESH = 9
# A store that takes longer to list is only caught up with after a write, and left to the poll for the rest.
SLOW_SECONDS = 0.25


class Feed:
    def __init__(self, name: str, store: WorkReader, tasks: Tasks) -> None:
        self.snapshot: StoreSnapshot | None = None
        """None while the store does not answer. It stays the same object for as long as the beads stay the same."""
        self.trouble: GridError | None = None
        self.looks_at: float | None = None
        """When it will be read whole again, though no write is noticed."""
        self.signals: Counter[Origin] = Counter()
        self.refreshes = 0
        self.refresh_seconds: float | None = None
        self.changed_at = 0.0
        """When the write behind the snapshot was made if its files tell, else when the refresh began."""
        self.requested = False
        self._key = (f"store {name}", "refresh")
        self._store = store
        self._tasks = tasks
        self._version: Hashable = None
        self._began_at = 0.0
        self._whole_seconds = 0.0
        self._origin: Origin | None = None
        self._just_read = False
        self._doubted: set[str] = set()
        self._confirming: set[str] = set()
        self._confirmed: set[str] = set()

    @property
    def refreshing(self) -> bool:
        return self._key in self._tasks

    @property
    def outdated(self) -> bool:
        """Whether a write or a request has come since the last refresh began."""
        version = self._ask_version()
        # Two failures to tell the version do not show that a snapshot read between them still stands.
        return self.requested or version != self._version or (version is None and self.trouble is None)

    def is_current(self, now: float) -> bool:
        """Whether the snapshot or the trouble is the latest word. If it is not, a refresh is on its way.

        A snapshot that has just arrived counts, so that a store that changes without pause cannot stall the station.
        So does one that is only being polled.
        """
        just_read, self._just_read = self._just_read, False
        self._confirmed = self._confirming if just_read else set()
        pause = self._pause()
        if just_read and (self.looks_at is None or self.trouble):
            self.looks_at = now + pause if pause else None
        if self.refreshing:
            return self._origin == "pollTicker" and not self.outdated
        poll_is_due = self.looks_at is not None and not now < self.looks_at <= now + (pause or 0)
        if self._origin is None or self.requested:
            self._refresh("manual", whole=True)
        elif self.outdated:
            self._refresh("workspaceWatch", whole=poll_is_due or self._whole_seconds < SLOW_SECONDS)
        else:
            if poll_is_due:
                self._refresh("pollTicker", whole=True)
            return True
        return just_read

    def confirms(self, bead_ids: Collection[str]) -> bool:
        """Whether what makes these beads ready has only just been read. If it has not, a read is on its way.

        A polled store takes writes that leave no mark, and a start or a landing must not pass one of those by.
        """
        if not self._store.poll_seconds or self._confirmed.issuperset(bead_ids):
            return True
        self._doubted.update(bead_ids)
        if not self.refreshing:
            self._refresh("pollTicker", whole=self._whole_seconds < SLOW_SECONDS)
        return False

    def _pause(self) -> float | None:
        if self.trouble:
            return min(RETRY_SECONDS, self._store.poll_seconds or RETRY_SECONDS)
        every = self._store.poll_seconds
        return every and max(every, POLL_PER_REFRESH * self._whole_seconds)

    def _refresh(self, origin: Origin, *, whole: bool) -> None:
        now, held = time.time(), self.snapshot
        written = [moment for moment in self._touched_at() if self._began_at < moment < now]
        changed_at = max(written) if written and origin == "workspaceWatch" else now
        self._confirming, self._doubted = self._doubted, set()
        read: Callable[[], StoreSnapshot] = self._store.snapshot
        if held and not whole and self._store.poll_seconds:
            read = partial(self._store.catch_up, held, self._began_at, self._confirming)
        else:
            self.looks_at = None
        self.signals[origin] += 1
        self._version, self._origin, self._began_at, self.requested = self._ask_version(), origin, now, False
        self._tasks.start(self._key, partial(self._read, read, held), partial(self._arrived, changed_at))

    def _touched_at(self) -> list[float]:
        moments = []
        for path in self._store.touched:
            with suppress(OSError):
                moments.append(path.stat().st_mtime)
        return moments

    def _ask_version(self) -> Hashable:
        try:
            return self._store.version()
        except GridError:
            return None  # The refresh meets the same error, and reports it.

    def _read(
        self, read: Callable[[], StoreSnapshot], held: StoreSnapshot | None
    ) -> tuple[StoreSnapshot | GridError, float]:
        began = time.monotonic()
        try:
            self._store.version()
            snapshot = read()
        except GridError as error:
            return error, time.monotonic() - began
        return held if held and held.beads == snapshot.beads else snapshot, time.monotonic() - began

    def _arrived(self, changed_at: float, result: tuple[StoreSnapshot | GridError, float]) -> None:
        answer, self.refresh_seconds = result
        self.snapshot, self.trouble = (None, answer) if isinstance(answer, GridError) else (answer, None)
        self.changed_at, self._just_read = changed_at, True
        self.refreshes += 1
        if self.looks_at is None:  # Only a whole read clears it.
            self._whole_seconds = self.refresh_seconds
