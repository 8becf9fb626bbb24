"""The receipt of a change: what it is, and the evidence that it passed on."""

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from gridstation.base.text import cost, counted, duration
from gridstation.engine.records import Attempt
from gridstation.engine.session import Session
from gridstation.git.comparing import FileChange
from gridstation.steps.call_totals import call_totals
from gridstation.steps.checks.expectations import ExpectationChange, expectation_changes
from gridstation.steps.checks.hooks import HOOKS_VERDICT
from gridstation.steps.checks.objections import CheckWaiver, waivers
from gridstation.steps.checks.proof import PROOF, Proof
from gridstation.steps.checks.protected import allowed_paths
from gridstation.steps.checks.untested import UNTESTED, Untested
from gridstation.steps.facts import BUILT, CHANGE, Built
from gridstation.steps.orders import PLAN_TERM, plans_of
from gridstation.steps.plans.passed import LATEST_PASS, PASSED
from gridstation.steps.prose import criteria
from gridstation.steps.review.model import LaneGrade, grades_of
from gridstation.steps.spec.model import SPEC


class Receipt(Struct, frozen=True):
    summary: str
    files: list[FileChange]
    file_count: int
    acceptance_criteria: str
    plan: str
    passed_on: str
    proof: Proof | None
    protected: list[str]
    """The protected paths that a person let it change."""
    grades: list[LaneGrade]
    rounds: int
    models: list[str]
    calls: int
    cost_usd: float
    unpriced_calls: int
    seconds: float
    substations_plan: str = ""
    """The substation's plan, if it ran beside the bead's own."""
    excused: str = ""
    """Why the substation's plan did not have to pass."""
    flaky: bool = False
    hooks: str = ""
    ignored: str = ""
    """New files that the user's personal ignore rules kept out of it."""
    unresolved: str = ""
    """The conflicts that git could not mark, and that the builder left as they were."""
    changed_tests: list[ExpectationChange] = []
    untested: Untested = Untested()
    waivers: list[CheckWaiver] = []


def receipt(session: Session, attempts: list[Attempt]) -> Receipt | None:
    """Return the receipt, or None until the change has been delivered."""
    state = session.state
    delivered = state.paths_with("in_review") or (state.ending and state.ending.result == "landed")
    return receipt_so_far(session, attempts) if delivered and CHANGE.of(session) else None


def receipt_so_far(session: Session, attempts: list[Attempt]) -> Receipt:
    """Return the receipt of a session that has a change, whether or not that is delivered."""
    state = session.state
    change = CHANGE.of(session)
    assert change
    spec = SPEC.of(session)
    asked = "\n".join(found.text.strip() for found in criteria(session.order))
    latest = LATEST_PASS.of(session)
    plans = plans_of(session.order, latest.substations_plan if latest else session.order.terms[PLAN_TERM])
    return msgspec.convert(
        {
            **asdict(BUILT.of(session) or Built()),
            "acceptance_criteria": spec.sections["Acceptance"] if spec else asked,
            "plan": plans.first,
            "substations_plan": plans.substations if plans.own else "",
            "excused": latest.excused if latest else "",
            "flaky": bool(latest and latest.flaky),
            **(HOOKS_VERDICT.of(session) or {}),
            "passed_on": (PASSED.of(session) or {}).get(change.tree, ""),
            "proof": PROOF.of(session),
            "protected": allowed_paths(session),
            "grades": grades_of(session),
            "changed_tests": expectation_changes(session),
            "untested": UNTESTED.of(session) or Untested(),
            "waivers": waivers(session),
            "rounds": state.round,
            "models": _models_used(attempts),
            **asdict(call_totals(attempts)),
            "seconds": max(attempt.ended_at or 0 for attempt in attempts) - session.started_at,
        },
        Receipt,
    )


def _models_used(attempts: list[Attempt]) -> list[str]:
    models: list[str] = []
    for attempt in attempts:
        if attempt.model:
            reported = attempt.usage.models if attempt.usage else ()
            models += reported or [f"{attempt.model} (asked for)"]
    return list(dict.fromkeys(models))


def receipt_sections(receipt: Receipt) -> dict[str, str]:
    """Return the receipt in words, by heading. Empty sections are left out."""
    files = [
        f"{file.path}  {'binary' if file.added is None else f'+{file.added} -{file.removed}'}" for file in receipt.files
    ]
    if unlisted := receipt.file_count - len(files):
        files.append(f"and {counted(unlisted, 'more file')}")
    grades = [f"{grade.grade}  {grade.graded_by}: {grade.text}" for grade in receipt.grades]
    spent = cost(receipt.cost_usd, receipt.calls, receipt.unpriced_calls)
    effort = f"{counted(receipt.rounds, 'round')}, {counted(receipt.calls, 'call')}, {duration(receipt.seconds)}"
    plans = [receipt.plan, f"passed on {receipt.passed_on[:10]}"]
    if receipt.excused and not receipt.substations_plan:
        plans[1] = f"did not have to pass. {receipt.excused}"
    elif receipt.excused:
        plans += [receipt.substations_plan, f"is the substation's, and did not pass. {receipt.excused}"]
    elif receipt.substations_plan:
        plans.insert(1, receipt.substations_plan)
    sections = {
        "Changed tests": "\n".join(map(str, receipt.changed_tests)),
        "Change": receipt.summary,
        "Files": "\n".join(files),
        "Left out": receipt.ignored and f"By your personal ignore rules: {receipt.ignored}",
        "Left as is": receipt.unresolved and f"The builder was told, and changed nothing there:\n{receipt.unresolved}",
        "Acceptance": receipt.acceptance_criteria,
        "Plan": "\n".join(plans),
        "Flaky": "A plan failed, and then passed on the same tree." if receipt.flaky else "",
        "Hooks": receipt.hooks,
        "Proof": receipt.proof.text if receipt.proof else "",
        "Untested": receipt.untested.text,
        "Overruled": "\n".join(waiver.text for waiver in receipt.waivers),
        "Protected": "\n".join(f"{path}, allowed by a person" for path in receipt.protected),
        "Review": "\n".join(grades),
        "Models": ", ".join(receipt.models),
        "Effort": f"{effort}; cost {spent}",
    }
    return {heading: text for heading, text in sections.items() if text}
