"""The night on one screen."""

import time
from datetime import date, datetime, timedelta
from datetime import time as time_of_day

from msgspec import Struct

from gridstation.base.text import parse_duration
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import epoch
from gridstation.engine.snapshot import StationSnapshot, observe
from gridstation.ops.board import StationStatus, ended_since, status_of
from gridstation.ops.calls import Arguments, Caller, InvalidArguments
from gridstation.ops.cost import CostReport, cost_since
from gridstation.ops.morning.review import WaitingChange, waiting_changes
from gridstation.packs.grid import Grid
from gridstation.steps.backlog_edits import PROPOSED_BY


class Since(Arguments, frozen=True):
    since: str = ""
    """A duration such as 12h or 3d. The default is last night, which begins at noon yesterday."""

    def __post_init__(self) -> None:
        if self.since and _seconds(self.since) is None:
            raise InvalidArguments("`since` takes a duration such as 90m, 12h or 3d")


class NeedsYou(Struct, frozen=True):
    id: str
    """A bead, or empty for something that holds the whole station."""
    reason: str
    remedy: str


class NightReport(Struct, frozen=True):
    since: float
    needs_you: list[NeedsYou]
    in_review: list[str]
    landed: list[str]
    proposed: list[str]
    unfinished: dict[str, int]
    """How many approved beads are running, queued or blocked."""
    cost_usd: float
    """What the calls are known to have cost."""
    by_model: dict[str, float | None]
    by_bead: dict[str, float | None]
    titles: dict[str, str]
    changes: list[WaitingChange]
    cost: CostReport
    running: bool


def report(caller: Caller, arguments: Since) -> NightReport:
    now = time.time()
    since = now - (_seconds(arguments.since) or 0) if arguments.since else start_of_last_night(now)
    return report_since(caller.grid, max(since, 0))


def report_since(grid: Grid, since: float) -> NightReport:
    snapshot = observe(grid.station, time.time(), reading="unclosed", also=ended_since(grid.station, since))
    return night_report(grid, snapshot, status_of(snapshot), since)


def start_of_last_night(now: float) -> float:
    return datetime.combine(date.fromtimestamp(now) - timedelta(days=1), time_of_day(12)).timestamp()


def night_report(grid: Grid, snapshot: StationSnapshot, status: StationStatus, since: float) -> NightReport:
    """Report on what needs a person or waits now, and on what has landed, been proposed or been spent since then."""
    stores = [graph for graph in snapshot.graphs.values() if isinstance(graph, StoreSnapshot)]
    changes = waiting_changes(grid, snapshot)
    waiting = [change.id for change in changes]
    ledger = grid.station.ledger
    ended = dict.fromkeys(bead for _, bead, result, _ in ledger.ended_sessions(since) if result == "landed")
    landed = [bead for bead in ended if not ledger.dropped_at(bead)]  # Of a change that was reverted, only the revert.
    open_beads = (bead for store in stores for bead in store.beads.values() if bead.status == "open")
    proposed = [
        bead.id
        for bead in open_beads
        if bead.meta(PROPOSED_BY) and epoch(bead.created_at) >= int(since) and bead.id not in snapshot.approvals
    ]
    needs_you = _needs_you(snapshot, status, waiting)
    cost = cost_since(grid.station, since)
    named = [*(need.id for need in needs_you), *waiting, *landed, *proposed, *(line.name for line in cost.by_bead)]
    return NightReport(
        since=since,
        needs_you=needs_you,
        in_review=waiting,
        landed=landed,
        proposed=proposed,
        unfinished={
            state: count for state, count in status.counts.items() if state in ("running", "queued", "blocked")
        },
        cost_usd=cost.cost_usd or 0,
        by_model={line.name: line.cost_usd for line in cost.by_model},
        by_bead={line.name: line.cost_usd for line in cost.by_bead},
        titles={name: store.beads[name].title for name in named for store in stores if name in store.beads},
        changes=changes,
        cost=cost,
        running=status.running,
    )


def _needs_you(snapshot: StationSnapshot, status: StationStatus, waiting: list[str]) -> list[NeedsYou]:
    stuck = [row for row in status.active if snapshot.sessions[row.id].state.lifecycle_failure]
    rows = [*stuck, *(row for row in status.waiting_on_you if row.id not in waiting)]
    return [
        *(
            NeedsYou("", f"The store of {one.substation} did not answer. {one.reason}", one.remedy)
            for one in status.unreadable
        ),
        *(
            NeedsYou("", hold.reason, hold.remedy)
            for hold in status.holds
            if hold.needs_person or hold.kind == "budget"
        ),
        *(NeedsYou(row.id, row.reason, row.remedy) for row in rows),
    ]


def _seconds(text: str) -> float | None:
    hours = parse_duration(text.strip().lower().removesuffix("d") + "h") if text.strip().lower().endswith("d") else None
    return hours * 24 if hours else parse_duration(text)
