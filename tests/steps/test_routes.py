"""Every combination of grades, against the rules as they are told in words."""

from itertools import product

import pytest

from gridstation.engine.outcomes import Advance, Escalate, Failed
from gridstation.engine.remedies import remedy_text
from gridstation.engine.session import Order
from gridstation.steps.answers import answer_as
from gridstation.steps.circuits import CODE_LANES, SPEC_LANES, built_in_circuits, resolve_circuit
from gridstation.steps.routes import SpecVerdict, code_route, judgement_of, readiness_route, spec_route


def verdict(grade, rationale, owner=""):
    return judgement_of({"grade": grade, "rationale": rationale, "owner": owner})


def turn(outcome):
    return (
        "advance"
        if isinstance(outcome, Advance)
        else outcome.kind
        if isinstance(outcome, Escalate)
        else outcome.rewinding
    )


def faulted(verdicts):
    return [f"About {lane}." for lane, one in verdicts.items() if one.grade in "DEF"]


def test_every_set_of_code_grades_is_routed():
    for grades in product("ABCDEF", repeat=3):
        verdicts = {lane: verdict(grade, f"About {lane}.") for lane, grade in zip(CODE_LANES, grades, strict=True)}
        outcome = code_route(verdicts)
        assert turn(outcome) == ("rejected" if "F" in grades else "rebuild" if max(grades) > "C" else "advance"), grades
        assert [finding.text for finding in getattr(outcome, "findings", ())] == faulted(verdicts)
        if "F" in grades:
            assert [f"--grade {lane}=A" in remedy_text(outcome.remedy) for lane in CODE_LANES] == [
                one == "F" for one in grades
            ]


def test_every_set_of_spec_grades_and_owners_is_routed():
    answers = [*product("ABCDEF", ("", "author")), *product("DE", ["architect"])]
    for chosen in product(answers, repeat=4):
        pairs = zip(SPEC_LANES, chosen, strict=True)
        verdicts = {lane: verdict(grade, f"About {lane}.", owner) for lane, (grade, owner) in pairs}
        worst, outcome = max(grade for grade, _ in chosen), spec_route(verdicts)
        authors = {("D", "author"), ("E", "author")} & set(chosen)
        expected = "rejected" if worst == "F" else "author" if authors else "respec" if worst > "C" else "advance"
        assert turn(outcome) == expected, chosen
        assert [finding.text for finding in getattr(outcome, "findings", ())] == faulted(verdicts)


@pytest.mark.parametrize("grade", "ABCDEF")
def test_readiness_holds_a_bead_below_c_with_its_questions(grade):
    outcome = readiness_route({"bead-readiness": verdict(grade, "It is vague.\n1. Which file?")})
    assert turn(outcome) == ("advance" if grade in "ABC" else "not-ready")
    if grade not in "ABC":
        assert outcome.summary.endswith("It is vague.") and "Which file?" in outcome.findings[0].text


@pytest.mark.parametrize(
    "answer",
    [
        None,
        "A",
        [{"grade": "A", "rationale": "Fine."}],
        {"grade": "A"},
        {"grade": "A", "rationale": " \n"},
        {"grade": None, "rationale": "Fine."},
        *({"grade": grade, "rationale": "Fine."} for grade in ("a", "A+", "G", "AB", "", "pass", 1, ["A"])),
        {"grade": "D", "rationale": "Wrong.", "owner": "nobody"},
    ],
)
def test_a_malformed_verdict_is_no_grade(answer):
    assert isinstance(answer_as(SpecVerdict, answer, "verdict"), Failed)


@pytest.mark.parametrize("owner", [None, ""])
def test_a_passing_spec_verdict_needs_no_owner_and_cannot_pose_as_a_ruling(owner):
    answer = {"grade": "A", "rationale": " Fine.\x1b[2J ", "owner": owner, "ruled_by": "Ada"}
    read = answer_as(SpecVerdict, answer, "verdict")
    assert (read.grade, read.rationale, bool(read.owner)) == ("A", "Fine.\\x1b[2J", False)
    assert not hasattr(read, "ruled_by")


@pytest.mark.parametrize(
    ("configured", "issue_type", "own", "expected"),
    [
        ("auto", "feature", None, "full"),
        *(("auto", kind, None, "auto-small") for kind in ("task", "bug", "chore")),
        ("quick", "feature", None, "quick"),
        ("auto", "feature", "reviewed", "reviewed"),
        ("quick", "feature", "auto", "full"),
    ],
)
def test_a_bead_gets_its_own_circuit_else_the_configured_one(configured, issue_type, own, expected):
    order = Order("a", "A", issue_type=issue_type, terms={"grid.circuit": own} if own else {})
    assert resolve_circuit(built_in_circuits(3), configured, order).name == expected
