"""The clean checkouts that a substation's sessions share. There are as many as have been needed at once."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gridstation.base.crashpoints import effect
from gridstation.git.working_copy import remove_tree

PREFIX = "checkout-"
_OWNER = ".owner"


def take(work_folder: Path, substation: str, session: str) -> Path:
    """Return the session's checkout folder, claiming a free one if it has none.

    The claim is a link that names the session, so it outlives the station.
    """
    if folder := held_by(work_folder, session):
        return folder
    folders = (work_folder / f"{PREFIX}{substation}-{number}" for number in itertools.count(1))
    return next(folder for folder in folders if _claim(folder, session))


def held_by(work_folder: Path, session: str) -> Path | None:
    return next((folder for folder in work_folder.glob(f"{PREFIX}*") if _owner(folder) == session), None)


def give_back(work_folder: Path, session: str) -> None:
    if folder := held_by(work_folder, session):
        with effect("checkout give back"):
            (folder / _OWNER).unlink()


def unused(work_folder: Path, is_live: Callable[[str], bool]) -> list[Path]:
    return [folder for folder in sorted(work_folder.glob(f"{PREFIX}*")) if not is_live(_owner(folder) or "")]


def remove(folder: Path, is_live: Callable[[str], bool]) -> None:
    """Delete a checkout folder, unless a live session has taken it meanwhile."""
    owner = _owner(folder)
    if owner and not is_live(owner):
        (folder / _OWNER).unlink()
    if _claim(folder, "gc"):
        for inner in sorted(folder.iterdir(), key=lambda path: (path.name == _OWNER, path.name)):
            remove_tree(inner)
        with suppress(OSError):
            folder.rmdir()


def _claim(folder: Path, owner: str) -> bool:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        with effect("checkout take"):
            (folder / _OWNER).symlink_to(owner)
    except (FileExistsError, FileNotFoundError):
        return False
    return True


def _owner(folder: Path) -> str | None:
    try:
        return str((folder / _OWNER).readlink())
    except OSError:
        return None
