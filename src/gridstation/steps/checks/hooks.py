"""Has the repository's commit hooks judge the change."""

from msgspec.structs import replace

from gridstation.base.text import listed, printable
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Again, Finding, Outcome, Rewind
from gridstation.git.change import amend, message_of
from gridstation.steps.build import HOOKS_REFUSED, described_change, take_hand_edits
from gridstation.steps.circuits import REBUILD, REHOOK
from gridstation.steps.landing import leave_a_failing_base
from gridstation.steps.plans import gates, hooks
from gridstation.steps.plans.model import Procedure
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.step_workspace import StepWorkspace, pinning

MOST_REWRITES = 3
_JUDGED = "hooks_judged"
_REWRITES = "hooks_rewrites"


class CommitHooks(RunsStep):
    """What a formatter rewrites becomes part of the change, and is judged again. A refusal goes to the builder."""

    def begin(self, workspace: StepWorkspace) -> Outcome | None:
        workspace.make_ready()
        if not workspace.project.config.hooks:
            return Advance("`hooks` has been turned off.")
        return (
            leave_a_failing_base(workspace)
            if workspace.status().is_at(workspace.change.head)
            else take_hand_edits(workspace)
        )

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        repository, change = workspace.repository, workspace.change
        message = message_of(workspace.worktree, change)
        ran = yield hooks.hooks_run(repository, change.head, change.base, workspace.worktree.branch_ref, message)
        if ran.in_setup:
            return Advance("They wait for a setup that passes.")
        cause = hooks.cannot_start(ran)
        if ran.cause and not cause and (yield hooks.trial_run(repository, change.base)).cause == ran.cause:
            cause = ran.cause
        if cause:
            if hooks.are_installed(repository):
                return gates.fault_gate(workspace, change.base, hooks.WHAT, cause, ran)
            left_out = f"They are not installed in your checkout, and could not run. {cause.problem}"
            return Advance(left_out, {"hooks": left_out}, facts={_JUDGED: change.head})
        rewrites = workspace.facts.get(_REWRITES, 0)
        if ran.tree and rewrites < MOST_REWRITES and ran.tree != repository.tree_of(change.base):
            workspace.save_and_reset("a person")
            amended = amend(workspace.worktree, change, ran.tree, message)
            facts = described_change(workspace, amended) | {_REWRITES: rewrites + 1}
            return Again(f"Took in what they rewrote: {listed(list(ran.rewritten))}.", facts=facts)
        if not ran.passed:
            unsettled = "take the whole change back" if rewrites < MOST_REWRITES else "rewrite it every time"
            summary = f"The commit hooks {unsettled if ran.tree else 'refused it'}."
            evidence = f"{summary} The commit's message was:\n\n{message}\nThey printed:\n\n{ran.output}"
            return Rewind(REBUILD, summary, (Finding("hooks", evidence),), facts={_REWRITES: 0, HOOKS_REFUSED: True})
        # A hook may add a trailer, such as Gerrit's Change-Id.
        if ran.message != message and f"Refs: {workspace.session.bead}\n" in ran.message:
            workspace.save_and_reset("a person")
            change = amend(workspace.worktree, change, change.tree, printable(ran.message))
        passed = Advance(f"{ran.told(hooks.WHAT)}.", {"hooks": "They passed."})
        return replace(passed, facts=pinning(change) | {_JUDGED: change.head, _REWRITES: 0, gates.TROUBLE: None})

    def look(self, context: Context) -> Outcome | None:
        return gates.look(self.workspace(context))


def awaits_hooks(workspace: StepWorkspace) -> bool:
    """Whether they are to judge the change, and it has been edited or moved since they last did."""
    judges = workspace.project.config.hooks and REHOOK in workspace.session.circuit.rewindings
    return judges and not workspace.change.is_empty and workspace.facts.get(_JUDGED) != workspace.change.head
