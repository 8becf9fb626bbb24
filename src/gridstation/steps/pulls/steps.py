"""The landing's steps, for a station in which some substations deliver by pull request."""

import threading
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.engine.capability import Context, Demand
from gridstation.engine.circuit import StepNode
from gridstation.engine.ledger import Ledger
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Outcome, Review, Wait
from gridstation.engine.session import Order, Session
from gridstation.forge.forges import forge_of
from gridstation.forge.model import ForgeUnavailable
from gridstation.forge.poller import PullRequestPoller
from gridstation.git.repository import BaseUnavailable
from gridstation.steps.base_guards import ON_WITHDRAWN
from gridstation.steps.code_step import FIRST_BACKOFF_SECONDS, or_wait
from gridstation.steps.landing import Deliver, Rebase
from gridstation.steps.plans.passed import RECHECK
from gridstation.steps.project import Project, Projects
from gridstation.steps.pulls import auto_merge
from gridstation.steps.pulls.delivery import PullRequestDelivery
from gridstation.steps.pulls.model import proposes, pull_request_state
from gridstation.steps.receipt import receipt_so_far
from gridstation.steps.step_workspace import StepWorkspace


class PullRequests:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._watches: dict[str, PullRequestPoller] = {}
        self._lock = threading.Lock()

    def delivery(self, workspace: StepWorkspace) -> PullRequestDelivery:
        session, watch = workspace.session, self.watch(workspace.project)
        return PullRequestDelivery(workspace, watch, lambda: receipt_so_far(session, self._ledger.attempts(session.id)))

    def watch(self, project: Project) -> PullRequestPoller:
        with self._lock:
            if project.name not in self._watches:
                forge, every = forge_of(project.repository, project.config.pr), project.config.pr.poll.seconds
                self._watches[project.name] = PullRequestPoller(forge, every, partial(self._ids, project.name))
            return self._watches[project.name]

    def _ids(self, substation: str) -> list[str]:
        pulls = (pull_request_state(one) for one in self._ledger.live_sessions() if one.substation == substation)
        return [pull.id for pull in pulls if pull]


class RebaseUnlessMerged(Rebase):
    """A pull request can merge during a rebuild. The change would then conflict with itself, and pay for a round."""

    def __init__(self, projects: Projects, pulls: PullRequests) -> None:
        super().__init__(projects)
        self._pulls = pulls

    def start(self, context: Context) -> Outcome:
        with suppress(GridError):  # Delivery meets it too, and says so.
            if pull_request_state(context.session) and self._pulls.delivery(self.workspace(context)).is_merged():
                return Advance("Its pull request has merged.")
        return super().start(context)


class DeliverOrPropose(Deliver):
    def __init__(self, projects: Projects, pulls: PullRequests) -> None:
        super().__init__(projects)
        self._pulls = pulls

    def demand(self, substation: str, order: Order, step: StepNode) -> Demand:
        by_forge = self.projects[substation].config.delivery == "pr"
        return Demand(f"forge:{substation}") if by_forge else super().demand(substation, order, step)

    def push_target(self, workspace: StepWorkspace) -> tuple[str, str | None] | None:
        if not _proposes(workspace):
            return super().push_target(workspace)
        pushed = known.head if (known := pull_request_state(workspace.session)) else None
        return (
            None
            if workspace.change.is_empty or pushed == workspace.change.head
            else (workspace.worktree.branch_ref, pushed)
        )

    def hand_over(self, workspace: StepWorkspace) -> Outcome:
        if not _proposes(workspace):
            return super().hand_over(workspace)
        try:
            return or_wait(self._pulls.delivery(workspace).deliver)
        except ForgeUnavailable as error:
            return Wait(error.problem, error.remedy, error.until, FIRST_BACKOFF_SECONDS, error.needs_person)
        except GridError as error:
            stop_if_disk_is_full(error)
            return Failed(" ".join(str(error).splitlines()), "delivery")

    def follow(self, workspace: StepWorkspace) -> Outcome | None:
        context = workspace.context
        if not _proposes(workspace):
            return super().follow(workspace)
        awaited, known = context.session.state.steps[context.step.name].awaits, pull_request_state(context.session)
        outcome: Outcome | None = None
        try:
            outcome = self._pulls.delivery(workspace).look()
        except GridError as error:
            stop_if_disk_is_full(error)
            if isinstance(awaited, Review) and known:
                summary = f"{known.url} cannot be followed now. {_steady(error)}"
                outcome = replace(awaited, summary=summary, remedy=error.remedy or "Look into it with: grid doctor")
        return None if isinstance(outcome, Review | Escalate) and replace(outcome, facts={}) == awaited else outcome

    def handed_over_in(self, session: Session) -> int | None:
        if not proposes(session, self.projects[session.substation].config):
            return None
        known, facts = pull_request_state(session), session.state.facts
        if facts.get(RECHECK) or (known and known.head == facts.get(ON_WITHDRAWN)):
            return 0
        # The station may have died before it could record the pull request.
        return known.told if known else 1

    def suspend(self, context: Context) -> Advance | Again | Wait:
        workspace = self.workspace(context)
        return auto_merge.suspend(workspace.project, context.session, workspace.worktree.branch)


def _proposes(workspace: StepWorkspace) -> bool:
    return proposes(workspace.session, workspace.project.config)


def _steady(error: GridError) -> str:
    """The details of an outage differ from try to try, and each new wording would be announced."""
    outage = isinstance(error, ForgeUnavailable | BaseUnavailable)
    return f"{error.problem.partition(': ')[0].rstrip('.')}." if outage else error.problem
