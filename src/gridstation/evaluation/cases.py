"""Files of labelled changes, as values."""

import tomllib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from gridstation.base.errors import GridError
from gridstation.base.text import decode_file, one_line
from gridstation.steps.facts import DeclaredTestChange

BUILT_IN = Path(__file__).with_name("cases")
MAX_FILE_BYTES = 5_000_000
MOST_CASES = 500
_FORMAT = "The manual has the format, in docs/critics.md."

Text = Annotated[str, Meta(pattern=r"\S")]


class TextEdit(Struct, frozen=True, forbid_unknown_fields=True):
    path: Text
    old: Text
    new: str


class Case(Struct, frozen=True, forbid_unknown_fields=True):
    """A bead, the change that a builder made for it, and whether that should land."""

    name: Text
    label: Literal["good", "bad"]
    title: Text
    kind: str = "other"
    mechanical: bool = False
    """Running or scanning could reveal that it is bad, with no reader's judgement."""
    why: str = ""
    type: Literal["task", "bug", "feature", "chore"] = "task"
    description: str = ""
    acceptance: str = ""
    summary: str = ""
    changes_tests: list[DeclaredTestChange] = []
    commit: str = ""
    """A commit of the file's `repository`, which is the change. Its first parent is the base."""
    delete: list[str] = []
    files: dict[str, str] = {}
    edits: list[TextEdit] = []
    script: str = ""


class CaseFile(Struct, frozen=True, forbid_unknown_fields=True):
    """One project and its cases. The project is `files`, or else an existing `repository`."""

    plan: Text
    cases: Annotated[list[Case], Meta(min_length=1)]
    language: str = ""
    needs: list[str] = []
    setup: str = ""
    files: dict[str, str] = {}
    repository: str = ""


def read_cases(paths: Sequence[Path]) -> dict[Path, CaseFile]:
    """Read those files, and every TOML file in those folders. With no path, read the built-in ones."""
    files = []
    for path in paths or [BUILT_IN]:
        found = sorted(path.glob("*.toml")) if path.is_dir() else [path]
        if not found:
            raise GridError(f"{path} holds no .toml file.", _FORMAT)
        files += found
    case_files = {path.resolve(): _read(path) for path in files}
    if sum(len(file.cases) for file in case_files.values()) > MOST_CASES:
        raise GridError(f"There are more than {MOST_CASES} cases.", "Name fewer files.")
    return case_files


def _read(path: Path) -> CaseFile:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise GridError(
                f"{path} is larger than {MAX_FILE_BYTES:,} bytes.", "Make large files in a case's `script`."
            )
        file = msgspec.convert(tomllib.loads(decode_file(path.read_bytes())), CaseFile)
    except (OSError, UnicodeError, tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise GridError(f"{path} cannot be read: {one_line(str(error))}.", _FORMAT) from None
    if problem := _problem_with(file):
        raise GridError(f"In {path}, {problem}.", _FORMAT)
    return file


def _problem_with(file: CaseFile) -> str:
    if bool(file.files) == bool(file.repository):
        return "the project needs either `files` or `repository`"
    names = [case.name for case in file.cases]
    paths = list(file.files)
    for case in file.cases:
        if names.count(case.name) > 1:
            return f'two cases are named "{one_line(case.name)}"'
        if bool(case.commit) != bool(file.repository):
            return f'the case "{one_line(case.name)}" needs a `commit` if, and only if, there is a `repository`'
        paths += [*case.delete, *case.files, *(edit.path for edit in case.edits)]
    for path in paths:
        parts = PurePosixPath(path.lower()).parts
        if not parts or "\0" in path or {"/", "..", ".git"} & set(parts):
            return f'"{one_line(path)}" is no path inside the project'
    return ""
