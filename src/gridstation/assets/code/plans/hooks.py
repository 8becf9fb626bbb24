"""The script that runs a repository's commit hooks, and what a failure of it means."""

import os
from pathlib import Path
from shlex import join, quote

from gridstation.assets.code.plans.model import Cause, Ran, Run
from gridstation.assets.git.change import Change
from gridstation.assets.git.repository import Repository

WHAT = "The commit hooks"
PRE_PUSH = "The pre-push hook"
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


def has_pre_push(repository: Repository) -> bool:
    return os.access(repository.root / _folder(repository) / "pre-push", os.X_OK)


def pre_push_run(repository: Repository, change: Change, branch: str, ref: str, expected: str | None) -> Run:
    """The user's installed hook, whatever the change has made of it. The station uploads large files itself."""
    arguments, line = repository.pre_push_input(change.head, ref, expected)
    hook = join([str(repository.root / _folder(repository) / "pre-push"), *arguments])
    script = f"git checkout -qB {quote(branch)} && printf %s {quote(line)} | GIT_LFS_SKIP_PUSH=1 {hook}"
    return Run(PRE_PUSH, change.head, change.base, script, "hooks")


def trial_run(repository: Repository, base: str) -> Run:
    """With nothing staged, which shows only whether they can start."""
    return hooks_run(repository, base, base, "refs/heads/grid/check", "Try the hooks\n")


def cannot_start(ran: Ran) -> Cause | None:
    """None for what may be a refusal, which is about the change."""
    return ran.cause if ran.cause and (ran.cause.sure or ran.cause.offline) else None


def are_installed(repository: Repository) -> bool:
    """Else the repository only declares them, and the user's own commits do without."""
    return any(os.access(repository.root / _folder(repository) / name, os.X_OK) for name in NAMES)


def _folder(repository: Repository) -> Path:
    named = repository.settings.get("core.hookspath")
    return Path(named).expanduser() if named else repository.git_dir / "hooks"
