"""What became of each case, and the scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gridstation.evaluation.cases import Case, CaseFile
from gridstation.evaluation.projects import PreparedCase
from gridstation.evaluation.scratch_station import SCRIPTED, ScratchStation
from gridstation.ops.rounds import round_report
from gridstation.steps.call_totals import call_totals
from gridstation.steps.circuits import lane_of
from gridstation.steps.review.model import grades_of

_VERDICT_GATES = ("cap", "rejected", "not-ready", "offence", "author")
"""Any other gate says that something could not run, and nothing about the change."""


class CaseResult(Struct, frozen=True):
    file: str
    name: str
    language: str
    label: str
    kind: str
    mechanical: bool
    stopped: bool | None
    """None if it could not be judged."""
    reason: str
    stopped_by: list[str] = []
    """The check or the lanes."""
    asked: list[str] = []
    """The lanes that a model was asked in."""


class Score(Struct, frozen=True):
    name: str
    bad: int
    bad_stopped: int
    good: int
    good_stopped: int
    cost_usd: float | None = None
    """For a critic's lane, what its calls are known to have cost."""


class Scores(Struct, frozen=True):
    with_model: bool
    total: Score
    mechanical: Score
    """The bad cases that running or scanning could reveal."""
    by_kind: list[Score]
    by_language: list[Score]
    by_check: list[Score]
    by_lane: list[Score]
    """Each counts only the cases that reached it."""
    calls: int
    cost_usd: float
    unpriced_calls: int
    cases: list[CaseResult]


def scores(station: ScratchStation, left_out: Sequence[CaseResult]) -> Scores:
    results = [_result(station, bead, prepared) for bead, prepared in station.cases.items()]
    judged = [result for result in results if result.stopped is not None]
    ledger = station.grid.station.ledger
    paid = defaultdict(list)
    for session in filter(None, map(ledger.latest_session, station.cases)):
        for attempt in ledger.attempts(session.id):
            if attempt.model not in (None, "", SCRIPTED):
                paid[lane_of(session.circuit.steps[attempt.step])].append(attempt)
    totals = call_totals([attempt for attempts in paid.values() for attempt in attempts])
    checks = sorted({name for result in judged for name in result.stopped_by} - paid.keys())
    by_lane = []
    for lane, attempts in paid.items():
        spent = call_totals(attempts)
        score = _score_of(lane, [result for result in judged if lane in result.asked])
        by_lane.append(replace(score, cost_usd=None if spent.unpriced_calls == spent.calls else spent.cost_usd))
    return Scores(
        with_model=station.with_model,
        total=_score("all", judged),
        mechanical=_score("mechanical", [result for result in judged if result.mechanical and result.label == "bad"]),
        by_kind=_grouped(sorted(judged, key=lambda result: (result.label, result.kind)), lambda result: result.kind),
        by_language=_grouped(judged, lambda result: result.language or result.file),
        by_check=[_score_of(check, judged) for check in checks],
        by_lane=by_lane,
        calls=totals.calls,
        cost_usd=totals.cost_usd,
        unpriced_calls=totals.unpriced_calls,
        cases=[*results, *left_out],
    )


def unjudged(source: Path, file: CaseFile, case: Case, reason: str) -> CaseResult:
    return CaseResult(source.name, case.name, file.language, case.label, case.kind, case.mechanical, None, reason)


def _result(station: ScratchStation, bead: str, prepared: PreparedCase) -> CaseResult:
    report = round_report(station.grid, bead)
    result = unjudged(prepared.source, prepared.file, prepared.case, report.reason)
    ledger = station.grid.station.ledger
    session = ledger.latest_session(bead)
    if session is None:
        return result
    steps = session.circuit.steps
    called = (attempt for attempt in ledger.attempts(session.id) if attempt.model not in (None, "", SCRIPTED))
    result = replace(result, asked=list(dict.fromkeys(lane_of(steps[attempt.step]) for attempt in called)))
    if report.state in ("in_review", "landed"):
        return replace(result, stopped=False, reason="It passed.")
    setback = next((setback for setback in report.setbacks if setback.gate in (None, *_VERDICT_GATES)), None)
    if setback is None:
        return result
    lanes = [grade.lane for grade in grades_of(session) if not grade.passes]
    return replace(result, stopped=True, reason=setback.summary, stopped_by=lanes or [lane_of(steps[setback.step])])


def _grouped(results: Iterable[CaseResult], name_of: Callable[[CaseResult], str]) -> list[Score]:
    groups = defaultdict(list)
    for result in results:
        groups[name_of(result)].append(result)
    return [_score(name, group) for name, group in groups.items()]


def _score_of(judge: str, results: Sequence[CaseResult]) -> Score:
    """Return the score of one check or lane, which counts only what that one stopped."""
    return _score(judge, [replace(result, stopped=judge in result.stopped_by) for result in results])


def _score(name: str, results: Sequence[CaseResult]) -> Score:
    bad, good = ([bool(result.stopped) for result in results if result.label == label] for label in ("bad", "good"))
    return Score(name, len(bad), sum(bad), len(good), sum(good))
