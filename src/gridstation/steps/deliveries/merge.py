"""Delivery by merge: the station itself moves the base to the change."""

from typing import TYPE_CHECKING

from gridstation.engine.outcomes import Again, Escalate, Failed, Outcome, Rewind
from gridstation.engine.remedies import Remedy
from gridstation.git.change import Change
from gridstation.git.git import Git
from gridstation.git.repository import Repository
from gridstation.git.target import Target
from gridstation.steps.circuits import RELAND
from gridstation.steps.deliveries.on_base import found_on_base, landed
from gridstation.steps.deliveries.protocol import Delivery, Push, poll_schedule
from gridstation.steps.facts import MERGE_ASKED_IN

if TYPE_CHECKING:
    from gridstation.steps.step_workspace import StepWorkspace


class MergeDelivery(Delivery):
    pushes_to_base = True

    def deliver(self, workspace: "StepWorkspace", target: Target) -> Outcome:
        repository, change = workspace.repository, workspace.change
        # A person may have merged it by hand just before they asked the station to.
        if MERGE_ASKED_IN.of(workspace.session) and (landing := found_on_base(workspace)):
            return landing
        refusal = _push(repository, change) if repository.remote else _fast_forward(repository, change)
        if refusal is None and not (repository.remote and repository.may_push_elsewhere):
            return landed(repository, change, change.head)
        tip = repository.latest_base()
        if repository.is_ancestor(change.head, tip):
            return landed(repository, change, change.head)
        if refusal is None:
            return _pushed_elsewhere(repository)
        return refusal if tip == change.base else Rewind(RELAND, f"{repository.base_label} moved during the landing.")

    def look(self, workspace: "StepWorkspace", target: Target) -> Outcome | None:
        if landing := found_on_base(workspace):
            return landing
        if workspace.session.state.paths_with("gated"):
            return None
        if self.latest_commit(workspace) != workspace.change.head:
            return Rewind(RELAND, "A person has committed to its branch.")
        # It was left on its branch before `delivery` was switched, and must wait for its turn to land.
        return Again("It is to be merged by the station now.")

    def next_push(self, workspace: "StepWorkspace", target: Target) -> Push | None:
        if not workspace.repository.remote or workspace.change.is_empty:
            return None
        return Push(f"refs/heads/{target.branch}", workspace.change.base)


def _push(repository: Repository, change: Change) -> Outcome | None:
    """Push only onto the commit that the change was checked on, so that a rewound base gets no commit back."""
    complaint = repository.push(change.head, f"refs/heads/{repository.base}", change.base)
    return Failed(f"The push to {repository.base_label} was refused: {complaint}.", "delivery") if complaint else None


def _pushed_elsewhere(repository: Repository) -> Escalate:
    label = repository.base_label
    return Escalate(
        "delivery",
        f"The change was pushed, and {label} does not hold it: the remote pushes elsewhere than it fetches from.",
        f"Once {label} holds it, this goes on by itself.\nSee the remote's addresses with: git remote -v",
        poll=poll_schedule(repository),
    )


def _fast_forward(repository: Repository, change: Change) -> Outcome | None:
    """Move the local base to the change, in the user's checkout if it has the base. Return None on success."""
    if repository.resolve(repository.base_ref) != change.base:
        return Failed(f"{repository.base} is not where the change was checked.", "delivery")
    if checkouts := repository.checkouts_of(repository.base):
        # With --squash among the user's options, git would succeed and move nothing.
        overrides = ("merge.autoStash=false", f"branch.{repository.base}.mergeOptions=")
        git = Git(checkouts[0], settings=(*overrides, *repository.identity))
        done = git.attempt("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", change.head)
        problem = f"{repository.base} could not be moved in your checkout, {checkouts[0]}: {done.complaint}."
    elif _is_being_rebased(repository):
        return _checkout_gate(f"You are in the middle of rebasing {repository.base}.")
    else:
        done = repository.git.attempt("update-ref", "-m", "grid: land", repository.base_ref, change.head, change.base)
        problem = f"{repository.base} could not be moved: {done.complaint}."
    return _checkout_gate(problem) if done.code else None


def _checkout_gate(problem: str) -> Escalate:
    return Escalate("checkout", problem, (Remedy("Finish, commit or stash what is in the way, then:", "resolve"),))


def _is_being_rebased(repository: Repository) -> bool:
    names = (*repository.git_dir.glob("rebase-*/head-name"), *repository.git_dir.glob("worktrees/*/rebase-*/head-name"))
    return any(name.read_text().strip() == repository.base_ref for name in names)
