"""Moves a session's change to the latest commit of its target."""

from gridstation.base.text import listed
from gridstation.engine.outcomes import Advance, Again, Escalate, Finding, Outcome, Rewind, Wait
from gridstation.git.change import describe_conflicts, rebase
from gridstation.steps import base_guards
from gridstation.steps.circuits import REBASE
from gridstation.steps.code_step import or_wait
from gridstation.steps.facts import CHANGE, Fact, Facts
from gridstation.steps.plans import gates
from gridstation.steps.step_workspace import StepWorkspace

_BASE_RUNS = Fact("base_runs", object)
"""Release 0.1 set this once it had run the plan on a base that it suspected."""


def move_to_latest_base(workspace: StepWorkspace) -> Advance | Rewind | Escalate:
    """Rebase the change. The outcome has no facts if the change is there already."""
    change, label = workspace.change, workspace.target.label
    base = workspace.target.latest()
    facts: Facts = {}
    if base != change.base and not change.conflicts:
        if gate := base_guards.history_holds_withdrawn(workspace, base):
            return gate
        if not workspace.repository.is_ancestor(change.base, base):
            facts = base_guards.REWOUND.set((change.base, base))
        change = rebase(workspace.worktree, change, base, workspace.target.branch)
        facts |= CHANGE.set(change)
    if not change.conflicts:
        return Advance(f"{'Moved to' if facts else 'Already on'} {label} at {base[:10]}.", facts=facts)
    summary = f"The change conflicts with {label} in {listed(list(change.conflicts))}."
    evidence = (
        f"{label} has moved, and your change was applied to it as far as git could.\n{describe_conflicts(change)}"
    )
    if base_guards.REWOUND.name in facts:
        evidence += f"\n\n{label} was rewound, perhaps to take back a secret. Bring back nothing that it no longer has."
    return Rewind(REBASE, summary, (Finding("rebase", evidence),), facts=facts)


def leave_a_failing_base(workspace: StepWorkspace) -> Outcome | None:
    """Move the change if its base is known to fail, and has moved since."""
    session = workspace.session
    if not (gates.GATE_CAUSE.of(session) or gates.LINE.of(session) or _BASE_RUNS.of(session)):
        return None
    if workspace.target.latest() == workspace.change.base:
        return None
    if gate := workspace.borrowed_branch():
        return gate
    remark = workspace.save_and_reset("a person")
    moved = move_to_latest_base(workspace)
    return Again(f"{moved.summary} {remark}".strip(), facts=moved.facts) if isinstance(moved, Advance) else moved


def catch_up(workspace: StepWorkspace) -> Again | Wait | None:
    """Move a bead that was held before its build to the latest base, where a person may have put the answer."""
    step, session = workspace.context.step, workspace.session
    routes = [path for path in step.depends_on if session.circuit.steps[path].capability.startswith("route.")]
    is_first_pass = all(session.state.steps[path].attempts == 1 for path in (step.name, *routes))
    if is_first_pass or not workspace.change.is_empty:
        return None
    moved = or_wait(lambda: move_to_latest_base(workspace))
    if isinstance(moved, Wait):
        return moved
    return Again(moved.summary, facts=moved.facts) if moved.facts else None
