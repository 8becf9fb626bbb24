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
    """Names the current folder from the substation's root. It is None at the root, at the home, and outside."""
    repository = grid.projects[substation].repository
    try:
        here = Path.cwd()
    except OSError:
        return None  # It has been deleted, and the home was named.
    checkout = find_checkout(here)
    theirs = find_checkout(repository.root)
    # A linked worktree has the same folders under another root.
    root = checkout.top if checkout and theirs and checkout.git_dir == theirs.git_dir else repository.root
    if here in (root, grid.station.home.path) or not here.is_relative_to(root):
        return None
    return here.relative_to(root).as_posix()


def with_plan_as_typed(grid: Grid, substation: str, edit: Edit, tell: Callable[[str], None]) -> Edit:
    """Makes a plan that was typed in a subfolder run there, where that can work, and says where it will run."""
    plan, folder = edit.metadata.get(PLAN_TERM), current_subfolder(grid, substation)
    if not (folder and isinstance(plan, str) and plan.strip()):
        return edit
    repository = grid.projects[substation].repository
    if why := _reason_for_the_root(repository, folder, plan):
        tell(f"The plan will run at the repository's root, not in {folder}, because {why}.")
        return edit
    tell(f"The plan will run in {folder}, where you typed it. For one that runs at the repository's root, go there.")
    # With ./ in front, so that neither CDPATH nor a leading hyphen changes its meaning.
    return replace(edit, metadata=edit.metadata | {PLAN_TERM: f"cd {quote(f'./{folder}')} || exit; {plan}"})


def _reason_for_the_root(repository: Repository, folder: str, plan: str) -> str | None:
    start = repository.base_ref if repository.resolve(repository.base_ref) else "HEAD"
    if not (repository.resolve(start) and repository.git("ls-tree", "-d", start, "--", f":(literal){folder}")):
        return f"{repository.base_label} has no such folder"
    words = [word for word in _WORD.findall(plan)[:_MOST_WORDS] if _looks_like_a_path(word)]
    if any(_exists(Path(word)) for word in words if not word.startswith(f"{folder}/")):
        return None
    # The file itself may be one that the change is to add.
    at_root = (word for word in words if _exists(repository.root / Path(word).parts[0]) and not _exists(_first(word)))
    named = next(at_root, None) or (folder if re.match(rf"\s*cd\s+['\"]?{re.escape(folder)}\b", plan) else None)
    return f"it names {named}, which is a path from there" if named else None


def _looks_like_a_path(word: str) -> bool:
    """A bare word such as `test` is more likely a subcommand than the folder of that name."""
    return not word.startswith(("/", "-")) and bool(word.strip("./")) and ("/" in word or "." in word)


def _first(word: str) -> Path:
    return Path(Path(word).parts[0])


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False  # Too long for a name.
