"""The landing: move the change to the latest base, then deliver the tree that passed."""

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
from gridstation.steps import base_guards
from gridstation.steps.circuits import RELAND
from gridstation.steps.code_step import BaseBranchStep, or_wait
from gridstation.steps.deliveries.choice import delivery_of
from gridstation.steps.deliveries.protocol import Delivery
from gridstation.steps.facts import CHANGE, Fact
from gridstation.steps.moving import move_to_latest_base
from gridstation.steps.plans import hooks
from gridstation.steps.plans.model import Procedure, ScriptResult
from gridstation.steps.plans.passed import LATEST_PASS, PASSED, RECHECK, has_passed
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.step_workspace import StepWorkspace

_PRE_PUSH_PASSED = Fact("pre_push_passed", str)
"""The commit that the pre-push hook has let through."""
_FRESH_SECONDS = 5


class Rebase(BaseBranchStep):
    """Moves the change to the latest base."""

    access = "read"

    def skip(self, workspace: StepWorkspace) -> str | None:
        # A pull request can merge during a rebuild. The change would then conflict with itself, and pay for a round.
        if _delivery(workspace).has_merged(workspace):
            return "Its pull request has merged."
        return "It stays as it was delivered." if RECHECK.of(workspace.session) else None

    def run(self, workspace: StepWorkspace) -> Outcome:
        return or_wait(lambda: move_to_latest_base(workspace))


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

    def begin(self, workspace: StepWorkspace) -> Outcome | None:
        session, change = workspace.session, workspace.change
        if change.conflicts or not has_passed(session, change, workspace.plans.substations):
            return Rewind(RELAND, "The plan has not passed on this tree.")
        if not LATEST_PASS.of(session):
            return Rewind(RELAND, "An earlier release ran its plan in the worktree.", facts=RECHECK.set(True))
        if gate := base_guards.brings_back_withdrawn(workspace):
            return gate
        if _delivery(workspace).pushes_to_base:
            return None
        return base_guards.on_withdrawn_commits(workspace, within=0)

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        repository, change, delivery = workspace.repository, workspace.change, _delivery(workspace)
        push = delivery.next_push(workspace, workspace.target) if hooks.has_pre_push(repository) else None
        if push and _PRE_PUSH_PASSED.of(workspace.session) != change.head:
            result = yield hooks.pre_push_run(repository, change, workspace.worktree.branch, push.ref, push.expected)
            if result.ending not in ("passed", "rewrote"):
                return _refused_by_the_hook(result)
        outcome = or_wait(lambda: delivery.deliver(workspace, workspace.target))
        return replace(outcome, facts=outcome.facts | _PRE_PUSH_PASSED.set(change.head)) if push else outcome

    def look(self, context: Context) -> Outcome | None:
        """Ask the delivery for news. Send a waiting change back if its base was rewound or the plan was edited."""
        workspace = self.workspace(context)
        news = or_wait(lambda: _delivery(workspace).look(workspace, workspace.target))
        if isinstance(news, Wait):
            news = None
        if not isinstance(news or workspace.step_state.awaits, Review):
            return news
        with suppress(BaseUnavailable):
            if withdrawn := base_guards.on_withdrawn_commits(workspace, within=_FRESH_SECONDS):
                return withdrawn
        if not has_passed(workspace.session, workspace.change, workspace.plans.substations):
            return Rewind(RELAND, "The substation's plan has changed.", facts=RECHECK.set(True))
        return news

    def handed_over_in(self, session: Session) -> int | None:
        return delivery_of(self.services.projects[session.substation], session).handed_over_in(session)

    def suspend(self, context: Context) -> Advance | Again | Wait:
        workspace = self.workspace(context)
        return _delivery(workspace).suspend(workspace)


def _delivery(workspace: StepWorkspace) -> Delivery:
    return delivery_of(workspace.project, workspace.session)


def _refused_by_the_hook(result: ScriptResult) -> Escalate:
    output_end = one_line(result.output[-300:], 400)
    remedy = result.cause.remedy if result.cause else Remedy("Have the change mended", "rework")
    return Escalate(
        "delivery",
        f"{result.describe(hooks.PRE_PUSH)}: {output_end}",
        (remedy, Remedy("Or try again", "resolve")),
        (Finding("pre-push", result.output),),
    )
