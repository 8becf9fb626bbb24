"""Runs the bead's plan and the substation's on a clean checkout of the pinned change."""

from msgspec.structs import replace

from gridstation.base.text import listed
from gridstation.engine.outcomes import Advance, Finding, Outcome, Rewind
from gridstation.steps import train
from gridstation.steps.base_guards import pushed_by_the_builder
from gridstation.steps.checks.hooks import awaits_hooks
from gridstation.steps.circuits import REBUILD, REHOOK, RESCAN
from gridstation.steps.commit_tree import CommitTree
from gridstation.steps.facts import BUILT, CHANGE
from gridstation.steps.moving import leave_a_failing_base
from gridstation.steps.plans import gates
from gridstation.steps.plans.blame import ExcusedFailure, blame
from gridstation.steps.plans.model import Procedure, ScriptRun, with_second_try
from gridstation.steps.plans.passed import LATEST_PASS, PASSED, RECHECK, PassedPlans, has_passed, pass_facts
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.spec.model import SPEC, absent_tests
from gridstation.steps.stacks import trial_merge
from gridstation.steps.stacks.model import TrialMerge
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import UNSCANNED, take_hand_edits

_CLEAR_SUSPICIONS = gates.LINE.set(None) | gates.GATE_CAUSE.set(None) | RECHECK.set(False)


class Validation(RunsStep):
    """Runs the plans on a clean checkout."""

    reads = (CHANGE, BUILT)
    writes = (PASSED,)

    def begin(self, workspace: StepWorkspace) -> Outcome | None:
        if not workspace.plans.first:
            return gates.no_plan_gate(workspace, workspace.change.base)
        gate = None if _is_in_landing(workspace) else pushed_by_the_builder(workspace)
        if gate:
            return gate
        session = workspace.session
        if _trial(workspace):
            return None
        if LATEST_PASS.of(session) and has_passed(session, workspace.change, workspace.plans.substations):
            return _unless_hooks_are_due(workspace, Advance("This tree has already passed.", facts=_CLEAR_SUSPICIONS))
        if not (RECHECK.of(session) or workspace.has_left_its_branch()) and workspace.has_edits():
            return take_hand_edits(workspace)
        if UNSCANNED.of(session) and RESCAN in session.circuit.rewindings and not _is_in_landing(workspace):
            return Rewind(RESCAN, "The scan has yet to see the edits made by hand.")
        return _missing_promised_tests(workspace) or leave_a_failing_base(workspace)

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        if trial := _trial(workspace):
            return (yield from trial_merge.run_plans(workspace, trial))
        change, plans = workspace.change, workspace.plans
        remarks, passed = [], {}
        excused = ""
        flaky = False
        for plan in filter(None, plans):
            what = gates.PLAN if plan == plans.first else gates.SUBSTATIONS_PLAN
            run = ScriptRun(what, change.head, change.base, plan)
            ran = yield from with_second_try(run)
            if ran.passed:
                remarks.append(f"{ran.describe(what)}{', at its second try: it is flaky' if ran.flaky else ''}.")
                passed[plan] = ran
                flaky |= ran.flaky
                continue
            if _is_in_landing(workspace) and (moved := train.off_unlanded(workspace)):
                return moved
            verdict = yield from blame(workspace, run, ran)
            if isinstance(verdict, Rewind):
                return replace(verdict, facts=verdict.facts | RECHECK.set(False))
            if not isinstance(verdict, ExcusedFailure):
                return verdict
            excused = verdict.reason
            remarks.append(f"{what} does not bind it. {excused}")
        for plan, ran in passed.items():
            workspace.project.record.note(plan, gates.state_of(workspace.project, change.head), ran)
        if flaky:
            workspace.project.record.note_flake(workspace.session.id, workspace.session.bead)
        earlier = LATEST_PASS.of(workspace.session)
        flaky |= bool(earlier and earlier.flaky)
        latest = PassedPlans(change.tree, change.base, plans.substations, excused, flaky)
        facts = pass_facts(workspace.session, change, latest) | _CLEAR_SUSPICIONS
        return _unless_hooks_are_due(workspace, Advance(" ".join(remarks), {"commit": change.head}, facts=facts))


def _is_in_landing(workspace: StepWorkspace) -> bool:
    return "rewinding" in workspace.context.step.params


def _trial(workspace: StepWorkspace) -> TrialMerge | None:
    """Return the trial merge whose plans are to run in place of the change's own, if there is one."""
    trial = trial_merge.due_trial(workspace.session) if _is_in_landing(workspace) else None
    return trial if trial and trial.commit else None


def _unless_hooks_are_due(workspace: StepWorkspace, passed: Advance) -> Outcome:
    """Return `passed`, or rewind to the commit hooks if they have yet to see this commit."""
    if _is_in_landing(workspace) or not awaits_hooks(workspace):
        return passed
    return Rewind(REHOOK, f"{passed.summary} The commit hooks have yet to see this commit.", facts=passed.facts)


def _missing_promised_tests(workspace: StepWorkspace) -> Rewind | None:
    """Send back a change that lacks a test of its spec. Not in the landing, where the base may have renamed one."""
    spec = None if _is_in_landing(workspace) else SPEC.of(workspace.session)
    if not spec:
        return None
    if not (absent := absent_tests(spec, CommitTree(workspace.repository, workspace.change.head))):
        return None
    summary = f"The change lacks a test that the spec promised: {listed(absent)}."
    evidence = "\n".join(["The spec promised these tests. Add them:", *absent])
    return Rewind(REBUILD, summary, (Finding("validation", evidence),))
