"""The data of the first page: what needs a person, then what waits, and then what the night did."""

from typing import NamedTuple

from gridstation.engine import admission
from gridstation.engine.records import Gate
from gridstation.engine.session import Session
from gridstation.ops.board import BoardRow, StationStatus, status_of
from gridstation.ops.morning.report import NightReport, night_report, start_of_last_night
from gridstation.ops.morning.review import WaitingChange
from gridstation.web.failed_merges import FailedMerge, failed_merge
from gridstation.web.patch import Patch, patch_of
from gridstation.web.proposals import Proposals, proposals
from gridstation.web.request_view import RequestView
from gridstation.web.waiters import WaitingBead, waiters

MOST_CARDS = 20
LONGEST_DIFF = 300
"""In changed lines. A longer one is read on its bead's page."""

Stack = list[WaitingChange]


class ReportPage(NamedTuple):
    status: StationStatus
    night: NightReport
    gates: list[tuple[Gate, str]]
    """Each with its bead's title."""
    merges: list[Stack]
    unmergeable: list[Stack]
    """The stacks in which no change can merge as it is."""
    patches: dict[str, Patch]
    failed_merges: dict[str, FailedMerge]
    stopped: list[BoardRow]
    """Paused, or stuck for a reason that no gate or hold tells."""
    proposals: Proposals
    waiters: dict[str, list[WaitingBead]]
    active: list[tuple[BoardRow, Session]]
    landed: list[BoardRow]
    not_merged: list[Session]
    """Those whose merge failed, and that have no new change waiting yet."""

    @property
    def waiting(self) -> dict[str, WaitingChange]:
        return {change.id: change for change in self.night.changes}

    @property
    def needs(self) -> dict[str, int]:
        """The number of things that need a person, by the id of their section on the page."""
        counts = {
            "unknown": len(self.status.unreadable),
            "held": sum(hold.needs_person for hold in self.status.holds),
            "gates": len(self.gates),
            "stopped": len(self.stopped),
            "merges": sum(not change.obstacle for stack in self.merges for change in stack),
            "unmergeable": sum(map(len, self.unmergeable)),
            "approvals": self.proposals.total,
        }
        return {name: count for name, count in counts.items() if count}


def report_page(request_view: RequestView) -> ReportPage:
    snapshot = request_view.snapshot
    status = status_of(snapshot)
    night = night_report(request_view.grid, snapshot, status, start_of_last_night(snapshot.now))
    live = (admission.live_session(snapshot, bead_id) for bead_id in snapshot.sessions)
    sessions = {session.bead: session for session in live if session}
    open_gates = request_view.station.ledger.open_gates()
    gates = [(gate, sessions[gate.bead].order.title) for gate in open_gates if gate.bead in sessions]
    lifecycle_failed = [row for row in status.active if row.id in sessions and sessions[row.id].state.lifecycle_failure]
    offered = proposals(request_view, status)
    stacks = _stacks(night.changes)
    short = [change.id for change in night.changes[:MOST_CARDS] if _changed_lines(change) <= LONGEST_DIFF]
    ledger = request_view.station.ledger
    failed = {bead: how for bead, session in sessions.items() if (how := failed_merge(ledger, session))}
    shown_ids = {*(gate.bead for gate, _ in gates), *night.in_review, *(offer.order.id for offer in offered.fit)}
    return ReportPage(
        status=status,
        night=night,
        gates=gates,
        merges=[stack for stack in stacks if not all(change.obstacle for change in stack)],
        unmergeable=[stack for stack in stacks if all(change.obstacle for change in stack)],
        patches={bead: patch for bead in short if (patch := patch_of(request_view.grid, sessions[bead]))},
        failed_merges=failed,
        stopped=[*lifecycle_failed, *(row for row in status.waiting_on_you if row.state == "paused")],
        proposals=offered,
        waiters=waiters(request_view, shown_ids),
        active=[(row, sessions[row.id]) for row in status.active if row.id in sessions and row not in lifecycle_failed],
        landed=request_view.board_rows(night.landed[::-1][:MOST_CARDS]),
        not_merged=[sessions[bead] for bead, how in failed.items() if how.sent_back and bead not in night.in_review],
    )


def _stacks(changes: list[WaitingChange]) -> list[Stack]:
    """Group the changes that are built on each other, and keep their order."""
    groups: list[set[str]] = []
    for change in changes:
        own = {change.id, *change.after}
        joined = [group for group in groups if group & own]
        groups = [group for group in groups if not group & own] + [own.union(*joined)]
    return [[change for change in changes if change.id in group] for group in groups]


def _changed_lines(change: WaitingChange) -> int:
    return sum((file.added or 0) + (file.removed or 0) for file in change.files)
