"""A bead's branch on the remote. The station overwrites there only a lone commit that it pushed itself."""

from gridstation.git.change import Change
from gridstation.git.worktree import Worktree


def can_push_over(worktree: Worktree, change: Change, tip: str | None) -> bool:
    """Return whether a push of the change, onto a branch that is at `tip`, would lose nobody's commit."""
    repository = worktree.repository
    return tip is None or tip == repository.resolve(worktree.pushed_ref) or repository.is_ancestor(tip, change.head)


def publish(worktree: Worktree, change: Change, tip: str | None) -> str | None:
    """Push the change, only if the remote's branch is still at `tip`. Return the remote's complaint if it refused."""
    repository = worktree.repository
    if tip != change.head:
        complaint = repository.push(change.head, worktree.branch_ref, tip)
        if complaint:
            return complaint
    if not change.parents:
        repository.git("update-ref", worktree.pushed_ref, change.head)
    return None
