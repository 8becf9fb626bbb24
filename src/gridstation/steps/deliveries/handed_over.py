"""What a person has done to a local branch since it was left for them."""

from gridstation.engine.outcomes import Again
from gridstation.git.change import Change
from gridstation.git.changing import as_left_on_branch
from gridstation.steps.facts import HEAD_BEFORE_THEIRS
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import amended_change


def with_their_commits(workspace: StepWorkspace) -> Change | None:
    """Return the change as its branch has it, if a person has committed there."""
    return as_left_on_branch(workspace.worktree, workspace.change) if workspace.has_left_its_branch() else None


def take_in_commits(workspace: StepWorkspace) -> Again | None:
    """Record a person's commits as part of the change. Once they are, give the worktree its branch again."""
    worktree, change = workspace.worktree, workspace.change
    if not workspace.has_left_its_branch():
        return None
    if theirs := as_left_on_branch(worktree, change):
        facts = amended_change(workspace, theirs) | HEAD_BEFORE_THEIRS.set(change.head)
        return Again(f"Took in the commits that were added to {worktree.branch}.", facts=facts)
    if workspace.repository.resolve(worktree.branch_ref) == change.head:
        workspace.ensure_worktree()
        workspace.return_to_branch()
    return None
