"""Tells a change's own work from what lies beneath it, after a person has merged into its branch or rebased it."""

from msgspec.structs import replace

from gridstation.engine.outcomes import Again, Escalate
from gridstation.steps.base_guards import history_holds_withdrawn
from gridstation.steps.facts import CHANGE, FOUNDATION
from gridstation.steps.stacks.foundation import merge_aside
from gridstation.steps.step_workspace import StepWorkspace


def correct_the_base(workspace: StepWorkspace) -> Again | Escalate | None:
    """Record what the change really stands on, or else the next move would carry that along as part of the change."""
    repository, change, foundation = workspace.repository, workspace.change, workspace.target.foundation
    if not change.parents or change.conflicts:
        return None
    tip = repository.latest_base()
    if not (fork := repository.base_beneath(change.head)):
        return None
    if not repository.is_ancestor(fork, tip):
        return history_holds_withdrawn(workspace)
    beneath = {lower.bead for lower in foundation.changes} if foundation.tops else set()
    # After a rebase, the branch holds copies of the blockers' commits.
    has_copies = not beneath.isdisjoint(repository.beads_named(change.head, fork))
    holds_stack = has_copies or (bool(beneath) and change.base == foundation.commit)
    before = foundation.commit if holds_stack else change.base
    base = _merged(workspace, before, fork)
    if base is None or base == change.base:
        return None
    facts = CHANGE.set(replace(change, base=base))
    if holds_stack:
        facts |= FOUNDATION.set(replace(foundation, commit=base, root=fork))
    return Again(f"A person has brought {repository.base_label} into its branch.", facts=facts)


def _merged(workspace: StepWorkspace, before: str, fork: str) -> str | None:
    repository = workspace.repository
    tips = repository.independent([before, fork])
    if len(tips) == 1:
        return tips[0]
    if not (tree := merge_aside(workspace, workspace.project, before, fork).tree):
        return None
    commit = repository.commit(tree, tips, "What the change stands on\n")
    repository.keep(workspace.worktree.drafts_ref, tree, [commit], "What the change stands on")
    return commit
