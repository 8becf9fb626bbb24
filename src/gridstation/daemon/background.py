"""Starts a station in the background, and reloads one that runs elsewhere."""

import subprocess
import sys
import time
from pathlib import Path

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import program_output
from gridstation.engine import control, resident
from gridstation.engine.bead_status import START_REMEDY
from gridstation.engine.lock import running_station
from gridstation.engine.station import StationParts

MAX_LOG_BYTES = 10_000_000
_POLL_SECONDS = 0.02


class BackgroundStation(Struct, frozen=True):
    pid: int
    log: str


class StartCommand(Struct, frozen=True):
    arguments: list[str]
    """The arguments to this Python interpreter."""
    folder: Path


def grid_up(station: StationParts, options: list[str]) -> StartCommand:
    """Return the command that runs `grid up` on this station's home."""
    # -P keeps the repository's own files off the import path.
    return StartCommand(
        ["-P", "-m", "gridstation", "up", "--home", str(station.home.path), *options], station.home.path
    )


def this_program() -> StartCommand:
    """Return the command that runs this program again, which a station composed in code needs to exist."""
    if "--detach" not in sys.orig_argv:
        raise GridError("This program can detach only when --detach is on its own command line.", "Leave it out.")
    return StartCommand([word for word in sys.orig_argv[1:] if word != "--detach"], Path.cwd())


def detach(station: StationParts, command: StartCommand) -> BackgroundStation:
    """Start a station in the background. Return once it serves, or has done all there was to do."""
    station.home.control.mkdir(parents=True, exist_ok=True, mode=0o700)
    path = station.home.control / "station.log"
    if path.exists() and path.stat().st_size > MAX_LOG_BYTES and not running_station(station.home):
        path.replace(path.with_suffix(".log.1"))
    with path.open("ab") as log:
        start = log.tell()
        argv = [sys.executable, *command.arguments]
        child = subprocess.Popen(
            argv, cwd=command.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    while child.poll() is None:
        holder = running_station(station.home)
        if holder and holder.pid == child.pid:
            break
        time.sleep(_POLL_SECONDS)
    if child.returncode == 1:
        raise GridError(program_output(path.read_bytes()[start:]).strip())
    return BackgroundStation(child.pid, str(path))


def reload(station: StationParts, *, in_code: bool = False) -> int:
    """Have the running station reread its configuration. Return its pid once it has."""
    holder = running_station(station.home)
    if holder is None or holder.role != "station":
        raise GridError("The station is not running, so there is nothing to reload.", START_REMEDY)
    if in_code and holder.config_digest != station.config_digest:
        remedy = "Restart it, and its agents go on: down --keep-agents, then up"
        raise GridError("The running station was composed by its program as that was then.", remedy)
    resident.check_roster(station)
    before = control.command_station(station, "reload")
    deadline = time.monotonic() + control.TIMEOUT_SECONDS
    # The doorbell is open again a moment before the note is new.
    holder = running_station(station.home)
    while holder in (None, before) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        holder = running_station(station.home)
    if holder is None or holder.config_digest != station.config_digest:
        raise GridError("The station did not take the new configuration.", "Its own output says why.")
    return holder.pid
