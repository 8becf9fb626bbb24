"""Keeps the snapshot of one work store current, with one refresh in flight at a time."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Set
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
# If listing a store takes longer than this, a write triggers only a partial read, and the poll reads the rest.
SLOW_SECONDS = 0.25
# A larger store can take hundreds of megabytes, so only the needed beads are held until someone looks at the rest.
MOST_HELD_UNASKED = 10_000


class Feed:
    """The latest snapshot of one work store, refreshed after a write, on request, and by polling."""

    def __init__(self, name: str, store: WorkReader, tasks: Tasks) -> None:
        self.snapshot: StoreSnapshot | None = None
        """None while the store does not answer. It stays the same object for as long as the beads stay the same."""
        self.trouble: GridError | None = None
        self.check_times: float | None = None
        """When it will be read whole again, though no write is noticed."""
        self.signals: Counter[Origin] = Counter()
        self.refreshes = 0
        self.refresh_seconds: float | None = None
        self.changed_at = 0.0
        """When the write behind the snapshot was made if its files tell, else when the refresh began."""
        self.requested = False
        self.needed: Set[str] | None = None
        """The beads that its owner decides on. None asks for all of them."""
        self._read_for: Set[str] | None = None
        self._key = (f"store {name}", "refresh")
        self._store = store
        self._tasks = tasks
        self._version: Hashable = None
        self._began_at = 0.0
        self._full_read_seconds = 0.0
        self._origin: Origin | None = None
        self._just_read = False
        self._to_confirm: set[str] = set()
        self._confirming: set[str] = set()
        self._confirmed: set[str] = set()

    @property
    def refreshing(self) -> bool:
        return self._key in self._tasks

    @property
    def outdated(self) -> bool:
        """Whether a write or a request has come since the last refresh began."""
        version = self._read_version()
        # Two failures to tell the version do not show that a snapshot read between them still stands.
        return self.requested or version != self._version or (version is None and self.trouble is None)

    def is_current(self, now: float) -> bool:
        """Return whether `snapshot` or `trouble` is up to date, and start a refresh if one is due.

        A snapshot that has just arrived counts, so that a store that changes without pause cannot stall the station. So
        does one that is only being polled.
        """
        just_read = self._just_read
        self._just_read = False
        if self._lacks_needed_beads():
            if not self.refreshing:
                self._refresh("manual", whole=True)
            return False
        self._confirmed = self._confirming if just_read else set()
        interval = self._poll_interval()
        if just_read and (self.check_times is None or self.trouble):
            self.check_times = now + interval if interval else None
        if self.refreshing:
            return self._origin == "pollTicker" and not self.outdated
        poll_is_due = self.check_times is not None and not now < self.check_times <= now + (interval or 0)
        if self._origin is None or self.requested:
            self._refresh("manual", whole=True)
        elif self.outdated:
            self._refresh("workspaceWatch", whole=poll_is_due or self._full_read_seconds < SLOW_SECONDS)
        else:
            if poll_is_due:
                self._refresh("pollTicker", whole=True)
            return True
        return just_read

    def confirms(self, bead_ids: Collection[str]) -> bool:
        """Return whether what makes these beads ready has only just been read. If it has not, start a read.

        A polled store can be written to without a trace, and a start or a landing must not miss such a write.
        """
        if not self._store.poll_seconds or self._confirmed.issuperset(bead_ids):
            return True
        self._to_confirm.update(bead_ids)
        if not self.refreshing:
            self._refresh("pollTicker", whole=self._full_read_seconds < SLOW_SECONDS)
        return False

    def _lacks_needed_beads(self) -> bool:
        if self.snapshot is None or self.snapshot.is_whole or self._read_for is None:
            return False
        return self.needed is None or not self.needed <= self._read_for

    def _poll_interval(self) -> float | None:
        if self.trouble:
            return min(RETRY_SECONDS, self._store.poll_seconds or RETRY_SECONDS)
        every = self._store.poll_seconds
        return max(every, POLL_PER_REFRESH * self._full_read_seconds) if every else None

    def _refresh(self, origin: Origin, *, whole: bool) -> None:
        now = time.time()
        previous = self.snapshot
        written = [moment for moment in self._modification_times() if self._began_at < moment < now]
        changed_at = max(written) if written and origin == "workspaceWatch" else now
        self._confirming = self._to_confirm
        self._to_confirm = set()
        read: Callable[[], StoreSnapshot] = self._store.snapshot
        if self.needed is not None:
            read = partial(self._store.snapshot_around, self.needed, whole_up_to=MOST_HELD_UNASKED)
        if previous and not whole and self._store.poll_seconds:
            read = partial(self._store.catch_up, previous, self._began_at, self._confirming)
        else:
            self.check_times = None
        self.signals[origin] += 1
        self._version = self._read_version()
        self._origin = origin
        self._began_at = now
        self.requested = False
        self._tasks.start(
            self._key, partial(self._read, read, previous), partial(self._on_read, changed_at, self.needed)
        )

    def _modification_times(self) -> list[float]:
        moments = []
        for path in self._store.touched:
            with suppress(OSError):
                moments.append(path.stat().st_mtime)
        return moments

    def _read_version(self) -> Hashable:
        try:
            return self._store.version()
        except GridError:
            return None  # The refresh meets the same error, and reports it.

    def _read(
        self, read: Callable[[], StoreSnapshot], previous: StoreSnapshot | None
    ) -> tuple[StoreSnapshot | GridError, float]:
        began = time.monotonic()
        try:
            self._store.version()
            snapshot = read()
        except GridError as error:
            return error, time.monotonic() - began
        if previous and (previous.is_whole, previous.beads) == (snapshot.is_whole, snapshot.beads):
            snapshot = previous
        return snapshot, time.monotonic() - began

    def _on_read(
        self, changed_at: float, read_for: Set[str] | None, result: tuple[StoreSnapshot | GridError, float]
    ) -> None:
        self._read_for = read_for
        answer, self.refresh_seconds = result
        self.snapshot = None if isinstance(answer, GridError) else answer
        self.trouble = answer if isinstance(answer, GridError) else None
        self.changed_at = changed_at
        self._just_read = True
        self.refreshes += 1
        if self.check_times is None:  # Only a whole read clears it.
            self._full_read_seconds = self.refresh_seconds
