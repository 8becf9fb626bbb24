"""What a change does in the merge train. `engine/train.py` decides the order."""

from gridstation.engine.outcomes import Advance, Again, Rewind
from gridstation.engine.session import Session
from gridstation.git.changing import is_whole, rebase
from gridstation.git.target import Foundation
from gridstation.steps.circuits import RELAND
from gridstation.steps.facts import CHANGE, FOUNDATION
from gridstation.steps.step_workspace import StepWorkspace


def follow(workspace: StepWorkspace, ahead: Session) -> Advance | Again:
    """Move the change onto the one ahead of it. If that cannot be done cleanly, stand aside until that has landed."""
    repository, change, theirs = workspace.repository, workspace.change, CHANGE.of(ahead)
    assert theirs, "a session in the train has a change"
    # History that is kept would hold the other change for good, though that may yet fail.
    is_movable = not (change.parents or change.conflicts)
    if not (is_movable and repository.is_ancestor(workspace.target.root_of(change.base), theirs.head)):
        return Again(f"It waits for {ahead.bead} to land first.", stands_aside=True)
    moved = change if change.base == theirs.head else rebase(workspace.worktree, change, theirs.head, repository.base)
    # An edit that both make would drop out of this change, and be lost if the other never lands.
    if moved.conflicts or not is_whole(workspace.worktree, moved, change):
        workspace.worktree.force_to(change.head)
        summary = f"It touches the same lines as a change ahead of it, so it waits for {ahead.bead} to land first."
        return Again(summary, stands_aside=True)
    root = repository.fork_point(theirs.head, repository.base_ref) or theirs.base
    facts = CHANGE.set(moved) | FOUNDATION.set(Foundation(theirs.head, root, follows=ahead.bead))
    return Advance(f"It follows {ahead.bead} in the merge train.", facts=facts)


def stands_on_unlanded(workspace: StepWorkspace) -> bool:
    """Return whether the change was put on one in the train that the base does not hold."""
    repository = workspace.repository
    follows = workspace.target.foundation.follows
    return bool(follows) and not repository.is_ancestor(workspace.change.base, repository.latest_base())


def off_unlanded(workspace: StepWorkspace) -> Rewind | None:
    """Send the change back to be moved, if the one that it follows did not land."""
    if not stands_on_unlanded(workspace):
        return None
    summary = f"It stood on {workspace.target.foundation.follows}, which did not land."
    return Rewind(RELAND, summary, after_move=workspace.change.base)
