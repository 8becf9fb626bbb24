"""The proof: does the plan fail on the base when only the change's tests are applied?

That is evidence for the critics. It sends back only a bug's fix whose new test passes without it.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import counted, printable
from gridstation.engine.outcomes import Advance, Failed, Outcome
from gridstation.git.comparing import changed_files, changed_paths, patch_between
from gridstation.git.git import nul_split
from gridstation.steps.checks.changed_tests import changed_tests
from gridstation.steps.checks.code_edits import code_lines
from gridstation.steps.checks.expectations import DECLARE_ADVICE, ExpectationChange, sorted_out
from gridstation.steps.checks.file_kinds import is_prose, is_test
from gridstation.steps.checks.objections import send_back
from gridstation.steps.checks.trial import TrialCommits, trial_commits
from gridstation.steps.facts import Output, as_stored
from gridstation.steps.plans.model import Procedure, ScriptRun
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.step_workspace import StepWorkspace

OUTPUT_CHARACTERS = 4000
MOST_LISTED = 30
_ADVICE = f"Write a test that fails on the base because of this bug, and see that the plan runs it. {DECLARE_ADVICE}"
ProofResult = Literal["fails-before", "passes-before", "no-tests", "only-tests", "beside-code", "unfinished"]
MEANING: dict[ProofResult, str] = {
    "fails-before": "Fails before, passes after: with only the change's tests, the plan fails on the base.",
    "passes-before": "Proves nothing: with only the change's tests, the plan passes on the base too.",
    "no-tests": "No proof: the change adds or edits no test.",
    "only-tests": "No proof: the change holds nothing but tests.",
    "beside-code": "No proof: the change's tests share their files with its code, and cannot be applied alone.",
    "unfinished": "No proof: with only the change's tests, the plan did not finish on the base.",
}


class Proof(Struct, frozen=True, omit_defaults=True):
    result: ProofResult
    tests: list[str] = []
    deleted: list[str] = []
    skipped: list[str] = []
    output: str = ""
    """What the plan printed on the base, which shows whether it failed for the right reason."""
    changes: list[ExpectationChange] = []
    """For a bug whose new test passes without the fix, why that is accepted."""

    @property
    def meaning(self) -> str:
        return MEANING[self.result]

    @property
    def text(self) -> str:
        lists = {"Deleted or renamed": self.deleted, "Skipped": self.skipped}
        return "\n".join(
            [self.meaning, *(f"{label}: {entry}" for label, entries in lists.items() for entry in entries)]
        )


PROOF = Output("proof", "check.proof", Proof)


class Prove(RunsStep):
    """Runs the plan on the base with only the new tests."""

    access = "none"
    writes = (PROOF,)

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        trials = trial_commits(workspace.repository, workspace.change)
        beside_old_code = [file for file in trials.beside_code if file.diff.old.exists]
        if not any(file.diff.new.exists for file in (*trials.tests, *beside_old_code)):
            return _proof_outcome(workspace, "no-tests")
        left_out = changed_paths(workspace.repository, trials.without_code, workspace.change.head)
        if all(map(is_prose, left_out)):
            return _proof_outcome(workspace, "only-tests")
        is_fix = workspace.session.order.issue_type == "bug" and _adds_a_test(trials)
        # Before a fix is sent back, the other plan gets its turn: it may be the one that runs the new test.
        for plan in filter(None, workspace.plans if is_fix else [workspace.plans.first]):
            what = "With only the change's tests, the plan"
            result = yield ScriptRun(what, trials.without_code, workspace.change.base, plan)
            if not result.exited_well:
                unfinished = result.in_setup or result.ending == "timeout"
                output = result.output[-OUTPUT_CHARACTERS:]
                return _proof_outcome(workspace, "unfinished" if unfinished else "fails-before", output)
        if not is_fix:
            return _proof_outcome(workspace, "passes-before")
        text = "The bead is a bug, and the change's new test passes without the fix, so it does not show the bug."
        changes, objections = sorted_out(
            [ExpectationChange("unproven", text, trials.test_paths)], workspace.built.changes_tests
        )
        return send_back(workspace, objections, _ADVICE) or _proof_outcome(workspace, "passes-before", changes=changes)

    def give_up(self, workspace: StepWorkspace, failed: Failed) -> Outcome:
        return replace(_proof_outcome(workspace, "unfinished"), facts=failed.facts)


def _adds_a_test(trials: TrialCommits) -> bool:
    """Return whether the change's tests are longer than the base's, by a new test or a new line in one."""
    lines = (
        len(code_lines(hunk.added)) - len(code_lines(hunk.removed)) for file in trials.tests for hunk in file.diff.hunks
    )
    return len(trials.tests_after) > len(trials.tests_before) or sum(lines) > 0


def _proof_outcome(
    workspace: StepWorkspace, result: ProofResult, output: str = "", changes: Sequence[ExpectationChange] = ()
) -> Outcome:
    repository, base, head = workspace.repository, workspace.change.base, workspace.change.head
    changed = changed_tests(patch_between(repository, base, head, "-U0", "--no-renames").decode(errors="replace"))
    gone = repository.git("diff-tree", "-r", "-z", "--name-only", "--find-renames", "--diff-filter=D", base, head)
    deleted_files = [printable(path) for path in nul_split(gone) if is_test(path)]
    deleted = [*deleted_files, *(test for test in changed.deleted if test.partition(": ")[0] not in deleted_files)]
    tests = [
        file.path
        for file in changed_files(repository, base, head)
        if is_test(file.path) and file.path not in deleted_files
    ]
    if result == "no-tests" and changed.beside_code:
        result = "beside-code"
    tests += changed.beside_code
    proof = Proof(result, _shortened(tests), _shortened(deleted), _shortened(changed.skipped), output, list(changes))
    counts = {"deletes or renames": len(deleted), "skips": len(changed.skipped)}
    warnings = [f"It {verb} {counted(count, 'test')}." for verb, count in counts.items() if count]
    return Advance(" ".join([proof.meaning, *warnings]), as_stored(proof))


def _shortened(entries: list[str]) -> list[str]:
    if len(entries) <= MOST_LISTED:
        return entries
    return [*entries[:MOST_LISTED], f"and {len(entries) - MOST_LISTED:,} more"]
