"""Delivery by branch: the change waits on its branch, and a person merges it."""

from contextlib import suppress
from shlex import quote
from typing import TYPE_CHECKING

from gridstation.engine.outcomes import Outcome, Review
from gridstation.git.repository import BaseUnavailable
from gridstation.git.target import Target
from gridstation.steps.deliveries.on_base import found_on_base, landed
from gridstation.steps.deliveries.protocol import Delivery, poll_schedule
from gridstation.steps.facts import BRANCH_HANDED_OVER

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
        bead, beneath = quote(worktree.bead), target.foundation.listed_beads
        return Review(
            f"{worktree.branch} passed its checks and waits to be merged into {repository.base_label}"
            + (f", after {beneath}." if beneath else "."),
            f"Read it with: grid diff {bead}\n"
            f"{'After that, merge' if beneath else 'Merge'} it with: grid merge {bead}\n"
            f'Or turn it down with: grid reject {bead} --reason "..."',
            poll_schedule(repository),
            facts=BRANCH_HANDED_OVER.set(True),
        )

    def look(self, workspace: "StepWorkspace", target: Target) -> Outcome | None:
        return found_on_base(workspace)

    def has_merged(self, workspace: "StepWorkspace") -> bool:
        with suppress(BaseUnavailable):
            return bool(BRANCH_HANDED_OVER.of(workspace.session) and found_on_base(workspace))
        return False
