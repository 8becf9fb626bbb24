"""What critics say, and what a session remembers of it, as values."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct, field

from gridstation.engine.session import Session
from gridstation.steps.circuits import lane_of
from gridstation.steps.facts import Fact
from gridstation.steps.routes import EFFECT_OF_GRADE, Grade, Verdict

CheckResult = Literal["confirmed", "refuted", "broken", ""]


class CriticFinding(Struct, frozen=True):
    """One fault that a critic sees."""

    claim: str
    path: str = ""
    line: int = 0
    check: str = ""
    """Shell code that exits 0 on a right change, and so fails on this one if the claim is true."""

    @property
    def text(self) -> str:
        place = f"{self.path}:{self.line}" if self.path and self.line else self.path
        return f"{place}: {self.claim}" if place else self.claim


class CodeVerdict(Verdict, frozen=True):
    findings: list[CriticFinding] = field(default_factory=list)


class CheckedFinding(CriticFinding, frozen=True):
    result: CheckResult = ""
    """Empty if it has no check."""


class LaneGrade(Struct, frozen=True):
    """A lane's verdict as it stands: a critic's, or a person's ruling in its place."""

    lane: str
    grade: Grade
    rationale: str
    ruled_by: str | None = None
    findings: list[CheckedFinding] = []
    kept_from: int | None = None
    """The round that it was given in, if the lane has not been asked again since."""

    @property
    def graded_by(self) -> str:
        ruled = f", ruled by {self.ruled_by}" if self.ruled_by else ""
        return self.lane + ruled + (f", in round {self.kept_from}" if self.kept_from else "")

    @property
    def is_refuted(self) -> bool:
        """Whether it would send the change back, and the station has disproved everything that it found."""
        results = {finding.result for finding in self.findings}
        return EFFECT_OF_GRADE[self.grade] == "redo" and results == {"refuted"}

    @property
    def passes(self) -> bool:
        is_confirmed = any(finding.result == "confirmed" for finding in self.findings)
        return self.is_refuted or (EFFECT_OF_GRADE[self.grade] == "advance" and not is_confirmed)

    @property
    def text(self) -> str:
        """The rationale, then each finding with what its check showed."""
        marks = {"confirmed": "Confirmed", "refuted": "Refuted by its own check", "broken": "Its check is broken"}
        findings = (f"{marks.get(finding.result, 'Not checked')}: {finding.text}" for finding in self.findings)
        return "\n".join([self.rationale, *findings])


class PastReview(Struct, frozen=True):
    """The last verdict of a lane, and what it was about."""

    verdict: LaneGrade
    round: int
    base: str
    head: str
    requests: int
    """How many notes and reviewers' requests there were."""


class BoundCheck(Struct, frozen=True):
    """A confirmed finding. Every later round has to pass its check."""

    lane: str
    round: int
    finding: CriticFinding
    passed_on: str = ""
    """The tree that it last passed on."""

    @property
    def key(self) -> str:
        return f"finding {hashlib.sha256(self.finding.check.encode()).hexdigest()[:12]}"


PAST_REVIEWS = Fact("reviews", dict[str, PastReview])
BOUND_CHECKS = Fact("bound_checks", list[BoundCheck])


def grades_of(session: Session) -> list[LaneGrade]:
    """Return this round's grades, each with what the checks of its findings showed, once they have run."""
    checked = {
        lane: past for lane, past in (PAST_REVIEWS.of(session) or {}).items() if past.round == session.state.round
    }
    grades = []
    for path, step in session.state.steps.items():
        if "grade" in step.output:
            grade = msgspec.convert({"lane": lane_of(session.circuit.steps[path]), **step.output}, LaneGrade)
            past = checked.get(grade.lane)
            grades.append(past.verdict if past and past.verdict.rationale == grade.rationale else grade)
    return grades


def rulings_on_lanes(session: Session) -> list[LaneGrade]:
    """Return the grades that people have given in the place of critics and lenses, in any round."""
    return [
        msgspec.convert(
            {**ruled.ruling, "lane": lane_of(session.circuit.steps[ruled.step]), "kept_from": ruled.round}, LaneGrade
        )
        for ruled in session.state.rulings
        if "grade" in ruled.ruling
    ]
