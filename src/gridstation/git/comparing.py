"""Compares commits: their patch, the files that differ, and whether one holds another's change."""

import re
from functools import lru_cache

from msgspec import Struct

from gridstation.base.text import printable
from gridstation.git.git import literal, nul_split
from gridstation.git.repository import Repository

_PLAIN_DIFF = ("-p", "--no-color", "--no-ext-diff", "--no-textconv")
# No context lines, so that a patch is the same one when the lines around it have changed. Not `git patch-id`, to which
# two indentations are the same.
_BARE = ("-U0", "--full-index", "--no-renames")
_MOST_PATHSPECS = 200
# A binary file's index line is all that its patch says of its content.
_POSITIONS = re.compile(rb"^index .*\n(?!Binary )|^@@ .*\n", re.MULTILINE)
_COMMIT_LINE = re.compile(rb"^[0-9a-f]{40,}\n", re.MULTILINE)


class FileChange(Struct, frozen=True):
    """The lines added to and removed from one file. The counts are None for a binary file."""

    path: str
    added: int | None
    removed: int | None


class TreeDiff(Struct, frozen=True):
    """What differs between two trees. A renamed file counts as one deleted and one added."""

    entries: dict[str, tuple[str, ...]]
    """By path: the old mode, the new mode, the old blob and the new blob."""
    files: tuple[FileChange, ...]


def patch_between(repository: Repository, base: str, head: str, *options: str, paths: list[str] | None = None) -> bytes:
    # Run here and not in the worktree, whose .gitattributes could mark any file as not worth showing.
    return repository.git.checked("diff-tree", *_PLAIN_DIFF, *options, base, head, "--", *literal(paths or [])).stdout


def changed_paths(repository: Repository, base: str, head: str) -> list[str]:
    return nul_split(repository.git("diff-tree", "-r", "--name-only", "-z", base, head))


def changed_files(repository: Repository, base: str, head: str) -> list[FileChange]:
    return list(tree_diff(repository, base, head).files)


def contains_change(repository: Repository, tip: str, base: str, head: str) -> bool:
    """Return whether `tip` has the change from `base` to `head`, as an ancestor or as an equal patch (a squash)."""
    if tip == base:
        return head == base
    if repository.is_ancestor(head, tip):
        return True
    if not (paths := changed_paths(repository, base, head)):
        return False
    only = ("--", *literal(paths if len(paths) < _MOST_PATHSPECS else []))
    lineage = repository.git("rev-list", "--first-parent", "--parents", f"{base}..{tip}").splitlines()
    pairs = "".join(" ".join(line.split()[:2]) + "\n" for line in lineage)
    theirs = repository.git.checked("diff-tree", "--stdin", *_PLAIN_DIFF, *_BARE, *only, stdin=pairs.encode()).stdout
    return bare_patch(repository, base, head) in _COMMIT_LINE.split(_POSITIONS.sub(b"", theirs))


def bare_patch(repository: Repository, base: str, head: str) -> bytes:
    """Return the lines that differ, in a form that stays the same when the change is moved and loses nothing."""
    return _POSITIONS.sub(b"", patch_between(repository, base, head, *_BARE))


@lru_cache(maxsize=32)
def tree_diff(repository: Repository, base: str, head: str) -> TreeDiff:
    """Compare two commits or trees. They are given by their ids, because the answer is remembered."""
    words = nul_split(repository.git("diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", base, head))
    # Each file has two words in the first part, and one in the second.
    split = len(words) // 3 * 2
    pairs = zip(words[:split:2], words[1:split:2], strict=True)
    rows = (row.split("\t", 2) for row in words[split:])
    return TreeDiff(
        {path: tuple(entry.lstrip(":").split()[:4]) for entry, path in pairs},
        tuple(FileChange(printable(path), *(None if n == "-" else int(n) for n in counts)) for *counts, path in rows),
    )
