"""Runs bd on one store, one call at a time: its embedded database admits a single process, and its updates race."""

import fcntl
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shlex import quote
from typing import TypeVar

from gridstation.base.errors import GridError
from gridstation.base.text import duration
from gridstation.beads.bd_output import BadAnswer
from gridstation.runtime.programs import Completed, ProgramError, find_program, run_program

T = TypeVar("T")
FOLDER = ".beads"
_OTHER_STORES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "BEADS_DB", "BD_DB")


class Bd:
    """The bd program, bound to one repository's store."""

    def __init__(self, root: Path, timeout: float) -> None:
        self.root = root
        self.folder = root / FOLDER
        self._timeout = timeout
        self._flags: dict[str, frozenset[str]] = {}
        self._thread = threading.local()

    @property
    def remedy(self) -> str:
        return f"Make this answer: cd {quote(str(self.root))} && bd list"

    def call(
        self,
        verb: str,
        arguments: Sequence[str],
        read: Callable[[Completed], T],
        *,
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> T:
        """Run one verb under the store's lock, and return what `read` makes of its output."""
        if not find_program("bd"):
            raise GridError("bd is not installed.", 'Install it, or set store = "embedded" and import the backlog.')
        env = {name: value for name, value in os.environ.items() if name not in _OTHER_STORES}
        env |= {"BEADS_DIR": str(self.folder), "BD_JSON_ENVELOPE": "1"}
        argv = ["bd", *verb.split(), *arguments]
        timeout = timeout or self._timeout
        with self.locked(timeout):
            try:
                return read(run_program(argv, timeout=timeout, cwd=self.root, env=env, stdin=stdin))
            except BadAnswer as error:
                raise GridError(f"bd {verb} {error}.", self.remedy) from error
            except ProgramError as error:
                raise GridError(error.problem, f"{self.remedy}\nIf it is only slow, raise store_timeout.") from error

    def supported_flags(self, verb: str, *flags: str, timeout: float | None = None) -> list[str]:
        """Return those of `flags` that this bd has. Its version does not tell: some releases republish older code."""
        if verb not in self._flags:
            self._flags[verb] = self.call(verb, ["--help"], _flags_in_help, timeout=timeout)
        return [flag for flag in flags if flag.partition("=")[0] in self._flags[verb]]

    @contextmanager
    def locked(self, timeout: float | None = None) -> Iterator[None]:
        """Keep every other thread and grid process from the store. A thread that has the lock may take it again."""
        with ExitStack() as stack:
            if not getattr(self._thread, "has_lock", False):
                # The folder itself is the lock, so that a read creates no file.
                descriptor = self._open_folder()
                stack.callback(os.close, descriptor)
                self._lock(descriptor, timeout or self._timeout)
                self._thread.has_lock = True
                stack.callback(setattr, self._thread, "has_lock", False)
            yield

    def _open_folder(self) -> int:
        try:
            return os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise GridError(
                f"The bd store {self.folder} cannot be opened: {error.strerror}.",
                'Make one there with bd init, or set store = "embedded" in grid.toml.',
            ) from error

    def _lock(self, descriptor: int, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.005)
        raise GridError(f"An earlier call of bd did not finish within {duration(timeout)}.", self.remedy)


def _flags_in_help(done: Completed) -> frozenset[str]:
    flags = frozenset(re.findall(r"(?m)^\s+(?:-\w, )?(--[\w-]+)", done.text))
    if done.code or not flags:
        raise BadAnswer(f"--help failed: {done.complaint}")
    return flags
