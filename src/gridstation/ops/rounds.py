"""One bead's story: `bead round` and `logs`."""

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
from gridstation.steps.checks.proof import PROOF, Proof
from gridstation.steps.discovery.model import DOSSIER, Dossier
from gridstation.steps.plans.passed import LATEST_PASS
from gridstation.steps.pulls.model import pull_request_url
from gridstation.steps.receipt import Receipt, receipt
from gridstation.steps.spec.model import DRAFT, SPEC, Spec

FOLLOW_SECONDS = 0.2
_TOLD = (
    "rewind",
    "gate",
    "resolve",
    "answer",
    "rework",
    "rearm",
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
    """Its attempts, where the several jobs of one try count as one."""
    skipped: bool = False
    """It is done without having run."""

    @property
    def shown_state(self) -> str:
        return "skipped" if self.skipped else self.state


class Setback(Struct, frozen=True):
    """A step sent the work back, or held it for a person at a `gate` of that kind."""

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
    reason_code: str = ""
    remedies: tuple[Remedy, ...] = ()


def round_report(grid: Grid, bead_id: str) -> RoundReport:
    station = grid.station
    substation, bead = station.locate(bead_id)
    now = BeadStatuses(observe(station, time.time())).of(substation, bead)
    status = status_fields(bead.id, now)
    if (session := station.ledger.latest_session(bead.id)) is None:
        return RoundReport(bead.id, bead.title, **status)
    attempts = station.ledger.attempts(session.id)
    steps = [_step_report(station, session, path, attempts) for path in session.circuit.steps]
    calls = [attempt for attempt in attempts if attempt.model]
    costs = [call.usage.cost_usd for call in calls if call.usage and call.usage.cost_usd is not None]
    worktree = Worktree(grid.projects[substation.name].repository, station.work_folder / session.id, bead.id).path
    return RoundReport(
        bead.id,
        bead.title,
        **status,
        session=session.id,
        circuit=session.circuit.name,
        worktree=str(worktree) if worktree.is_dir() else None,
        pull_request_url=pull_request_url(session),
        round=session.state.round,
        calls=len(calls),
        cost_usd=round(sum(call.usage.known_usd or 0 for call in calls if call.usage), 8),
        unpriced_calls=len(calls) - len(costs),
        steps=steps,
        result={f"grid.result.{step.path}.model": ",".join(step.models) for step in steps if step.models},
        history=[event for event in station.ledger.events(session=session.id) if event.kind in _TOLD],
        setbacks=[
            Setback(one.round, one.step, getattr(outcome, "kind", None), outcome.summary, outcome.findings)
            for one in attempts
            if isinstance(outcome := one.outcome, Rewind | Escalate)
        ],
        dossier=DOSSIER.of(session),
        spec=SPEC.of(session) or DRAFT.of(session),
        proof=PROOF.of(session),
        receipt=receipt(session, attempts),
        flaky=bool((latest := LATEST_PASS.of(session)) and latest.flaky),
    )


def where(station: StationParts, session: Session, attempt: Attempt) -> str | None:
    place = station.runner.place(session.job_id(attempt.step, attempt.number))
    return place.holder if place and place.holder else None


def _step_report(station: StationParts, session: Session, path: str, attempts: list[Attempt]) -> StepReport:
    step, own = session.state.steps[path], [attempt for attempt in attempts if attempt.step == path]
    latest = own[-1] if own and step.status != "pending" else None
    costs = [one.usage.cost_usd for one in own if one.usage and one.usage.cost_usd is not None]
    firsts = [one for before, one in zip([None, *own], own, strict=False) if not _goes_on(before)]
    is_partial = any(one.usage and one.usage.at_least_usd is not None for one in own)
    return StepReport(
        path=path,
        state=step.status,
        attempts=step.attempts,
        summary="" if step.status == "running" else step.hold.reason if step.hold else step.summary,
        started_at=firsts[-1].started_at if latest else None,
        ended_at=latest.ended_at if latest else None,
        model_asked=next((attempt.model for attempt in reversed(own) if attempt.model), None),
        models=tuple(dict.fromkeys(model for attempt in own if attempt.usage for model in attempt.usage.models)),
        cost_usd=round(sum(costs), 8) if costs and not is_partial else None,
        job=session.job_id(path) if latest else None,
        where=where(station, session, latest) if latest else None,
        tries=len(firsts),
        skipped=step.skipped,
    )


def _goes_on(attempt: Attempt | None) -> bool:
    return bool(attempt and isinstance(attempt.outcome, Again) and not attempt.model)


class LogPiece(Struct, frozen=True):
    attempt: Attempt
    text: str
    where: str | None


def logs(grid: Grid, name: str, *, step: str | None, raw: bool, follow: bool) -> Iterator[LogPiece]:
    """The output of each job of a session, or of a bead's latest one. It can `follow` while the session moves."""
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
                        program_output(lines) if raw else narrated(grid, lines),
                        where(station, session, attempt),
                    )
                if attempt.ended_at:
                    ended.add(attempt.number)
        if not following:
            return
        time.sleep(FOLLOW_SECONDS)


def narrated(grid: Grid, lines: bytes) -> str:
    """Output for a person to read: an agent's JSON events become what it said and did."""
    told = []
    for line in lines.splitlines(keepends=True):
        tellings = (
            harness.narrate(message)
            for message in messages(line.rstrip())
            for harness in grid.agents.harnesses.values()
        )
        telling = next((text for text in tellings if text is not None), None)
        told.append(line if telling is None else (telling and telling + "\n").encode(errors="replace"))
    return program_output(b"".join(told))
