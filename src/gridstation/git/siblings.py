"""Checkouts of the neighbouring repositories that path dependencies point at, placed beside a working copy."""

import os
import re
from pathlib import Path

from gridstation.base.home import plain_name
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.repository import Repository
from gridstation.git.working_copy import LITTER, WorkingCopy

_BUILT = re.compile(rf"{LITTER.pattern}|\.egg-info/|(?:^|/)(?:node_modules|target|build)/")
"""Files that installing a sibling leaves behind, which its own ignore rules may not cover."""


def siblings_of(copy: WorkingCopy) -> list[CleanCheckout]:
    """Return the copy's sibling checkouts. The same relative path leads to each as from the user's checkout."""
    paths = {relative: Path(os.path.normpath(copy.path / relative)) for relative in copy.repository.siblings}
    return [
        CleanCheckout(
            copy.repository.siblings[relative], copy.folder, path, copy.folder / f".admin-{plain_name(relative)}"
        )
        for relative, path in paths.items()
        # A worktree that was made before the setting may not lie deep enough.
        if copy.folder in path.parents
    ]


def sibling_bases(repository: Repository, *, fetch: bool) -> list[str]:
    """Return the commit at which each sibling is placed. Without `fetch`, its base as last fetched will do."""
    return [_commit_of(sibling, repository, fetch=fetch) for sibling in repository.siblings.values()]


def place_siblings(copy: WorkingCopy) -> list[CleanCheckout]:
    """Check each sibling out where `sibling_bases` says. What a build left in it stays."""
    siblings = siblings_of(copy)
    for sibling in siblings:
        sibling.move_to(_commit_of(sibling.repository, copy.repository, fetch=False))
    return siblings


def save_siblings(copy: WorkingCopy, ref: str) -> list[str]:
    """Save each sibling's edits under `ref` in its own repository. Return a remark for each that has that ref."""
    remarks = []
    for sibling in siblings_of(copy):
        repository = sibling.repository
        if not (sibling.admin / "index").exists() or not sibling.path.is_dir():
            continue
        status = sibling.status()
        files = [path for path in status.untracked if not (path.endswith("/") or _BUILT.search(path))]
        if status.edited or files:
            repository.keep(ref, sibling.tree_with(status.unstaged + files), [status.head], "Changed; not shipped")
            sibling.move_to(status.head or "HEAD")
        if repository.resolve(ref):
            remarks.append(f"What it changed in {repository.root} does not ship, and is saved there as {ref}.")
    return remarks


def _commit_of(sibling: Repository, dependant: Repository, *, fetch: bool) -> str:
    if sibling.root in dependant.sibling_commits:
        return dependant.sibling_commits[sibling.root]
    known = None if fetch else sibling.resolve(sibling.base_ref)
    return known or sibling.latest_base()
