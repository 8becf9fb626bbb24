"""Finds the grid home and the folders that belong to it, without starting a process."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gridstation.base.errors import GridError
from gridstation.base.files import write_whole

SESSION_PREFIX = "session-"
"""Starts the id of a session, which is also the name of its folder."""
CONFIG_NAME = "grid.toml"


class GitFolders(NamedTuple):
    """A checkout's top folder and its git directory."""

    top: Path
    git_dir: Path
    """The folder that all of the repository's worktrees share."""


class Home(NamedTuple):
    """The grid home and the folder of its state."""

    path: Path
    state: Path
    """Holds the ledger and the embedded stores, where `git clean` cannot reach them."""

    @property
    def config_file(self) -> Path:
        return self.path / CONFIG_NAME

    @property
    def control(self) -> Path:
        """The part of the state that no job may see."""
        return self.state / "control"

    @property
    def backups(self) -> Path:
        """The folder of backups. Deleting the ledger's or the stores' folder spares it. No job may see it."""
        return self.state / "backups"

    @property
    def last_address(self) -> Path:
        """The port and token of the dashboard, for the station's next start."""
        return self.control / "last-address.json"

    @property
    def last_config(self) -> Path:
        """The copy of grid.toml that `save_config_copy` made last."""
        return self.control / f"last-{CONFIG_NAME}"

    @property
    def first_config(self) -> Path:
        """The oldest copy of grid.toml.

        In a home from release 0.1 it is the last file that the release used, whose plans its approvals hold.
        """
        return self.control / f"first-{CONFIG_NAME}"

    def save_config_copy(self) -> None:
        """Copy grid.toml into the state, so that its loss to `git clean` is noticed and its budgets are not dropped."""
        if self.last_config.exists() and not self.first_config.exists():
            write_whole(self.first_config, self.last_config.read_bytes())
        if self.config_file.exists() and self.control.is_dir():
            write_whole(self.last_config, self.config_file.read_bytes())

    @property
    def program_note(self) -> Path:
        return self.control / "program"

    def record_program(self, command: str) -> None:
        """Note which command runs this home.

        Plain `grid` then does not drive the beads of a station written in Python without its packs and budgets.
        """
        with suppress(OSError):
            if self.state.is_dir() and not (self.program_note.exists() and self.program_note.read_text() == command):
                self.control.mkdir(exist_ok=True, mode=0o700)
                self.program_note.write_text(command)

    def default_work_folder(self) -> Path:
        """Return the folder for worktrees and attempts. It is outside the repository, so they inherit no settings."""
        state_home = Path(os.environ.get("XDG_STATE_HOME", ""))
        if not state_home.is_absolute():
            state_home = Path.home() / ".local/state"
        digest = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:6]
        return state_home.resolve() / "gridstation" / f"{plain_name(self.path.name)}-{digest}"


def plain_name(text: str) -> str:
    """Return a short, lower-case form of `text` that is safe as a file name. Different texts may share one."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "app"


def find_checkout(start: Path) -> GitFolders | None:
    """Return the nearest git checkout at or above `start`, or None."""
    for folder in (start, *start.parents):
        git_dir = folder / ".git"
        if git_dir.is_file():
            git_dir = folder / git_dir.read_text().removeprefix("gitdir:").strip()
        if (git_dir / "commondir").is_file():
            git_dir /= (git_dir / "commondir").read_text().strip()
        if (git_dir / "HEAD").is_file():
            return GitFolders(folder, git_dir.resolve())
    return None


def home_at(path: Path) -> Home:
    """Return the home at `path`. Its state is in the git directory, or in `.grid/state` outside a repository."""
    checkout = find_checkout(path)
    outside_git = path / ".grid/state"
    if checkout is None or outside_git.is_dir():
        return Home(path, outside_git)
    inside = path.relative_to(checkout.top)
    # A linked worktree, such as a bead's own, means the original, unless it alone has a grid.toml.
    original = checkout.git_dir.parent / inside
    if checkout.git_dir.name == ".git" and ((original / CONFIG_NAME).exists() or not (path / CONFIG_NAME).exists()):
        path = original
    state = checkout.git_dir / "grid"
    return Home(path, state / "homes" / inside if inside.parts else state)


def find_home(named: Path | None, *, start_one: bool = False) -> Home:
    """Return the home that was named, else the nearest folder upward with a grid.toml.

    A repository without one is a home once `grid run` has used it, or at once if `start_one` is set.
    """
    try:
        start = (named or Path.cwd()).resolve()
    except FileNotFoundError:
        raise GridError("The current folder has been deleted.", "Change to your repository.") from None
    if not start.is_dir():
        raise GridError(f"The grid home {start} is not a folder.", "Correct --home or GRID_HOME.")
    candidates = (start,) if named else (start, *start.parents)
    for folder in candidates:
        if (folder / CONFIG_NAME).exists():
            return home_at(folder)
    checkout = find_checkout(start)
    if checkout is None:
        raise GridError(
            f"{start} is not in a git repository, and has no {CONFIG_NAME}.",
            "Change to your repository, or make one here with: git init",
        )
    home = home_at(checkout.top)
    if not (start_one or home.state.is_dir() or home.config_file.exists()):
        raise GridError(f"{home.path} has no {CONFIG_NAME}.", "Write one with: grid init")
    return home
