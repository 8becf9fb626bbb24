"""Makes the scratch repositories of a file of cases, with a commit for each case's change."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.evaluation.cases import Case, CaseFile
from gridstation.git.git import Git, GitError
from gridstation.git.repository import STAND_IN_IDENTITY, Repository
from gridstation.runtime.programs import run_program

BASE = "main"
SCRIPT_SECONDS = 120


class PreparedCase(Struct, frozen=True):
    source: Path
    file: CaseFile
    case: Case
    repository: Path
    commit: str
    """It holds the change, and its message is the builder's result. No ref holds it, so no critic comes across it."""


def prepare_cases(source: Path, file: CaseFile, folder: Path) -> Iterator[PreparedCase]:
    """Yield each case, ready to be built. Cases share a repository, unless each has a base of its own."""
    shared = None if file.repository else _from_files(folder / "project", file.files)
    for number, case in enumerate(file.cases):
        try:
            if shared:
                git, tree = shared, _tree_after(shared, case)
            else:
                original = Repository(source.parent / Path(file.repository).expanduser())
                git, tree = _from_history(folder / f"project-{number}", original, case.commit)
            if tree == git("rev-parse", f"{BASE}^{{tree}}"):
                raise GridError("It changes nothing.")
        except (GridError, OSError, UnicodeError) as error:
            problem = error.problem if isinstance(error, GridError) else f"{error}."
            raise GridError(
                f'In {source}, the case "{one_line(case.name)}" cannot be made. {problem}', "Correct it."
            ) from None
        result = msgspec.json.encode({"summary": case.summary, "changes_tests": case.changes_tests})
        yield PreparedCase(source, file, case, git.folder, git("commit-tree", "--no-gpg-sign", tree, stdin=result))


def _new_repository(root: Path) -> Git:
    root.mkdir(parents=True)
    git = Git(root)
    git("init", "--quiet", "--template=", f"--initial-branch={BASE}")
    own = {"commit.gpgsign": "false", "core.autocrlf": "false", "core.excludesFile": os.devnull}
    for key, value in (STAND_IN_IDENTITY | own).items():
        git("config", key, value)
    return git


def _from_files(root: Path, files: Mapping[str, str]) -> Git:
    git = _new_repository(root)
    _write(root, files)
    git("add", "--all", "--force")
    git("commit", "--quiet", "--message", "Start")
    return git


def _from_history(root: Path, original: Repository, name: str) -> tuple[Git, str]:
    """Return a repository whose base is the commit's parent, and the commit's tree. It holds no later history."""
    assert original.git_dir
    commit = original.resolve(name)
    if not (commit and original.resolve(f"{commit}^")):
        raise GitError(f"{original.root} has no commit {one_line(name)} with a parent.")
    git = _new_repository(root)
    git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--update-shallow", str(original.root), commit)
    git("reset", "--quiet", "--hard", f"{commit}^")
    return git, original.tree_of(commit)


def _tree_after(git: Git, case: Case) -> str:
    """Make the case's change in the checkout, and return its tree. The checkout is then as it was."""
    root = git.folder
    for path in case.delete:
        (root / path).unlink()
    _write(root, case.files)
    for edit in case.edits:
        text = (root / edit.path).read_bytes().decode()
        if text.count(edit.old) != 1:
            raise GridError(f"The `old` text of an edit must be in {edit.path} exactly once.")
        _write(root, {edit.path: text.replace(edit.old, edit.new)})
    if case.script:
        done = run_program(["sh", "-e"], cwd=root, stdin=case.script.encode(), timeout=SCRIPT_SECONDS)
        if done.code:
            raise GridError(f"Its script failed: {done.complaint}.")
    git("add", "--all")
    tree = git("write-tree")
    git("reset", "--quiet", "--hard")
    git("clean", "--quiet", "-xdff")
    return tree


def _write(root: Path, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())
