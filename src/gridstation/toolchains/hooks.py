"""Says whether a repository has commit hooks."""

import os

from gridstation.git.git import Git
from gridstation.toolchains.project import ProjectFiles

COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
HOOK_MANAGER_FILES = (
    ".pre-commit-config.yaml",
    ".husky/pre-commit",
    ".husky/commit-msg",
    *(
        f"{prefix}lefthook.{kind}"
        for prefix in ("", ".", ".config/")
        for kind in ("yml", "yaml", "toml", "json", "jsonc")
    ),
)


def has_hooks(project: ProjectFiles) -> bool:
    if project.has(*HOOK_MANAGER_FILES):
        return True
    # Without `hooks=True`, git would name the empty folder with which the station turns hooks off.
    answer = Git(project.root).attempt("rev-parse", "--git-path", "hooks", hooks=True)
    hooks = [project.root / answer.text / name for name in COMMIT_HOOKS]
    return not answer.code and any(os.access(hook, os.X_OK) and hook.is_file() for hook in hooks)
