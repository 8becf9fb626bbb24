"""The code committee's critic: it grades the pinned diff on one rubric."""

from typing import Any

from msgspec.structs import replace

from gridstation.base.text import counted, fenced, one_line
from gridstation.engine.outcomes import Advance, Outcome
from gridstation.git.comparing import changed_files
from gridstation.runtime.jobs import Job
from gridstation.steps.answers import clipped, well_formed
from gridstation.steps.checks.expectations import BASE_TESTS, expectation_changes
from gridstation.steps.checks.objections import waivers
from gridstation.steps.checks.proof import PROOF
from gridstation.steps.checks.untested import UNTESTED
from gridstation.steps.circuits import CHANGED_TESTS_LANE, CODE_LANES
from gridstation.steps.facts import CHANGE, as_stored
from gridstation.steps.grading import Grader
from gridstation.steps.plans.passed import PASSED
from gridstation.steps.pulls.model import reviewers_requests
from gridstation.steps.review.lanes import lanes_asked, verdict_to_keep, why_not_needed
from gridstation.steps.review.model import PAST_REVIEWS, CodeVerdict, CriticFinding
from gridstation.steps.spec.model import SPEC
from gridstation.steps.step_workspace import StepWorkspace

MOST_FINDINGS = 10
MOST_CHECKS = 3
"""For each critic. Each may take four jobs, and a step has at most `MOST_REPEATS`."""
LONGEST_CHECK = 4000


class Critic(Grader):
    """Grades the diff."""

    tier = "mid"
    reads = (CHANGE, PASSED)
    brief_bytes = 150_000
    result = CodeVerdict

    def skip(self, workspace: StepWorkspace) -> str | None:
        return why_not_needed(workspace, workspace.lane)

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        past = verdict_to_keep(workspace, workspace.lane)
        if past is None:
            return super().run(workspace)
        kept = replace(past.verdict, kept_from=past.round)
        return Advance(
            f"Its {kept.grade} of round {past.round} stands: little has changed.", as_stored(kept), skipped=True
        )

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        session, change = workspace.session, workspace.change
        base_tests, untested = BASE_TESTS.of(session), UNTESTED.of(session)
        past = (PAST_REVIEWS.of(session) or {}).get(workspace.lane)
        material = super().material(workspace)
        if workspace.lane == CHANGED_TESTS_LANE:
            # With the rubric, since a home's own prompt may be older than this lane.
            declared = "\n".join(str(one) for one in expectation_changes(session) if one.reason)
            material["rubric"] += f"\n\nThe declared changes:\n{fenced(declared[:20_000])}"
        return material | {
            "spec": SPEC.of(session),
            "requests": reviewers_requests(session),
            "proof": PROOF.of(session),
            "files": changed_files(workspace.repository, change.base, change.head),
            "diff": workspace.diff(),
            "subject": workspace.built.subject,
            "summary": workspace.built.summary,
            "test_changes": expectation_changes(session),
            "base_tests_output": base_tests.output if base_tests else "",
            "untested": untested.text if untested else "",
            "waivers": waivers(session),
            "earlier": past.verdict if past and not (past.verdict.passes or past.verdict.ruled_by) else None,
            "is_alone": workspace.lane in CODE_LANES and lanes_asked(workspace) == [workspace.lane],
            "most_checks": MOST_CHECKS,
        }

    def mend(self, workspace: StepWorkspace, result: Any) -> Any:
        if not isinstance(result, dict):
            return result
        given = result.get("findings")
        findings = _within_limits(well_formed(CriticFinding, given))
        if isinstance(given, list) and len(given) > len(findings):
            # What was left out cannot be refuted, so the grade must not fall with the rest.
            findings.append(
                CriticFinding(f"[{counted(len(given) - len(findings), 'more finding')} could not be taken.]")
            )
        # A critic reads the worktree, where a credential that a person has allowed is not hidden.
        findings = [replace(one, claim=workspace.without_credentials(one.claim)) for one in findings]
        rationale = result.get("rationale")
        if isinstance(rationale, str):
            rationale = workspace.without_credentials(rationale)
        return result | {"rationale": rationale, "findings": as_stored(findings)}


def _is_runnable(check: str) -> bool:
    """Return whether it is short enough, and more than comments, which would pass on any change."""
    return len(check) <= LONGEST_CHECK and any(line.strip()[:1] not in ("", "#") for line in check.split("\n"))


def _within_limits(findings: list[CriticFinding]) -> list[CriticFinding]:
    checks = list(dict.fromkeys(one.check for one in findings if _is_runnable(one.check)))[:MOST_CHECKS]
    return [
        CriticFinding(
            clipped(one.claim, 1000), one_line(one.path), max(one.line, 0), one.check if one.check in checks else ""
        )
        for one in findings[:MOST_FINDINGS]
    ]
