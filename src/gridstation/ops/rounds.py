"""The progress and the output of one bead's session: `bead round` and `logs`."""

import time
from collections.abc import Iterator

from msgspec import Struct

from gridstation.agents.harness import messages
from gridstation.base.errors import GridError, nearest
from gridstation.base.text import program_output
from gridstation.engine.bead_status import BeadState, BeadStatuses
from gridstation.engine.outcomes import Again, Escalate, Finding, Rewind
from gridstation.engine.planner import needs_slot
from gridstation.engine.records import Attempt, Event
from gridstation.engine.remedies import Remedy
from gridstation.engine.session import Session
from gridstation.engine.snapshot import observe
from gridstation.engine.station import StationParts
from gridstation.git.worktree import Worktree
from gridstation.ops.board import status_fields
from gridstation.packs.grid import Grid
from gridstation.runtime.logs import LogReader
from gridstation.steps.call_totals import call_totals
from gridstation.steps.checks.proof import PROOF, Proof
from gridstation.steps.checks.untested import UNTESTED, Untested, UntestedPart
from gridstation.steps.discovery.model import DOSSIER, Dossier
from gridstation.steps.plans.passed import LATEST_PASS
from gridstation.steps.pulls.url import pull_request_url
from gridstation.steps.receipt import Receipt, receipt
from gridstation.steps.spec.model import DRAFT, SPEC, Spec

FOLLOW_SECONDS = 0.2
_HISTORY_KINDS = (
    "rewind",
    "gate",
    "resolve",
    "answer",
    "rework",
    "rearm",
    "merge",
    "paused",
    "resume",
    "failed",
    "wait",
    "void",
    "stuck",
)


class StepReport(Struct, frozen=True):
    path: str
    state: str
    attempts: int
    summary: str
    started_at: float | None
    ended_at: float | None
    model_asked: str | None
    models: tuple[str, ...]
    cost_usd: float | None
    """Of all its tries. None if none of them reported a cost, or if one was lost while it spent."""
    job: str | None
    where: str | None = None
    """The machine whose slot it leased."""
    tries: int = 0
    """Like `attempts`, but the several jobs of one try count as one."""
    skipped: bool = False
    """It is done without having run."""

    @property
    def shown_state(self) -> str:
        return "skipped" if self.skipped else self.state


class Setback(Struct, frozen=True):
    """An occasion on which a step sent the work back, or held it for a person at a gate of the kind `gate`."""

    round: int
    step: str
    gate: str | None
    summary: str
    findings: tuple[Finding, ...]


class RoundReport(Struct, frozen=True):
    id: str
    title: str
    state: BeadState
    reason: str
    remedy: str
    until: float | None
    needs_person: bool
    session: str | None = None
    circuit: str | None = None
    worktree: str | None = None
    pull_request_url: str | None = None
    round: int = 0
    calls: int = 0
    cost_usd: float = 0
    unpriced_calls: int = 0
    steps: list[StepReport] = []
    result: dict[str, str] = {}
    history: list[Event] = []
    """What sent it back, stopped it or moved it on."""
    setbacks: list[Setback] = []
    dossier: Dossier | None = None
    spec: Spec | None = None
    proof: Proof | None = None
    receipt: Receipt | None = None
    flaky: bool = False
    untested: list[UntestedPart] = []
    reason_code: str = ""
    remedies: tuple[Remedy, ...] = ()


def round_report(grid: Grid, bead_id: str) -> RoundReport:
    """Return the bead's status, and what its latest session has done so far."""
    station = grid.station
    substation, bead = station.locate(bead_id)
    status = status_fields(bead.id, BeadStatuses(observe(station, time.time())).of(substation, bead))
    session = station.ledger.latest_session(bead.id)
    if session is None:
        return RoundReport(bead.id, bead.title, **status)
    attempts = station.ledger.attempts(session.id)
    steps = [_step_report(station, session, path, attempts) for path in session.circuit.steps]
    totals = call_totals(attempts)
    worktree = Worktree(grid.projects[substation.name].repository, station.work_folder / session.id, bead.id).path
    latest_pass = LATEST_PASS.of(session)
    return RoundReport(
        bead.id,
        bead.title,
        **status,
        session=session.id,
        circuit=session.circuit.name,
        worktree=str(worktree) if worktree.is_dir() else None,
        pull_request_url=pull_request_url(session),
        round=session.state.round,
        calls=totals.calls,
        cost_usd=round(totals.cost_usd, 8),
        unpriced_calls=totals.unpriced_calls,
        steps=steps,
        result={f"grid.result.{step.path}.model": ",".join(step.models) for step in steps if step.models},
        history=[event for event in station.ledger.events(session=session.id) if event.kind in _HISTORY_KINDS],
        setbacks=list(_setbacks(attempts)),
        dossier=DOSSIER.of(session),
        spec=SPEC.of(session) or DRAFT.of(session),
        proof=PROOF.of(session),
        receipt=receipt(session, attempts),
        flaky=bool(latest_pass and latest_pass.flaky),
        untested=(UNTESTED.of(session) or Untested()).parts,
    )


def _setbacks(attempts: list[Attempt]) -> Iterator[Setback]:
    for attempt in attempts:
        outcome = attempt.outcome
        if isinstance(outcome, Rewind | Escalate):
            gate = outcome.kind if isinstance(outcome, Escalate) else None
            yield Setback(attempt.round, attempt.step, gate, outcome.summary, outcome.findings)


def _machine_of(station: StationParts, session: Session, attempt: Attempt) -> str | None:
    """Return the machine whose slot the attempt leased, if it leased one."""
    place = station.runner.place(session.job_id(attempt.step, attempt.number))
    return place.holder if place and place.holder else None


def _step_report(station: StationParts, session: Session, path: str, attempts: list[Attempt]) -> StepReport:
    step = session.state.steps[path]
    own = [attempt for attempt in attempts if attempt.step == path]
    summary = step.hold.reason if step.hold else step.summary
    latest = own[-1] if own and step.status != "pending" else None
    costs = [attempt.usage.cost_usd for attempt in own if attempt.usage and attempt.usage.cost_usd is not None]
    try_starts = [
        attempt for before, attempt in zip([None, *own], own, strict=False) if not _try_continues_after(before)
    ]
    is_partial = any(attempt.usage and attempt.usage.at_least_usd is not None for attempt in own)
    return StepReport(
        path=path,
        state=step.status,
        attempts=step.attempts,
        summary="" if step.status == "running" else summary,
        started_at=try_starts[-1].started_at if latest else None,
        ended_at=latest.ended_at if latest else None,
        model_asked=next((attempt.model for attempt in reversed(own) if attempt.model), None),
        models=tuple(dict.fromkeys(model for attempt in own if attempt.usage for model in attempt.usage.models)),
        cost_usd=round(sum(costs), 8) if costs and not is_partial else None,
        job=session.job_id(path) if latest else None,
        where=_machine_of(station, session, latest) if latest else None,
        tries=len(try_starts),
        skipped=step.skipped,
    )


def _try_continues_after(attempt: Attempt | None) -> bool:
    """Return whether the next attempt belongs to the same try: this one called no agent, and answered `Again`."""
    return bool(attempt and isinstance(attempt.outcome, Again) and not attempt.model)


class LogPiece(Struct, frozen=True):
    attempt: Attempt
    text: str
    where: str | None


def logs(grid: Grid, name: str, *, step: str | None, raw: bool, follow: bool) -> Iterator[LogPiece]:
    """Yield the output of each job of a session, or of a bead's latest session.

    With `follow`, go on for as long as the session has steps to run.
    """
    station = grid.station
    session = station.ledger.session(name) or station.ledger.latest_session(name)
    if session is None:
        bead = station.locate(name)[1]
        raise GridError(f"{bead.id} has not started, so it has no logs.", f"See why with: grid bead round {bead.id}")
    if step and step not in session.circuit.steps:
        raise GridError(f'{session.bead} has no step named "{step}".', nearest(step, session.circuit.steps))
    readers: dict[int, LogReader] = {}
    ended: set[int] = set()
    while True:
        state = (station.ledger.session(session.id) or session).state
        following = follow and needs_slot(session.circuit, state)
        for attempt in station.ledger.attempts(session.id):
            if step in (None, attempt.step) and attempt.number not in ended:
                job_id = session.job_id(attempt.step, attempt.number)
                reader = readers.setdefault(attempt.number, LogReader(station.runner, job_id))
                for lines in reader.blocks(final=bool(attempt.ended_at) or not following):
                    yield LogPiece(
                        attempt,
                        program_output(lines) if raw else readable_output(grid, lines),
                        _machine_of(station, session, attempt),
                    )
                if attempt.ended_at:
                    ended.add(attempt.number)
        if not following:
            return
        time.sleep(FOLLOW_SECONDS)


def readable_output(grid: Grid, lines: bytes) -> str:
    """Return output for a person to read, in which an agent's JSON events become what it said and did."""
    pieces = []
    for line in lines.splitlines(keepends=True):
        narrations = (
            harness.narrate(message)
            for message in messages(line.rstrip())
            for harness in grid.agents.harnesses.values()
        )
        narration = next((text for text in narrations if text is not None), None)
        if narration is None:
            pieces.append(line)
        elif narration:
            pieces.append(f"{narration}\n".encode(errors="replace"))
    return program_output(b"".join(pieces))
