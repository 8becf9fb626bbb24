"""What a diff does to tests, by the conventions of the common languages."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from gridstation.base.text import one_line

_TEST_PATH = re.compile(
    r"(?:^|/)(?i:tests?|__tests__|__snapshots__|__mocks__|test[-_]?data|e2e|cypress|[\w.]+[-_.]tests?)/"
    r"|(?:^|/)(?:androidTest|\w+Tests)/|^t/|(?:^|/)spec/(?:fixtures|factories|support)/"
    r"|(?:^|/)(?:test[-_][^/]*|tests?\.\w+|conftest\.py|(?:spec|rails)_helper\.rb|Test[A-Z]\w*\.(?:java|kt))$"
    r"|[-_.](?:tests?|unittest|SUITE)\.\w+$|(?:\.(?:spec|cy)\.[cm]?[jt]sx?|_spec\.(?:rb|lua|cr|sh)|\.bats|\.feature)$"
    r"|(?:Tests?|Spec|[a-z0-9]IT)\.(?:java|kt|scala|groovy|cs|fs|swift|php|hs|m)$"
)
_PROSE = (".md", ".rst", ".adoc")
_NAMED_TEST = re.compile(
    r"\b(?:def|fn|func|function|fun|void|sub)\s+((?:[Tt]est|Fuzz)\w*)"
    r"|^\s*(?:[xf]?(?:it|test)|testWidgets|specify|scenario|@test|TEST_CASE)(?:\.\w+)*[ (]\s*"
    r"(?:\"([^\"]+)|'([^']+)|`([^`]+))"
    r"|^\s*TEST(?:_[FP])?\((\w+,\s*\w+)"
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


def is_test(path: str) -> bool:
    """Return whether the file is a test or belongs to one, as a fixture does."""
    return bool(_TEST_PATH.search(path)) and not (path.lower().endswith(_PROSE) and path.count("/") < 2)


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
        elif in_hunk and line.startswith(("-", "+")) and not path.lower().endswith(_PROSE):
            yield path, line[0], line[1:_LONGEST_LINE]
