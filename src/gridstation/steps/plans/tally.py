"""Reads from a plan's output how many tests it ran."""

import re

from msgspec import Struct

# Each row is a pattern whose group is a number, and whether that adds tests that ran or takes skipped ones away.
_SUMMARIES = (
    (r"^Ran (\d+) tests? in ", 1),  # unittest
    (r"^(?:OK|FAILED) \(.*\bskipped=(\d+)", -1),
    (r"^(?:OK|FAILED) \(.*\bexpected failures=(\d+)", -1),
    (r"^(?!\W*Test (?:Suites|Files)|Snapshots:).*?(?<![\d/])(\d+) pass(?:ed|ing)\b", 1),  # pytest, jest, cargo, mocha
    (r"^\W+ pass +(\d+)$", 1),  # node, tape
    (r"\bTests run: (\d+), Failures: \d+, Errors: \d+, Skipped: \d+$", 1),  # JUnit
    (r"\bTests run: \d+, Failures: \d+, Errors: \d+, Skipped: (\d+)$", -1),
    (r"\btests passed, \d+ tests failed out of (\d+)$", 1),  # ctest
    (r"^(\d+) (?:examples?|runs?), .*\d+ failures?", 1),  # RSpec, minitest
    (r"^\d+ (?:examples?|runs?), .*?(\d+) (?:pending|skips?)", -1),
)
_ANY_SUMMARY = re.compile(
    r"(?i)(?<![\w/.])(\d+)(?:/\d+)? (?:tests?|checks?|cases?|specs?|passed|ok)\b|\bpassed[:=] ?(\d+)"
)
_ONE_PASS = re.compile(r"(?m)^\s*(?:ok\b(?!.*# SKIP)|--- PASS|\[?PASS\b|[✓✔])")
_FAILURES = re.compile(
    r"(?m)^FAILED \((?:failures|errors)=(\d+)|^\W+ fail +(\d+)$|^ *(\d+) failing$"
    r"|^(?=.*\b(?:passed|tests?|examples?|in [\d.]+s)\b).*?(?<!\d)(\d+) (?:failed|failures?)(?:[,;.]| in |$)"
)
_SAYS_IT_PASSED = re.compile(r"(?i)\b(?:pass(?:ed)?|ok|success(?:ful)?)\b")
_LONGEST_LINE = 300


class Tally(Struct, frozen=True, omit_defaults=True):
    """What a run says of its tests."""

    ran: int | None = None
    """Skipped ones are not counted. None if the output gives no number."""
    failed: int = 0
    lines: int = 0
    verdict: str = ""
    """Its last line without the numbers, if that says that all went well."""


def tally(output: str) -> Tally:
    lines = [line[:_LONGEST_LINE].rstrip() for line in output.split("\n") if line.strip()]
    text = "\n".join(lines)
    failed = sum(int(found[found.lastindex or 0]) for found in _FAILURES.finditer(text))
    verdict = re.sub(r"[\d.]+", "", lines[-1]).strip() if lines and _SAYS_IT_PASSED.search(lines[-1]) else ""
    return Tally(_tests_run(text), failed, len(lines), verdict)


def _tests_run(text: str) -> int | None:
    counts = [sign * int(number) for pattern, sign in _SUMMARIES for number in re.findall(pattern, text, re.MULTILINE)]
    if counts:
        return sum(counts)
    counts = [int(found[found.lastindex or 0]) for found in _ANY_SUMMARY.finditer(text)]
    return sum(counts) if counts else len(_ONE_PASS.findall(text)) or None
