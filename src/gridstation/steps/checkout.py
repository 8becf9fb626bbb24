"""The worktree as the steps that only read it need it."""

from pathlib import Path

from msgspec.structs import replace

from gridstation.engine.outcomes import Again, Outcome, Wait
from gridstation.steps.code_step import or_wait
from gridstation.steps.landing import move_to_latest_base
from gridstation.steps.step_workspace import StepWorkspace


def checkout_of(workspace: StepWorkspace) -> Path:
    """A brief can be previewed before there is a worktree."""
    return workspace.worktree.path if workspace.worktree.exists else workspace.repository.root


def restore(workspace: StepWorkspace, reader: str) -> str:
    """Undoes what a reader changed. The answer is a remark on that, or empty."""
    workspace.make_ready()
    return workspace.save_and_reset(f"{reader} or a person")


def remarked(outcome: Outcome, remark: str) -> Outcome:
    return replace(outcome, summary=f"{outcome.summary} {remark}".strip())


def catch_up(workspace: StepWorkspace) -> Again | Wait | None:
    """Moves a bead that has been held to the latest base, where a person may have put the answer."""
    step, states = workspace.context.step, workspace.session.state.steps
    routes = [path for path in step.depends_on if workspace.session.circuit.steps[path].capability.startswith("route.")]
    if all(states[path].attempts == 1 for path in (step.name, *routes)) or not workspace.change.is_empty:
        return None
    moved = or_wait(lambda: move_to_latest_base(workspace))
    if isinstance(moved, Wait):
        return moved
    return Again(moved.summary, facts=moved.facts) if moved.facts else None
