"""Tells from a pull request and the base whether the change has landed."""

from gridstation.base.text import one_line
from gridstation.engine.outcomes import Advance, Escalate, PollSchedule
from gridstation.extension.forge import PullRequest
from gridstation.git.comparing import contains_change
from gridstation.steps.deliveries.on_base import in_a_squashed_stack
from gridstation.steps.deliveries.protocol import FRESH_SECONDS
from gridstation.steps.facts import Facts
from gridstation.steps.pulls.model import MERGED_WITHOUT_IT, PULL_REQUEST, PullRequestState, belongs_to, pulls_from
from gridstation.steps.pulls.stacked import was_merged_into_the_stack
from gridstation.steps.step_workspace import StepWorkspace


def final_outcome(workspace: StepWorkspace, pull: PullRequest) -> Advance | Escalate | None:
    """Return the outcome if the pull request has merged, or was closed and the change landed by hand."""
    repository, change, record = workspace.repository, workspace.change, PULL_REQUEST.of(workspace.session)
    if pull.state == "open" or (pull.state == "closed" and record and record.is_closed):
        return None
    tip = repository.latest_base()
    commit = repository.resolve(pull.merged_as) if pull.merged_as else None
    facts = PULL_REQUEST.set(record or PullRequestState(pull.id, pull.url))
    if not (commit and repository.is_ancestor(commit, tip)):
        is_on_base = contains_change(repository, tip, change.base, change.head)
        if not (is_on_base or in_a_squashed_stack(workspace, tip)):
            is_astray = pull.state == "merged" and not was_merged_into_the_stack(workspace, pull)
            return _not_on_base_gate(workspace, pull, facts) if is_astray else None
        commit = tip
    elif change.head not in (pull.head, record.head if record else None) and not change.is_empty:
        facts |= MERGED_WITHOUT_IT.set(True)
    summary = f"Landed on {repository.base_label} as {commit[:10]}, by {pull.url}"
    return Advance(summary, {"commit": commit}, facts=facts)


def has_merged(workspace: StepWorkspace) -> bool:
    """Return whether one of the session's pull requests has merged, other than into its own stack."""
    pulls = pulls_from(workspace.project.forge(), workspace.session, workspace.worktree.branch)
    merged = [pull for pull in pulls if pull.state == "merged" and belongs_to(workspace.session, pull)]
    return any(not was_merged_into_the_stack(workspace, pull) for pull in merged) or landed_with_its_stack(workspace)


def landed_with_its_stack(workspace: StepWorkspace) -> bool:
    """Return whether a pull request above it has brought the change to the base, while its own stays open."""
    if not workspace.project.config.stack:
        return False
    return in_a_squashed_stack(workspace, workspace.repository.latest_base(within=FRESH_SECONDS))


def _not_on_base_gate(workspace: StepWorkspace, pull: PullRequest, facts: Facts) -> Escalate:
    label = workspace.repository.base_label
    return Escalate(
        "delivery",
        f"{pull.url} was merged into {one_line(pull.base)}, and {label} does not hold the change.",
        f"Once {label} holds it, this goes on by itself.\nOr end it with: grid bead close {{bead}}",
        poll=PollSchedule(workspace.project.config.pr.poll.seconds),
        facts=facts,
    )
