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
    """Another machine's trouble. Whatever it says of a disk is not about this machine's."""


class Outage(GridError):
    """Something outside does not answer for now. `detail` differs from try to try, and `gist` leaves it out."""

    def __init__(self, problem: str, remedy: str = "", *, detail: str = "") -> None:
        super().__init__(f"{problem.removesuffix('.')}: {detail}." if detail else problem, remedy)
        self.gist = problem


class DiskFull(Exception):
    """No bead is to blame, so this is no GridError that a step could take for its own failure."""


# Git reports a full disk only in words, and in the last two cases without the system's own.
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace", "unable to write new index file")


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, RemoteError):
        return False
    return isinstance(error, DiskFull) or any(words in str(error) for words in _NO_ROOM)


def stop_if_disk_is_full(error: Exception) -> None:
    """Ends the loop if the error comes of a full disk. Once there is room, a new loop takes the step up again."""
    if is_disk_full(error):
        raise DiskFull(error.problem if isinstance(error, GridError) else str(error)) from error


def extra_remedy(extra: str) -> str:
    """With this very Python, for under pipx a plain `pip` is another's."""
    from shlex import quote

    return f"Install it in your clone of gridstation with: {quote(sys.executable)} -m pip install '.[{extra}]'"


def nearest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the closest valid one, else all of them."""
    from difflib import get_close_matches

    names = sorted(choices)
    if close := get_close_matches(word, names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Use one of: {', '.join(names)}." if names else "There is none to choose from."
