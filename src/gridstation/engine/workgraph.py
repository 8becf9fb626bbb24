"""The live work graph: the latest snapshot of every store, and typed events as they change."""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Set
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.beads.events import GraphEvent, SnapshotInitialized, changes
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import Bead, epoch
from gridstation.beads.ready import EXTERNAL, Readiness, urgency
from gridstation.beads.store import WorkReader
from gridstation.engine.feed import Feed, Origin
from gridstation.engine.tasks import Tasks

REMEMBERED_CHANGES = 256


class GraphChange(Struct, frozen=True):
    event: GraphEvent
    substation: str
    at: float
    reaction_ms: int
    """From the write, or from the poll that found it, to this event."""


class GraphStats(Struct, frozen=True, rename="camel"):
    signal_counts: dict[Origin, int]
    total_signals: int
    refresh_count: int
    last_refresh_ms: int | None
    last_reaction_ms: int | None
    refreshing: bool
    pending_follow_up: bool


@dataclass(frozen=True)
class GraphState:
    """The stores at one moment. One that has stopped answering keeps its last snapshot, beside its trouble."""

    snapshots: Mapping[str, StoreSnapshot] = field(default_factory=dict)
    ready_ids: Mapping[str, frozenset[str]] = field(default_factory=dict)
    troubles: Mapping[str, GridError] = field(default_factory=dict)
    captured_at: float | None = None

    @property
    def bead_count(self) -> int:
        return sum(len(snapshot.beads) for snapshot in self.snapshots.values())

    @cached_property
    def ready(self) -> list[Bead]:
        """Most urgent first."""
        beads = (self.snapshots[name].beads[bead_id] for name, ids in self.ready_ids.items() for bead_id in ids)
        return sorted(beads, key=urgency)


class WorkGraph:
    """The live view of every store. Its owner calls `advance` on every tick, and any thread may use the rest."""

    def __init__(self, stores: Mapping[str, WorkReader], tasks: Tasks, wake: Callable[[], None]) -> None:
        self.feeds = {name: Feed(name, store, tasks) for name, store in stores.items()}
        self.view = GraphState()
        self.paths = frozenset(str(path) for store in stores.values() if store.poll_seconds for path in store.touched)
        """The files that bd touches. Whoever watches them should wake the owner."""
        self._wake = wake
        self._is_looked_at = False
        self._listeners: list[Callable[[GraphChange], None]] = []
        self._recent: deque[GraphChange] = deque(maxlen=REMEMBERED_CHANGES)
        self._requests: deque[Future[GraphStats]] = deque()
        self._answering: list[tuple[Future[GraphStats], dict[str, int]]] = []
        self._refreshes = dict.fromkeys(stores, 0)
        self._refresh_ms: int | None = None
        self._deferral_ends: float | None = None

    def take_over(self, earlier: "WorkGraph") -> None:
        """Take over from `earlier` before the first `advance`, so a reload shows no empty view and hides no change."""
        view = earlier.view
        kept = [name for name in view.snapshots if name in self.feeds]
        snapshots = {name: view.snapshots[name] for name in kept}
        ready = {name: view.ready_ids[name] for name in kept}
        self.view = GraphState(snapshots, ready, {}, view.captured_at if kept else None)
        self._recent, self._requests = earlier._recent, earlier._requests
        self._is_looked_at = earlier._is_looked_at

    def subscribe(self, listener: Callable[[GraphChange], None]) -> Callable[[], None]:
        """Add a listener, and return what removes it. It runs on the owner's thread, so it must not block or raise."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def recent(self, limit: int = REMEMBERED_CHANGES) -> list[GraphChange]:
        """Return the newest changes, oldest first."""
        return list(self._recent)[-limit:] if limit > 0 else []

    def look_at_all(self) -> Future[GraphStats] | None:
        """Have `view` show every bead from now on. Return what to wait for, if a store is too large to be shown yet."""
        self._is_looked_at = True
        is_shown = all(feed.trouble or name in self.view.snapshots for name, feed in self.feeds.items())
        return self.requery() if self._holds_only_a_part() or not (is_shown or self.paths) else None

    def _holds_only_a_part(self) -> bool:
        return any(feed.snapshot and not feed.snapshot.is_whole for feed in self.feeds.values())

    def requery(self) -> Future[GraphStats]:
        """Have every store read afresh. The future resolves once `view` shows the result."""
        future = Future[GraphStats]()
        self._requests.append(future)
        self._wake()
        return future

    def stats(self) -> GraphStats:
        feeds = self.feeds.values()
        signals: Counter[Origin] = sum((feed.signals.copy() for feed in feeds), Counter())
        return GraphStats(
            signal_counts=dict(signals),
            total_signals=signals.total(),
            refresh_count=sum(feed.refreshes for feed in feeds),
            last_refresh_ms=self._refresh_ms,
            last_reaction_ms=self._recent[-1].reaction_ms if self._recent else None,
            refreshing=any(feed.refreshing for feed in feeds),
            pending_follow_up=any(feed.refreshing and feed.outdated for feed in feeds),
        )

    @property
    def check_times(self) -> list[float]:
        """When `advance` has something to do though nothing has woken its owner."""
        resting = (feed for feed in self.feeds.values() if not feed.refreshing)
        return list(filter(None, [self._deferral_ends, *(feed.check_times for feed in resting)]))

    def advance(self, now: float, needed: Set[str] | None = None) -> set[str]:
        """Start the refreshes that are due, and publish those that have ended. Return the stores that are current.

        Given the beads that are `needed`, a large store's feed holds no more, and `view` is empty until `look_at_all`.
        """
        self._take_requests()
        for feed in self.feeds.values():
            feed.needed = None if self._is_looked_at else needed
        current = {name for name, feed in self.feeds.items() if feed.is_current(now)}
        arrived = [feed for name, feed in self.feeds.items() if feed.refreshes != self._refreshes[name]]
        self._refreshes = {name: feed.refreshes for name, feed in self.feeds.items()}
        lapsed = self._deferral_ends is not None and self._deferral_ends <= now
        if arrived:
            self._refresh_ms = round(1000 * max(feed.refresh_seconds or 0 for feed in arrived))
        if arrived or lapsed:
            self._publish(now, min((feed.changed_at for feed in arrived), default=self._deferral_ends or now), lapsed)
        self._answer_requests()
        return current

    def _take_requests(self) -> None:
        while self._requests:
            future = self._requests.popleft()
            if future.set_running_or_notify_cancel():
                # A refresh in flight began before the request, so it does not count.
                needed = {name: feed.refreshes + feed.refreshing + 1 for name, feed in self.feeds.items()}
                self._answering.append((future, needed))
                for feed in self.feeds.values():
                    feed.requested = True

    def _answer_requests(self) -> None:
        for future, needed in self._answering:
            if all(self._refreshes[name] >= count for name, count in needed.items()):
                future.set_result(self.stats())
        self._answering = [request for request in self._answering if not request[0].done()]

    def _publish(self, now: float, changed_at: float, lapsed: bool) -> None:
        old = self.view
        snapshots = self._snapshots()
        ready = old.ready_ids
        # One store's ready set can turn on another's beads, so a change in any recounts them all.
        if lapsed or snapshots != old.snapshots:
            ready = {name: _ready_ids(snapshot, snapshots, now) for name, snapshot in snapshots.items()}
            beads = (bead for snapshot in snapshots.values() for bead in snapshot.beads.values())
            ends = (epoch(bead.defer_until) for bead in beads if bead.defer_until)
            self._deferral_ends = min((end for end in ends if end > now), default=None)
        troubles = {name: feed.trouble for name, feed in self.feeds.items() if feed.trouble}
        self.view = GraphState(snapshots, ready, troubles, now if snapshots else None)
        if ready is old.ready_ids:
            return
        for name, snapshot in snapshots.items():
            if name in old.snapshots:
                events = changes(old.snapshots[name], snapshot, old.ready_ids[name], ready[name])
            else:
                events = [SnapshotInitialized(len(snapshot.beads), len(ready[name]))]
            reaction_ms = max(round(1000 * (time.time() - changed_at)), 0)
            for change in (GraphChange(event, name, now, reaction_ms) for event in events):
                self._recent.append(change)
                for listener in list(self._listeners):
                    listener(change)

    def _snapshots(self) -> dict[str, StoreSnapshot]:
        """Return the snapshots to publish.

        A store's first snapshot waits for the stores that its blockers name, or its ready set would flicker.
        """
        if self._holds_only_a_part():
            return {}
        known = dict(self.view.snapshots)
        unread = tuple(f"{EXTERNAL}{name}:" for name, feed in self.feeds.items() if not feed.refreshes)
        for name, feed in self.feeds.items():
            if feed.snapshot and (name in known or not _depends_on(feed.snapshot, unread)):
                known[name] = feed.snapshot
        return known


def _ready_ids(snapshot: StoreSnapshot, projects: Mapping[str, StoreSnapshot], now: float) -> frozenset[str]:
    readiness = Readiness(snapshot, projects)
    return frozenset(bead.id for bead in snapshot.beads.values() if readiness.is_ready(bead, now))


def _depends_on(snapshot: StoreSnapshot, prefixes: tuple[str, ...]) -> bool:
    edges = (edge for bead in snapshot.beads.values() for edge in bead.dependencies)
    return bool(prefixes) and any(edge.depends_on_id.startswith(prefixes) for edge in edges)
