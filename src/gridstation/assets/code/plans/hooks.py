"""The script that runs a repository's commit hooks, and what a failure of it means."""

import os
from pathlib import Path
from shlex import quote

from gridstation.assets.code.plans.model import Cause, Ran, Run
from gridstation.assets.git.repository import Repository

WHAT = "The commit hooks"
NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg")
SETTINGS = (".pre-commit-config.yaml", ".husky", "lefthook.*", ".lefthook.*")
"""With these a change could choose its own judges, so they are protected paths."""
RECORDED_AS = "(commit hooks)"
"""What stands for their script in the record of plans."""


def hooks_run(repository: Repository, commit: str, base: str, branch: str, message: str) -> Run:
    folder = _folder(repository)
    values = {"base": base, "branch": branch, "message": message}
    values |= {"hooks": str(folder), "users_hooks": str(repository.root / folder)}
    script = "".join(f"{name}={quote(value)}\n" for name, value in values.items())
    return Run(WHAT, commit, base, script + Path(__file__).with_suffix(".sh").read_text(), "hooks")


def trial_run(repository: Repository, base: str) -> Run:
    """With nothing staged, which shows only whether they can start."""
    return hooks_run(repository, base, base, "refs/heads/grid/check", "Try the hooks\n")


def cannot_start(ran: Ran) -> Cause | None:
    """None for a refusal, which is about the change."""
    return ran.cause if ran.cause and (ran.cause.sure or ran.cause.offline) else None


def are_installed(repository: Repository) -> bool:
    """Else the repository only declares them, and the user's own commits do without."""
    return any(os.access(repository.root / _folder(repository) / name, os.X_OK) for name in NAMES)


def _folder(repository: Repository) -> Path:
    named = repository.settings.get("core.hookspath")
    return Path(named).expanduser() if named else repository.git_dir / "hooks"
