"""What grades lead to, as pure functions over one table."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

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

    @property
    def turn(self) -> GradeEffect:
        return EFFECT_OF_GRADE[self.grade]


class SpecVerdict(Verdict, frozen=True):
    owner: Literal["architect", "author", ""] = ""
    """Who can mend a D or an E. Unless it is said to be the author, it is the architect."""


def readiness_route(verdicts: Mapping[str, Verdict]) -> Advance | Escalate:
    """Only its author can mend a bead, so there is nothing to redo."""
    if not (faulted := _faulted(verdicts)):
        return Advance("It is ready to build.", clears_findings=True)
    first = next(iter(faulted.values()))
    summary = f"It is not ready to build (grade {first.grade}). {one_line(first.rationale.splitlines()[0], 300)}"
    return Escalate("not-ready", summary, _ask_the_author(faulted), _findings(faulted))


def spec_route(verdicts: Mapping[str, SpecVerdict]) -> Advance | Rewind | Escalate:
    faulted = _faulted(verdicts)
    authors = [lane for lane in faulted if verdicts[lane].owner == "author"]
    if authors and not any(verdict.turn == "gate" for verdict in faulted.values()):
        summary = f"The spec cannot be mended without the bead's author: {_grades(faulted)}."
        return Escalate("author", summary, _ask_the_author(authors), _findings(faulted))
    return _committee_route(verdicts, RESPEC, "specified anew")


def code_route(verdicts: Mapping[str, Verdict]) -> Advance | Rewind | Escalate:
    return _committee_route(verdicts, REBUILD, "rebuilt")


def overruling(text: str, lanes: Iterable[str]) -> Remedy:
    """Return the remedy by which a person gives those lanes a grade of their own."""
    return Remedy(text, "resolve", {"grades": dict.fromkeys(lanes, "A")})


def _committee_route(verdicts: Mapping[str, Verdict], rewinding: str, redone: str) -> Advance | Rewind | Escalate:
    if not (faulted := _faulted(verdicts)):
        return Advance(f"Passed: {_grades(verdicts) or 'no critic was needed'}.", clears_findings=True)
    if refusing := [lane for lane, verdict in faulted.items() if verdict.turn == "gate"]:
        remedy = Remedy(f"Have it {redone}", "rework"), overruling("Or overrule the critic", refusing)
        summary = f"A critic says that a person must look: {_grades(faulted)}."
        return Escalate("rejected", summary, remedy, _findings(faulted))
    summary = f"The critics sent it back: {_grades(faulted)}."
    at_cap = (overruling("Or overrule them", faulted),)
    return Rewind(rewinding, summary, _findings(faulted), at_cap)


def _ask_the_author(lanes: Iterable[str]) -> Remedies:
    return (
        f"Answer in the bead, which starts it over: {EDIT_REMEDY}",
        Remedy("Or answer in a note:", "rework"),
        overruling("Or overrule the grade:", lanes),
    )


def _faulted(verdicts: Mapping[str, Verdict]) -> dict[str, Verdict]:
    return {lane: verdict for lane, verdict in verdicts.items() if verdict.turn != "advance"}


def _grades(verdicts: Mapping[str, Verdict]) -> str:
    return ", ".join(f"{lane} {verdict.grade}" for lane, verdict in verdicts.items())


def _findings(verdicts: Mapping[str, Verdict]) -> tuple[Finding, ...]:
    return tuple(Finding(f"{lane} (grade {verdict.grade})", verdict.rationale) for lane, verdict in verdicts.items())
