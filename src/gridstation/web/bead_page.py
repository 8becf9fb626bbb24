"""All that a bead's page shows."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.beads.model import Bead
from gridstation.engine.circuit import StepGraph
from gridstation.engine.records import Attempt, Event, Gate
from gridstation.engine.session import Order, Session
from gridstation.git.repository import Repository
from gridstation.ops.board import BoardRow
from gridstation.ops.filing.mount import MountReport, mount
from gridstation.ops.rounds import RoundReport, StepReport, narrated, round_report
from gridstation.packs.grid import Grid
from gridstation.runtime.jobs import Runner
from gridstation.steps.facts import CHANGE
from gridstation.steps.grading import lane_of
from gridstation.steps.receipt import LaneGrade
from gridstation.web.now_page import Proposal, WaitingBead, proposal, waiters
from gridstation.web.patch import Patch, parsed
from gridstation.web.request_view import RequestView

OUTPUT_BYTES = 300_000
OUTPUT_LINES = 400
OUTPUT_CHARACTERS = 60_000
MOST_EVENTS = 400
_UNTOLD = ("claimed", "seated", "unseated", "released", "voiding", "escalate", "started", "suspending")
_UNDER_WAY = ("running", "gated", "in_review", "landed", "closed")


class JobOutput(NamedTuple):
    attempt: Attempt
    text: str
    cut: bool


class BeadPage(Struct, frozen=True):
    bead: Bead
    substation: str
    order: Order
    round: RoundReport
    timeline: list[Event]
    gates: list[Gate]
    waiters: list[WaitingBead]
    blockers: list[BoardRow]
    proposal: Proposal | None
    mounting: MountReport | None
    """For a bead that is idle, unless a gate or a review says why."""
    circuit: StepGraph | None = None
    session: Session | None = None
    steps: dict[str, StepReport] = {}
    printing: list[Attempt] = []
    output: JobOutput | None = None
    grades: list[LaneGrade] = []
    patch: Patch | None = None


def bead_page(request_view: RequestView, bead_id: str, attempt: int | None) -> BeadPage:
    station, ledger = request_view.station, request_view.station.ledger
    substation, bead = station.locate(bead_id)
    report = round_report(request_view.grid, bead.id)
    told = BeadPage(
        bead=bead,
        substation=substation.name,
        order=substation.order_for(bead),
        round=report,
        timeline=[event for event in ledger.events_of(bead.id, MOST_EVENTS) if event.kind not in _UNTOLD],
        gates=[gate for gate in ledger.open_gates() if gate.bead == bead.id and report.state != "unapproved"],
        waiters=waiters(request_view, [bead.id]).get(bead.id, []),
        blockers=[] if bead.closed else _blockers(request_view, substation.name, bead),
        proposal=proposal(request_view, substation, bead) if report.state == "unapproved" else None,
        mounting=None if report.state in _UNDER_WAY else mount(request_view.grid, bead.id),
    )
    if (session := ledger.session(report.session or "")) is None:
        with suppress(GridError):  # Its standing tells of a circuit that does not exist.
            return told if bead.closed else replace(told, circuit=substation.circuit_for(told.order))
        return told
    attempts = ledger.attempts(session.id)
    printing = [one for one in attempts if _has_output(station.runner, session, one)]
    # An address from an earlier session may name an attempt that this one has not had.
    shown = next((one for one in attempts if one.number == attempt), None) or _most_telling(session, printing)
    change, steps = CHANGE.of(session), session.circuit.steps
    graded = [(path, step.output) for path, step in session.state.steps.items() if "grade" in step.output]
    repository = request_view.grid.projects[substation.name].repository
    return replace(
        told,
        circuit=session.circuit,
        steps={step.path: step for step in report.steps},
        session=session,
        printing=printing,
        output=output(request_view.grid, session, shown) if shown else None,
        grades=[msgspec.convert({"lane": lane_of(steps[path]), **output}, LaneGrade) for path, output in graded],
        patch=_patch(repository, change.base, change.head) if change and not change.is_empty else None,
    )


def _blockers(request_view: RequestView, substation: str, bead: Bead) -> list[BoardRow]:
    readiness = request_view.snapshot.readiness.get(substation)
    return request_view.board_rows(readiness.blockers(bead)) if readiness else []


def _has_output(runner: Runner, session: Session, attempt: Attempt) -> bool:
    """An agent at work counts before its first word."""
    at_work = attempt.model and not attempt.ended_at
    return bool(at_work) or next(runner.log(session.job_id(attempt.step, attempt.number)), None) is not None


def _most_telling(session: Session, printing: list[Attempt]) -> Attempt | None:
    """What runs, else what is gated, else the last word of an agent, a frontier one first."""

    def rank(one: Attempt) -> tuple[int, ...]:
        gated = session.state.steps[one.step].status == "gated"
        return one.ended_at is None, gated, one.tier == "frontier", bool(one.model), one.number

    return max(printing, key=rank, default=None)


def output(grid: Grid, session: Session, attempt: Attempt) -> JobOutput:
    """The end of what it printed."""
    tail, end = b"", 0
    for offset, piece in grid.station.runner.log(session.job_id(attempt.step, attempt.number)):
        tail, end = ((tail if offset == end else b"") + piece)[-OUTPUT_BYTES:], offset + len(piece)
    lines = tail.splitlines(keepends=True)
    # Half of an agent's JSON event cannot be put into words.
    if end > len(tail):
        lines = lines[1:]
    if lines and not attempt.ended_at and lines[-1].startswith(b"{") and not lines[-1].endswith(b"\n"):
        lines.pop()
    text = narrated(grid, b"".join(lines[-OUTPUT_LINES:]))
    cut = end > len(tail) or len(lines) > OUTPUT_LINES or len(text) > OUTPUT_CHARACTERS
    return JobOutput(attempt, text[-OUTPUT_CHARACTERS:], cut)


def _patch(repository: Repository, base: str, head: str) -> Patch:
    try:
        return _read_patch(repository, base, head)
    except GridError as error:
        return Patch(base, head, [], trouble=error.problem)


@lru_cache(maxsize=16)
def _read_patch(repository: Repository, base: str, head: str) -> Patch:
    return parsed(base, head, repository.diff(base, head, "--no-renames"), repository.changed_files(base, head))
