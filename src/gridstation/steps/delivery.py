"""How a change that has passed reaches the base. Each way looks first, so it is safe to repeat."""

from shlex import quote
from typing import Protocol

from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Outcome, PollSchedule, Review, Rewind
from gridstation.git.change import Change
from gridstation.git.git import Git
from gridstation.git.names import RELAND
from gridstation.git.repository import Repository
from gridstation.git.worktree import Worktree

LOOK_SECONDS = 60


class Delivery(Protocol):
    """`deliver` answers Advance only once the base holds the change, and Review while that waits on a person."""

    def deliver(self, worktree: Worktree, change: Change) -> Outcome: ...

    def look(self, worktree: Worktree, change: Change) -> Outcome | None:
        """Asked from time to time after a Review. None means that nothing has changed."""


class BranchDelivery:
    def deliver(self, worktree: Worktree, change: Change) -> Outcome:
        repository = worktree.repository
        if change.is_empty:
            return landed(repository, change, change.head)
        # Git lets only one worktree have a branch, and now it is the user's turn.
        worktree.git("checkout", "--quiet", "--detach")
        base = quote(repository.base)
        push = f" && git push {quote(repository.remote)} {base}" if repository.remote else ""
        return Review(
            f"{worktree.branch} passed its checks and waits to be merged into {repository.base_label}.",
            f"Read it with: git show {quote(worktree.branch)}\n"
            f"Merge it with: git switch {base} && git merge {quote(worktree.branch)}{push}\n"
            f"If you drop it, or merge it in another form: grid bead close {quote(worktree.bead)}",
            base_poll_schedule(repository),
            facts={"delivered": True},
        )

    def look(self, worktree: Worktree, change: Change) -> Outcome | None:
        repository = worktree.repository
        tip, heads = repository.latest_base(), [change.head]
        # A person may have added commits to the branch before squashing it.
        branch = repository.resolve(worktree.branch_ref)
        if branch and branch != change.head and repository.is_ancestor(change.head, branch):
            heads.append(branch)
        return (
            landed(repository, change, tip) if any(repository.holds(tip, change.base, one) for one in heads) else None
        )


class MergeDelivery:
    def deliver(self, worktree: Worktree, change: Change) -> Outcome:
        repository = worktree.repository
        refusal = _push(repository, change) if repository.remote else _fast_forward(repository, change)
        if refusal is None and not (repository.remote and repository.may_push_elsewhere):
            return landed(repository, change, change.head)
        tip = repository.latest_base()
        if repository.is_ancestor(change.head, tip):
            return landed(repository, change, change.head)
        if refusal is None:
            return _pushed_elsewhere(repository)
        return refusal if tip == change.base else Rewind(RELAND, f"{repository.base_label} moved during the landing.")

    def look(self, worktree: Worktree, change: Change) -> Outcome | None:
        """For a change that was left on its branch before `delivery` was switched. It must wait its turn to land."""
        return BranchDelivery().look(worktree, change) or Again("It is to be merged by the station now.")


DELIVERIES: dict[str, Delivery] = {"branch": BranchDelivery(), "merge": MergeDelivery()}


def base_poll_schedule(repository: Repository) -> PollSchedule:
    return PollSchedule(LOOK_SECONDS, (str(repository.git_dir / repository.base_ref),))


def landed(repository: Repository, change: Change, commit: str) -> Advance:
    if change.is_empty:
        return Advance(f"{repository.base_label} already held this change.", {"commit": commit})
    return Advance(f"Landed on {repository.base_label} as {commit[:10]}.", {"commit": commit})


def _push(repository: Repository, change: Change) -> Outcome | None:
    """Only onto the commit that the change was checked on. A base that was rewound must not get its commits back."""
    complaint = repository.push(change.head, f"refs/heads/{repository.base}", change.base)
    return Failed(f"The push to {repository.base_label} was refused: {complaint}.", "delivery") if complaint else None


def _pushed_elsewhere(repository: Repository) -> Escalate:
    label = repository.base_label
    return Escalate(
        "delivery",
        f"The change was pushed, and {label} does not hold it: the remote pushes elsewhere than it fetches from.",
        f"Once {label} holds it, this goes on by itself.\nSee the remote's addresses with: git remote -v",
        poll=base_poll_schedule(repository),
    )


def _fast_forward(repository: Repository, change: Change) -> Outcome | None:
    if repository.resolve(repository.base_ref) != change.base:
        return Failed(f"{repository.base} is not where the change was checked.", "delivery")
    if checkouts := repository.checkouts_of(repository.base):
        # With --squash among the user's options, git would succeed and move nothing.
        plain = ("merge.autoStash=false", f"branch.{repository.base}.mergeOptions=")
        git = Git(checkouts[0], settings=(*plain, *repository.identity))
        done = git.attempt("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", change.head)
        problem = f"{repository.base} could not be moved in your checkout, {checkouts[0]}: {done.complaint}."
    elif _is_being_rebased(repository):
        return _checkout_gate(f"You are in the middle of rebasing {repository.base}.")
    else:
        done = repository.git.attempt("update-ref", "-m", "grid: land", repository.base_ref, change.head, change.base)
        problem = f"{repository.base} could not be moved: {done.complaint}."
    return _checkout_gate(problem) if done.code else None


def _checkout_gate(problem: str) -> Escalate:
    return Escalate("checkout", problem, "Finish, commit or stash what is in the way, then: grid gate resolve {gate}")


def _is_being_rebased(repository: Repository) -> bool:
    names = (*repository.git_dir.glob("rebase-*/head-name"), *repository.git_dir.glob("worktrees/*/rebase-*/head-name"))
    return any(name.read_text().strip() == repository.base_ref for name in names)
