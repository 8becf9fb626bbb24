"""The commits that checks run a plan on. Each mixes the code of one side of a change with the tests of the other."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

from msgspec import Struct

from gridstation.git.change import Change
from gridstation.git.hunks import (
    Edits,
    FileDiff,
    FileVersion,
    Hunk,
    commit_with,
    file_diffs,
    lines_of,
    taken_back,
    texts_of,
    versions_in,
)
from gridstation.git.repository import Repository
from gridstation.steps.checks.changed_tests import DefinedTest, defined_tests, indentation
from gridstation.steps.checks.file_kinds import is_manifest, is_runner, is_source, is_test

MOST_TEST_FILES = 300
_TESTS_BESIDE_CODE = re.compile(
    r"^#\[cfg\(test\)\]\s*(?:#\[.*\]\s*)*(?:pub )?mod \w+ \{.*\n(?:.*\n)*?\}.*\n?", re.MULTILINE
)
"""Rust's module of tests, in the file of the code that it tests."""
_ABOUT_TESTS = re.compile(r"(?i)(?<!la)test|check|\bspec\b|jest|mocha|\bava\b|\btox\b|coverage|surefire|harness")
_IS_A_DEPENDENCY = re.compile(r"(?i)dependenc|requires")
_ASSERTION = re.compile(r"(?i)assert|expect|check|require|should|equal|\bwant\b|^\s*(?:\[ |test |grep )")
_LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.){2,}'|(?<![\w.])\d+(?![\w])""")


class ChangedFile(Struct, frozen=True):
    """A changed file with its text on both sides."""

    diff: FileDiff
    old: str
    new: str

    @property
    def path(self) -> str:
        return self.diff.path


class TrialCommits:
    """One change, sorted into its tests, the files that say how they run, and its code."""

    def __init__(self, repository: Repository, change: Change) -> None:
        self._repository = repository
        self._change = change
        diffs = file_diffs(repository, change.base, change.head)
        texts = texts_of(repository, [version for diff in diffs for version in (diff.old, diff.new)])
        self.files = [ChangedFile(*sides) for sides in zip(diffs, texts[::2], texts[1::2], strict=True)]
        self.tests = [file for file in self.files if is_test(file.path)]
        self.code = [file for file in self.files if not (is_test(file.path) or is_runner(file.path))]
        self.beside_code = [file for file in self.code if tests_beside_code(file.old) != tests_beside_code(file.new)]
        self.runners = [file for file in self.files if is_runner(file.path) or _hunks_about_tests(file)]
        self.test_paths = list(dict.fromkeys(file.path for file in (*self.tests, *self.beside_code, *self.runners)))
        self.touches_tests = bool(self.test_paths)

    @cached_property
    def tests_before(self) -> list[DefinedTest]:
        """The base's tests in the files that the change touches."""
        return [test for file in self.files for test in defined_tests(file.path, file.old)]

    @cached_property
    def tests_after(self) -> list[DefinedTest]:
        return [test for file in self.files for test in defined_tests(file.path, file.new)]

    @cached_property
    def all_tests_before(self) -> list[DefinedTest]:
        """The base's tests, in at most `MOST_TEST_FILES` files beside those that the change touches."""
        touched = {file.path for file in self.files}
        others = [
            (path, text) for path, (_, text) in self._test_files(self._change.base).items() if path not in touched
        ]
        return [*self.tests_before, *(test for path, text in others for test in defined_tests(path, text))]

    @cached_property
    def with_base_tests(self) -> str:
        """The change's code, with the base's tests and the base's way of running them."""
        edits = dict(self._base_tests)
        for file in self.runners:
            hunks = _hunks_about_tests(file)
            is_in_part = hunks and file.diff.old.exists and file.diff.new.exists
            edits[file.path] = (file.diff.new.mode, taken_back(file.new, hunks)) if is_in_part else file.diff.old
        return commit_with(self._repository, self._change.head, edits)

    @cached_property
    def with_base_tests_alone(self) -> str:
        """The same, but run in the change's way, which may be the only one that builds its code."""
        edits = self._base_tests
        return commit_with(self._repository, self._change.head, edits) if edits else self._change.head

    @cached_property
    def without_code(self) -> str:
        """The base's code, with the change's tests and the change's way of running them."""
        edits: dict[str, FileVersion | tuple[str, str]] = {
            file.path: file.diff.new for file in (*self.tests, *self.runners)
        }
        for file in self.beside_code:
            if file.diff.old.exists:
                edits[file.path] = file.diff.old.mode, _with_tests_of(file.old, file.new)
        return commit_with(self._repository, self._change.base, edits)

    @lru_cache(maxsize=4)  # noqa: B019
    def with_wrong_expectations(self, commit: str) -> str | None:
        """Return the commit with a value in each assertion made wrong, or None if no assertion was found."""
        edits = {}
        for path, (mode, text) in self._test_files(commit).items():
            wrong = _with_wrong_expectations(path, text)
            if wrong != text:
                edits[path] = mode, wrong
        return commit_with(self._repository, commit, edits) if edits else None

    @property
    def _base_tests(self) -> Edits:
        edits: dict[str, FileVersion | tuple[str, str]] = {
            file.path: file.diff.old for file in self.tests if not is_runner(file.path)
        }
        for file in self.beside_code:
            if file.diff.new.exists:
                edits[file.path] = file.diff.new.mode, _with_tests_of(file.new, file.old)
        return edits

    def _test_files(self, commit: str) -> dict[str, tuple[str, str]]:
        """Return the mode and the text of the commit's source files that may hold tests."""
        versions = versions_in(self._repository, commit)
        paths = [path for path in versions if (is_test(path) and is_source(path)) or path.endswith(".rs")]
        paths = sorted(paths, key=lambda path: not is_test(path))[:MOST_TEST_FILES]
        texts = texts_of(self._repository, [versions[path] for path in paths])
        return {path: (versions[path].mode, text) for path, text in zip(paths, texts, strict=True)}


@lru_cache(maxsize=4)
def trial_commits(repository: Repository, change: Change) -> TrialCommits:
    """Return the change's trial commits. They are kept, since a step asks again after each of its jobs."""
    return TrialCommits(repository, change)


def tests_beside_code(text: str) -> str:
    found = _TESTS_BESIDE_CODE.search(text)
    return found[0] if found else ""


def first_test_line(text: str) -> int:
    """Return the line, from 0, at which the tests beside a file's code start. With none, it is past the last line."""
    found = _TESTS_BESIDE_CODE.search(text)
    return text.count("\n", 0, found.start()) if found else text.count("\n") + 2


def enclosing_lines(lines: Sequence[str], number: int, depth: int) -> list[str]:
    """Return the lines above that one which open the blocks around a line of that indentation, innermost first."""
    found = []
    for line in reversed(lines[:number]):
        if depth == 0:
            break
        if re.search(r"\w", line) and indentation(line) < depth:
            found.append(line)
            depth = indentation(line)
    return found


def _with_tests_of(code_from: str, tests_from: str) -> str:
    own, other = tests_beside_code(code_from), tests_beside_code(tests_from)
    return code_from.replace(own, other) if own else f"{code_from}\n{other}"


def _hunks_about_tests(file: ChangedFile) -> list[Hunk]:
    """Return the hunks of a manifest that speak of tests, or lie in a section that does. A dependency is not one."""
    if not is_manifest(file.path):
        return []
    lines = lines_of(file.new)
    hunks = []
    for hunk in file.diff.hunks:
        changed = [*hunk.removed, *hunk.added]
        sections = [line for line in lines[: hunk.new_start] if line.startswith("[")][-1:]
        around = "".join([*sections, *enclosing_lines(lines, hunk.new_start, max(map(indentation, changed)))])
        is_requirement = "requirements" in file.path or _IS_A_DEPENDENCY.search(around + changed[0])
        if _ABOUT_TESTS.search(around + "".join(changed)) and not is_requirement:
            hunks.append(hunk)
    return hunks


def _with_wrong_expectations(path: str, text: str) -> str:
    lines = lines_of(text)
    tests = defined_tests(path, text)
    if tests:
        numbers = [number for test in tests for number in range(test.start + 1, test.end)]
    else:
        # A script of plain assertions, as opposed to a header or a helper that tests rely on.
        is_script = is_test(path) and not re.search(r"(?i)\.h(?:pp)?$|help|util|conftest|harness|support", path)
        numbers = list(range(len(lines))) if is_script else []
    for number in numbers:
        line = lines[number]
        literals = list(_LITERAL.finditer(line[:1000])) if _ASSERTION.search(line) else []
        if literals:
            start, end = literals[-1].span()
            wrong = f"{line[start]}not {line[start + 1 : end]}" if line[start] in "\"'" else int(line[start:end]) + 1
            lines[number] = f"{line[:start]}{wrong}{line[end:]}"
    return "".join(lines)
