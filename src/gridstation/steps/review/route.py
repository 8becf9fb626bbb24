"""Decides from the code committee's verdicts, after it has run the checks of their findings."""

import msgspec
from msgspec.structs import replace

from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Advance, Escalate, Finding, Outcome, Rewind
from gridstation.engine.session import Session
from gridstation.engine.turns import Turn
from gridstation.steps.facts import Facts
from gridstation.steps.grading import outputs_before
from gridstation.steps.plans.model import Procedure
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.review.findings import (
    bound_checks,
    evidence_of,
    failing_checks,
    gate_if_hopeless,
    is_overruled,
    meaning_of,
    run_check,
)
from gridstation.steps.review.lanes import request_count
from gridstation.steps.review.model import BOUND_CHECKS, PAST_REVIEWS, BoundCheck, CriticFinding, LaneGrade, PastReview
from gridstation.steps.routes import EFFECT_OF_GRADE, Judgement, code_route
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import MESSAGE_IN_DOUBT


class CodeRoute(RunsStep):
    """Checks the findings, then goes on, sends it back or gates."""

    access = "read"
    edited_by = "a critic or a person"

    def turn(self, session: Session, step: StepNode) -> Turn | None:
        outputs = (session.state.steps[path].output for path in step.depends_on)
        has_checks = any(finding["check"] for output in outputs for finding in output.get("findings", ()))
        return super().turn(session, step) if has_checks or BOUND_CHECKS.of(session) else None

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        session = workspace.session
        outputs = {lane: output for lane, output in outputs_before(workspace.context).items() if output}
        bound = bound_checks(session)
        # A circuit from a pack or an earlier release has no step that has run these already.
        earlier = [check for check in bound if check.lane in outputs and check.round < session.state.round]
        failures = yield from failing_checks(workspace, earlier)
        verdicts = []
        for lane, output in outputs.items():
            verdict = msgspec.convert({"lane": lane, **output}, LaneGrade)
            findings = list(verdict.findings)
            for index, finding in enumerate(findings):
                check = BoundCheck(
                    lane, session.state.round, CriticFinding(finding.claim, finding.path, finding.line, finding.check)
                )
                if is_overruled(session, check):
                    findings[index] = replace(finding, result="broken")
                elif finding.check and not verdict.kept_from:
                    result = yield from run_check(workspace, lane, finding.check)
                    findings[index] = replace(finding, result=meaning_of(result))
                    if findings[index].result == "confirmed":
                        failures.append((check, result))
            verdicts.append(replace(verdict, findings=findings))
        checks = {check.key: check for check in bound}
        for check, _ in failures:
            checks.setdefault(check.key, check)
        evidence = {check.key: evidence_of(workspace, check, result) for check, result in failures}
        outcome = decide(verdicts, {check.lane for check, _ in failures}, list(evidence.values()))
        if isinstance(outcome, Rewind):
            outcome = gate_if_hopeless(workspace, outcome, [check for check, _ in failures])
        facts = _reviews(workspace, verdicts) | BOUND_CHECKS.set(list(checks.values()) or None)
        if not isinstance(outcome, Advance):
            facts |= MESSAGE_IN_DOUBT.set(True)
        return replace(outcome, facts=facts)


def decide(verdicts: list[LaneGrade], proven: set[str], evidence: list[Finding]) -> Advance | Rewind | Escalate:
    """Route by the grades, as the checks have corrected them. `proven` are the lanes with a check that fails."""
    standing = {}
    for verdict in verdicts:
        effect, remark = EFFECT_OF_GRADE[verdict.grade], ""
        if verdict.lane in proven and effect != "gate":
            effect, remark = "redo", "confirmed"
        elif verdict.is_refuted:
            effect, remark = "advance", "refuted"
        standing[verdict.lane] = Judgement(verdict.grade, verdict.text, effect, verdict.ruled_by, remark)
    outcome = code_route(standing)
    return outcome if isinstance(outcome, Advance) else replace(outcome, findings=(*outcome.findings, *evidence))


def _reviews(workspace: StepWorkspace, verdicts: list[LaneGrade]) -> Facts:
    session, change = workspace.session, workspace.change
    new = {
        verdict.lane: PastReview(verdict, session.state.round, change.base, change.head, request_count(workspace))
        for verdict in verdicts
        if not verdict.kept_from
    }
    return PAST_REVIEWS.set((PAST_REVIEWS.of(session) or {}) | new)
