"""Runs a short command to its end: an argv list, a timeout, no terminal and no inherited input."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gridstation.base.errors import GridError
from gridstation.base.text import duration, one_line, program_output


def find_program(name: str, path: str | None = None) -> str | None:
    import shutil  # It loads every compressor, and most verbs look for nothing.

    return shutil.which(name, path=path)


class ProgramError(GridError):
    """The program could not be started, ran out of time, or failed."""


class Completed(NamedTuple):
    """The exit code and output of a program that has ended."""

    code: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout).removesuffix("\n")

    @property
    def complaint(self) -> str:
        """What it printed about its failure, on one line, or else its exit code."""
        return one_line(program_output(self.stderr or self.stdout), 600).rstrip(".") or f"exit {self.code}"


def run_program(
    argv: Sequence[str | Path],
    *,
    timeout: float,
    program: str | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> Completed:
    """Run a program to its end. Raise ProgramError if it cannot start or times out, but not for its exit code.

    `program` is the file that `argv[0]` was last found at. If that is gone, the PATH is searched again.
    """
    try:
        # Its own session: it cannot prompt on the terminal, and a Ctrl-C there does not cut it off half way.
        process = subprocess.Popen(
            argv,
            executable=program if program and os.access(program, os.X_OK) else None,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise ProgramError(
            f"{argv[0]} could not be started: {error.strerror} ({error.filename}).", "Check that with: grid doctor"
        ) from error
    with process:
        try:
            stdout, stderr = process.communicate(stdin or None, timeout)
        except subprocess.TimeoutExpired:
            _end_group(process)
            raise ProgramError(f"{argv[0]} did not finish within {duration(timeout)}.") from None
    return Completed(process.returncode, stdout, stderr)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    # SIGTERM first, so that git removes its lock files.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(2)
