"""A bead's change: one commit on a commit of the base. Making it from what a builder left, and moving it.

Once a person has added to its pull request, history is no longer rewritten: the change grows by commits and merges.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.base.text import printable
from gridstation.git.conflicts import Conflict, conflicts_in
from gridstation.git.git import GitError, literal
from gridstation.git.target import Target
from gridstation.git.working_copy import WorkingCopyStatus, remove_tree
from gridstation.git.worktree import PINNED, Worktree

_HALF_DONE = ("rebase-merge", "rebase-apply", "sequencer", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_MADE_A_COMMIT = re.compile(
    r"commit|cherry-pick|revert|am\b|.*\((pick|reword|edit|squash|fixup|continue)\)|.*Merge made"
)
_ADDED_MARKER = re.compile(rb"^\+(<{7,}|>{7,})( |\r?$)", re.MULTILINE)
_MOST_OWN_COMMITS = 1000


class Change(Struct, frozen=True):
    """With no difference from the base, `head` is `base`. `conflicts` are files that may still hold markers."""

    base: str
    head: str
    tree: str = ""
    conflicts: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    """What its commit is made on, where that is not `base`: history that is kept, and perhaps `base` to merge in."""
    unmarked: tuple[str, ...] = ()
    """For those conflicts that no marker shows, a sentence on what was not applied."""

    @property
    def is_empty(self) -> bool:
        return self.head == self.base


class BuilderWork(Struct, frozen=True):
    """A builder's work, in git's objects alone."""

    tree: str
    conflicts: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()
    """Of the builder's own commits, oldest first."""
    replay: tuple[str, str] | None = None
    """For work that was done on some other commit: a commit of it, and the commit that it belongs on."""
    on_branch: bool = False


def seal(
    worktree: Worktree, change: Change, message_for: Callable[[Sequence[str]], str], note: Path, *, reword: bool = False
) -> Change:
    """Makes one commit of the builder's own work, whatever it did with git.

    One commit, because an earlier one may hold a copied secret that the last one no longer shows. The builder's
    commits stay under the drafts ref until the change has landed. `message_for` is given their subjects. A change
    that the builder left as it was keeps its commit, unless it is to be reworded.

    Sealing moves HEAD, after which the worktree no longer shows what the builder did. So that is written to `note`
    first, and a call that was cut off goes on from there.
    """
    if not note.exists():
        found = _take_stock(worktree, change)
        if found is None and not reword:
            return replace(change, unmarked=())
        found = found or BuilderWork(change.tree, on_branch=True)
        with effect("seal note"):
            note.with_suffix(".new").write_bytes(msgspec.json.encode(found))
            note.with_suffix(".new").replace(note)
    gathered = msgspec.json.decode(note.read_bytes(), type=BuilderWork)
    tree, replayed = gathered.tree, list[Conflict]()
    if gathered.replay:
        replayed = _replay(worktree, *gathered.replay)
        tree = worktree.stage(worktree.status(), change.base)
    suspects = change.conflicts + gathered.conflicts + _paths(replayed)
    head = _commit(worktree, change.base, change.parents, tree, message_for(gathered.subjects))
    worktree.pin(head, on_branch=gathered.on_branch)
    marked = _still_marked(worktree, change.base, head, suspects)
    return Change(change.base, head, tree, marked, change.parents, _unmarked(replayed))


def amend(worktree: Worktree, change: Change, tree: str, message: str) -> Change:
    """The change with another tree or message. The caller has saved whatever else the worktree held."""
    head = _commit(worktree, change.base, change.parents, tree, message)
    worktree.force_to(head)
    return replace(change, head=head, tree=tree)


def rebase(worktree: Worktree, change: Change, base: str, branch: str) -> Change:
    """The same change on `base`, a commit of `branch`. A conflict is committed with its markers, for a builder."""
    repository, message, parents = worktree.repository, message_of(worktree, change), change.parents
    if change.is_empty:
        worktree.force_to(base)
        return Change(base, base, worktree.git("write-tree"), parents=_with_base(worktree, parents, base))
    if len(parents) == 1:
        message, parents = f"Merge {branch} into {worktree.branch}\n\nRefs: {worktree.bead}\n", (change.head,)
    whole = repository.commit(change.tree, [change.base], "The whole change") if parents else change.head
    conflicts = _replay(worktree, whole, base, is_base=True)
    gone = [one.path for one in conflicts if one.deleted_on_base]
    # A file that was taken out by rewinding the base may hold a secret, and must not come back with an edit to it.
    if gone and not repository.is_ancestor(change.base, base):
        worktree.git("rm", "--quiet", "--force", "--ignore-unmatch", "--", *literal(gone))
    return _as_staged(worktree, base, _with_base(worktree, parents, base), conflicts, message)


def take_in(worktree: Worktree, change: Change, target: Target, tip: str, since: str | None) -> Change:
    """The change on top of `tip`, to which people have pushed. `since` is the station's work that they started from."""
    repository = worktree.repository
    if not (theirs := repository.fork_point(tip, target.latest())):
        raise GitError(f"The remote's {worktree.branch} shares no history with {target.label}.")
    if repository.is_ancestor(change.head, tip):
        since = change.head
    # From a commit that has more of the base than `tip` has, the difference would undo that part of the base.
    elif not (since and repository.is_ancestor(repository.fork_point(since, change.base) or since, tip)):
        since = repository.fork_point(tip, change.head) or change.base
    conflicts = _replay(worktree, repository.commit(change.tree, [since], "What was not pushed"), tip)
    base = theirs if repository.is_ancestor(change.base, tip) else change.base
    return _as_staged(worktree, base, _with_base(worktree, (tip,), base), conflicts, message_of(worktree, change))


def told_conflicts(change: Change) -> str:
    """For the builder that is to resolve them."""
    marked = [path for path in change.conflicts if not any(told.startswith(f"{path}: ") for told in change.unmarked)]
    lists = {
        "The conflicts are marked in these files:": marked,
        "Git could not mark these, so decide each:": change.unmarked,
    }
    return "\n\n".join("\n".join([heading, *entries]) for heading, entries in lists.items() if entries)


def builders_commits(worktree: Worktree) -> list[str]:
    """The latest that jobs have made in the worktree."""
    entries = [line.partition(" ") for line in worktree.git("reflog", "-50", "--format=%H %gs", "HEAD").split("\n")]
    return [commit for commit, _, action in entries if _MADE_A_COMMIT.match(action) and action != PINNED]


def message_of(worktree: Worktree, change: Change) -> str:
    return worktree.git("cat-file", "commit", change.head).partition("\n\n")[2] + "\n"


def _with_base(worktree: Worktree, parents: tuple[str, ...], base: str) -> tuple[str, ...]:
    return parents[:1] if not parents or worktree.repository.is_ancestor(base, parents[0]) else (parents[0], base)


def _as_staged(
    worktree: Worktree, base: str, parents: tuple[str, ...], conflicts: list[Conflict], message: str
) -> Change:
    tree = worktree.git("write-tree")
    head = _commit(worktree, base, parents, tree, message)
    worktree.force_to(head)
    return Change(base, head, tree, _paths(conflicts), parents, _unmarked(conflicts))


def _paths(conflicts: list[Conflict]) -> tuple[str, ...]:
    return tuple(printable(one.path) for one in conflicts)


def _unmarked(conflicts: list[Conflict]) -> tuple[str, ...]:
    return tuple(one.unmarked for one in conflicts if one.unmarked)


def _take_stock(worktree: Worktree, change: Change) -> BuilderWork | None:
    """None if the worktree holds just the change that it was given."""
    _abandon_half_done(worktree, change)
    repository, status = worktree.repository, worktree.status()
    as_left = status.head == change.head and status.on_branch
    gathered = BuilderWork(worktree.stage(status, change.base)) if as_left else _gather(worktree, change, status)
    if as_left and gathered.tree == change.tree and not change.conflicts:
        return None
    if not (as_left and change.is_empty):
        commits = [status.head, repository.resolve(worktree.branch_ref), change.head, *(gathered.replay or ())]
        repository.keep(worktree.drafts_ref, gathered.tree, commits, "Earlier drafts")
    return replace(gathered, conflicts=tuple(map(printable, status.unmerged)), on_branch=as_left)


def _commit(worktree: Worktree, base: str, parents: tuple[str, ...], tree: str, message: str) -> str:
    repository = worktree.repository
    for same in (base, *(parents if len(parents) == 1 else ())):
        if repository.tree_of(same) == tree:
            return same
    return repository.commit(tree, list(parents or [base]), message, to_ship=True)


def _still_marked(worktree: Worktree, base: str, head: str, suspects: tuple[str, ...]) -> tuple[str, ...]:
    repository = worktree.repository
    return tuple(
        printable(path)
        for path in (repository.changed_paths(base, head) if suspects else ())
        # As text, because lock files are often marked as not worth a diff.
        if printable(path) in suspects and _ADDED_MARKER.search(repository.diff(base, head, "--text", paths=[path]))
    )


def _replay(worktree: Worktree, commit: str, onto: str, *, is_base: bool = False) -> list[Conflict]:
    """Stages what `commit` changed on top of `onto`, and answers with the files that conflict."""
    worktree.force_to(onto, detach=True)
    if is_base:
        worktree.update_submodules()
    picked = worktree.git.attempt("cherry-pick", "--no-commit", commit)
    conflicts = conflicts_in(worktree, commit) if picked.code else []
    if picked.code and not conflicts:
        raise GitError(f"git cherry-pick failed: {picked.complaint}.")
    if conflicts:
        worktree.tree_with([one.path for one in conflicts])
    if _unmarked(conflicts):
        worktree.repository.keep(worktree.saved_ref, f"{commit}^{{tree}}", [commit], "As it was before a conflict")
    if is_base:
        worktree.update_submodules("--no-fetch")  # The change may move one.
    # Or the builder's next commit would be offered this message.
    (worktree.admin / "MERGE_MSG").unlink(missing_ok=True)
    return conflicts


def _abandon_half_done(worktree: Worktree, change: Change) -> None:
    """Undoes a rebase, merge or pick that was left in the middle. Files made since then stay."""
    if not (found := [worktree.admin / name for name in _HALF_DONE if (worktree.admin / name).exists()]):
        return
    status = worktree.status()
    # Not `git rebase --abort`, which would move whichever branch a job wrote into those files.
    began = [
        text for path in found if (path / "orig-head").is_file() for text in (path / "orig-head").read_text().split()
    ]
    before = worktree.repository.resolve(began[0]) if began else status.head
    worktree.save(status, change.base, before, why="Left half done by a builder")
    worktree.force_to(before or change.head, detach=True)
    with effect("half-done remove"):
        for path in found:
            remove_tree(path)


def _gather(worktree: Worktree, change: Change, status: WorkingCopyStatus) -> BuilderWork:
    """The builder committed, or went elsewhere. Its own work lies above the last commit that it did not make."""
    repository, tree = worktree.repository, worktree.stage(status, change.base)
    if status.head is None:
        return BuilderWork(tree)
    log = worktree.git(
        "log", "--first-parent", f"-{_MOST_OWN_COMMITS}", "--no-show-signature", "--format=%H %s", "HEAD"
    )
    subjects = dict(line.partition(" ")[::2] for line in log.split("\n"))
    built_on_change = change.head in subjects and not change.is_empty
    foreign = {change.base} | (set() if built_on_change else _visited_but_not_made(worktree))
    fork = next((commit for commit in subjects if commit in foreign), None)
    own = list(subjects)[: list(subjects).index(change.head if built_on_change else fork or status.head)]
    said = tuple(printable(subjects[commit]) for commit in reversed(own[:20]))

    tip = repository.resolve(worktree.branch_ref) or change.head
    onto = change.base if status.on_branch or tip in subjects else tip
    in_kept_history = change.parents and fork and repository.is_ancestor(fork, change.head)
    if fork in (None, onto) or (in_kept_history and repository.is_ancestor(change.base, status.head)):
        return BuilderWork(tree, subjects=said)
    work = repository.commit(tree, [fork or onto], "The builder's own work")
    return BuilderWork(tree, subjects=said, replay=(work, onto))


def _visited_but_not_made(worktree: Worktree) -> set[str]:
    entries = [line.partition(" ") for line in worktree.git("reflog", "--format=%H %gs", "HEAD").split("\n")]
    made = {commit for commit, _, action in entries if _MADE_A_COMMIT.match(action)}
    return {commit for commit, _, _ in entries} - made
