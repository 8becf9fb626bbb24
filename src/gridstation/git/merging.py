"""Merges commits in a clean checkout, so that no worktree and no branch is touched."""

from functools import lru_cache

from msgspec import Struct

from gridstation.base.text import printable
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.comparing import changed_paths, contains_change
from gridstation.git.git import GitError, nul_split
from gridstation.git.repository import Repository


class Merged(Struct, frozen=True):
    tree: str = ""
    """Empty if there are conflicts."""
    conflicts: tuple[str, ...] = ()


def merge(checkout: CleanCheckout, ours: str, theirs: str, base: str) -> Merged:
    """Merge two commits. Submodules are fetched only as `base`, a commit of the base branch, says."""
    forks = (checkout.repository.git.answer("merge-base", "--all", ours, theirs) or "").split()
    # By way of `theirs`, which replaces any file that a plan left where the merge will put one.
    checkout.move_to(theirs, base)
    checkout.move_to(ours, base)
    # Not `git merge`, which the user's settings can make refuse, squash or ask for a signature.
    done = checkout.git.attempt("merge-recursive", *forks, "--", "HEAD", theirs)
    rows = nul_split(checkout.git("ls-files", "--unmerged", "-z")) if done.code else []
    conflicts = tuple(dict.fromkeys(printable(row.partition("\t")[2]) for row in rows))
    tree = "" if done.code else checkout.git("write-tree")
    checkout.git("reset", "--quiet", "--hard")
    if done.code > 1 or done.code < 0:
        raise GitError(f"git could not merge: {done.complaint}.")
    return Merged(tree, conflicts)


# The dashboard asks again at each refresh, and the answer for the same commits stays the same.
@lru_cache(maxsize=1000)
def conflicts_between(repository: Repository, tip: str, base: str, head: str, landed: str = "") -> tuple[str, ...]:
    """Return the files in which the change from `base` to `head` would conflict at `tip`. No checkout is needed.

    `landed` is a commit beneath the change whose work `tip` holds, though perhaps as a squash or a rebase.
    A git older than 2.38 cannot tell, and none is returned. The landing finds them in any case.
    """
    if contains_change(repository, tip, base, head):
        return ()
    # A conflict in another file is that of a change beneath it.
    paths = _conflicts(repository, tip, head) & set(changed_paths(repository, base, head))
    if paths and landed:
        # Git does not know a squash for the same work, so it is given the tip as a child of the original.
        paths &= _conflicts(repository, repository.commit(repository.tree_of(tip), [landed], "The base\n"), head)
    return tuple(map(printable, sorted(paths)))


def _conflicts(repository: Repository, ours: str, theirs: str) -> set[str]:
    done = repository.git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    return set(nul_split(done.text)[1:]) if done.code == 1 else set()
