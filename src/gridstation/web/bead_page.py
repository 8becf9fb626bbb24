"""The data of a bead's page."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.beads.model import Bead
from gridstation.engine import admission
from gridstation.engine.circuit import StepGraph
from gridstation.engine.records import Attempt, Event, Gate
from gridstation.engine.session import Order, Session
from gridstation.ops.board import BoardRow
from gridstation.ops.filing.mount import MountReport, mount
from gridstation.ops.morning.review import WaitingChange, waiting_changes
from gridstation.ops.rounds import RoundReport, StepReport, readable_output, round_report
from gridstation.packs.grid import Grid
from gridstation.runtime.jobs import Runner
from gridstation.steps.review.model import LaneGrade, grades_of
from gridstation.web.failed_merges import FailedMerge, failed_merge
from gridstation.web.patch import Patch, patch_of
from gridstation.web.proposals import Proposal, proposal
from gridstation.web.request_view import RequestView
from gridstation.web.waiters import WaitingBead, waiters

OUTPUT_BYTES = 300_000
OUTPUT_LINES = 400
OUTPUT_CHARACTERS = 60_000
MOST_EVENTS = 400
_ROUTINE_EVENTS = ("claimed", "seated", "unseated", "released", "voiding", "escalate", "started", "suspending")
_STARTED_STATES = ("running", "gated", "in_review", "landed", "closed")


class JobOutput(NamedTuple):
    attempt: Attempt
    text: str
    cut: bool


class BeadPage(Struct, frozen=True):
    bead: Bead
    substation: str
    order: Order
    round: RoundReport
    is_approved: bool
    timeline: list[Event]
    gates: list[Gate]
    waiters: list[WaitingBead]
    blockers: list[BoardRow]
    proposal: Proposal | None
    mount_report: MountReport | None
    """For a bead that is idle, unless a gate or a review says why."""
    circuit: StepGraph | None = None
    session: Session | None = None
    steps: dict[str, StepReport] = {}
    attempts_with_output: list[Attempt] = []
    output: JobOutput | None = None
    grades: list[LaneGrade] = []
    patch: Patch | None = None
    failed_merge: FailedMerge | None = None
    waiting: dict[str, WaitingChange] = {}
    """All the changes that wait for a person, if this bead's is one of them."""


def bead_page(request_view: RequestView, bead_id: str, attempt_number: int | None) -> BeadPage:
    """Gather what the bead's page shows. `attempt_number` chooses whose output is shown."""
    station, ledger = request_view.station, request_view.station.ledger
    substation, bead = station.locate(bead_id)
    report = round_report(request_view.grid, bead.id)
    page = BeadPage(
        bead=bead,
        substation=substation.name,
        order=substation.order_for(bead),
        round=report,
        is_approved=not bead.closed and admission.is_approved(request_view.snapshot, substation, bead),
        timeline=[event for event in ledger.events_of(bead.id, MOST_EVENTS) if event.kind not in _ROUTINE_EVENTS],
        gates=[gate for gate in ledger.open_gates() if gate.bead == bead.id and report.state != "unapproved"],
        waiters=waiters(request_view, [bead.id]).get(bead.id, []),
        blockers=[] if bead.closed else _blockers(request_view, substation.name, bead),
        proposal=proposal(request_view, substation, bead) if report.state == "unapproved" else None,
        mount_report=None if report.state in _STARTED_STATES else mount(request_view.grid, bead.id),
    )
    session = ledger.session(report.session or "")
    if session is None:
        with suppress(GridError):  # If its circuit does not exist, its status says so.
            return page if bead.closed else replace(page, circuit=substation.circuit_for(page.order))
        return page
    attempts = ledger.attempts(session.id)
    attempts_with_output = [attempt for attempt in attempts if _has_output(station.runner, session, attempt)]
    # An address from an earlier session may name an attempt that this one has not had.
    requested = next((attempt for attempt in attempts if attempt.number == attempt_number), None)
    shown = requested or _default_attempt(session, attempts_with_output)
    waiting = waiting_changes(request_view.grid, request_view.snapshot) if report.state == "in_review" else []
    return replace(
        page,
        circuit=session.circuit,
        steps={step.path: step for step in report.steps},
        session=session,
        attempts_with_output=attempts_with_output,
        output=job_output(request_view.grid, session, shown) if shown else None,
        grades=grades_of(session),
        patch=patch_of(request_view.grid, session),
        failed_merge=failed_merge(ledger, session),
        waiting={change.id: change for change in waiting},
    )


def _blockers(request_view: RequestView, substation: str, bead: Bead) -> list[BoardRow]:
    readiness = request_view.snapshot.readiness.get(substation)
    return request_view.board_rows(readiness.blockers(bead)) if readiness else []


def _has_output(runner: Runner, session: Session, attempt: Attempt) -> bool:
    """Return whether the attempt has printed anything. A running agent counts even before it has."""
    at_work = attempt.model and not attempt.ended_at
    return bool(at_work) or next(runner.log(session.job_id(attempt.step, attempt.number)), None) is not None


def _default_attempt(session: Session, attempts_with_output: list[Attempt]) -> Attempt | None:
    """Choose whose output to show: a running attempt, else a gated one, else the last agent's, a frontier one first."""

    def rank(attempt: Attempt) -> tuple[int, ...]:
        gated = session.state.steps[attempt.step].status == "gated"
        return attempt.ended_at is None, gated, attempt.tier == "frontier", bool(attempt.model), attempt.number

    return max(attempts_with_output, key=rank, default=None)


def job_output(grid: Grid, session: Session, attempt: Attempt) -> JobOutput:
    """Return the end of what the attempt printed."""
    tail, end = b"", 0
    for offset, piece in grid.station.runner.log(session.job_id(attempt.step, attempt.number)):
        if offset != end:  # The log has a gap here.
            tail = b""
        tail = (tail + piece)[-OUTPUT_BYTES:]
        end = offset + len(piece)
    lines = tail.splitlines(keepends=True)
    # Half of an agent's JSON event cannot be put into words.
    if end > len(tail):
        lines = lines[1:]
    if lines and not attempt.ended_at and lines[-1].startswith(b"{") and not lines[-1].endswith(b"\n"):
        lines.pop()
    text = readable_output(grid, b"".join(lines[-OUTPUT_LINES:]))
    cut = end > len(tail) or len(lines) > OUTPUT_LINES or len(text) > OUTPUT_CHARACTERS
    return JobOutput(attempt, text[-OUTPUT_CHARACTERS:], cut)
