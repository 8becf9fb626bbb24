"""Named places where a test can kill the station, on both sides of every durable write and outside effect.

`GRID_CRASH_TRACE=FILE` appends the name of each point as it is passed. `GRID_CRASH_AT=NAME` sends the process
SIGKILL the first time it reaches that one.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def effect(name: str) -> Iterator[None]:
    """Put the crash points "before NAME" and "after NAME" around a block."""
    _reach(f"before {name}")
    yield
    _reach(f"after {name}")


def _reach(point: str) -> None:
    if trace := os.environ.get("GRID_CRASH_TRACE"):
        with Path(trace).open("a") as file:
            file.write(point + "\n")
    if os.environ.get("GRID_CRASH_AT") == point:
        os.kill(os.getpid(), signal.SIGKILL)
