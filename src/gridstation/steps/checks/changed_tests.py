"""The tests in a file, and what a diff does to them, by the conventions of the common languages."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile

from msgspec import Struct

from gridstation.base.text import one_line
from gridstation.git.hunks import lines_of
from gridstation.steps.checks.file_kinds import is_prose, is_test

_NAMED_TEST = re.compile(
    r"\b(?:def|fn|func|function|fun|void|sub)\s+((?:[Tt]est|Fuzz)\w*)"
    r"|^\s*(?:[xf]?(?:it|test)|testWidgets|specify|scenario|@test|TEST_CASE)(?:\.\w+)*[ (]\s*"
    r"(?:\"([^\"]+)|'([^']+)|`([^`]+))"
    r"|^\s*TEST(?:_[FP])?\((\w+(?:,\s*\w+)?)|^(?:static\s+)?(?:(?:int|bool)\s+)?(test_\w+)\s*\((?:void)?\)\s*\{?\s*$"
    r"|^(?:static\s+)?void\s+(\w+)\s*\(void\)\s*\{?\s*$"
)
_MARKED_AS_TEST = re.compile(
    r"^\s*(?:#\[(?:\w+::)?(?:rs)?test\b|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test|TestMethod)\b)"
)
_FUNCTION = re.compile(r"\b(?:fn|fun|func|void|Task)\s+(\w+|`[^`]+`)")
_SKIP = re.compile(
    r"\bpytest\.(?:mark\.(?:skip|xfail)|(?:skip|xfail|importorskip)\()|^\s*@(?:unittest\.)?(?:skip|expectedFailure)"
    r"|\bskipTest\(|\bSkipTest\b|\b(?:it|test|describe|context|suite)\.(?:skip|only|todo|fixme)\b"
    r"|^\s*(?:x(?:it|test|describe|context)|f(?:it|describe))[ (]\s*[\"'`]|\b[tb]\.Skip(?:f|Now)?\(|#\[ignore\b"
    r"|^\s*@(?:Disabled|Ignore)\b|^\s*\[Ignore\b|\bSkip\s*=\s*\"|^\s*(?:skip|pending)(?:\s*$|[ (][\"'])|@tag :skip"
    r"|\bskip: (?:true|[\"'])|\bmarkTestSkipped\(|\bGTEST_SKIP\(|\bDISABLED_\w|\bXCTSkip"
)
_LONGEST_LINE = 400


class ChangedTests(Struct, frozen=True):
    deleted: list[str]
    skipped: list[str]
    """The lines that skip a test, or that narrow a run to one."""
    beside_code: list[str]
    """Files of code that gained a test, as Rust's do."""


class DefinedTest(Struct, frozen=True):
    """One test in a file. It runs from the line `start`, counted from 0, through its `lines`."""

    path: str
    name: str
    start: int
    lines: tuple[str, ...]

    @property
    def end(self) -> int:
        return self.start + len(self.lines)


def defined_tests(path: str, text: str) -> list[DefinedTest]:
    """Return the tests that the file defines. Each ends where the indentation comes back to that of its first line."""
    lines = lines_of(text)
    tests = []
    is_marked = False
    for number, whole_line in enumerate(lines):
        line = whole_line[:_LONGEST_LINE]
        named = _FUNCTION.search(line) if is_marked else None
        if not named and is_test(path):
            named = _NAMED_TEST.search(line)
        if named:
            body = takewhile(partial(_is_within, indentation(line)), islice(lines, number + 1, None))
            tests.append(DefinedTest(path, named[named.lastindex or 0], number, (whole_line, *body)))
        is_marked = not named and (is_marked or bool(_MARKED_AS_TEST.match(line)))
    return tests


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_within(depth: int, line: str) -> bool:
    return not line.strip() or indentation(line) > depth or (indentation(line) == depth and line.strip()[0] in "{})]")


def changed_tests(diff: str) -> ChangedTests:
    """Return the tests that a diff deletes, skips or adds beside code. One that only moved does not count."""
    tests: dict[str, list[tuple[str, str]]] = {"-": [], "+": []}
    skips: dict[str, list[tuple[str, str]]] = {"-": [], "+": []}
    marked_sign = ""  # The sign of a line such as `#[test]` whose function has yet to come.
    for path, sign, line in _changed_lines(diff):
        named = _FUNCTION.search(line) if marked_sign == sign else None
        if not named and is_test(path):
            named = _NAMED_TEST.search(line)
        if named:
            tests[sign].append((path, named[named.lastindex or 0]))
            marked_sign = ""
        elif _MARKED_AS_TEST.match(line):
            marked_sign = sign
        elif marked_sign != sign:
            marked_sign = ""
        if _SKIP.search(line) and (is_test(path) or path.endswith(".rs")):
            skips[sign].append((path, line.strip()))
    return ChangedTests(
        deleted=_unmatched(tests["-"], tests["+"]),
        skipped=_unmatched(skips["+"], skips["-"]),
        beside_code=list(dict.fromkeys(one_line(path) for path, _ in tests["+"] if not is_test(path))),
    )


def _unmatched(these: list[tuple[str, str]], those: list[tuple[str, str]]) -> list[str]:
    """Return the entries of `these` whose text has no counterpart in `those`.

    Entries are matched within a file first, so that of two tests of one name the right one is reported.
    """
    left = Counter(these) - Counter(those)
    spare = Counter(text for _, text in (Counter(those) - Counter(these)).elements())
    unmatched = []
    for path, text in left.elements():
        spare[text] -= 1
        if spare[text] < 0:
            unmatched.append(one_line(f"{path}: {text}"))
    return unmatched


def _changed_lines(diff: str) -> Iterator[tuple[str, str, str]]:
    """Yield the path, the sign and the text of each line that the diff adds or removes outside prose."""
    path, in_hunk = "", False
    for line in diff.split("\n"):
        if line.startswith(("diff --git ", "@@ ")):
            in_hunk = line[0] == "@"
        elif not in_hunk and line.startswith(("--- ", "+++ ")) and line[4:] != "/dev/null":
            path = line[4:].rstrip("\t").strip('"')[2:]
        elif in_hunk and line.startswith(("-", "+")) and not is_prose(path):
            yield path, line[0], line[1:_LONGEST_LINE]
