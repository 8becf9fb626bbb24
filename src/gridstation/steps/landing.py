"""The landing: move the change to the latest base, then deliver the tree that passed."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from gridstation.base.text import listed, one_line
from gridstation.engine.capability import Context
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Advance, Again, Escalate, Finding, Outcome, Review, Rewind, Wait
from gridstation.engine.session import Session
from gridstation.engine.turns import Turn, goes_alone
from gridstation.git.change import rebase, told_conflicts
from gridstation.git.names import RELAND
from gridstation.git.repository import BaseUnavailable
from gridstation.steps import base_guards
from gridstation.steps.circuits import REBASE
from gridstation.steps.code_step import BaseBranchStep, or_wait
from gridstation.steps.delivery import DELIVERIES, Delivery
from gridstation.steps.plans import gates, hooks
from gridstation.steps.plans.model import Procedure, ScriptResult
from gridstation.steps.plans.passed import RECHECK, checked, has_passed
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.step_workspace import StepWorkspace, pinning

_MAY_PUSH = "pre_push_passed"
_FRESH_SECONDS = 5


class Rebase(BaseBranchStep):
    def start(self, context: Context) -> Outcome:
        workspace = self.workspace(context)
        if workspace.facts.get(RECHECK):
            return Advance("It stays as it was delivered.")
        if borrowed := workspace.borrowed_branch():
            return borrowed
        workspace.make_ready()
        remark = workspace.save_and_reset("a person")
        outcome = or_wait(lambda: move_to_latest_base(workspace))
        return outcome if isinstance(outcome, Wait) else replace(outcome, summary=f"{outcome.summary} {remark}".strip())


class Deliver(RunsStep):
    """Hands the change over. Before a push, it runs the user's pre-push hook on a clean checkout of the change."""

    def turn(self, session: Session, step: StepNode) -> Turn | None:
        return None

    def begin(self, workspace: StepWorkspace) -> Outcome | None:
        workspace.make_ready()
        change = workspace.change
        if change.conflicts or not has_passed(workspace.session, change, workspace.plans.substations):
            return Rewind(RELAND, "The plan has not passed on this tree.")
        if not checked(workspace.session):
            return Rewind(RELAND, "An earlier release ran its plan in the worktree.", facts={RECHECK: True})
        if gate := base_guards.brings_back_withdrawn(workspace):
            return gate
        # A merge needs no such look, since its push names the commit that it expects.
        return (
            None
            if workspace.project.config.delivery == "merge"
            else base_guards.on_withdrawn_commits(workspace, within=0)
        )

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        repository, change = workspace.repository, workspace.change
        target = self.push_target(workspace) if hooks.has_pre_push(repository) else None
        if target and workspace.facts.get(_MAY_PUSH) != change.head:
            ran = yield hooks.pre_push_run(repository, change, workspace.worktree.branch, *target)
            if ran.ending not in ("passed", "rewrote"):
                return _refused_by_the_hook(ran)
        outcome = self.hand_over(workspace)
        return replace(outcome, facts=outcome.facts | {_MAY_PUSH: change.head}) if target else outcome

    def push_target(self, workspace: StepWorkspace) -> tuple[str, str | None] | None:
        """The remote's ref that `hand_over` would move, and where that is thought to be."""
        pushes = (
            workspace.project.config.delivery == "merge"
            and workspace.repository.remote
            and not workspace.change.is_empty
        )
        return (f"refs/heads/{workspace.repository.base}", workspace.change.base) if pushes else None

    def hand_over(self, workspace: StepWorkspace) -> Outcome:
        return or_wait(lambda: _delivery(workspace).deliver(workspace.worktree, workspace.change))

    def look(self, context: Context) -> Outcome | None:
        """A change that waits for a merge goes back if its base is rewound, or the substation's plan is edited."""
        workspace = self.workspace(context)
        news = self.follow(workspace)
        if not isinstance(news or context.session.state.steps[context.step.name].awaits, Review):
            return news
        with suppress(BaseUnavailable):
            if withdrawn := base_guards.on_withdrawn_commits(workspace, within=_FRESH_SECONDS):
                return withdrawn
        if not has_passed(workspace.session, workspace.change, workspace.plans.substations):
            return Rewind(RELAND, "The substation's plan has changed.", facts={RECHECK: True})
        return news

    def follow(self, workspace: StepWorkspace) -> Outcome | None:
        # At a gate there is nothing to do but to see whether the base holds the change.
        delivery = DELIVERIES["branch"] if workspace.session.state.having("gated") else _delivery(workspace)
        outcome = or_wait(lambda: delivery.look(workspace.worktree, workspace.change))
        return None if isinstance(outcome, Wait) else outcome


def _refused_by_the_hook(ran: ScriptResult) -> Escalate:
    last_words = one_line(ran.output[-300:], 400)
    mend = ran.cause.remedy if ran.cause else 'Have the change mended with: grid rework {bead} --note "..."'
    return Escalate(
        "delivery",
        f"{ran.told(hooks.PRE_PUSH)}: {last_words}",
        f"{mend}\nOr try again with: grid gate resolve {{gate}}",
        (Finding("pre-push", ran.output),),
    )


def _delivery(workspace: StepWorkspace) -> Delivery:
    """With `pr`, only a change that was handed over as a branch before then comes this way."""
    name = workspace.project.config.delivery
    return DELIVERIES["branch" if name == "pr" else name]


def move_to_latest_base(workspace: StepWorkspace) -> Advance | Rewind | Escalate:
    """Its facts are empty if the change is there already."""
    change, label, facts = workspace.change, workspace.repository.base_label, dict[str, Any]()
    base = workspace.repository.latest_base()
    if base != change.base and not change.conflicts:
        if gate := base_guards.history_holds_withdrawn(workspace, base):
            return gate
        if not workspace.repository.is_ancestor(change.base, base):
            facts = {base_guards.REWOUND: [change.base, base]}
        change = rebase(workspace.worktree, change, base)
        facts |= pinning(change)
    if not change.conflicts:
        return Advance(f"{'Moved to' if facts else 'Already on'} {label} at {base[:10]}.", facts=facts)
    summary = f"The change conflicts with {label} in {listed(list(change.conflicts))}."
    evidence = f"{label} has moved, and your change was applied to it as far as git could.\n{told_conflicts(change)}"
    if base_guards.REWOUND in facts:
        evidence += f"\n\n{label} was rewound, perhaps to take back a secret. Bring back nothing that it no longer has."
    return Rewind(REBASE, summary, (Finding("rebase", evidence),), facts=facts)


def leave_a_failing_base(workspace: StepWorkspace) -> Outcome | None:
    """Moves the change if its base is known to fail, and has moved since."""
    if not (gates.trouble_of(workspace) or goes_alone(workspace.session) or workspace.facts.get("base_runs")):
        return None
    if workspace.repository.latest_base() == workspace.change.base:
        return None
    if borrowed := workspace.borrowed_branch():
        return borrowed
    remark = workspace.save_and_reset("a person")
    moved = move_to_latest_base(workspace)
    return Again(f"{moved.summary} {remark}".strip(), facts=moved.facts) if isinstance(moved, Advance) else moved
