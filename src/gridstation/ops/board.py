"""What the station is doing, and why it is not doing more: `status` and `bead board`."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from msgspec import Struct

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
from gridstation.steps.pulls.url import pull_request_url

BOARD_ORDER: tuple[BeadState, ...] = (
    *("gated", "paused", "in_review", "running", "queued", "blocked", "parked", "unapproved", "landed", "closed"),
)
RECENT_SECONDS = 24 * 3600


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
    """Set only while the bead's session lasts."""
    reason_code: str = ""
    remedies: tuple[Remedy, ...] = ()


class _Entry(Struct, frozen=True):
    """A row before its remedies are worked out, which is the slow part."""

    id: str
    title: str
    substation: str
    priority: int
    status: BeadStatus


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
    """The bead that the reason is about, if any."""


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
    """The substations whose plans were flaky for more than one bead lately."""


def board(station: StationParts, *, everything: bool) -> Board:
    """Return every open bead and those that ended lately, or with `everything`, all beads."""
    now = time.time()
    snapshot = observe(
        station, now, reading="all" if everything else "unclosed", also=ended_since(station, now - RECENT_SECONDS)
    )
    wanted = ((name, bead.id) for name, bead in _on_board(snapshot, everything=everything))
    return Board(unreadable_stores(snapshot), board_rows(snapshot, wanted))


def ended_since(station: StationParts, moment: float) -> set[str]:
    """Return the beads of the sessions that have ended since then."""
    return {bead for _, bead, _, _ in station.ledger.ended_sessions(moment)}


def by_state(snapshot: StationSnapshot, names: Collection[str]) -> dict[BeadState, list[tuple[str, Bead]]]:
    """Group the board's beads of the named substations by state, each with its substation.

    They are unsorted and have no reasons, which is quicker for a caller that shows only a few.
    """
    statuses = BeadStatuses(snapshot)
    groups = defaultdict(list)
    for name, bead in _on_board(snapshot, everything=False):
        if name in names:
            known = bead.id in snapshot.approvals or bead.id in snapshot.sessions
            # A shortcut for most of a long backlog: such a bead can only be unapproved.
            untouched = not known and bead.status == "open" and not bead.defer_until
            state = "unapproved" if untouched else statuses.of(snapshot.station.substations[name], bead).state
            groups[state].append((name, bead))
    return {state: groups[state] for state in BOARD_ORDER if state in groups}


def _on_board(snapshot: StationSnapshot, *, everything: bool) -> Iterator[tuple[str, Bead]]:
    recent = ended_since(snapshot.station, snapshot.now - RECENT_SECONDS)
    return (
        (name, bead)
        for name, graph in snapshot.graphs.items()
        if isinstance(graph, StoreSnapshot)
        for bead in graph.beads.values()
        if everything or not bead.closed or bead.id in recent or bead.id in snapshot.sessions
    )


def status(station: StationParts) -> StationStatus:
    return status_of(observe(station, time.time(), reading="approved"))


def status_of(snapshot: StationSnapshot) -> StationStatus:
    station = snapshot.station
    holder = running_station(station.home)
    known = {approval.bead: approval.substation for approval in snapshot.approvals.values()}
    known |= {session.bead: session.substation for session in snapshot.sessions.values()}
    ranked = _in_board_order(snapshot, ((name, bead) for bead, name in known.items()))
    ranked = [entry for entry in ranked if entry.status.state not in ("landed", "closed")]
    # Thousands may be queued or blocked. Of those without a session, only the first of each state is ever shown.
    first = {entry.status.state: entry for entry in reversed(ranked)}
    rows = [
        _row(snapshot, entry)
        for entry in ranked
        if entry.status.state not in ("queued", "blocked")
        or entry.id in snapshot.sessions
        or entry is first[entry.status.state]
    ]
    waiting = [row for row in rows if row.state in ("gated", "paused", "in_review", "unapproved")]
    ended = station.ledger.ended_sessions(snapshot.now - RECENT_SECONDS)
    disk = disk_hold(station, up=holder is not None)
    idle = IdleReason(disk.reason, disk.remedy, "disk") if disk else _why_idle(snapshot, rows, up=holder is not None)
    flakes_by_substation = (recent_flakes(station.home, name) for name in station.substations)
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
        why_idle=idle,
        counts=dict(Counter(entry.status.state for entry in ranked)),
        waiting_on_you=waiting,
        active=[row for row in rows if row.id in snapshot.sessions and row.state in ("running", "queued", "blocked")],
        holds=[*filter(None, [disk, snapshot.day_hold]), *snapshot.active_holds.values()],
        unreadable=unreadable_stores(snapshot),
        recently_landed=[bead for _, bead, result, _ in ended if result == "landed"],
        today=spent_today(station.ledger, snapshot.now),
        limits=station.limits,
        unapproved=unapproved(snapshot),
        flaky=[flakes for flakes in flakes_by_substation if len(flakes.beads) > 1],
    )


def board_rows(snapshot: StationSnapshot, beads: Iterable[tuple[str, str]]) -> list[BoardRow]:
    """Return a row for each pair of a substation's name and a bead's id, in the board's order."""
    return [_row(snapshot, entry) for entry in _in_board_order(snapshot, beads)]


def _row(snapshot: StationSnapshot, entry: _Entry) -> BoardRow:
    url = pull_request_url(snapshot.sessions.get(entry.id))
    fields = status_fields(entry.id, entry.status)
    return BoardRow(entry.id, entry.title, entry.substation, entry.priority, pull_request_url=url, **fields)


def _in_board_order(snapshot: StationSnapshot, beads: Iterable[tuple[str, str]]) -> list[_Entry]:
    statuses = BeadStatuses(snapshot)
    ranked = []
    for name, bead_id in beads:
        bead = snapshot.graphs[name].get(bead_id) if name in snapshot.graphs else None
        session = snapshot.sessions.get(bead_id)
        if bead:
            title, priority, rank = bead.title, bead.priority, urgency(bead)
            bead_status = statuses.of(snapshot.station.substations[name], bead)
        elif session and name in snapshot.station.substations:
            title, priority = session.order.title, session.priority
            rank = (session.priority, session.started_at, bead_id)
            bead_status = statuses.of_session(session)
        else:
            continue
        ranked.append(
            ((BOARD_ORDER.index(bead_status.state), rank), _Entry(bead_id, title, name, priority, bead_status))
        )
    return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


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


def _why_idle(snapshot: StationSnapshot, rows: list[BoardRow], *, up: bool) -> IdleReason | None:
    """Return why no bead is being worked on, or None if one is."""
    first = {row.state: row for row in reversed(rows)}
    if not up:
        return IdleReason(STATION_DOWN.text, START_REMEDY, STATION_DOWN.code)
    if "running" in first:
        return None
    if unreadable := unreadable_stores(snapshot):
        store = unreadable[0]
        return IdleReason(f"The store of {store.substation} did not answer. {store.reason}", store.remedy, "store")
    for state in ("queued", "gated", "paused", "in_review", "blocked", "unapproved"):
        if row := first.get(state):
            reason = f"{row.id} is {state.replace('_', ' ')}. {row.reason}"
            return IdleReason(reason, row.remedy, row.reason_code, row.id)
    remedy = "See what is ready with: grid bead ready\nThen: grid approve ID"
    return IdleReason("No approved bead is waiting.", remedy, "no_work")
