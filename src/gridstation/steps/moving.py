"""Moves a session's change to what it is to stand on: the latest base, or the stack beneath it."""

from contextlib import suppress

from msgspec.structs import replace

from gridstation.base.text import listed
from gridstation.engine.outcomes import Advance, Again, Escalate, Finding, Outcome, Rewind, Wait
from gridstation.git.change import Change
from gridstation.git.changing import describe_conflicts, is_whole, rebase
from gridstation.git.repository import BaseUnavailable
from gridstation.git.target import Foundation, Target
from gridstation.steps import base_guards, train
from gridstation.steps.circuits import REBASE
from gridstation.steps.code_step import or_wait
from gridstation.steps.facts import CHANGE, FOUNDATION, Fact, Facts
from gridstation.steps.plans import gates
from gridstation.steps.plans.passed import LATEST_PASS
from gridstation.steps.stacks.foundation import foundation_for, is_outdated
from gridstation.steps.stacks.gates import STACK, dropped_gate
from gridstation.steps.stacks.trial_merge import has_gone_stale
from gridstation.steps.step_workspace import StepWorkspace

_BASE_RUNS = Fact("base_runs", object)
"""Release 0.1 set this once it had run the plan on a base that it suspected."""
_ABSORBED = Fact("absorbed", tuple[str, Change])
"""A commit that lacks edits because a blocker makes them too, and the whole change. The blocker may yet drop them."""


def move_to_latest_base(workspace: StepWorkspace) -> Advance | Rewind | Escalate:
    """Rebase the change. The outcome has no facts if the change is there already."""
    target = _latest_target(workspace)
    return target if isinstance(target, Escalate) else _move(workspace, target, target.latest())


def conflict_finding(change: Change, label: str) -> Finding:
    evidence = f"{label} has moved, and your change was applied to it as far as git could."
    return Finding("rebase", f"{evidence}\n{describe_conflicts(change)}")


def leave_a_failing_base(workspace: StepWorkspace) -> Outcome | None:
    """Move the change if its base is known to fail and has moved since, or is a change that is no longer there."""
    session = workspace.session
    if workspace.context.ahead:
        return None
    is_suspect = gates.GATE_CAUSE.of(session) or gates.LINE.of(session) or _BASE_RUNS.of(session)
    # The landing has its own step for that.
    is_in_landing = bool(workspace.context.step.queue)
    is_outdated_here = not is_in_landing and (is_outdated(workspace) or train.stands_on_unlanded(workspace))
    if not (is_suspect or is_outdated_here):
        return None
    target = _latest_target(workspace)
    if isinstance(target, Escalate):
        return target
    base = target.latest()
    if base == workspace.change.base and target.foundation.siblings == workspace.target.foundation.siblings:
        return None
    if gate := workspace.borrowed_branch():
        return gate
    remark = workspace.save_and_reset("a person")
    moved = _move(workspace, target, base)
    return Again(f"{moved.summary} {remark}".strip(), facts=moved.facts) if isinstance(moved, Advance) else moved


def move_before_rework(workspace: StepWorkspace) -> Again | Escalate | None:
    """Move a change that was sent back, or whose stack has changed, so that its builder works on the latest base.

    A stack that cannot be built on opens its gate. Whatever else is in the way is left to the landing.
    """
    state, change = workspace.session.state, workspace.change
    was_sent_back = state.offered_in == state.round - 1 > 0 or workspace.target.foundation.follows
    if not (was_sent_back or is_outdated(workspace)) or workspace.step_state.repeats:
        return None
    if change.conflicts or change.parents or workspace.has_edits():
        return None
    with suppress(BaseUnavailable):
        moved = move_to_latest_base(workspace)
        if isinstance(moved, Escalate):
            return moved if moved.kind == STACK else None
        if moved.facts:
            return Again(moved.summary, facts=moved.facts)
    return None


def catch_up(workspace: StepWorkspace) -> Again | Escalate | Wait | None:
    """Move a bead that was held before its build to the latest base, where a person may have put the answer."""
    step, session = workspace.context.step, workspace.session
    routes = [path for path in step.depends_on if session.circuit.steps[path].capability.startswith("route.")]
    is_first_pass = all(session.state.steps[path].attempts == 1 for path in (step.name, *routes))
    if is_first_pass or not workspace.change.is_empty:
        return None
    moved = or_wait(lambda: move_to_latest_base(workspace))
    if isinstance(moved, Wait | Escalate):
        return moved
    return Again(moved.summary, facts=moved.facts) if moved.facts else None


def _latest_target(workspace: StepWorkspace) -> Target | Escalate:
    session = workspace.session
    if gate := dropped_gate(workspace):
        return gate
    needs_latest_base = has_gone_stale(session) or gates.GATE_CAUSE.of(session) is not None
    foundation = foundation_for(workspace, with_latest_base=needs_latest_base)
    return foundation if isinstance(foundation, Escalate) else Target(workspace.repository, foundation)


def _move(workspace: StepWorkspace, target: Target, base: str) -> Advance | Rewind | Escalate:
    change, label = workspace.change, target.label
    facts: Facts = {}
    is_to_move = base != change.base and not change.conflicts
    if is_to_move:
        root = workspace.target.root_of(change.base)
        if not workspace.repository.is_ancestor(root, base):
            if gate := base_guards.history_holds_withdrawn(workspace):
                return gate
            facts = base_guards.REWOUND.set((root, target.root_of(base)))
        whole = _whole_change(workspace)
        change = rebase(workspace.worktree, whole, base, label if target.foundation.tops else target.branch)
        facts |= CHANGE.set(change) | _remember_if_absorbed(workspace, target, change, whole)
    if change.base == base:
        facts |= _foundation_facts(workspace, target.foundation)
    if not change.conflicts:
        return Advance(f"{'Moved to' if is_to_move else 'Already on'} {label} at {base[:10]}.", facts=facts)
    summary = f"The change conflicts with {label} in {listed(list(change.conflicts))}."
    finding = conflict_finding(change, label)
    if base_guards.REWOUND.name in facts:
        warning = f"{label} was rewound, perhaps to take back a secret. Bring back nothing that it no longer has."
        finding = replace(finding, text=f"{finding.text}\n\n{warning}")
    return Rewind(REBASE, summary, (finding,), facts=facts)


def _whole_change(workspace: StepWorkspace) -> Change:
    head, whole = _ABSORBED.of(workspace.session) or ("", workspace.change)
    return whole if head == workspace.change.head else workspace.change


def _remember_if_absorbed(workspace: StepWorkspace, target: Target, moved: Change, whole: Change) -> Facts:
    worktree = workspace.worktree
    if not target.foundation.tops or moved.conflicts or whole.parents or is_whole(worktree, moved, whole):
        return _ABSORBED.set(None) if _ABSORBED.of(workspace.session) else {}
    workspace.repository.keep(worktree.drafts_ref, whole.tree, [whole.head], "Before a blocker took over part of it")
    return _ABSORBED.set((moved.head, whole))


def _foundation_facts(workspace: StepWorkspace, foundation: Foundation) -> Facts:
    before, passed = workspace.target.foundation, LATEST_PASS.of(workspace.session)
    if foundation == before:
        return {}
    facts = FOUNDATION.set(foundation)
    if passed and foundation.siblings != before.siblings:
        # The tree may be the same, but the plan will see other code beside it.
        facts |= LATEST_PASS.set(replace(passed, tree=""))
    return facts
