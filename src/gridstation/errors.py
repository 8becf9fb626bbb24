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


class DiskFull(Exception):
    """No bead is to blame, so this is no GridError that a step could take for its own failure."""


def stop_if_disk_is_full(error: Exception) -> None:
    """Stopping loudly leaves the step to be collected after a restart. Git reports it only in words."""
    if isinstance(error, RemoteError):
        return
    if isinstance(error, DiskFull) or any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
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
