"""The one place that runs git."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.runtime.programs import Completed, ProgramError, find_program, run_program

# Long enough for a large checkout through a slow filter.
LOCAL_SECONDS = 1800
NETWORK_SECONDS = 600
LOCK_PATIENCE_SECONDS = 10

# The GIT_* variables that hold the user's settings, say who they are, or how to reach a remote. The others would
# redirect a command, or change what a checkout holds.
_KEPT_VARIABLES = (
    r"GIT_(SSH.*|ASKPASS|SSL_.*|PROXY_.*|HTTP_.*|ALLOW_PROTOCOL|EXEC_PATH|(AUTHOR|COMMITTER)_(NAME|EMAIL)"
    r"|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|PARAMETERS|COUNT|KEY_\d+|VALUE_\d+))"
)
# The user's settings apply to the station's git, but for these. `WHOLE_AND_EXACT` adds those for a working copy.
_FORCED_SETTINGS = (
    "color.ui=false",
    "color.grep=false",
    "core.fsmonitor=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "log.showSignature=false",
    "maintenance.auto=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
)
# Any other command is taken to change something, and so has crash points.
_READ_ONLY_COMMANDS = frozenset((
    "cat-file", "config", "diff", "diff-index", "diff-tree", "for-each-ref", "grep", "log", "ls-files", "ls-tree",
    "ls-remote", "merge-base", "reflog", "remote", "rev-list", "rev-parse", "status", "write-tree",
))  # fmt: skip
# Another git has a lock, or is half way through adding or removing a worktree.
_TRANSIENT = rb"\.lock': File exists|could not lock config|is at \w+ but expected|worktrees/[^/]+/(commondir|HEAD)"

_HELD_LOCK = rb"Unable to create '(.+\.lock)': File exists"
_OWN_LOCK = r"/refs/(heads/)?grid/"


class GitError(ProgramError):
    pass


class Git(Struct, frozen=True):
    """A runner of git in `folder`, with `env` added to its environment and each of `settings` given by `-c`."""

    folder: Path
    env: Mapping[str, str] = {}
    settings: tuple[str, ...] = ()

    def __call__(self, *arguments: str, stdin: bytes = b"") -> str:
        return self.checked(*arguments, stdin=stdin).text

    def checked(self, *arguments: str, stdin: bytes = b"", hooks: bool = False) -> Completed:
        """Run a command, and raise GitError if it fails."""
        done = self.attempt(*arguments, stdin=stdin, hooks=hooks)
        if done.code:
            raise GitError(f"git {arguments[0]} failed: {done.complaint}.")
        return done

    def answer(self, *arguments: str) -> str | None:
        """Run a query for which exit 1 means "no", and return its output or None. Any other failure raises."""
        done = self.attempt(*arguments)
        if done.code > 1 or done.code < 0:
            raise GitError(f"git {arguments[0]} failed: {done.complaint}.")
        return None if done.code else done.text

    def attempt(
        self, *arguments: str, stdin: bytes = b"", timeout: float = LOCAL_SECONDS, hooks: bool = False
    ) -> Completed:
        """Run a command and return how it ended, even if it failed. Retry for a while if another git holds a lock.

        Hooks are off unless asked for: with a relative hooks path, a job's own files would be the hooks.
        """
        argv = ["git", *_options(self.settings, hooks=hooks), *arguments]
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or re.fullmatch(_KEPT_VARIABLES, name)
        }
        env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LANGUAGE": "en", **self.env}
        program = _program(env.get("PATH"))
        deadline = time.monotonic() + LOCK_PATIENCE_SECONDS
        pause = 0.01
        while True:
            with nullcontext() if arguments[0] in _READ_ONLY_COMMANDS else effect(f"git {arguments[0]}"):
                done = run_program(argv, program=program, cwd=self.folder, env=env, stdin=stdin, timeout=timeout)
            if not (done.code and re.search(_TRANSIENT, done.stderr)):
                return done
            lock = re.search(_HELD_LOCK, done.stderr)
            if time.monotonic() > deadline:
                # Git's own advice is so long that its end, the remedy, would be cut.
                advice = b"another git holds %s, or crashed and left it; if none is running, delete that file"
                return done._replace(stderr=advice % lock[1]) if lock else done
            if lock:
                self._drop_if_stale(self.folder / os.fsdecode(lock[1]))
            time.sleep(pause)
            pause = min(pause * 2, 0.5)

    def _drop_if_stale(self, lock: Path) -> None:
        """Delete a lock that a power cut left: one on the station's own files that is older than the last boot."""
        import psutil

        with suppress(FileNotFoundError):
            own = str(lock.parent) == self.env.get("GIT_DIR") or re.search(_OWN_LOCK, str(lock))
            if own and lock.stat().st_mtime < psutil.boot_time():
                lock.unlink()


@lru_cache(maxsize=64)
def _options(settings: tuple[str, ...], *, hooks: bool) -> list[str]:
    no_hooks = () if hooks else (f"core.hooksPath={os.devnull}",)
    return [word for setting in (*_FORCED_SETTINGS, *settings, *no_hooks) for word in ("-c", setting)]


@lru_cache(maxsize=8)
def _program(path: str | None) -> str | None:
    """Return the git on that PATH, so that it is not searched for at each of a bead's dozens of calls."""
    found = find_program("git", path)
    return found if found and found.startswith("/") else None


def literal(paths: list[str]) -> list[str]:
    """Return pathspecs that match these paths exactly, with no globbing."""
    return [f":(literal){path}" for path in paths]


def nul_joined(words: list[str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\0" for word in words)


def nul_split(text: str) -> list[str]:
    return [word for word in text.split("\0") if word]
