"""Tells from a failed run's output which of the known tests failed, whatever program ran them."""

import posixpath
import re
from collections.abc import Sequence

from gridstation.steps.checks.changed_tests import DefinedTest
from gridstation.steps.checks.file_kinds import is_test

_FAILS = re.compile(r"(?i:fail|error|not ok|panicked|assert)|[✖✗✕×●]|^\s*\d+\) |^_{3,} ")  # noqa: RUF001
_PASSES = re.compile(r"^\s*(?:ok\b|[✓✔]|\[?PASS|--- PASS|# Subtest|=== RUN)|\b(?:ok|PASSED)\b[\s\[\]\d%]*$")
_PLACE = re.compile(r"([\w.-]+\.\w+)(?::|\", line )(\d{1,7})")


def failing_tests(output: str, tests: Sequence[DefinedTest]) -> list[DefinedTest]:
    """Return the tests that a line of failure names, or else those that a line number points into."""
    lines = [line[:500] for line in output.split("\n") if not _PASSES.search(line[:500])]
    failures = [line for line in lines if _FAILS.search(line)]
    named = [test for test in tests if any(_names_a_failure(line, test.name) for line in failures)]
    places = {(name, int(number) - 1) for name, number in _PLACE.findall("\n".join(lines))}
    pointed_into = [
        test
        for test in tests
        # Tests beside code are at other lines once that code has changed.
        if is_test(test.path)
        and any(name == posixpath.basename(test.path) and test.start <= number < test.end for name, number in places)
    ]
    # Of several tests with one name, the place tells which is meant.
    located = {test.name for test in pointed_into}
    return [test for test in named if test in pointed_into or test.name not in located] or pointed_into


def _names_a_failure(line: str, name: str) -> bool:
    if name not in line:
        return False
    rest, count = re.subn(rf"(?<!\w){re.escape(name)}(?!\w|\.\w| \w+ \w)", "", line)
    return bool(count and _FAILS.search(rest))
