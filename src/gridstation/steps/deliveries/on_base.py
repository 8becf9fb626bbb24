"""Finds a change on the base, in whatever form a person has merged it."""

from typing import TYPE_CHECKING

from gridstation.engine.outcomes import Advance
from gridstation.git.change import Change
from gridstation.git.comparing import contains_change
from gridstation.git.repository import Repository
from gridstation.steps.facts import CHANGE, FOUNDATION
from gridstation.steps.stacks.model import trial_of

if TYPE_CHECKING:
    from gridstation.steps.step_workspace import StepWorkspace


def landed(repository: Repository, change: Change, commit: str) -> Advance:
    """Return the outcome that closes the bead, with `commit` as the place where its change landed."""
    if change.is_empty:
        return Advance(f"{repository.base_label} already held this change.", {"commit": commit})
    return Advance(f"Landed on {repository.base_label} as {commit[:10]}.", {"commit": commit})


def found_on_base(workspace: "StepWorkspace") -> Advance | None:
    """Fetch the base, and return the landing if someone has put the change there, in whatever form."""
    repository, change = workspace.repository, workspace.change
    tip = repository.latest_base()
    is_on_base = contains_change(repository, tip, change.base, change.head) or _as_a_person_left_it(workspace, tip)
    return landed(repository, change, tip) if is_on_base or in_a_squashed_stack(workspace, tip) else None


def _as_a_person_left_it(workspace: "StepWorkspace", tip: str) -> bool:
    """Return whether the base has the branch, which a person added to, amended or rebased before merging it."""
    repository, change = workspace.repository, workspace.change
    branch = repository.resolve(workspace.worktree.branch_ref)
    if not branch or branch == change.head or workspace.session.bead not in repository.beads_named(branch, change.base):
        return False
    bases = {repository.fork_point(branch, other) for other in (change.base, tip)}
    return any(base and contains_change(repository, tip, base, branch) for base in bases)


def in_a_squashed_stack(workspace: "StepWorkspace", tip: str) -> bool:
    """Return whether the base has the change as part of one commit that holds several changes of its stack."""
    repository, change, session = workspace.repository, workspace.change, workspace.session
    trial = trial_of(session)
    is_known_to_wait = tip == change.base or (trial and (trial.tip, trial.verdict) == (tip, "fits"))
    if is_known_to_wait or not workspace.project.config.stack:
        return False
    ledger = workspace.services.ledger
    landed_since = [name for name, _, result, _ in ledger.ended_sessions(session.started_at) if result == "landed"]
    heads = [change.head] if workspace.target.is_stacked else []
    for other in filter(None, [*ledger.live_sessions(), *map(ledger.session, landed_since)]):
        foundation, theirs = FOUNDATION.of(other), CHANGE.of(other)
        is_above = foundation and any(lower.head == change.head for lower in foundation.changes)
        head = repository.resolve(theirs.head) if is_above and theirs else None
        if head and repository.is_ancestor(change.head, head):
            heads.append(head)
    forks = ((repository.fork_point(head, tip), head) for head in heads)
    return any(fork and contains_change(repository, tip, fork, head) for fork, head in forks)
