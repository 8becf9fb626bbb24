"""The step that runs the repository's commit hooks on the change."""

from gridstation.base.text import listed, printable
from gridstation.engine.outcomes import Advance, Again, Finding, Outcome, Rewind
from gridstation.git.changing import amend, message_of
from gridstation.steps.circuits import REBUILD, REHOOK
from gridstation.steps.facts import CHANGE, Fact, Output
from gridstation.steps.moving import leave_a_failing_base
from gridstation.steps.plans import gates, hooks
from gridstation.steps.plans.model import Procedure
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import MESSAGE_IN_DOUBT, amended_change, take_hand_edits

MOST_REWRITES = 3
HOOKS_VERDICT = Output("hooks", "check.hooks", dict[str, str])
_JUDGED = Fact("hooks_judged", str)
"""The commit that the hooks last let through."""
_REWRITES = Fact("hooks_rewrites", int)


class CommitHooks(RunsStep):
    """Runs the repository's commit hooks.

    What a formatter rewrites becomes part of the change, and is judged again. A refusal goes to the builder.
    """

    def skip(self, workspace: StepWorkspace) -> str | None:
        return None if workspace.project.config.hooks else "`hooks` has been turned off."

    def begin(self, workspace: StepWorkspace) -> Outcome | None:
        return take_hand_edits(workspace) if workspace.has_edits() else leave_a_failing_base(workspace)

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        repository, change = workspace.repository, workspace.change
        message = message_of(workspace.worktree, change)
        result = yield hooks.hooks_run(repository, change.head, change.base, workspace.worktree.branch_ref, message)
        if result.in_setup:
            return Advance("They wait for a setup that passes.")
        cause = hooks.cannot_start(result)
        if result.cause and not cause:
            on_base = yield hooks.trial_run(repository, change.base)
            if on_base.cause == result.cause:
                cause = result.cause
        if cause:
            if hooks.are_installed(repository):
                return gates.fault_gate(workspace, change.base, hooks.WHAT, cause, result)
            left_out = f"They are not installed in your checkout, and could not run. {cause.problem}"
            return Advance(left_out, {"hooks": left_out}, facts=_JUDGED.set(change.head))
        rewrites = _REWRITES.of(workspace.session) or 0
        if result.tree and rewrites < MOST_REWRITES and result.tree != repository.tree_of(change.base):
            workspace.save_and_reset("a person")
            amended = amend(workspace.worktree, change, result.tree, message)
            facts = amended_change(workspace, amended) | _REWRITES.set(rewrites + 1)
            return Again(f"Took in what they rewrote: {listed(list(result.rewritten))}.", facts=facts)
        if not result.passed:
            if not result.tree:
                summary = "The commit hooks refused it."
            elif rewrites < MOST_REWRITES:
                summary = "The commit hooks take the whole change back."
            else:
                summary = "The commit hooks rewrite it every time."
            evidence = f"{summary} The commit's message was:\n\n{message}\nThey printed:\n\n{result.output}"
            return Rewind(
                REBUILD, summary, (Finding("hooks", evidence),), facts=_REWRITES.set(0) | MESSAGE_IN_DOUBT.set(True)
            )
        # A hook may add a trailer, such as Gerrit's Change-Id.
        if result.message != message and f"Refs: {workspace.session.bead}\n" in result.message:
            workspace.save_and_reset("a person")
            change = amend(workspace.worktree, change, change.tree, printable(result.message))
        facts = CHANGE.set(change) | _JUDGED.set(change.head) | _REWRITES.set(0) | gates.GATE_CAUSE.set(None)
        return Advance(f"{result.describe(hooks.WHAT)}.", {"hooks": "They passed."}, facts=facts)


def awaits_hooks(workspace: StepWorkspace) -> bool:
    """Return whether the hooks apply to the change, and it has been edited or moved since they last ran."""
    apply = workspace.project.config.hooks and REHOOK in workspace.session.circuit.rewindings
    return apply and not workspace.change.is_empty and _JUDGED.of(workspace.session) != workspace.change.head
