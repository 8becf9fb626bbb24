"""Keeps the machine from going to sleep for idleness while there is work."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from gridstation.base.text import one_line, program_output
from gridstation.runtime.programs import find_program

SYSTEMD_MARK = Path("/run/systemd/system")
"""It exists on a machine that was booted with systemd."""


def inhibitor() -> list[str] | None:
    """Return the command that keeps this machine awake, if it has one. It ends by itself if this process dies."""
    if sys.platform == "darwin":
        command = ["caffeinate", "-i", "-w", str(os.getpid())]
    elif SYSTEMD_MARK.is_dir():
        command = ["systemd-inhibit", "--what=idle:sleep", "--who=gridstation", "--why=Beads are under way", "cat"]
    else:
        return None
    return command if find_program(command[0]) else None


class KeepAwake:
    """The process that runs `command` while it is wanted. If it fails, there is one warning and no second try."""

    def __init__(self, command: list[str] | None, warn: Callable[[str], None]) -> None:
        self._command = command
        self._warn = warn
        self._process: subprocess.Popen[bytes] | None = None

    def hold(self, wanted: bool) -> None:
        """Start or stop the command, and notice if it has ended by itself."""
        if self._process and self._process.poll() is not None:
            self._give_up(one_line(program_output(self._process.communicate()[1])) or "it ended")
        elif self._process and not wanted:
            self.close()
        elif self._command and wanted and not self._process:
            pipe = subprocess.PIPE
            try:
                self._process = subprocess.Popen(
                    self._command, stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, start_new_session=True
                )
            except OSError as error:
                self._give_up(str(error))

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.terminate()

    def _give_up(self, why: str) -> None:
        assert self._command
        self._warn(
            f"The machine may go to sleep while beads are under way, because {self._command[0]} failed: {why}\n"
            "Turn off its idle sleep yourself, and set keep_awake = false under [station] in grid.toml."
        )
        self._command = None
        self._process = None
