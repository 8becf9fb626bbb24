"""Which repositories count as having commit hooks."""

import os
import subprocess

import pytest

from gridstation.toolchains.hooks import has_hooks


@pytest.mark.parametrize("name", [".pre-commit-config.yaml", ".husky/commit-msg", "lefthook.yml", ".lefthook.toml"])
def test_a_hook_managers_file_counts(make_project, name):
    assert has_hooks(make_project({name: ""}))


@pytest.mark.parametrize(
    ("folder", "hook", "mode", "counts"),
    [
        ("", ".git/hooks/prepare-commit-msg", 0o755, True),
        ("", ".git/hooks/pre-commit", 0o644, False),
        ("", ".git/hooks/pre-push", 0o755, False),
        ("own", "own/commit-msg", 0o755, True),
        ("own", ".git/hooks/commit-msg", 0o755, False),
    ],
)
def test_only_a_commit_hook_that_git_would_run_counts(make_project, monkeypatch, folder, hook, mode, counts):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    project = make_project({hook: "#!/bin/sh\n"})
    (project.root / hook).chmod(mode)
    subprocess.run(["git", "init", "-q", "--template="], cwd=project.root, check=True)
    if folder:
        subprocess.run(["git", "config", "core.hooksPath", folder], cwd=project.root, check=True)
    assert has_hooks(project) is counts
