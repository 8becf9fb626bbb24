"""Finds what a change holds by accident: large files, scratch files and conflict markers."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from gridstation.base.text import counted, printable
from gridstation.git.hunks import FileDiff
from gridstation.steps.checks.file_kinds import is_lock, is_prose, is_test
from gridstation.steps.checks.objections import CheckObjection
from gridstation.steps.request import mentions

LARGE_DATA_BYTES = 500_000
LARGE_TEXT_BYTES = 3_000_000
ALL_DATA_BYTES = 2_000_000
_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xml", ".sql", ".dat", ".dump", ".out", ".log", ".har")
_SCRATCH = (
    ("a backup", r"(?:\.(?:bak|old|backup|save|sw[op]|tmp|temp)|~)$"),
    ("a leftover of a merge", r"\.(?:orig|rej)$|[._](?:BACKUP|BASE|LOCAL|REMOTE)_\d+\.\w+$"),
    ("a log", r"\.log$|(?:^|/)nohup\.out$"),
    ("a dump", r"\.(?:stackdump|prof|profraw|heapsnapshot|cpuprofile)$|(?:^|/)core(?:\.\d+)?$"),
    ("saved output", r"(?:^|/)(?:test[-_]?)?(?:out|output|results?|debug)\d*\.(?:txt|out|json)$"),
    ("a file of the desktop", r"(?:^|/)(?:\.DS_Store|Thumbs\.db)$"),
    ("compiled", r"\.(?:py[co]|o|class|gcda|gcno)$|(?:^|/)a\.out$"),
    ("installed", r"(?:^|/)(?:node_modules|\.?venv|\.tox)/"),
    ("a cache", r"(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|\.nyc_output)/"),
    ("built", r"^(?:target/(?:debug|release)|htmlcov|coverage/(?:tmp|lcov-report))/|\.egg-info/|(?:^|/)\.coverage$"),
    ("named as scratch", r"(?:^|/)[._]?(?:scratch|tmp)(?:/|(?:[-_\d]\w*)?\.\w+$)|^\.?temp/"),
    ("a script for trying things out", r"^(?:debug|repro|try)[-_]\w+\.\w+$"),
)
_MARKER = re.compile(r"(?:<{7}|>{7})(?: |\r?$)")
_ASKS_FOR_BULK = re.compile(r"(?i)\b(?:\d[\d.,]* ?(?:[km]i?b|[km]? ?(?:rows|lines|records|entries))|vendor\w*)\b")


def unasked_files(
    files: Sequence[FileDiff], request: str, on_base: Callable[[], Collection[str]]
) -> list[CheckObjection]:
    """Return an objection for each large or scratch file that the request does not name. A moved file is none."""
    moved = {file.old.blob for file in files}
    unasked = [file for file in files if file.new.is_plain and file.new.blob not in moved]
    objections = [*_scratch_files(unasked, request, on_base), *_large_files(unasked, request)]
    return list({objection.key: objection for objection in objections}.values())


def conflict_markers(files: Sequence[FileDiff], request: str) -> Iterator[CheckObjection]:
    """Yield an objection for each file that gains a marker, unless it is an example in docs or tests about them."""
    is_the_subject = re.search(r"(?i)conflict|\bmarkers?\b", request)
    for file in files:
        numbers = [number for number, line in file.added if _MARKER.match(line)]
        was_there = any(_MARKER.match(line) for hunk in file.hunks for line in hunk.removed)
        is_example = is_the_subject and (is_prose(file.path) or is_test(file.path))
        if numbers and not (is_example or was_there):
            path = printable(file.path)
            yield CheckObjection(f"marker {path}", f"{path}:{numbers[0]} is a conflict marker.")


def _scratch_files(
    files: Sequence[FileDiff], request: str, on_base: Callable[[], Collection[str]]
) -> Iterator[CheckObjection]:
    for what, pattern in _SCRATCH:
        matches = [(file, re.search(pattern, file.path)) for file in files if not file.old.exists]
        # The part of the path up to the match's end stands for a whole folder.
        places = {file.path[: found.end()] for file, found in matches if found and not _is_fixture(file.path)}
        places = {place for place in places if not _is_named(place, request)}
        if not places:
            continue
        habits = {posixpath.dirname(path) for path in on_base() if re.search(pattern, path)}
        for place in sorted(places):
            if not any(f"{folder}/".startswith(place) or folder == posixpath.dirname(place) for folder in habits):
                path = printable(place)
                yield CheckObjection(f"file {path}", f"{path} is {what}, and the bead did not ask for it.")


def _large_files(files: Sequence[FileDiff], request: str) -> Iterator[CheckObjection]:
    if _ASKS_FOR_BULK.search(request):
        files = [file for file in files if not re.search(r"(?i)fixture|data|vendor|third.party|bench", file.path)]
    growth = {
        printable(file.path): file.new_bytes - file.old_bytes
        for file in files
        if file.new_bytes > file.old_bytes and not (is_lock(file.path) or _is_named(file.path, request))
    }
    data = {printable(file.path) for file in files if not file.hunks or file.path.lower().endswith(_DATA_SUFFIXES)}
    large = {
        path: size for path, size in growth.items() if size > (LARGE_DATA_BYTES if path in data else LARGE_TEXT_BYTES)
    }
    for path, size in large.items():
        yield CheckObjection(
            f"large {path} {size // 1_000_000}", f"{path} adds {size / 1e6:.1f} MB, and the bead did not ask for it."
        )
    rest = {path: size for path, size in growth.items() if path not in large and path in data}
    if sum(rest.values()) > ALL_DATA_BYTES:
        amount = f"{counted(len(rest), 'file')} add {sum(rest.values()) / 1e6:.1f} MB"
        yield CheckObjection(
            f"bulk {sum(rest.values()) // 1_000_000}",
            f"{amount} that the bead did not ask for, such as {max(rest, key=rest.__getitem__)}.",
        )


def _is_fixture(path: str) -> bool:
    """Return whether it is sample data of tests, which may well be a log or saved output."""
    is_sample = re.search(r"(?i)(?:fixture|data|golden|snapshot|sample|expected)[^/]*/.*\.(?:log|txt|out|json)$", path)
    return bool(is_sample) and is_test(path)


def _is_named(path: str, request: str) -> bool:
    folder, name = posixpath.split(path.rstrip("/"))
    names = (name, folder) if "/" in folder else (name, f"{folder}/" if folder else "")
    # A sentence about ignoring or leaving out a file does not ask for it.
    asking = (line for line in re.split(r"\n|\. ", request) if not re.search(r"(?i)ignore|not (?:be )?commit", line))
    return any(mentions(line, one) for line in asking for one in names)
