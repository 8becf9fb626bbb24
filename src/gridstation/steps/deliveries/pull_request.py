"""Delivery by pull request. The work is done in `steps/pulls`, which is imported when a session gets here."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gridstation.base.errors import GridError, Outage, stop_if_disk_is_full
from gridstation.engine.ledger import Ledger
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Outcome, Review, Wait
from gridstation.engine.session import Session
from gridstation.extension.forge import ForgeUnavailable
from gridstation.forge.poller import PullRequestPoller
from gridstation.git.repository import BaseUnavailable
from gridstation.git.target import Target
from gridstation.steps.deliveries.protocol import Delivery, Push
from gridstation.steps.plans.passed import ON_WITHDRAWN, RECHECK
from gridstation.steps.pulls import auto_merge
from gridstation.steps.pulls.model import PULL_REQUEST
from gridstation.steps.stacks.model import TRIAL_MERGE

if TYPE_CHECKING:
    from gridstation.steps.pulls.follower import PullRequestFollower
    from gridstation.steps.step_workspace import StepWorkspace


class PullRequestDelivery(Delivery):
    uses_forge = True
    publishes = True
    takes_stacked = True

    def __init__(self) -> None:
        self._pollers: dict[str, PullRequestPoller] = {}

    def deliver(self, workspace: "StepWorkspace", target: Target) -> Outcome:
        try:
            return self._follower(workspace, target).deliver()
        except BaseUnavailable:
            raise
        except ForgeUnavailable as error:
            return Wait(error.problem, error.remedy, error.until, auto_merge.BACKOFF_SECONDS, error.needs_person)
        except GridError as error:
            stop_if_disk_is_full(error)
            return Failed(" ".join(str(error).splitlines()), "delivery")

    def look(self, workspace: "StepWorkspace", target: Target) -> Outcome | None:
        awaited = workspace.step_state.awaits
        try:
            outcome = self._follower(workspace, target).look()
        except GridError as error:
            stop_if_disk_is_full(error)
            record = PULL_REQUEST.of(workspace.session)
            if not (isinstance(awaited, Review) and record):
                return None
            # The details of an outage differ from try to try, and each new wording would be announced.
            why = error.gist if isinstance(error, Outage) else error.problem
            summary = f"{record.url} cannot be followed now. {why}"
            outcome = replace(awaited, summary=summary, remedy=error.remedy or "Look into it with: grid doctor")
        is_old_news = isinstance(outcome, Review | Escalate) and replace(outcome, facts={}) == awaited
        return None if is_old_news else outcome

    def withdraw(self, workspace: "StepWorkspace") -> str:
        from gridstation.steps.pulls.withdrawal import withdraw

        return withdraw(workspace.project, workspace.session, workspace.worktree.branch)

    def after_landing(self, workspace: "StepWorkspace") -> None:
        from gridstation.steps.pulls.stacked import retarget_those_above

        retarget_those_above(workspace)

    def latest_commit(self, workspace: "StepWorkspace") -> str:
        repository, head = workspace.repository, workspace.change.head
        tip = repository.remote_tip(workspace.worktree.branch)
        return tip if tip and repository.is_ancestor(head, tip) else head

    def take_in_commits(self, workspace: "StepWorkspace") -> Outcome | None:
        if not PULL_REQUEST.of(workspace.session):
            return None
        return self._follower(workspace, workspace.target).take_in_commits()

    def next_push(self, workspace: "StepWorkspace", target: Target) -> Push | None:
        record = PULL_REQUEST.of(workspace.session)
        pushed = record.head if record else None
        if workspace.change.is_empty or pushed == workspace.change.head:
            return None
        return Push(workspace.worktree.branch_ref, pushed)

    def has_merged(self, workspace: "StepWorkspace") -> bool:
        from gridstation.steps.pulls.merged import has_merged

        if PULL_REQUEST.of(workspace.session):
            with suppress(GridError):  # `deliver` meets it too, and says so.
                return has_merged(workspace)
        return False

    def handed_over_in(self, session: Session) -> int | None:
        record = PULL_REQUEST.of(session)
        trial = TRIAL_MERGE.of(session)
        in_doubt = ON_WITHDRAWN.of(session), trial.head if trial and trial.verdict == "stale" else None
        if RECHECK.of(session) or (record and record.head in in_doubt):
            return 0
        # The station may have died before it could record the pull request.
        return record.reported_round if record else 1

    def suspend(self, workspace: "StepWorkspace") -> Advance | Again | Wait:
        return auto_merge.suspend(workspace.project, workspace.session, workspace.worktree.branch)

    def _follower(self, workspace: "StepWorkspace", target: Target) -> "PullRequestFollower":
        from gridstation.steps.pulls.follower import PullRequestFollower

        project = workspace.project
        live_ids = partial(_live_pull_ids, workspace.services.ledger, project.name)
        poller = PullRequestPoller(project.forge(), project.config.pr.poll.seconds, live_ids)
        return PullRequestFollower(workspace, target, self._pollers.setdefault(project.name, poller))


def _live_pull_ids(ledger: Ledger, substation: str) -> list[str]:
    pulls = (PULL_REQUEST.of(session) for session in ledger.live_sessions() if session.substation == substation)
    return [pull.id for pull in pulls if pull]
