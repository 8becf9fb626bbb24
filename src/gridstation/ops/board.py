"""What the station is doing, and why it is not doing more: `status` and `bead board`."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import Bead
from gridstation.beads.ready import urgency
from gridstation.engine.bead_status import START_REMEDY, STATION_DOWN, BeadState, BeadStatus, BeadStatuses
from gridstation.engine.budget import spent_today
from gridstation.engine.disk_space import disk_hold
from gridstation.engine.lock import running_station
from gridstation.engine.records import Spend
from gridstation.engine.remedies import Remedy, remedies_of
from gridstation.engine.session import Hold
from gridstation.engine.snapshot import StationSnapshot, observe
from gridstation.engine.station import Limits, StationParts
from gridstation.ops.unapproved import Unapproved, unapproved
from gridstation.steps.plans.record import Flakes, recent_flakes
from gridstation.steps.pulls.model import pull_request_url

BOARD_ORDER: tuple[BeadState, ...] = (
    *("gated", "paused", "in_review", "running", "queued", "blocked", "parked", "unapproved", "landed", "closed"),
)
RECENT_SECONDS = 24 * 3600
_FEW_BEADS = 500


class BoardRow(Struct, frozen=True):
    id: str
    title: str
    substation: str
    priority: int
    state: BeadState
    reason: str
    remedy: str
    until: float | None
    needs_person: bool
    pull_request_url: str | None = None
    """While its session lasts."""
    reason_code: str = ""
    remedies: tuple[Remedy, ...] = ()


class StoreTrouble(Struct, frozen=True):
    substation: str
    reason: str
    remedy: str
    state: str = "unknown"


class Board(Struct, frozen=True):
    unreadable: list[StoreTrouble]
    beads: list[BoardRow]


class IdleReason(Struct, frozen=True):
    reason: str
    remedy: str
    reason_code: str
    bead: str = ""
    """The bead whose reason it is, if it is one's."""


class StationStatus(Struct, frozen=True):
    running: bool
    pid: int | None
    since: float | None
    dashboard_url: str | None
    vm_service_uri: str | None
    home: str
    state_folder: str
    work_folder: str
    config_changed: bool
    why_idle: IdleReason | None
    counts: dict[str, int]
    """Of the beads that are approved or have a session."""
    waiting_on_you: list[BoardRow]
    active: list[BoardRow]
    holds: list[Hold]
    unreadable: list[StoreTrouble]
    recently_landed: list[str]
    today: Spend
    limits: Limits
    unapproved: Unapproved
    """The open beads that `counts` leaves out."""
    flaky: list[Flakes] = []
    """The substations in which that has recurred."""


def board(station: StationParts, *, everything: bool) -> Board:
    """Every open bead and those that landed lately, or all there are."""
    snapshot = observe(station, time.time(), whole=True)
    wanted = ((name, bead.id) for name, bead in _on_board(snapshot, everything=everything))
    return Board(unreadable_stores(snapshot), entries_of(snapshot, wanted))


def by_state(snapshot: StationSnapshot, names: Collection[str]) -> dict[BeadState, list[tuple[str, Bead]]]:
    """The board of those substations, unsorted and with no reasons, for a reader who will show only a few."""
    statuses, groups = BeadStatuses(snapshot), defaultdict(list)
    for name, bead in _on_board(snapshot, everything=False):
        if name in names:
            known = bead.id in snapshot.approvals or bead.id in snapshot.sessions
            # Most of a long backlog, which can be in no other state.
            plain = not known and bead.status == "open" and not bead.defer_until
            state = "unapproved" if plain else statuses.of(snapshot.station.substations[name], bead).state
            groups[state].append((name, bead))
    return {state: groups[state] for state in BOARD_ORDER if state in groups}


def _on_board(snapshot: StationSnapshot, *, everything: bool) -> Iterator[tuple[str, Bead]]:
    recent = {bead for _, bead, _, _ in snapshot.station.ledger.ended_sessions(snapshot.now - RECENT_SECONDS)}
    return (
        (name, bead)
        for name, graph in snapshot.graphs.items()
        if isinstance(graph, StoreSnapshot)
        for bead in graph.beads.values()
        if everything or not bead.closed or bead.id in recent or bead.id in snapshot.sessions
    )


def status(station: StationParts) -> StationStatus:
    return status_of(observe(station, time.time(), whole=len(station.ledger.approvals()) > _FEW_BEADS))


def status_of(snapshot: StationSnapshot) -> StationStatus:
    station = snapshot.station
    holder = running_station(station.home)
    known = {one.bead: one.substation for one in snapshot.approvals.values()}
    known |= {one.bead: one.substation for one in snapshot.sessions.values()}
    entries = entries_of(snapshot, ((name, bead) for bead, name in known.items()))
    entries = [entry for entry in entries if entry.state not in ("landed", "closed")]
    waiting = [entry for entry in entries if entry.state in ("gated", "paused", "in_review", "unapproved")]
    ended = station.ledger.ended_sessions(snapshot.now - RECENT_SECONDS)
    disk = disk_hold(station, up=holder is not None)
    return StationStatus(
        running=holder is not None,
        pid=holder.pid if holder else None,
        since=holder.since if holder else None,
        dashboard_url=holder.addresses.get("dashboard_url") if holder else None,
        vm_service_uri=holder.addresses.get("vm_service_uri") if holder else None,
        home=str(station.home.path),
        state_folder=str(station.home.state),
        work_folder=str(station.work_folder),
        config_changed=holder is not None and holder.config_digest != station.config_digest,
        why_idle=IdleReason(disk.reason, disk.remedy, "disk")
        if disk
        else _why_idle(snapshot, entries, up=holder is not None),
        counts=dict(Counter(entry.state for entry in entries)),
        waiting_on_you=waiting,
        active=[
            one for one in entries if one.id in snapshot.sessions and one.state in ("running", "queued", "blocked")
        ],
        holds=[*filter(None, [disk, snapshot.day_hold]), *snapshot.active_holds.values()],
        unreadable=unreadable_stores(snapshot),
        recently_landed=[bead for _, bead, result, _ in ended if result == "landed"],
        today=spent_today(station.ledger, snapshot.now),
        limits=station.limits,
        unapproved=unapproved(snapshot),
        flaky=[one for name in station.substations if len((one := recent_flakes(station.home, name)).beads) > 1],
    )


def entries_of(snapshot: StationSnapshot, beads: Iterable[tuple[str, str]]) -> list[BoardRow]:
    """`beads` are pairs of a substation and an id. The answer is in the board's order."""
    statuses, entries = BeadStatuses(snapshot), []
    for name, bead_id in beads:
        bead = snapshot.graphs[name].get(bead_id) if name in snapshot.graphs else None
        if bead:
            standing = statuses.of(snapshot.station.substations[name], bead)
            entries.append((urgency(bead), _entry(bead_id, bead.title, name, bead.priority, standing)))
        elif (session := snapshot.sessions.get(bead_id)) and name in snapshot.station.substations:
            entry = _entry(bead_id, session.order.title, name, session.priority, statuses.of_session(session))
            entries.append(((session.priority, session.started_at, bead_id), entry))
    entries.sort(key=lambda pair: (BOARD_ORDER.index(pair[1].state), pair[0]))
    urls = {bead: pull_request_url(session) for bead, session in snapshot.sessions.items()}
    return [replace(entry, pull_request_url=urls[entry.id]) if entry.id in urls else entry for _, entry in entries]


def _entry(bead: str, title: str, substation: str, priority: int, now: BeadStatus) -> BoardRow:
    return BoardRow(bead, title, substation, priority, **status_fields(bead, now))


def status_fields(bead: str, status: BeadStatus) -> dict[str, Any]:
    """Return a status as reports give it: the reason and the remedy as text, and beside them as values."""
    return {
        "state": status.state,
        "reason": status.reason.text,
        "reason_code": status.reason.code,
        "remedy": status.remedy,
        "remedies": remedies_of(status.remedies, bead),
        "until": status.until,
        "needs_person": status.needs_person,
    }


def unreadable_stores(snapshot: StationSnapshot) -> list[StoreTrouble]:
    return [StoreTrouble(name, error.problem, error.remedy) for name, error in snapshot.troubles.items()]


def _why_idle(snapshot: StationSnapshot, entries: list[BoardRow], *, up: bool) -> IdleReason | None:
    first = {entry.state: entry for entry in reversed(entries)}
    if not up:
        return IdleReason(STATION_DOWN.text, START_REMEDY, STATION_DOWN.code)
    if "running" in first:
        return None
    if unreadable := unreadable_stores(snapshot):
        store = unreadable[0]
        return IdleReason(f"The store of {store.substation} did not answer. {store.reason}", store.remedy, "store")
    for state in ("queued", "gated", "paused", "in_review", "blocked", "unapproved"):
        if entry := first.get(state):
            reason = f"{entry.id} is {state.replace('_', ' ')}. {entry.reason}"
            return IdleReason(reason, entry.remedy, entry.reason_code, entry.id)
    remedy = "See what is ready with: grid bead ready\nThen: grid approve ID"
    return IdleReason("No approved bead is waiting.", remedy, "no_work")
