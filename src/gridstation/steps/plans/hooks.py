"""The script that runs a repository's commit hooks, and what a failure of it means."""

import os
from pathlib import Path
from shlex import quote

from gridstation.base.installed_code import read_package_file
from gridstation.git.change import Change
from gridstation.git.repository import Repository
from gridstation.steps.plans.model import LikelyCause, ScriptResult, ScriptRun

WHAT = "The commit hooks"
PRE_PUSH = "The pre-push hook"
NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg")
_MANAGERS_SETTINGS = (".pre-commit-config.yaml", ".husky", "lefthook.*", ".lefthook.*")
RECORDED_AS = "(commit hooks)"
"""The name under which the hooks appear in the `PlanRecord`, in place of a script."""


def hooks_run(repository: Repository, commit: str, base: str, branch: str, message: str) -> ScriptRun:
    script = _script(repository, "commit", base=base, branch=branch, message=message)
    return ScriptRun(WHAT, commit, base, script, "hooks")


def has_pre_push(repository: Repository) -> bool:
    return os.access(repository.root / _folder(repository) / "pre-push", os.X_OK)


def pre_push_run(repository: Repository, change: Change, branch: str, ref: str, expected: str | None) -> ScriptRun:
    (remote, url), line = repository.pre_push_input(change.head, ref, expected)
    script = _script(repository, "push", branch=branch, upstream=repository.base_ref, remote=remote, url=url, line=line)
    return ScriptRun(PRE_PUSH, change.head, change.base, script, "hooks")


def tracked_settings(repository: Repository) -> list[str]:
    """Return patterns for the tracked files that define the hooks. A change to them could turn its own checks off."""
    folder = _folder(repository)
    patterns = list(_MANAGERS_SETTINGS)
    if not folder.is_absolute():
        patterns.append(f"/{folder}")
    return patterns


def trial_run(repository: Repository, base: str) -> ScriptRun:
    """Return a run of the hooks with nothing staged, which shows only whether they can start."""
    return hooks_run(repository, base, base, "refs/heads/grid/check", "Try the hooks\n")


def cannot_start(result: ScriptResult) -> LikelyCause | None:
    """Return why the hooks could not start, or None if they may have refused the change."""
    return result.cause if result.cause and (result.cause.sure or result.cause.offline) else None


def are_installed(repository: Repository) -> bool:
    """Return whether the user's checkout has commit hooks. If it only declares them, the user's commits run none."""
    return any(os.access(repository.root / _folder(repository) / name, os.X_OK) for name in NAMES)


def _script(repository: Repository, stage: str, **values: str) -> str:
    folder = _folder(repository)
    # Two deep, as .git/hooks is, for a hook may find the project from its own place.
    inside = ".grid-git/hooks" if folder == repository.git_dir / "hooks" else str(folder)
    values |= {"stage": stage, "hooks": inside, "users_hooks": str(repository.root / folder)}
    settings = "".join(f"{name}={quote(value)}\n" for name, value in values.items())
    return settings + read_package_file(Path(__file__).with_suffix(".sh")).decode()


def _folder(repository: Repository) -> Path:
    """Return the hooks folder: a relative path if it is a folder of the project, else an absolute one."""
    folder = Path(repository.settings.get("core.hookspath") or repository.git_dir / "hooks").expanduser()
    if folder.is_relative_to(repository.root) and not folder.is_relative_to(repository.git_dir):
        folder = folder.relative_to(repository.root)
    return repository.root / folder if {"..", ".git"} & set(folder.parts) else folder
