"""A restart: the same process runs its command again, on the code that is now installed, and keeps its address."""

import os
import pkgutil
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import program_output
from gridstation.daemon.server import Port
from gridstation.runtime.programs import run_program

TRIAL_SECONDS = 60
_VARIABLE = "GRID_HANDOVER"
_TRIAL = "trial"
_ERROR_LINES = 12


class RestartState(Struct, frozen=True):
    generation: int = 0
    port: Port | None = None


def try_new_code() -> None:
    """Run this process's own command as a trial, which goes as far as it can without the lock. Raise if it fails."""
    done = run_program(_command(), timeout=TRIAL_SECONDS, env={**os.environ, _VARIABLE: _TRIAL})
    if done.code:
        lines = program_output(done.stderr).strip().splitlines()[-_ERROR_LINES:]
        raise GridError("A new station would not start:", "\n".join(lines) or f"exit {done.code}")


def is_trial() -> bool:
    return os.environ.get(_VARIABLE) == _TRIAL


def import_everything() -> None:
    """Import every module, so that a trial also meets the errors of those that are loaded on first use."""
    for module in pkgutil.walk_packages([str(Path(__file__).parents[1])], "gridstation."):
        try:
            if not module.name.endswith(".__main__") and not module.name.startswith("gridstation.demo."):
                import_module(module.name)
        except ModuleNotFoundError as error:
            # An extra need not be installed.
            if (error.name or "").startswith("gridstation"):
                raise


def restart_with(state: RestartState) -> NoReturn:
    """Replace this process with a new run of its command, and hand the state on to it."""
    # Through a pipe, because the tokens must not stand in an environment or a command line.
    reading, writing = os.pipe()
    os.write(writing, msgspec.json.encode(state))
    os.close(writing)
    os.set_inheritable(reading, True)
    if state.port:
        os.set_inheritable(state.port.descriptor, True)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os.execve(sys.executable, _command(), {**os.environ, _VARIABLE: str(reading)})


def inherited_state() -> RestartState:
    """Return what the code before this one handed on, or a fresh state if this is no restart."""
    if not (descriptor := os.environ.pop(_VARIABLE, "")):
        return RestartState()
    import psutil

    # The wrappers of live jobs are still this process's children, and nobody else can wait for them.
    for child in psutil.Process().children():
        threading.Thread(target=os.waitpid, args=(child.pid, 0), daemon=True).start()
    with os.fdopen(int(descriptor), "rb") as pipe:
        return msgspec.json.decode(pipe.read(), type=RestartState)


def _command() -> list[str]:
    return [sys.executable, *sys.orig_argv[1:]]
