"""Finds out whether a waiting change still merges with the base and passes, without moving it.

The change goes through the landing's steps again. The rebase only merges it in a clean checkout, and the plans run on
that merge. If they pass, it is back in review as it was, with nothing pushed. If not, it is moved for real.
"""

from msgspec.structs import replace

from gridstation.base.text import listed
from gridstation.engine.outcomes import Advance, Again, Outcome, Rewind
from gridstation.engine.session import Session
from gridstation.steps.circuits import RELAND
from gridstation.steps.deliveries.protocol import Delivery
from gridstation.steps.facts import CHANGE
from gridstation.steps.plans import gates
from gridstation.steps.plans.model import Procedure, ScriptRun, run_on_base, with_second_try
from gridstation.steps.stacks.foundation import is_outdated, merge_aside
from gridstation.steps.stacks.model import TRIAL_MERGE, TrialMerge, trial_of
from gridstation.steps.step_workspace import StepWorkspace


def ask_for_trial(workspace: StepWorkspace, tip: str) -> Rewind | None:
    """Return the rewind that starts a trial, if the base has moved. The changes beneath it have theirs first."""
    session = workspace.session
    if workspace.change.is_empty or _fits(workspace, session, tip):
        return None
    below = [lower for lower in workspace.context.stack.below if lower.substation == session.substation]
    if not all(_fits(workspace, lower, tip) for lower in below):
        return None
    summary = f"{workspace.repository.base_label} has moved, so the change is tried on it."
    trial = TrialMerge(workspace.change.head, tip)
    return Rewind(RELAND, summary, after_move=f"{trial.head} {tip}", facts=TRIAL_MERGE.set(trial))


def due_trial(session: Session) -> TrialMerge | None:
    trial = trial_of(session)
    return trial if trial and trial.verdict == "due" and session.state.is_offered else None


def has_gone_stale(session: Session) -> bool:
    trial = trial_of(session)
    return trial is not None and trial.verdict == "stale"


def merge_for_trial(workspace: StepWorkspace, delivery: Delivery) -> Advance | Again | None:
    """Merge the change with the latest base, if a trial is due. Return `Again` if the change has to be moved."""
    if not due_trial(workspace.session):
        return None
    if is_outdated(workspace):
        return Again("The stack beneath it has changed.", facts=TRIAL_MERGE.set(None))
    repository, label = workspace.repository, workspace.repository.base_label
    trial = TrialMerge(workspace.change.head, repository.latest_base())
    stale = TRIAL_MERGE.set(replace(trial, verdict="stale"))
    latest = delivery.latest_commit(workspace)
    if latest != trial.head and not repository.is_ancestor(repository.base_beneath(latest) or trial.tip, trial.tip):
        return Again(f"Its branch holds commits that were taken off {label}.", facts=stale)
    merged = merge_aside(workspace, workspace.project, trial.tip, latest)
    if not merged.tree:
        return Again(f"It no longer merges with {label}: {listed(list(merged.conflicts))}.", facts=stale)
    if merged.tree == repository.tree_of(trial.tip):
        return Again(f"It adds nothing to {label} any more.", facts=stale)
    commit = repository.commit(merged.tree, [trial.tip], f"{workspace.worktree.branch}, tried on {label}\n")
    repository.git("update-ref", workspace.worktree.merged_ref, commit)
    facts = TRIAL_MERGE.set(replace(trial, commit=commit))
    return Advance(f"It still merges with {label} at {trial.tip[:10]}.", facts=facts)


def run_plans(workspace: StepWorkspace, trial: TrialMerge) -> Procedure[Outcome]:
    """Run the plans on the merge. A failure counts against the change only if the base itself is sound."""
    outcome = yield from _judge(workspace, trial)
    workspace.repository.git("update-ref", "-d", workspace.worktree.merged_ref)
    return outcome


def _judge(workspace: StepWorkspace, trial: TrialMerge) -> Procedure[Outcome]:
    project, label, plans = workspace.project, workspace.repository.base_label, workspace.plans
    fits = TRIAL_MERGE.set(replace(trial, verdict="fits"))
    passed = {}
    for plan in filter(None, plans):
        ran = yield from with_second_try(ScriptRun(f"With {label}, the plan", trial.commit, trial.tip, plan))
        if ran.passed:
            passed[plan] = ran
            continue
        if not (yield from _base_passes(workspace, trial.tip)):
            return Advance(f"The plan fails on {label} itself, so the change stays as it is.", facts=fits)
        stale = TRIAL_MERGE.set(replace(trial, verdict="stale"))
        return Rewind(RELAND, f"{ran.describe(f'With {label}, the plan')}.", after_move=trial.commit, facts=stale)
    for plan, ran in passed.items():
        project.record.note(plan, gates.state_of(project, trial.commit), ran)
    return Advance(f"It still passes with {label} at {trial.tip[:10]}, and stays as it is.", facts=fits)


def _base_passes(workspace: StepWorkspace, tip: str) -> Procedure[bool]:
    project, plan = workspace.project, workspace.plans.substations
    if not plan:
        return (yield from _base_passes_own_plan(workspace, tip))
    state = gates.state_of(project, tip)
    if project.record.has_passed(plan, state):
        return True
    if project.record.failure(plan, state) is not None:
        return False
    ran = yield from run_on_base(tip, plan)
    project.record.note(plan, state, ran)
    return ran.passed


def _base_passes_own_plan(workspace: StepWorkspace, tip: str) -> Procedure[bool]:
    """Return whether the base is sound, by the bead's own plan. That can tell only if an earlier base passed it."""
    plan, earlier = workspace.plans.own, workspace.target.root_of(workspace.change.base)
    if not (yield ScriptRun("On its earlier base, the plan", earlier, earlier, plan)).passed:
        return True
    return (yield from run_on_base(tip, plan)).passed


def _fits(workspace: StepWorkspace, session: Session, tip: str) -> bool:
    """Return whether the session's change is known to go with the base at `tip`."""
    change, trial = CHANGE.of(session), trial_of(session)
    if change is None or change.is_empty or change.base == tip:
        return True
    if trial and (trial.tip, trial.verdict) == (tip, "fits"):
        return True
    return workspace.repository.is_ancestor(tip, change.head)
