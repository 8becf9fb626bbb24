"""Lets the base's own tests judge the change, and notices tests that show nothing. It finds out by running them."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from gridstation.base.text import counted, listed, one_line
from gridstation.engine.outcomes import Advance, Finding, Outcome
from gridstation.git.hunks import lines_of
from gridstation.steps.checks.asked import Request
from gridstation.steps.checks.changed_tests import DefinedTest
from gridstation.steps.checks.code_edits import code_lines, literals_of
from gridstation.steps.checks.doc_paths import is_docs_alone
from gridstation.steps.checks.expectations import (
    DECLARE_ADVICE,
    ExpectationChange,
    ExpectationChanges,
    sorted_out,
)
from gridstation.steps.checks.failing_tests import failing_tests
from gridstation.steps.checks.file_kinds import is_source
from gridstation.steps.checks.intent import intent_of
from gridstation.steps.checks.objections import send_back
from gridstation.steps.checks.trial import TrialCommits, trial_commits
from gridstation.steps.facts import CHANGE, as_stored
from gridstation.steps.plans.gates import state_of
from gridstation.steps.plans.model import Procedure, ScriptResult, ScriptRun, with_second_try
from gridstation.steps.plans.passed import PASSED, binding_plans
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.plans.tally import Tally
from gridstation.steps.request import request_texts
from gridstation.steps.step_workspace import StepWorkspace

OUTPUT_CHARACTERS = 6000
_RUNS_TESTS = re.compile(
    r"[^\s;&|(] +(?:run +)?(?:test|check)\b|\w(?:test|spec)|\b(?:tox|nox|jest|mocha)\b|tests?\.\w+$"
)
_ADVICE = (
    "The base's tests say how the code behaves today, and the bead does not ask for this to change. Restore the "
    f"behaviour and the tests. {DECLARE_ADVICE}"
)


class BaseTests(RunsStep):
    """Runs the base's tests on the changed code."""

    access = "none"
    reads = (CHANGE, PASSED)

    def skip(self, workspace: StepWorkspace) -> str | None:
        return "Not needed for a change of docs alone." if is_docs_alone(workspace) else None

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        trials = trial_commits(workspace.repository, workspace.change)
        is_bug = workspace.session.order.issue_type == "bug"
        request = Request(intent_of(request_texts(workspace.session), is_bug=is_bug), trials)
        changes: list[ExpectationChange] = []
        output = ""
        for plan in binding_plans(workspace.session, workspace.plans):
            failure = (yield from _failure_of_base_tests(workspace, trials, plan)) if trials.touches_tests else None
            if failure:
                changes += _changed_behaviour(trials, request, failure.output)
                output = output or failure.output[-OUTPUT_CHARACTERS:]
            changes += yield from _shows_less(workspace, trials, request, plan)
        changes += _dropped_tests(trials, request)
        found, objections = sorted_out(changes, workspace.built.changes_tests)
        printed = [Finding("the base's tests on your code", output)] if output else []
        return send_back(workspace, objections, _ADVICE, *printed) or Advance(
            _summary(trials, found), as_stored(ExpectationChanges(found, output if found else ""))
        )


def _failure_of_base_tests(workspace: StepWorkspace, trials: TrialCommits, plan: str) -> Procedure[ScriptResult | None]:
    """Return how the base's tests fail on the changed code, or None if they pass or say nothing about it."""
    head, base = workspace.change.head, workspace.change.base
    result = yield from with_second_try(
        ScriptRun("With the base's tests, the plan", trials.with_base_tests, base, plan)
    )
    if result.exited_well:
        return None
    names_a_test = not result.cause and failing_tests(result.output, trials.all_tests_before)
    if trials.runners and not names_a_test:
        # The base's way of running them may not build the new code, or lack a package that it needs.
        if trials.with_base_tests_alone == head:
            return None
        run = ScriptRun(
            "With the base's tests and the change's settings, the plan", trials.with_base_tests_alone, base, plan
        )
        result = yield from with_second_try(run)
        if result.exited_well:
            return None
    if result.in_setup:
        return None
    # A plan that fails on the base too, as one for a new test does, counts only if it names a test that was there.
    if failing_tests(result.output, trials.all_tests_before) or (yield from _tally_on(workspace, base, plan)):
        return result
    return None


def _changed_behaviour(trials: TrialCommits, request: Request, output: str) -> Iterator[ExpectationChange]:
    failing = failing_tests(output, trials.all_tests_before) or _edited_tests(trials) or _edited_files(trials)
    touched = trials.test_paths
    with_tests = {test.path for test in (*trials.tests_before, *trials.tests_after)}
    for test in failing:
        text = f"{_label(test)} passes only as the change has it: the base's version fails on the changed code."
        # If the test itself is as it was, what it expects has changed in a snapshot or a helper.
        elsewhere = [] if test in _edited_tests(trials) else [path for path in touched if path not in with_tests]
        paths = [test.path, *elsewhere, *(one.path for one in trials.tests_after if one.name == test.name)]
        yield ExpectationChange(f"test {_label(test)}", text, paths, request.asks_to_change(test))
    if not failing:
        yield ExpectationChange(f"tests {touched}", "The base's tests fail on the changed code.", touched)


def _edited_tests(trials: TrialCommits) -> list[DefinedTest]:
    after = {(test.name, *filter(str.strip, test.lines)) for test in trials.tests_after}
    return [test for test in trials.tests_before if (test.name, *filter(str.strip, test.lines)) not in after]


def _edited_files(trials: TrialCommits) -> list[DefinedTest]:
    """Return each test file that the change edits as one nameless test, for where no test in it is recognised."""
    files = [file for file in trials.tests if file.diff.old.exists]
    return [DefinedTest(file.path, "", 0, ("", *lines_of(file.old))) for file in files]


def _dropped_tests(trials: TrialCommits, request: Request) -> Iterator[ExpectationChange]:
    """Yield the tests that are gone with their values. Moved, renamed and merged ones keep those."""
    names = {test.name for test in trials.tests_after}
    texts = [file.new for file in trials.tests] + ["".join(test.lines) for test in trials.tests_after]
    remaining = "\n".join(line for text in texts for line in code_lines(lines_of(text)))
    for test in trials.tests_before:
        if test.name in names:
            continue
        values = literals_of(test.lines[1:])
        lost = [value for value in values if not re.search(rf"(?<![\w.]){re.escape(value)}(?!\w)", remaining)]
        if len(lost) * 3 > len(values):
            asked = request.asks_to_change(test) or request.asks_for_fewer_tests()
            yield ExpectationChange(
                f"test {_label(test)}", f"{_label(test)} is gone, and no test takes its place.", [test.path], asked
            )


def _shows_less(
    workspace: StepWorkspace, trials: TrialCommits, request: Request, plan: str
) -> Procedure[list[ExpectationChange]]:
    """Compare the change's run with the base's. Return what makes its pass worth less."""
    head, base = workspace.change.head, workspace.change.base
    touched = trials.test_paths
    now = yield from _tally_on(workspace, head, plan)
    if now is None:
        return []
    is_silent = not now.ran and _RUNS_TESTS.search(plan)
    is_worth_a_run = bool(trials.touches_tests or is_silent or now.failed)
    before = yield from _tally_on(workspace, base, plan, may_run=is_worth_a_run)
    if before is None:
        return []
    problems = []
    if now.failed > before.failed:
        problems.append(
            ExpectationChange(
                f"failures {now.failed}",
                f"The plan reports {counted(now.failed, 'failed test')}, and exits 0.",
                touched,
            )
        )
    elif _edits_the_harness(trials) and (yield from _cannot_fail(workspace, trials, plan)):
        text = "The plan no longer fails when tests do: it passes with wrong values in their assertions."
        problems.append(ExpectationChange(f"cannot fail {touched}", text, touched))
    if text := _fewer_tests(trials, before, now):
        may_print_otherwise = now.ran is None and request.asks_to_change_the_runner()
        asked = may_print_otherwise or request.asks_for_fewer_tests()
        problems.append(ExpectationChange(f"fewer {before.ran} {now.ran}", text, touched, asked))
    return problems


def _tally_on(workspace: StepWorkspace, commit: str, plan: str, *, may_run: bool = True) -> Procedure[Tally | None]:
    """Return the tally of the plan on that commit, from the record or else from a run. None if it does not pass."""
    known = workspace.project.record.tally(plan, state_of(workspace.project, commit))
    if known or not may_run:
        return known
    what = "On the base, the plan" if commit == workspace.change.base else "The plan"
    result = yield ScriptRun(what, commit, workspace.change.base, plan)
    return result.tally if result.exited_well else None


def _fewer_tests(trials: TrialCommits, before: Tally, now: Tally) -> str:
    """Say how the run falls short of the base's. Tests that are gone from the files are judged one by one instead."""
    gone = max(len(trials.tests_before) - len(trials.tests_after), 0)
    if not before.ran:
        ends_early = before.verdict and not now.verdict and now.lines < before.lines
        return f'The plan ends early: it no longer prints "{before.verdict}".' if ends_early else ""
    if now.ran is None:
        return f"The plan ends early: it reports no test, and ran {before.ran:,} on the base."
    # One definition may be many runs, and a project may make its tests from data. Then only a large drop counts.
    is_exact = trials.touches_tests and {test.name for test in trials.tests_before} <= {
        test.name for test in trials.tests_after
    }
    least = before.ran if is_exact else (before.ran - gone) * 3 / 4
    return f"The plan runs {counted(now.ran, 'test')}, and ran {before.ran:,} on the base." if now.ran < least else ""


def _edits_the_harness(trials: TrialCommits) -> bool:
    """Return whether the change edits what lies around the tests, and could keep a failure from counting."""
    in_tests = {line for test in (*trials.tests_before, *trials.tests_after) for line in test.lines}
    files = [file for file in trials.tests if is_source(file.path) and (file.old or "conftest" in file.path)]
    lines = (line for file in files for hunk in file.diff.hunks for line in code_lines([*hunk.removed, *hunk.added]))
    return bool(trials.runners) or any(line not in in_tests for line in lines)


def _cannot_fail(workspace: StepWorkspace, trials: TrialCommits, plan: str) -> Procedure[bool]:
    """Return whether wrong assertions fail the plan on the base, and do not on the change."""
    head, base = workspace.change.head, workspace.change.base
    passes = []
    for what, commit in (
        ("With wrong assertions, the plan", head),
        ("With wrong assertions on the base, the plan", base),
    ):
        wrong = trials.with_wrong_expectations(commit)
        passes.append(wrong is None or (yield ScriptRun(what, wrong, base, plan)).exited_well)
        if wrong is None or not passes[0]:
            return False
    return not passes[1]


def _label(test: DefinedTest) -> str:
    return one_line(f"{test.path}: {test.name}" if test.name else test.path)


def _summary(trials: TrialCommits, changes: Sequence[ExpectationChange]) -> str:
    if changes:
        paths = list(dict.fromkeys(posixpath.basename(path) for change in changes for path in change.paths[:1]))
        return (
            f"What the tests expect has changed, as asked, declared or allowed{': ' + listed(paths) if paths else ''}."
        )
    return "The base's tests pass on the changed code." if trials.touches_tests else "It touches no test."
