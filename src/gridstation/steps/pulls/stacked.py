"""The branches that stacked pull requests target. A forge closes a pull request whose target is deleted."""

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.engine.outcomes import Failed
from gridstation.extension.forge import PullRequest
from gridstation.git.target import Foundation
from gridstation.steps.pulls.model import PULL_REQUEST
from gridstation.steps.step_workspace import StepWorkspace


def push_own_base(workspace: StepWorkspace, before: Foundation) -> Failed | None:
    """Push the merge that the change stands on, if it has one, so that its pull request shows its own change alone."""
    repository, foundation = workspace.repository, workspace.target.foundation
    if not foundation.has_own_branch:
        return None
    tip = repository.remote_tip(foundation.branch)
    if tip == foundation.commit:
        return None
    if tip and tip != before.commit:
        repository.keep(workspace.worktree.saved_ref, f"{tip}^{{tree}}", [tip], f"What {foundation.branch} held")
    complaint = repository.push(foundation.commit, f"refs/heads/{foundation.branch}", tip)
    return Failed(f"The push of {foundation.branch} was refused: {complaint}.", "delivery") if complaint else None


def delete_own_base(workspace: StepWorkspace, before: Foundation) -> None:
    """Delete the branch that `push_own_base` made, once the pull request targets another."""
    if before.has_own_branch and before.branch != workspace.target.branch:
        workspace.repository.delete_on_remote(before.branch, before.commit)


def was_closed_with_its_base(workspace: StepWorkspace, pull: PullRequest) -> bool:
    """Return whether the forge closed the pull request, because someone deleted the branch beneath it."""
    record = PULL_REQUEST.of(workspace.session)
    was_stacked = record is not None and pull.base == record.foundation.branch
    return was_stacked and workspace.repository.remote_tip(pull.base) is None


def was_merged_into_the_stack(workspace: StepWorkspace, pull: PullRequest) -> bool:
    """Return whether it was merged into a blocker's branch, or its own base's, and so may never reach the base."""
    is_stacks_branch = pull.base != workspace.repository.base and pull.base.startswith(("grid/", "grid-base/"))
    return pull.state == "merged" and is_stacks_branch


def retarget_those_above(workspace: StepWorkspace) -> None:
    """Aim at the base each pull request that targets this landed change's branch, which people may now delete.

    That is done at once, since moving those changes and running their plans can take long.
    """
    branch, substation = workspace.worktree.branch, workspace.session.substation
    sessions = (session for session in workspace.services.ledger.live_sessions() if session.substation == substation)
    ids = [record.id for record in map(PULL_REQUEST.of, sessions) if record and record.foundation.branch == branch]
    if not ids:
        return
    try:
        forge = workspace.project.forge()
        for pull in forge.poll(ids):
            if pull.state == "open" and pull.base == branch:
                if pull.auto_merge:
                    forge.cancel_merge(pull)
                forge.edit(pull, pull.body, base=workspace.repository.base)
    except GridError as error:
        # Each is retargeted when it is next delivered, in any case.
        stop_if_disk_is_full(error)
