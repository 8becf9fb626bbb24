"""What grades lead to, as pure functions over one table."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from gridstation.base.text import one_line
from gridstation.engine.outcomes import Advance, Escalate, Finding, Rewind
from gridstation.engine.remedies import Remedies, Remedy
from gridstation.steps.circuits import REBUILD, RESPEC

Grade = Literal["A", "B", "C", "D", "E", "F"]
GradeEffect = Literal["advance", "redo", "gate"]
EFFECT_OF_GRADE: dict[str, GradeEffect] = {
    "A": "advance",
    "B": "advance",
    "C": "advance",
    "D": "redo",
    "E": "redo",
    "F": "gate",
}
EDIT_REMEDY = "grid bead update {bead} --description '...' && grid approve {bead}"
EDIT_AT_CAP = f"Or change the bead, which starts it over: {EDIT_REMEDY}"


class Verdict(Struct, frozen=True):
    grade: Grade
    rationale: Annotated[str, Meta(pattern=r"\S")]


class SpecVerdict(Verdict, frozen=True):
    owner: Literal["architect", "author", ""] = ""
    """Who can fix a D or an E. Unless it is said to be the author, it is the architect."""


class Judgement(Struct, frozen=True):
    """A verdict as a route weighs it."""

    grade: Grade
    rationale: str
    effect: GradeEffect
    ruled_by: str | None = None
    remark: str = ""
    """Why its effect is not the grade's own."""
    owner: str = ""


def judgement_of(output: Mapping[str, Any]) -> Judgement:
    """Return a grader's output, or a person's ruling in its place, with the usual effect of its grade."""
    return msgspec.convert({**output, "effect": EFFECT_OF_GRADE[output["grade"]]}, Judgement)


def readiness_route(verdicts: Mapping[str, Judgement]) -> Advance | Escalate:
    """Advance, or gate on a D or worse. Only its author can fix a bead, so there is nothing to redo."""
    if not (failing := _failing(verdicts)):
        return Advance("It is ready to build.", clears_findings=True)
    first = next(iter(failing.values()))
    summary = f"It is not ready to build (grade {first.grade}). {one_line(first.rationale.splitlines()[0], 300)}"
    return Escalate("not-ready", summary, _ask_the_author(failing), _findings(failing))


def spec_route(verdicts: Mapping[str, Judgement]) -> Advance | Rewind | Escalate:
    """Route as a committee does, but gate for the bead's author if a critic says that the fault is theirs."""
    failing = _failing(verdicts)
    authors = [lane for lane in failing if verdicts[lane].owner == "author"]
    if authors and not any(verdict.effect == "gate" for verdict in failing.values()):
        summary = f"The spec cannot be mended without the bead's author: {_grades(failing)}."
        return Escalate("author", summary, _ask_the_author(authors), _findings(failing))
    return _committee_route(verdicts, RESPEC, "specified anew")


def code_route(verdicts: Mapping[str, Judgement]) -> Advance | Rewind | Escalate:
    return _committee_route(verdicts, REBUILD, "rebuilt")


def overrule_remedy(text: str, lanes: Iterable[str]) -> Remedy:
    """Return the remedy by which a person gives those lanes a grade of their own."""
    return Remedy(text, "resolve", {"grades": dict.fromkeys(lanes, "A")})


def _committee_route(verdicts: Mapping[str, Judgement], rewinding: str, redone: str) -> Advance | Rewind | Escalate:
    """Advance if all grades pass, gate on an F, and otherwise rewind."""
    if not (failing := _failing(verdicts)):
        return Advance(f"Passed: {_grades(verdicts) or 'no critic was needed'}.", clears_findings=True)
    if refusing := [lane for lane, verdict in failing.items() if verdict.effect == "gate"]:
        remedy = Remedy(f"Have it {redone}", "rework"), overrule_remedy("Or overrule the critic", refusing)
        summary = f"{_subject(failing, 'A critic')} says that a person must look: {_grades(failing)}."
        return Escalate("rejected", summary, remedy, _findings(failing))
    summary = f"{_subject(failing, 'The critics')} sent it back: {_grades(failing)}."
    at_cap = (overrule_remedy("Or overrule them", failing),)
    return Rewind(rewinding, summary, _findings(failing), at_cap)


def _ask_the_author(lanes: Iterable[str]) -> Remedies:
    return (
        f"Answer in the bead, which starts it over: {EDIT_REMEDY}",
        Remedy("Or answer in a note:", "rework"),
        overrule_remedy("Or overrule the grade:", lanes),
    )


def _failing(verdicts: Mapping[str, Judgement]) -> dict[str, Judgement]:
    return {lane: verdict for lane, verdict in verdicts.items() if verdict.effect != "advance"}


def _subject(verdicts: Mapping[str, Judgement], critics: str) -> str:
    return "A ruling" if all(verdict.ruled_by for verdict in verdicts.values()) else critics


def _grades(verdicts: Mapping[str, Judgement]) -> str:
    grades = []
    for lane, verdict in verdicts.items():
        remark = f"ruled by {verdict.ruled_by}" if verdict.ruled_by else verdict.remark
        grades.append(f"{lane} {verdict.grade}" + (f" ({remark})" if remark else ""))
    return ", ".join(grades)


def _findings(verdicts: Mapping[str, Judgement]) -> tuple[Finding, ...]:
    findings = []
    for lane, verdict in verdicts.items():
        source = f"{verdict.ruled_by}, a person who ruled on {lane}" if verdict.ruled_by else lane
        findings.append(Finding(f"{source} (grade {verdict.grade})", verdict.rationale))
    return tuple(findings)
