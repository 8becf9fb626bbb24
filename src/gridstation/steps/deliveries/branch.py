"""Delivery by branch: the change waits on its branch, and a person merges it."""

from shlex import quote
from typing import TYPE_CHECKING

from gridstation.engine.outcomes import Outcome, Review
from gridstation.git.target import Target
from gridstation.steps.deliveries.protocol import Delivery, found_on_base, landed, poll_schedule
from gridstation.steps.facts import BRANCH_HANDED_OVER

if TYPE_CHECKING:
    from gridstation.steps.step_workspace import StepWorkspace


class BranchDelivery(Delivery):
    def deliver(self, workspace: "StepWorkspace", target: Target) -> Outcome:
        repository, worktree, change = workspace.repository, workspace.worktree, workspace.change
        if change.is_empty and target.is_base:
            return landed(repository, change, change.head)
        # Git lets only one worktree have a branch, and now it is the user's turn.
        worktree.git("checkout", "--quiet", "--detach")
        into = quote(target.branch)
        push = f" && git push {quote(repository.remote)} {into}" if repository.remote else ""
        return Review(
            f"{worktree.branch} passed its checks and waits to be merged into {target.label}.",
            f"Read it with: git show {quote(worktree.branch)}\n"
            f"Merge it with: git switch {into} && git merge {quote(worktree.branch)}{push}\n"
            f"If you drop it, or merge it in another form: grid bead close {quote(worktree.bead)}",
            poll_schedule(Target(repository)),
            facts=BRANCH_HANDED_OVER.set(True),
        )

    def look(self, workspace: "StepWorkspace", target: Target) -> Outcome | None:
        return found_on_base(workspace)
