"""What a command means when it is typed in a subfolder of a repository. Jobs start at the root."""

import re
from collections.abc import Callable
from pathlib import Path
from shlex import quote

from msgspec.structs import replace

from gridstation.base.home import find_checkout
from gridstation.beads.edits import Edit
from gridstation.git.repository import Repository
from gridstation.packs.grid import Grid
from gridstation.steps.orders import PLAN_TERM

_WORD = re.compile(r"[\w.@+/-]+")
_MOST_WORDS = 200


def current_subfolder(grid: Grid, substation: str) -> str | None:
    """Return the current folder relative to the substation's root, or None at the root, at the home or outside."""
    repository = grid.projects[substation].repository
    try:
        here = Path.cwd()
    except OSError:
        return None  # It has been deleted, and the home was named.
    checkout = find_checkout(here)
    own_checkout = find_checkout(repository.root)
    # A linked worktree has the same folders under another root.
    root = checkout.top if checkout and own_checkout and checkout.git_dir == own_checkout.git_dir else repository.root
    if here in (root, grid.station.home.path) or not here.is_relative_to(root):
        return None
    return here.relative_to(root).as_posix()


def with_plan_as_typed(grid: Grid, substation: str, edit: Edit, notify: Callable[[str], None]) -> Edit:
    """Return the edit with its plan set to run in the subfolder where it was typed, if that can work.

    `notify` is told where the plan will run.
    """
    plan = edit.metadata.get(PLAN_TERM)
    folder = current_subfolder(grid, substation)
    if not (folder and isinstance(plan, str) and plan.strip()):
        return edit
    repository = grid.projects[substation].repository
    if why := _reason_to_run_at_root(repository, folder, plan):
        notify(f"The plan will run at the repository's root, not in {folder}, because {why}.")
        return edit
    notify(f"The plan will run in {folder}, where you typed it. For one that runs at the repository's root, go there.")
    # With ./ in front, so that neither CDPATH nor a leading hyphen changes its meaning.
    return replace(edit, metadata=edit.metadata | {PLAN_TERM: f"cd {quote(f'./{folder}')} || exit; {plan}"})


def _reason_to_run_at_root(repository: Repository, folder: str, plan: str) -> str | None:
    """Return why the plan must run at the repository's root, or None if it can run in `folder`."""
    start = repository.base_ref if repository.resolve(repository.base_ref) else "HEAD"
    if not (repository.resolve(start) and repository.git("ls-tree", "-d", start, "--", f":(literal){folder}")):
        return f"{repository.base_label} has no such folder"
    words = [word for word in _WORD.findall(plan)[:_MOST_WORDS] if _looks_like_a_path(word)]
    if any(_exists(Path(word)) for word in words if not word.startswith(f"{folder}/")):
        return None
    # The file itself may be one that the change is to add.
    for word in words:
        if _exists(repository.root / _first_part(word)) and not _exists(_first_part(word)):
            return f"it names {word}, which is a path from there"
    if re.match(rf"\s*cd\s+['\"]?{re.escape(folder)}\b", plan):
        return f"it names {folder}, which is a path from there"
    return None


def _looks_like_a_path(word: str) -> bool:
    """Return whether the word is likely a relative path. A bare word such as `test` is more likely a subcommand."""
    return not word.startswith(("/", "-")) and bool(word.strip("./")) and ("/" in word or "." in word)


def _first_part(word: str) -> Path:
    return Path(Path(word).parts[0])


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False  # Too long for a name.
