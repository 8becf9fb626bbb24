"""A bead's change, which is one commit on a commit of the base: how it is made, amended and moved.

Once a person has added to its branch, history is never rewritten: the change grows by commits and merges.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.base.text import printable
from gridstation.git.change import Change
from gridstation.git.comparing import bare_patch, changed_paths, patch_between, tree_diff
from gridstation.git.conflicts import Conflict, conflicts_in
from gridstation.git.git import GitError, literal
from gridstation.git.repository import Repository
from gridstation.git.working_copy import WorkingCopyStatus, remove_tree
from gridstation.git.worktree import PINNED, Worktree

_HALF_DONE = ("rebase-merge", "rebase-apply", "sequencer", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_MADE_A_COMMIT = re.compile(
    r"commit|cherry-pick|revert|am\b|.*\((pick|reword|edit|squash|fixup|continue)\)|.*Merge made"
)
_ADDED_MARKER = re.compile(rb"^\+(<{7,}|>{7,})( |\r?$)", re.MULTILINE)
_MOST_OWN_COMMITS = 1000


class BuilderWork(Struct, frozen=True):
    """What a builder did, recorded as git objects so that it can be sealed whatever happens to the worktree."""

    tree: str
    conflicts: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()
    """The subjects of the builder's own commits, oldest first."""
    replay: tuple[str, str] | None = None
    """For work that was done on some other commit: a commit of it, and the commit that it belongs on."""
    on_branch: bool = False


def seal(
    worktree: Worktree, change: Change, message_for: Callable[[Sequence[str]], str], note: Path, *, reword: bool = False
) -> Change:
    """Make one commit of the builder's own work, whatever it did with git.

    One commit, because an earlier one may hold a copied secret that the last one no longer shows. The builder's
    commits stay under the drafts ref until the change has landed. `message_for` is given their subjects. A change
    that the builder left as it was keeps its commit, unless it is to be reworded.

    Sealing moves HEAD, after which the worktree no longer shows what the builder did. So that is written to `note`
    first, and a call that was cut off goes on from there.
    """
    if not note.exists():
        work = _read_builder_work(worktree, change)
        if work is None:
            if not reword:
                return replace(change, unmarked=())
            work = BuilderWork(change.tree, on_branch=True)
        with effect("seal note"):
            note.with_suffix(".new").write_bytes(msgspec.json.encode(work))
            note.with_suffix(".new").replace(note)
    work = msgspec.json.decode(note.read_bytes(), type=BuilderWork)
    tree = work.tree
    conflicts: list[Conflict] = []
    if work.replay:
        conflicts = _replay(worktree, *work.replay)
        tree = worktree.stage(worktree.status(), change.base)
    maybe_marked = change.conflicts + work.conflicts + _paths(conflicts)
    head = _commit(worktree, change.base, change.parents, tree, message_for(work.subjects))
    worktree.pin(head, on_branch=work.on_branch)
    marked = _still_marked(worktree, change.base, head, maybe_marked)
    return Change(change.base, head, tree, marked, change.parents, _unmarked(conflicts))


def amend(worktree: Worktree, change: Change, tree: str, message: str) -> Change:
    """Give the change another tree or message. The caller must have saved whatever else the worktree held."""
    head = _commit(worktree, change.base, change.parents, tree, message)
    worktree.force_to(head)
    return replace(change, head=head, tree=tree)


def rebase(worktree: Worktree, change: Change, base: str, branch: str) -> Change:
    """Move the change onto `base`, a commit of `branch`. A conflict is committed with its markers, for a builder."""
    repository = worktree.repository
    message = message_of(worktree, change)
    parents = change.parents
    if change.is_empty:
        worktree.force_to(base)
        return Change(base, base, worktree.git("write-tree"), parents=_parents_with_base(worktree, parents, base))
    if not parents and (moved := _move_without_merging(worktree, change, base, message)):
        return moved
    if len(parents) == 1:
        message = f"Merge {branch} into {worktree.branch}\n\nRefs: {worktree.bead}\n"
        parents = (change.head,)
    whole = repository.commit(change.tree, [change.base], "The whole change") if parents else change.head
    conflicts = _replay(worktree, whole, base, is_base=True)
    gone = [conflict.path for conflict in conflicts if conflict.deleted_on_base]
    # A file that was taken out by rewinding the base may hold a secret, and must not come back with an edit to it.
    if gone and not repository.is_ancestor(change.base, base):
        worktree.git("rm", "--quiet", "--force", "--ignore-unmatch", "--", *literal(gone))
    return _commit_staged(worktree, base, _parents_with_base(worktree, parents, base), conflicts, message)


def move_onto_pushed(worktree: Worktree, change: Change, tip: str, since: str | None) -> Change:
    """Move the change onto `tip`, to which people have pushed.

    `since` is the station's commit that they started from.
    """
    repository = worktree.repository
    if not (their_base := repository.fork_point(tip, repository.latest_base())):
        raise GitError(f"The remote's {worktree.branch} shares no history with {repository.base_label}.")
    if repository.is_ancestor(change.head, tip):
        since = change.head
    # From a commit that has more of the base than `tip` has, the difference would undo that part of the base.
    elif not (since and repository.is_ancestor(repository.fork_point(since, change.base) or since, tip)):
        since = repository.fork_point(tip, change.head) or change.base
    conflicts = _replay(worktree, repository.commit(change.tree, [since], "What was not pushed"), tip)
    base = their_base if repository.is_ancestor(change.base, their_base) else change.base
    return _commit_staged(
        worktree, base, _parents_with_base(worktree, (tip,), base), conflicts, message_of(worktree, change)
    )


def as_left_on_branch(worktree: Worktree, change: Change) -> Change | None:
    """Return the change as a person has left its branch, or None if that holds no commit of theirs. Nothing moves."""
    repository = worktree.repository
    tip = repository.resolve(worktree.branch_ref)
    # They may take their own commits back, but a branch that they reset below the station's commit says nothing.
    lowest = change.base if change.parents else change.head
    if tip is None or tip == change.head or repository.is_ancestor(tip, lowest):
        return None
    fork = repository.fork_point(tip, repository.latest_base())
    if fork is None or fork == tip:
        return None
    # They may have merged a later base in, or rebased onto one.
    keeps_its_base = repository.is_ancestor(change.base, tip) and not repository.is_ancestor(change.base, fork)
    return Change(change.base if keeps_its_base else fork, tip, repository.tree_of(tip), parents=(tip,))


def is_whole(worktree: Worktree, moved: Change, before: Change) -> bool:
    """Return whether a move has left every edit in the change. One that the new base has too drops out."""
    repository = worktree.repository
    if moved.head == before.head or _has_the_same_files(repository, before, moved.base, repository.tree_of(moved.head)):
        return True
    return bare_patch(repository, moved.base, moved.head) == bare_patch(repository, before.base, before.head)


def describe_conflicts(change: Change) -> str:
    """Describe the change's conflicts for the builder that is to resolve them."""
    marked = [path for path in change.conflicts if not any(line.startswith(f"{path}: ") for line in change.unmarked)]
    lists = {
        "The conflicts are marked in these files:": marked,
        "Git could not mark these, so decide each:": change.unmarked,
    }
    return "\n\n".join("\n".join([heading, *entries]) for heading, entries in lists.items() if entries)


def builders_commits(worktree: Worktree) -> list[str]:
    """Return the latest commits that jobs have made in the worktree, newest first."""
    entries = _reflog(worktree, "-50")
    return [commit for commit, action in entries if _MADE_A_COMMIT.match(action) and action != PINNED]


def message_of(worktree: Worktree, change: Change) -> str:
    return worktree.repository.message_of(change.head)


def _move_without_merging(worktree: Worktree, change: Change, base: str, message: str) -> Change | None:
    """Move the change with a single checkout, if `base` has left its files alone. Otherwise return None.

    That is the usual case, and the whole merge train waits for each move. A git older than 2.38 cannot do it.
    """
    # Submodules are fetched as the base says, so for those the base has to be checked out first.
    submodules = worktree.path / ".gitmodules"
    if submodules.exists():
        return None
    merged = worktree.git.attempt("merge-tree", "--write-tree", base, change.head)
    tree = merged.text
    # Git chose the common ancestor itself. Where the base was rewound, that would bring back what was withdrawn.
    if merged.code or not _has_the_same_files(worktree.repository, change, base, tree):
        return None
    head = _commit(worktree, base, (), tree, message)
    worktree.force_to(head)
    return None if submodules.exists() else Change(base, head, tree)


def _has_the_same_files(repository: Repository, change: Change, base: str, tree: str) -> bool:
    """Return whether `tree` differs from `base` in just the change's files, from and to the very same contents."""
    return tree_diff(repository, base, tree).entries == tree_diff(repository, change.base, change.head).entries


def _parents_with_base(worktree: Worktree, parents: tuple[str, ...], base: str) -> tuple[str, ...]:
    """Return the kept history's tip as the first parent, and `base` as a second if that history lacks it."""
    if not parents or worktree.repository.is_ancestor(base, parents[0]):
        return parents[:1]
    return parents[0], base


def _commit_staged(
    worktree: Worktree, base: str, parents: tuple[str, ...], conflicts: list[Conflict], message: str
) -> Change:
    tree = worktree.git("write-tree")
    head = _commit(worktree, base, parents, tree, message)
    worktree.force_to(head)
    return Change(base, head, tree, _paths(conflicts), parents, _unmarked(conflicts))


def _paths(conflicts: list[Conflict]) -> tuple[str, ...]:
    return tuple(printable(conflict.path) for conflict in conflicts)


def _unmarked(conflicts: list[Conflict]) -> tuple[str, ...]:
    return tuple(conflict.unmarked for conflict in conflicts if conflict.unmarked)


def _read_builder_work(worktree: Worktree, change: Change) -> BuilderWork | None:
    """Return what the builder did, or None if the worktree holds just the change that it was given."""
    _abandon_half_done(worktree, change)
    repository = worktree.repository
    status = worktree.status()
    head_unmoved = status.head == change.head and status.on_branch
    if head_unmoved:
        work = BuilderWork(worktree.stage(status, change.base))
    else:
        work = _work_from_history(worktree, change, status)
    if head_unmoved and work.tree == change.tree and not change.conflicts:
        return None
    if not (head_unmoved and change.is_empty):
        commits = [status.head, repository.resolve(worktree.branch_ref), change.head, *(work.replay or ())]
        repository.keep(worktree.drafts_ref, work.tree, commits, "Earlier drafts")
    return replace(work, conflicts=tuple(map(printable, status.unmerged)), on_branch=head_unmoved)


def _commit(worktree: Worktree, base: str, parents: tuple[str, ...], tree: str, message: str) -> str:
    """Commit `tree`, unless the base or the only parent already has that tree: then return that commit."""
    repository = worktree.repository
    candidates = (base, *parents) if len(parents) == 1 else (base,)
    for commit in candidates:
        if repository.tree_of(commit) == tree:
            return commit
    return repository.commit(tree, list(parents or [base]), message, to_ship=True)


def _still_marked(worktree: Worktree, base: str, head: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of `paths` to which the change adds a conflict marker."""
    if not paths:
        return ()
    repository = worktree.repository
    return tuple(
        printable(path)
        for path in changed_paths(repository, base, head)
        # Diff as text, because lock files are often marked as not worth a diff.
        if printable(path) in paths
        and _ADDED_MARKER.search(patch_between(repository, base, head, "--text", paths=[path]))
    )


def _replay(worktree: Worktree, commit: str, onto: str, *, is_base: bool = False) -> list[Conflict]:
    """Stage what `commit` changed on top of `onto`, and return the conflicts."""
    worktree.force_to(onto, detach=True)
    if is_base:
        worktree.update_submodules()
    picked = worktree.git.attempt("cherry-pick", "--no-commit", commit)
    conflicts = conflicts_in(worktree, commit) if picked.code else []
    if picked.code and not conflicts:
        raise GitError(f"git cherry-pick failed: {picked.complaint}.")
    if conflicts:
        worktree.tree_with([conflict.path for conflict in conflicts])
    if _unmarked(conflicts):
        worktree.repository.keep(worktree.saved_ref, f"{commit}^{{tree}}", [commit], "As it was before a conflict")
    if is_base:
        worktree.update_submodules("--no-fetch")  # The change may move one.
    # Or the builder's next commit would be offered this message.
    (worktree.admin / "MERGE_MSG").unlink(missing_ok=True)
    return conflicts


def _abandon_half_done(worktree: Worktree, change: Change) -> None:
    """Undo a rebase, merge or cherry-pick that was left in the middle. Files made since then stay."""
    state_paths = [worktree.admin / name for name in _HALF_DONE if (worktree.admin / name).exists()]
    if not state_paths:
        return
    status = worktree.status()
    # Not `git rebase --abort`, which would move whichever branch a job wrote into those files.
    files = [path / "orig-head" for path in state_paths]
    original_heads = [commit for file in files if file.is_file() for commit in file.read_text().split()]
    before = worktree.repository.resolve(original_heads[0]) if original_heads else status.head
    worktree.save(status, change.base, before, why="Left half done by a builder")
    worktree.force_to(before or change.head, detach=True)
    with effect("half-done remove"):
        for path in state_paths:
            remove_tree(path)


def _work_from_history(worktree: Worktree, change: Change, status: WorkingCopyStatus) -> BuilderWork:
    """Return the work of a builder that moved HEAD. Its own work lies above the last commit that it did not make."""
    repository = worktree.repository
    tree = worktree.stage(status, change.base)
    if status.head is None:
        return BuilderWork(tree)
    log = worktree.git(
        "log", "--first-parent", f"-{_MOST_OWN_COMMITS}", "--no-show-signature", "--format=%H %s", "HEAD"
    )
    subjects = dict(line.partition(" ")[::2] for line in log.split("\n"))
    built_on_change = change.head in subjects and not change.is_empty
    foreign = {change.base}
    if not built_on_change:
        foreign |= _visited_but_not_made(worktree)
    commits = list(subjects)
    fork = next((commit for commit in commits if commit in foreign), None)
    started_from = change.head if built_on_change else fork or status.head
    own = commits[: commits.index(started_from)]
    own_subjects = tuple(printable(subjects[commit]) for commit in reversed(own[:20]))

    tip = repository.resolve(worktree.branch_ref) or change.head
    onto = change.base if status.on_branch or tip in subjects else tip
    in_kept_history = change.parents and fork and repository.is_ancestor(fork, change.head)
    if fork in (None, onto) or (in_kept_history and repository.is_ancestor(change.base, status.head)):
        return BuilderWork(tree, subjects=own_subjects)
    work = repository.commit(tree, [fork or onto], "The builder's own work")
    return BuilderWork(tree, subjects=own_subjects, replay=(work, onto))


def _visited_but_not_made(worktree: Worktree) -> set[str]:
    entries = _reflog(worktree)
    made = {commit for commit, action in entries if _MADE_A_COMMIT.match(action)}
    return {commit for commit, _ in entries} - made


def _reflog(worktree: Worktree, *options: str) -> list[tuple[str, str]]:
    """Return the commit and the action of each entry in HEAD's reflog, newest first."""
    lines = worktree.git("reflog", *options, "--format=%H %gs", "HEAD").split("\n")
    return [line.partition(" ")[::2] for line in lines]
