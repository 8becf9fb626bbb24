"""Puts the worktree in the state that a step has declared it needs, before the step and after its job."""

from typing import Literal

from msgspec.structs import replace

from gridstation.engine.outcomes import Outcome
from gridstation.steps.facts import CHANGE
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import take_hand_edits

WorktreeAccess = Literal["none", "as-is", "read", "scratch", "on-demand", "write"]
"""What a step does with the worktree.

none: It uses only commits.
as-is: The worktree must be there, and the step itself decides about any edit in it.
read: The worktree must hold exactly the change, and the step's job may not write to it.
scratch: The same, but its job may write there. Nothing of that ships.
on-demand: As scratch, but the step itself resets the worktree, and only if it comes to use it.
write: The worktree must be on its branch, and what the step's job leaves there becomes the change.
"""


def prepare_worktree(workspace: StepWorkspace, access: WorktreeAccess, changed_by: str) -> str | Outcome:
    """Put the worktree in the state that `access` asks for.

    Return a remark on any edits that were saved and reset, or else an outcome that ends the attempt before it runs.
    """
    if not _is_to_be_handled(workspace, access):
        return ""
    gate = None if access == "as-is" else workspace.borrowed_branch()
    if gate:
        return gate
    workspace.ensure_worktree()
    if access == "write":
        workspace.return_to_branch()
    if access in ("as-is", "write"):
        return ""
    if _is_between_build_and_plan(workspace) and workspace.has_edits():
        return take_hand_edits(workspace)
    return "" if access == "on-demand" else workspace.save_and_reset(changed_by)


def clear_up_after_job(workspace: StepWorkspace, access: WorktreeAccess) -> str:
    """Save and reset what a job wrote that may not ship. Return a remark on that, which may be empty."""
    if access not in ("read", "scratch", "on-demand") or not _is_to_be_handled(workspace, access):
        return ""
    workspace.after_job("read" if access == "read" else "scratch")
    remark = workspace.save_and_reset(f"the step {workspace.context.step.name} or a person")
    # A scratch job is expected to write, so that is not worth saying.
    return remark if access == "read" else ""


def with_remark(outcome: Outcome, remark: str) -> Outcome:
    """Return the outcome with the remark added to its summary."""
    return replace(outcome, summary=f"{outcome.summary} {remark}".strip()) if remark else outcome


def _is_to_be_handled(workspace: StepWorkspace, access: WorktreeAccess) -> bool:
    """Return whether the step may put the worktree in order. Steps that run side by side share it, and may not."""
    session = workspace.session
    has_worktree = CHANGE.of(session) is not None
    return access != "none" and has_worktree and session.circuit.runs_alone(workspace.context.step.name)


def _is_between_build_and_plan(workspace: StepWorkspace) -> bool:
    """Return whether a person's fix in the worktree can still be checked, and so belongs to the change."""
    circuit, here = workspace.session.circuit, workspace.context.step.name
    builds = (step.name for step in circuit.steps.values() if step.capability == "agent.build")
    is_after_build = any(here in circuit.onward_from(build) for build in builds)
    later = (circuit.steps[name] for name in circuit.onward_from(here))
    return is_after_build and any(step.capability == "check.plan" and not step.queue for step in later)
