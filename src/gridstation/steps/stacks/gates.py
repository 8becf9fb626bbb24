"""The gates for a stack that cannot be built on. Each holds only its own bead, and lifts when the stack changes."""

from contextlib import suppress
from shlex import quote

from gridstation.base.text import listed
from gridstation.engine.outcomes import Again, Escalate, Finding
from gridstation.engine.remedies import Remedy
from gridstation.git.comparing import contains_change
from gridstation.git.git import GitError
from gridstation.git.repository import BaseUnavailable
from gridstation.git.target import UnmergedChange
from gridstation.steps.deliveries.protocol import poll_schedule
from gridstation.steps.facts import BUILT, CHANGE, Fact, Facts
from gridstation.steps.step_workspace import StepWorkspace

STACK = "stack"
"""The kind of these gates."""
_OPENED_ON = Fact("stack_gate", list[str])
"""The base's commit and those of the changes beneath, when the gate opened."""
_DROPPED_SHOWN = Fact("dropped_shown", list[str])
"""The beads that a gate has named as dropped. If the step runs again with this set, a person has resolved the gate."""


def conflict_gate(workspace: StepWorkspace, one: str, others: list[str], paths: tuple[str, ...]) -> Escalate:
    where = f", in {listed(list(paths))}" if paths else ""
    summary = f"It needs both {listed(others)} and {one}, which conflict with each other{where}."
    remedy = "Merge one of them. The other is then rebuilt on it, and this goes on by itself."
    return Escalate(STACK, summary, remedy, poll=poll_schedule(workspace.repository), facts=_opened_on(workspace))


def red_stack_gate(workspace: StepWorkspace, output: str) -> Escalate:
    """Return the gate for changes that merge with each other, and fail the plan together."""
    beads = workspace.target.foundation.listed_beads
    return Escalate(
        STACK,
        f"The plan fails on what it would be built on: {workspace.repository.base_label} with {beads}.",
        (
            "Merge or rework one of them, and this goes on by itself.",
            Remedy("If this bead is meant to mend it:", "rework"),
        ),
        (Finding("the plan", output),),
        poll_schedule(workspace.repository),
        facts=_opened_on(workspace),
    )


def dropped_gate(workspace: StepWorkspace) -> Escalate | None:
    """Return a gate if the change was built on one that is no longer beneath it, and a person must decide on that."""
    change = CHANGE.of(workspace.session)
    if change is None or BUILT.of(workspace.session) is None:
        return None
    present = {session.bead for session in workspace.context.stack.below}
    gone = [lower for lower in workspace.target.foundation.changes if lower.bead not in present]
    if gate := _in_kept_history(workspace, gone):
        return gate
    dropped = [lower.bead for lower in gone if _was_dropped(workspace, lower)]
    if not dropped or _DROPPED_SHOWN.of(workspace.session) == dropped:
        return None
    reopen = f"grid bead reopen {quote(dropped[0])} && grid approve {quote(dropped[0])}"
    return Escalate(
        STACK,
        f"It was built on {listed(dropped)}, which was closed, and whose change did not land. Its own work is kept.",
        (
            Remedy("If that landed in another form, or is not needed, move this on without it:", "resolve"),
            f"Or have that built again with: {reopen}",
        ),
        poll=poll_schedule(workspace.repository),
        facts=_opened_on(workspace) | _DROPPED_SHOWN.set(dropped),
    )


def is_open(workspace: StepWorkspace) -> bool:
    gate = workspace.step_state.awaits
    return isinstance(gate, Escalate) and gate.kind == STACK


def look(workspace: StepWorkspace) -> Again | None:
    """Lift the gate if the base, or a change beneath, is not as it was."""
    with suppress(BaseUnavailable):
        if commits_beneath(workspace) != _OPENED_ON.of(workspace.session):
            return Again("What it is built on has changed.", facts=_DROPPED_SHOWN.set(None))
    return None


def commits_beneath(workspace: StepWorkspace) -> list[str]:
    """Return the latest commits of the base and of the changes beneath, or none while those are not ready."""
    stack = workspace.context.stack
    heads = [change.head for change in map(CHANGE.of, stack.below) if change]
    return [] if stack.is_blocked else [workspace.repository.latest_base(), *heads]


def landed_as(workspace: StepWorkspace, bead: str) -> str | None:
    """Return the commit with which the station saw that bead land, if it did."""
    session = workspace.services.ledger.latest_session(bead)
    if not (session and session.state.ending and session.state.ending.result == "landed"):
        return None
    commits = [step.output["commit"] for step in session.state.steps.values() if "commit" in step.output]
    return str(commits[-1]) if commits else None


def _in_kept_history(workspace: StepWorkspace, gone: list[UnmergedChange]) -> Escalate | None:
    """Return a gate if a change that still waits lies below people's commits, and is no blocker any more.

    To take only its content out would make git, and the station, think it merged along with this one.
    """
    change, repository = workspace.change, workspace.repository
    own = [lower for lower in gone if change.parents and lower.substation == workspace.project.name]
    for lower in own:
        bead = workspace.services.stores[lower.substation].get(lower.bead)
        if bead and not bead.closed and repository.is_ancestor(lower.head, change.head):
            rebase = f"Or rebase {workspace.worktree.branch} onto {repository.base_label} without it, then:"
            return Escalate(
                STACK,
                f"It no longer depends on {lower.bead}, whose commit lies below people's commits on its branch.",
                (
                    f"Put the edge back with: grid bead dep add {{bead}} {quote(lower.bead)}",
                    Remedy(rebase, "resolve"),
                ),
                poll=poll_schedule(repository),
                facts=_opened_on(workspace),
            )
    return None


def _was_dropped(workspace: StepWorkspace, lower: UnmergedChange) -> bool:
    services = workspace.services
    if lower.substation not in services.projects or landed_as(workspace, lower.bead):
        return False
    bead = services.stores[lower.substation].get(lower.bead)
    if bead and not bead.closed:
        return False  # A person has removed the edge.
    repository = services.projects[lower.substation].repository
    session = services.ledger.latest_session(lower.bead)
    change = CHANGE.of(session) if session else None
    tip = repository.latest_base()
    with suppress(GitError):  # Its commits may be gone.
        return not (change and (change.is_empty or contains_change(repository, tip, change.base, change.head)))
    return True


def _opened_on(workspace: StepWorkspace) -> Facts:
    return _OPENED_ON.set(commits_beneath(workspace))
