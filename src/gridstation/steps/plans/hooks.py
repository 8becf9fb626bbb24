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
"""What stands for their script in the record of plans."""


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
    """With these paths a change could choose its own judges."""
    folder = _folder(repository)
    return [*_MANAGERS_SETTINGS, *([] if folder.is_absolute() else [f"/{folder}"])]


def trial_run(repository: Repository, base: str) -> ScriptRun:
    """With nothing staged, which shows only whether they can start."""
    return hooks_run(repository, base, base, "refs/heads/grid/check", "Try the hooks\n")


def cannot_start(ran: ScriptResult) -> LikelyCause | None:
    """None for what may be a refusal, which is about the change."""
    return ran.cause if ran.cause and (ran.cause.sure or ran.cause.offline) else None


def are_installed(repository: Repository) -> bool:
    """Else the repository only declares them, and the user's own commits do without."""
    return any(os.access(repository.root / _folder(repository) / name, os.X_OK) for name in NAMES)


def _script(repository: Repository, stage: str, **values: str) -> str:
    folder = _folder(repository)
    # Two deep, as .git/hooks is, for a hook may find the project from its own place.
    inside = ".grid-git/hooks" if folder == repository.git_dir / "hooks" else str(folder)
    values |= {"stage": stage, "hooks": inside, "users_hooks": str(repository.root / folder)}
    settings = "".join(f"{name}={quote(value)}\n" for name, value in values.items())
    return settings + read_package_file(Path(__file__).with_suffix(".sh")).decode()


def _folder(repository: Repository) -> Path:
    """Relative, if it is a folder of the project."""
    folder = Path(repository.settings.get("core.hookspath") or repository.git_dir / "hooks").expanduser()
    in_project = folder.is_relative_to(repository.root) and not folder.is_relative_to(repository.git_dir)
    folder = folder.relative_to(repository.root) if in_project else folder
    return repository.root / folder if {"..", ".git"} & set(folder.parts) else folder
