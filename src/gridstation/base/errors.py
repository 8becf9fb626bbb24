"""The one kind of error that reaches a user."""

import errno
import os
import sys
from collections.abc import Iterable


class GridError(Exception):
    """A refusal or failure. `problem` names the thing and the cause; `remedy` names the next command."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem}\n{remedy}" if remedy else problem)
        self.problem = problem
        self.remedy = remedy


class RemoteError(GridError):
    """An error on another machine. If it speaks of a full disk, that is not this machine's disk."""


class Outage(GridError):
    """An outside service that does not answer for now. `gist` is the problem without `detail`, which varies."""

    def __init__(self, problem: str, remedy: str = "", *, detail: str = "") -> None:
        super().__init__(f"{problem.removesuffix('.')}: {detail}." if detail else problem, remedy)
        self.gist = problem


class DiskFull(Exception):
    """A full disk. No bead is to blame, so this is not a GridError, which a step would take for its own failure."""


# Git reports a full disk only in words, and in the last two cases without the system's own message.
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace", "unable to write new index file")


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, RemoteError):
        return False
    return isinstance(error, DiskFull) or any(words in str(error) for words in _NO_ROOM)


def stop_if_disk_is_full(error: Exception) -> None:
    """Raise DiskFull if a full disk caused the error. That ends the loop, and a new one retries once there is room."""
    if is_disk_full(error):
        raise DiskFull(error.problem if isinstance(error, GridError) else str(error)) from error


def extra_remedy(extra: str) -> str:
    """Return the remedy that installs an extra. It names this Python, because under pipx `pip` is another one's."""
    from shlex import quote

    return f"Install it in your clone of gridstation with: {quote(sys.executable)} -m pip install '.[{extra}]'"


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return the hint that follows an unknown name: the closest valid name, or else all of them."""
    from difflib import get_close_matches

    names = sorted(choices)
    if close := get_close_matches(word, names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Use one of: {', '.join(names)}." if names else "There is none to choose from."
