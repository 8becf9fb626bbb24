"""A change, cut down to what a page can hold."""

from functools import lru_cache
from typing import NamedTuple

from gridstation.base.errors import GridError
from gridstation.engine.session import Session
from gridstation.git.comparing import FileChange, changed_files, patch_between
from gridstation.git.repository import Repository
from gridstation.packs.grid import Grid
from gridstation.steps.facts import CHANGE

MOST_FILES = 100
LINES_PER_FILE = 500
LINES_IN_ALL = 2500
LINE_CHARACTERS = 500
_KINDS = {b"+": "added", b"-": "removed", b"@": "hunk"}


class FilePatch(NamedTuple):
    file: FileChange
    lines: list[tuple[str, str]]
    """The kind and the text of each."""
    left_out: int


class Patch(NamedTuple):
    base: str
    head: str
    files: list[FilePatch]
    more_files: int = 0
    trouble: str = ""


def patch_of(grid: Grid, session: Session) -> Patch | None:
    """Return the session's own change, or None if it has none."""
    change = CHANGE.of(session)
    if change is None or change.is_empty:
        return None
    try:
        return _read_patch(grid.projects[session.substation].repository, change.base, change.head)
    except GridError as error:
        return Patch(change.base, change.head, [], trouble=error.problem)


@lru_cache(maxsize=64)
def _read_patch(repository: Repository, base: str, head: str) -> Patch:
    return parse_patch(
        base, head, patch_between(repository, base, head, "--no-renames"), changed_files(repository, base, head)
    )


def parse_patch(base: str, head: str, diff: bytes, files: list[FileChange]) -> Patch:
    """Split a diff by file, and cut it to the limits above. `files` are those of `diff`, in its order."""
    shown, room = [], LINES_IN_ALL
    for file, hunks in zip(files[:MOST_FILES], _by_file(diff), strict=False):
        lines = hunks[: min(LINES_PER_FILE, room)]
        room -= len(lines)
        shown.append(FilePatch(file, [_line(line) for line in lines], len(hunks) - len(lines)))
    return Patch(base, head, shown, len(files) - len(shown))


def _by_file(diff: bytes) -> list[list[bytes]]:
    """Return the lines of each file of a diff. A file that becomes a link has two parts under the same heading."""
    files: dict[bytes, list[bytes]] = {}
    for part in (b"\n" + diff).split(b"\ndiff --git ")[1:]:
        heading, *lines = part.removesuffix(b"\n").split(b"\n")
        first_hunk = next((n for n, line in enumerate(lines) if line.startswith(b"@@")), len(lines))
        header = [line for line in lines[:first_hunk] if not line.startswith((b"index ", b"--- ", b"+++ "))]
        files.setdefault(heading, []).extend(header + lines[first_hunk:])
    return list(files.values())


def _line(line: bytes) -> tuple[str, str]:
    """Return the kind and the text of one line of a diff."""
    text = line.removesuffix(b"\r").decode(errors="replace")
    cut = len(text) - LINE_CHARACTERS
    if cut > 0:
        text = f"{text[:LINE_CHARACTERS]} [{cut:,} more characters]"
    return _KINDS.get(line[:1], "same"), text
