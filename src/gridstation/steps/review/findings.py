"""Runs the checks that critics give with their findings, and holds later rounds to those that were confirmed."""

import re

from msgspec.structs import replace

from gridstation.base.text import counted
from gridstation.engine.outcomes import Advance, Escalate, Finding, Outcome, Rewind
from gridstation.engine.remedies import Remedy
from gridstation.engine.session import Session
from gridstation.steps.checks.objections import CheckObjection, send_back, standing
from gridstation.steps.facts import CHANGE
from gridstation.steps.plans.model import Procedure, ScriptResult, ScriptRun, with_second_try
from gridstation.steps.plans.passed import PASSED
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.review.model import BOUND_CHECKS, BoundCheck, CheckResult, rulings_on_lanes
from gridstation.steps.step_workspace import StepWorkspace

OUTPUT_CHARACTERS = 3000
MOST_BOUND = 24
"""The latest ones. One that passes may take two jobs, and a step has at most `MOST_REPEATS`."""
_ENOUGH_FAILURES = 3
MOST_TRIES = 2
"""The rebuilds that a builder gets for one finding. After those, the check may be what is wrong."""
_CANNOT_START = (126, 127)
_DOES_NOT_PARSE = re.compile(
    r"plan\.sh: (?:line )?\d+: (?:[Ss]yntax error|unexpected EOF|\S+: (?:command )?not found)"
    r"|File \"<(?:string|stdin)>\", line \d+.*\n(?:(?!\s*File )[ \t].*\n)*(?:Syntax|Indentation|Name)Error"
    r"|(?:\[eval\d*\]|\[stdin\]):\d+\n(?:.*\n){1,5}(?:Syntax|Reference)Error"
)
_ADVICE = (
    "A critic found this in an earlier round, and the station confirmed it. The change cannot land until the check "
    "exits 0. If the check itself is wrong, say so in a question."
)


class ConfirmedFindings(RunsStep):
    """Runs the checks of earlier rounds' confirmed findings."""

    access = "none"
    reads = (CHANGE, PASSED)

    def skip(self, workspace: StepWorkspace) -> str | None:
        return None if bound_checks(workspace.session) else "No finding has been confirmed."

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        checks = bound_checks(workspace.session)
        failures = yield from failing_checks(workspace, checks)
        if failures:
            return _send_back_or_gate(workspace, failures)
        passed = [replace(check, passed_on=workspace.change.tree) for check in checks]
        return Advance(
            f"It passes the checks of {counted(len(checks), 'earlier finding')}.", facts=BOUND_CHECKS.set(passed)
        )


def bound_checks(session: Session) -> list[BoundCheck]:
    """Return the confirmed findings that still bind: no person has overruled them, or passed their lane since."""
    passed_in = {ruling.lane: ruling.kept_from or 0 for ruling in rulings_on_lanes(session) if ruling.passes}
    checks = [check for check in BOUND_CHECKS.of(session) or [] if passed_in.get(check.lane, 0) < check.round]
    return [check for check in checks if not is_overruled(session, check)][-MOST_BOUND:]


def is_overruled(session: Session, check: BoundCheck) -> bool:
    return not standing(session, [_objection(check)])


def failing_checks(
    workspace: StepWorkspace, checks: list[BoundCheck]
) -> Procedure[list[tuple[BoundCheck, ScriptResult]]]:
    failures: list[tuple[BoundCheck, ScriptResult]] = []
    for check in checks:
        if check.passed_on != workspace.change.tree and len(failures) < _ENOUGH_FAILURES:
            result = yield from run_check(workspace, check.lane, check.finding.check)
            if not result.exited_well:
                failures.append((check, result))
    return failures


def run_check(workspace: StepWorkspace, lane: str, check: str) -> Procedure[ScriptResult]:
    """Run a critic's shell code as a plan is run, on a checkout that nothing else will use as it is left."""
    change = workspace.change
    run = ScriptRun(f"The check of {lane}", change.head, change.base, check, throwaway=True)
    first = yield run
    return first if first.exited_well or first.ending == "timeout" else (yield from with_second_try(run))


def meaning_of(result: ScriptResult) -> CheckResult:
    never_ran = result.in_setup or result.code in _CANNOT_START or _DOES_NOT_PARSE.search(result.output)
    if never_ran or result.ending == "timeout":
        return "broken"
    return "refuted" if result.exited_well else "confirmed"


def evidence_of(workspace: StepWorkspace, check: BoundCheck, result: ScriptResult) -> Finding:
    output = workspace.without_credentials(result.output)[-OUTPUT_CHARACTERS:]
    ran = f"$ {check.finding.check}\n{output}\n{result.describe('It')}."
    return Finding(f"the check of {check.lane}", f"{check.finding.text}\n\nThis must exit 0 from now on:\n{ran}")


def _objection(check: BoundCheck) -> CheckObjection:
    return CheckObjection(check.key, f"It still fails the check of a finding by {check.lane}: {check.finding.text}")


def _send_back_or_gate(workspace: StepWorkspace, failures: list[tuple[BoundCheck, ScriptResult]]) -> Rewind | Escalate:
    evidence = [evidence_of(workspace, check, result) for check, result in failures]
    rewind = send_back(workspace, [_objection(check) for check, _ in failures], _ADVICE, *evidence)
    assert rewind, "no ruling is about a check that binds"
    return gate_if_hopeless(workspace, rewind, [check for check, _ in failures])


def gate_if_hopeless(workspace: StepWorkspace, rewind: Rewind, failing: list[BoundCheck]) -> Rewind | Escalate:
    """Return a gate in the rewind's place, if builders have had their tries at one of the failing checks."""
    never_passed = [check for check in failing if not check.passed_on]
    if not any(workspace.session.state.round - check.round >= MOST_TRIES for check in never_passed):
        return rewind
    summary = f"{rewind.summary} No build has passed that check, so it may be wrong."
    remedy = (Remedy("If it is right, guide the next round", "rework"), *rewind.at_cap)
    return Escalate("finding", summary, remedy, rewind.findings, facts=rewind.facts)
