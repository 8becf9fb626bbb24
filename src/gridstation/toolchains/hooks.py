"""Says whether a repository has commit hooks."""

import os

from gridstation.git.git import Git
from gridstation.toolchains.project import ProjectFiles

COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
MANAGED = (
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
    if project.has(*MANAGED):
        return True
    # Without `hooks`, the answer would be the empty folder that the station gives git.
    answer = Git(project.root).attempt("rev-parse", "--git-path", "hooks", hooks=True)
    hooks = [project.root / answer.text / name for name in COMMIT_HOOKS]
    return not answer.code and any(os.access(hook, os.X_OK) and hook.is_file() for hook in hooks)
