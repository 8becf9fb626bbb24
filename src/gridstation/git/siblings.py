"""Checkouts of the neighbouring repositories that path dependencies point at, placed beside a working copy."""

import os
import re
from pathlib import Path

from gridstation.base.home import plain_name
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.repository import Repository
from gridstation.git.working_copy import LITTER, WorkingCopy

_BUILT = re.compile(rf"{LITTER.pattern}|\.egg-info/|(?:^|/)(?:node_modules|target|build)/")
"""What installing it leaves, where it does not ignore that."""


def siblings_of(copy: WorkingCopy) -> list[CleanCheckout]:
    """Each lies where the same relative path leads from the copy as from the user's checkout."""
    places = {way: Path(os.path.normpath(copy.path / way)) for way in copy.repository.siblings}
    return [
        CleanCheckout(copy.repository.siblings[way], copy.folder, path, copy.folder / f".admin-{plain_name(way)}")
        for way, path in places.items()
        # A worktree that was made before the setting may not lie deep enough.
        if copy.folder in path.parents
    ]


def sibling_bases(repository: Repository, *, fetch: bool) -> list[str]:
    return [_base(sibling, fetch=fetch) for sibling in repository.siblings.values()]


def place_siblings(copy: WorkingCopy) -> list[CleanCheckout]:
    """Puts each at its base as last fetched. What a build left in it stays."""
    siblings = siblings_of(copy)
    for sibling in siblings:
        sibling.move_to(_base(sibling.repository, fetch=False))
    return siblings


def save_siblings(copy: WorkingCopy, ref: str) -> list[str]:
    """Keeps what was changed in each under `ref` of its own repository. Answers with a remark for each that has it."""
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


def _base(repository: Repository, *, fetch: bool) -> str:
    return (None if fetch else repository.resolve(repository.base_ref)) or repository.latest_base()
