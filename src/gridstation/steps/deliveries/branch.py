"""Delivery by branch: the change waits on its branch, and a person merges it."""

from contextlib import suppress
from shlex import quote
from typing import TYPE_CHECKING

from gridstation.base.text import listed
from gridstation.engine.outcomes import Again, Outcome, Review
from gridstation.git.repository import BaseUnavailable
from gridstation.git.target import Target
from gridstation.steps.deliveries.protocol import Delivery, found_on_base, landed, poll_schedule
from gridstation.steps.facts import BRANCH_HANDED_OVER, HEAD_BEFORE_THEIRS

if TYPE_CHECKING:
    from gridstation.steps.step_workspace import StepWorkspace


class BranchDelivery(Delivery):
    takes_stacked = True

    def deliver(self, workspace: "StepWorkspace", target: Target) -> Outcome:
        repository, worktree, change = workspace.repository, workspace.worktree, workspace.change
        if change.is_empty:
            return landed(repository, change, change.head)
        if BRANCH_HANDED_OVER.of(workspace.session) and (landing := found_on_base(workspace)):
            return landing
        # Git lets only one worktree have a branch, and now it is the user's turn.
        worktree.git("checkout", "--quiet", "--detach")
        into, branch = quote(repository.base), quote(worktree.branch)
        push = f" && git push {quote(repository.remote)} {into}" if repository.remote else ""
        beneath = listed([lower.bead for lower in target.foundation.changes])
        read = f"git diff {change.base[:10]} {branch}" if change.parents else f"git show {branch}"
        return Review(
            f"{worktree.branch} passed its checks and waits to be merged into {repository.base_label}"
            + (f", after {beneath}." if beneath else "."),
            f"Read it with: {read}\n"
            f"{'After that, merge' if beneath else 'Merge'} it with: git switch {into} && git merge {branch}{push}\n"
            f"If you drop it, or merge it in another form: grid bead close {quote(worktree.bead)}",
            poll_schedule(repository),
            facts=BRANCH_HANDED_OVER.set(True),
        )

    def look(self, workspace: "StepWorkspace", target: Target) -> Outcome | None:
        return found_on_base(workspace)

    def has_merged(self, workspace: "StepWorkspace") -> bool:
        with suppress(BaseUnavailable):
            return bool(BRANCH_HANDED_OVER.of(workspace.session) and found_on_base(workspace))
        return False

    def latest_commit(self, workspace: "StepWorkspace") -> str:
        from gridstation.git.changing import as_left_on_branch

        return (as_left_on_branch(workspace.worktree, workspace.change) or workspace.change).head

    def take_in_commits(self, workspace: "StepWorkspace") -> Outcome | None:
        from gridstation.git.changing import as_left_on_branch
        from gridstation.steps.take_work import amended_change

        worktree, change = workspace.worktree, workspace.change
        # Once the worktree has the branch again, it is the station that moves it.
        if not workspace.has_left_its_branch():
            return None
        if theirs := as_left_on_branch(worktree, change):
            facts = amended_change(workspace, theirs) | HEAD_BEFORE_THEIRS.set(change.head)
            return Again(f"Took in the commits that were added to {worktree.branch}.", facts=facts)
        if workspace.repository.resolve(worktree.branch_ref) == change.head:
            workspace.ensure_worktree()
            workspace.return_to_branch()
        return None
