"""Ignored files that one folder has and a clean checkout lacks."""

import filecmp
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from gridstation.git.git import Git, nul_split
from gridstation.git.working_copy import LITTER, WorkingCopy

MOST_LISTED = 200


def lacked_by(checkout: Path, worktree: WorkingCopy) -> list[str]:
    """Return the untracked paths of the builder's worktree that the checkout lacks, or has with other content."""
    entries = [entry.rstrip("/") for entry in worktree.not_tracked() if not LITTER.search(entry)]
    different = [entry for entry in entries if _differs(worktree.path / entry, checkout / entry)]
    absent = (found for entry in entries for found in _absent(worktree.path, checkout, entry))
    return [*itertools.islice(absent, MOST_LISTED), *different]


def ignored_in(root: Path) -> list[str]:
    """Return the ignored paths in the user's checkout. A folder stands for all that is in it."""
    listed = Git(root)("ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
    return [entry.rstrip("/") for entry in nul_split(listed) if not LITTER.search(entry)]


def _absent(source: Path, checkout: Path, name: str) -> Iterator[str]:
    if not os.path.lexists(checkout / name):
        yield name
    elif (source / name).is_dir() and not (source / name).is_symlink():
        for inner in sorted(os.listdir(source / name)):  # noqa: PTH208 - names are what is wanted
            if not LITTER.search(inner):
                yield from _absent(source, checkout, f"{name}/{inner}")


def _differs(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and not filecmp.cmp(one, other, shallow=False)
