"""The landing: move the change to the latest base, then deliver the tree that passed."""

import sys
from contextlib import suppress

from msgspec.structs import replace

from gridstation.base.text import one_line
from gridstation.engine.capability import Context, Demand
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Advance, Again, Escalate, Finding, Outcome, Review, Rewind, Wait
from gridstation.engine.remedies import Remedy
from gridstation.engine.session import Order, Session
from gridstation.engine.turns import Turn
from gridstation.git.repository import BaseUnavailable
from gridstation.steps import base_guards, train
from gridstation.steps.circuits import RELAND
from gridstation.steps.code_step import BaseBranchStep, or_wait
from gridstation.steps.deliveries.choice import MERGE_ASKED_WITH, delivery_of, is_to_be_merged
from gridstation.steps.deliveries.protocol import FRESH_SECONDS, Delivery, poll_schedule
from gridstation.steps.facts import BRANCH_HANDED_OVER, CHANGE, FOUNDATION, MERGE_ASKED_IN, Fact
from gridstation.steps.moving import move_to_latest_base
from gridstation.steps.plans import gates, hooks
from gridstation.steps.plans.model import Procedure, ScriptResult
from gridstation.steps.plans.passed import LATEST_PASS, PASSED, RECHECK, has_passed
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.pulls.model import PULL_REQUEST
from gridstation.steps.stacks.foundation import changes_beneath, is_outdated
from gridstation.steps.stacks.model import TrialMerge, trial_of
from gridstation.steps.stacks.persons_history import correct_the_base
from gridstation.steps.stacks.trial_merge import ask_for_trial, merge_for_trial
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.worktree_access import prepare_worktree, with_remark

_PRE_PUSH_PASSED = Fact("pre_push_passed", str)
"""The commit that the pre-push hook has let through."""


class Rebase(BaseBranchStep):
    """Moves the change to the latest base.

    That may be the stack beneath it, or the change ahead of it in the merge train.
    """

    def skip(self, workspace: StepWorkspace) -> str | None:
        # A change can be merged during a rebuild. It would then conflict with itself, and pay for a round.
        if _has_merged(workspace):
            return "It has been merged."
        return "It stays as it was delivered." if RECHECK.of(workspace.session) else None

    def run(self, workspace: StepWorkspace) -> Outcome:
        return or_wait(lambda: merge_for_trial(workspace, _delivery(workspace)) or _move(workspace))

    def look(self, context: Context) -> Outcome | None:
        workspace = self.workspace(context)
        gate = workspace.step_state.awaits
        if _has_merged(workspace):
            return Again("It has been merged.")
        if isinstance(gate, Escalate) and gate.kind == "checkout":
            return None if workspace.borrowed_branch() else Again("Its branch is free again.")
        return gates.look(workspace)


class Deliver(RunsStep):
    """Hands it over.

    Before a push, it runs the user's pre-push hook on a clean checkout of the change.
    """

    reads = (CHANGE, PASSED)

    def demand(self, substation: str, order: Order, step: StepNode) -> Demand:
        if self.services.projects[substation].delivery.uses_forge:
            return Demand(f"forge:{substation}")
        return super().demand(substation, order, step)

    def turn(self, session: Session, step: StepNode) -> Turn | None:
        return None

    def train_length(self, session: Session) -> int:
        project, foundation = self.services.projects[session.substation], FOUNDATION.of(session)
        if not delivery_of(project, session).pushes_to_base or (foundation and foundation.changes):
            return 0
        return project.config.parallel_plans or sys.maxsize

    def begin(self, workspace: StepWorkspace) -> Outcome | None:
        session, change = workspace.session, workspace.change
        if change.conflicts or not has_passed(session, change, workspace.plans.substations):
            return Rewind(RELAND, "The plan has not passed on this tree.")
        if not LATEST_PASS.of(session):
            return Rewind(RELAND, "An earlier release ran its plan in the worktree.", facts=RECHECK.set(True))
        if rebuilt := _rebuilt_since_the_request(workspace):
            summary = f"{rebuilt} was rebuilt after their merge was asked for, so this waits for a person again."
            return Again(summary, facts=MERGE_ASKED_IN.set(None))
        if is_outdated(workspace) and not _has_merged(workspace):
            return _restack(workspace)
        if _is_kept_back(workspace):
            return _without_the_request(workspace, _wait_for_the_stack(workspace))
        if gate := base_guards.brings_back_withdrawn(workspace):
            return gate
        if _delivery(workspace).pushes_to_base:
            return None
        return train.off_unlanded(workspace) or base_guards.on_withdrawn_commits(workspace, within=0)

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        repository, change, delivery = workspace.repository, workspace.change, _delivery(workspace)
        push = delivery.next_push(workspace, workspace.target) if hooks.has_pre_push(repository) else None
        if push and _PRE_PUSH_PASSED.of(workspace.session) != change.head:
            result = yield hooks.pre_push_run(repository, change, workspace.worktree.branch, push.ref, push.expected)
            if not result.exited_well:
                return _refused_by_the_hook(result)
        outcome = or_wait(lambda: _trial_before_merging(workspace) or delivery.deliver(workspace, workspace.target))
        outcome = _without_the_request(workspace, outcome)
        return replace(outcome, facts=outcome.facts | _PRE_PUSH_PASSED.set(change.head)) if push else outcome

    def look(self, context: Context) -> Outcome | None:
        """Ask the delivery for news. Send a waiting change back if its plan, its stack or the base has changed."""
        workspace = self.workspace(context)
        delivery = _delivery(workspace)
        news = None if _is_kept_back(workspace) else or_wait(lambda: delivery.look(workspace, workspace.target))
        if isinstance(news, Wait):
            news = None
        if not isinstance(news or workspace.step_state.awaits, Review):
            return news
        with suppress(BaseUnavailable):
            if withdrawn := base_guards.on_withdrawn_commits(workspace, within=FRESH_SECONDS):
                return withdrawn
        if not has_passed(workspace.session, workspace.change, workspace.plans.substations):
            return Rewind(RELAND, "The substation's plan has changed.", facts=RECHECK.set(True))
        with suppress(BaseUnavailable):
            return _keep_up(workspace) or news
        return news

    def handed_over_in(self, session: Session) -> int | None:
        return delivery_of(self.services.projects[session.substation], session).handed_over_in(session)

    def suspend(self, context: Context) -> Advance | Again | Wait:
        workspace = self.workspace(context)
        return _delivery(workspace).suspend(workspace)


def _delivery(workspace: StepWorkspace) -> Delivery:
    return delivery_of(workspace.project, workspace.session)


def _has_merged(workspace: StepWorkspace) -> bool:
    # Any base holds an empty change, and one may be empty only because its blocker does its work.
    return not workspace.change.is_empty and _delivery(workspace).has_merged(workspace)


def _trial_before_merging(workspace: StepWorkspace) -> Rewind | Review | None:
    """Have the plans run on what the forge would merge. A push to the base is checked as any landing is."""
    if not (is_to_be_merged(workspace.session) and _delivery(workspace).uses_forge) or _has_merged(workspace):
        return None
    repository = workspace.repository
    tip = repository.latest_base()
    if rewind := ask_for_trial(workspace, tip):
        return rewind
    trial = trial_of(workspace.session)
    if trial is None or trial.tip != tip or not trial.commit or _has_passed_its_trial(workspace, trial):
        return None
    # A trial holds no failure of the base against a change. That is no reason to merge it unchecked.
    refusal = f"It was not merged: the plan failed with {repository.base_label} at {tip[:10]}, and on that alone."
    record = PULL_REQUEST.of(workspace.session)
    facts = PULL_REQUEST.set(replace(record, merge_refusal=refusal)) if record else {}
    return Review(refusal, "Mend the base, and merge it again.", poll_schedule(repository), facts=facts)


def _has_passed_its_trial(workspace: StepWorkspace, trial: TrialMerge) -> bool:
    if not workspace.repository.resolve(trial.commit):
        return False
    state = gates.state_of(workspace.project, trial.commit)
    return all(workspace.project.record.has_passed(plan, state) for plan in filter(None, workspace.plans))


def _without_the_request(workspace: StepWorkspace, outcome: Outcome) -> Outcome:
    """Forget a request to merge if the change goes back to waiting, so that it never lands later unasked."""
    if isinstance(outcome, Review) and MERGE_ASKED_IN.of(workspace.session):
        return replace(outcome, facts=outcome.facts | MERGE_ASKED_IN.set(None))
    return outcome


def _rebuilt_since_the_request(workspace: StepWorkspace) -> str:
    """Return a bead beneath a change that is to be merged, if that bead's change is no longer the one asked for."""
    session = workspace.session
    if MERGE_ASKED_IN.of(session) == session.state.round:
        for session_id, asked_in in (MERGE_ASKED_WITH.of(session) or {}).items():
            lower = workspace.services.ledger.session(session_id)
            if lower and (lower.state.round != asked_in or (lower.state.ending and lower.state.ending.parked)):
                return lower.bead
    return ""


def _restack(workspace: StepWorkspace) -> Rewind:
    commits = [workspace.change.head, *(lower.head for lower in changes_beneath(workspace))]
    return Rewind(RELAND, "The stack beneath it has changed.", after_move=" ".join(commit[:12] for commit in commits))


def _move(workspace: StepWorkspace) -> Outcome:
    if borrowed := workspace.borrowed_branch():
        schedule = poll_schedule(workspace.repository)
        schedule = replace(schedule, paths=(*schedule.paths, str(workspace.repository.git_dir / "HEAD")))
        remedy = "Switch to another branch there, and this goes on by itself.", Remedy("Or then, at once:", "resolve")
        return replace(borrowed, remedy=remedy, poll=schedule)
    if taken := _delivery(workspace).take_in_commits(workspace):
        return taken
    remark = prepare_worktree(workspace, "read", "a person")
    if not isinstance(remark, str):
        return remark
    ahead, is_stacked = workspace.context.ahead, workspace.context.stack.below or workspace.target.is_stacked
    moved: Outcome | None = correct_the_base(workspace)
    if moved is None:
        moved = train.follow(workspace, ahead) if ahead and not is_stacked else move_to_latest_base(workspace)
    if isinstance(moved, Escalate) and BRANCH_HANDED_OVER.of(workspace.session):
        # The gate may ask a person to mend the branch, and git lets only one worktree have it.
        workspace.worktree.git("checkout", "--quiet", "--detach")
    return with_remark(moved, remark)


def _keep_up(workspace: StepWorkspace) -> Rewind | None:
    """Return the rewind that moves a waiting change with its stack, or tries it on a base that has moved."""
    if workspace.context.stack.is_blocked:
        return None
    if is_outdated(workspace):
        return _restack(workspace)
    return ask_for_trial(workspace, workspace.repository.latest_base(within=FRESH_SECONDS))


def _is_kept_back(workspace: StepWorkspace) -> bool:
    """Return whether the change is stacked, and its delivery can do nothing with it until the stack has landed."""
    delivery = _delivery(workspace)
    # A pull request cannot target a branch of the fork that it comes from.
    takes_stacked = delivery.takes_stacked and not (delivery.uses_forge and workspace.repository.fork)
    return workspace.target.is_stacked and (workspace.change.is_empty or not takes_stacked)


def _wait_for_the_stack(workspace: StepWorkspace) -> Review:
    beneath = workspace.target.foundation.listed_beads
    done = "The changes beneath it already do its work" if workspace.change.is_empty else "It passed its checks"
    remedy = "It then goes on by itself. See what they wait for with: grid status"
    return Review(f"{done}, and it waits for {beneath} to land.", remedy, poll_schedule(workspace.repository))


def _refused_by_the_hook(result: ScriptResult) -> Escalate:
    output_end = one_line(result.output[-300:], 400)
    remedy = result.cause.remedy if result.cause else Remedy("Have the change mended", "rework")
    return Escalate(
        "delivery",
        f"{result.describe(hooks.PRE_PUSH)}: {output_end}",
        (remedy, Remedy("Or try again", "resolve")),
        (Finding("pre-push", result.output),),
    )
