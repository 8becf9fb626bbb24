"""Builds the command line for a seat's occupant from its environment, and runs it on the terminal."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gridstation.agents.environments import AgentEnvironment
from gridstation.agents.seat_options import fill_placeholders
from gridstation.base.errors import GridError, nearest
from gridstation.base.files import read_text, split_front_matter
from gridstation.base.text import printable
from gridstation.engine.records import Gate
from gridstation.packs.grid import Grid
from gridstation.runtime.programs import find_program
from gridstation.seats.disc import Disc
from gridstation.seats.prime import HANDOFF_VARIABLE, SEAT_VARIABLE, Program, primer, prompt_text, render_bounded
from gridstation.skills.built_in import PRIME_HOOK
from gridstation.skills.install import show_asset
from gridstation.skills.stamp import read_stamp
from gridstation.skills.writer import MAX_FILE_BYTES

# The role is passed in one command-line argument, together with the primer.
MAX_ROLE_BYTES = 64_000


class SeatCommand(NamedTuple):
    argv: list[str]
    env: dict[str, str]


class SeatExit(NamedTuple):
    code: int
    told_to_stop: bool
    """Whether the launcher received SIGTERM or SIGHUP."""


def role_of(grid: Grid, environment: AgentEnvironment, seat: str) -> str:
    """Return the text of the seat's role: the home's own file, or else the vended one, installed or not."""
    [name] = fill_placeholders([environment.seat_options.role_asset], {"seat": seat})
    path = grid.station.home.path / name
    vended = [asset.id for asset in grid.assets.assets if asset.kind == "role"]
    if os.path.lexists(path):
        text = read_text(path, MAX_ROLE_BYTES)
    elif seat in vended:
        text = "\n".join(show_asset(grid.assets, seat).files.values())
    else:
        raise GridError(f"The seat {seat} has no role.", f"{nearest(seat, vended)} Or write the role in {path}")
    stamp = read_stamp(text)
    return printable(split_front_matter(stamp.body if stamp else text)[1]).strip()


def launch_for(
    grid: Grid,
    environment: AgentEnvironment,
    disc: Disc,
    program: Program,
    role: str,
    handoff: str,
    gates: Sequence[Gate],
) -> SeatCommand:
    """Return the command that starts the occupant. `gates` are those that the seat is woken for."""
    seat_options = environment.seat_options
    home = grid.station.home
    env = _environment_variables(environment, disc, program, handoff)
    hooked = seat_options.prime_mode == "hook" and _has_hook(home.path, seat_options.hook_files)
    parts = [
        "" if seat_options.role_args else role,
        "" if hooked else render_bounded(primer(home, lambda _: grid, program, env), as_hook=False),
        prompt_text("opening.md", grid=program.command, handoff=handoff, gates=[gate.id for gate in gates]),
    ]
    prompt = "\n\n".join(filter(None, parts))
    values = {"seat": disc.seat, "role": role, "disc": str(disc.folder), "prompt": prompt}
    arguments = [*seat_options.role_args, *seat_options.memory_dir_args]
    if prompt:
        arguments += seat_options.prompt_args
    return SeatCommand([*environment.command, *fill_placeholders(arguments, values)], env)


def run_on_terminal(launch: SeatCommand, folder: Path, lock: int) -> SeatExit:
    """Run the occupant until it exits. It inherits `lock`, so the seat stays taken even if the launcher is killed."""
    process: subprocess.Popen[bytes] | None = None
    stop_signals: list[int] = []

    def forward(number: int, _: object) -> None:
        stop_signals.append(number)
        if process:
            process.send_signal(number)

    # The terminal sends Ctrl-C to the occupant itself, and most take it to mean only "stop this turn".
    handlers: dict[int, Callable[[int, object], None]] = {signal.SIGINT: lambda *_: None}
    handlers |= dict.fromkeys((signal.SIGTERM, signal.SIGHUP), forward)
    old_handlers = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        process = subprocess.Popen(launch.argv, cwd=folder, env=launch.env, pass_fds=[lock])
        if stop_signals:
            process.terminate()
        return SeatExit(process.wait(), bool(stop_signals))
    except OSError as error:
        raise GridError(
            f"{launch.argv[0]} could not be started: {error.strerror}.", "Check it with: grid doctor"
        ) from error
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


def _environment_variables(environment: AgentEnvironment, disc: Disc, program: Program, handoff: str) -> dict[str, str]:
    # The harness's own variables are left out, because they are meant for steps that nobody watches.
    configured = dict(environment.env.items() - environment.harness.env.items())
    env = {name: value for name, value in os.environ.items() if name != HANDOFF_VARIABLE} | configured
    env |= {"GRID_HOME": str(disc.home), SEAT_VARIABLE: disc.seat, "GRID_SEAT_DISC": str(disc.folder)}
    if not find_program(program.command.split()[0], path=env.get("PATH")):
        # The hook and the skills call the program by name, but it was started by path, as from an inactive virtualenv.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if handoff:
        env[HANDOFF_VARIABLE] = handoff
    return env


def _has_hook(home: Path, files: Sequence[str]) -> bool:
    """Say whether any of these files installs the prime hook. With no file to check, assume that it is installed."""
    for name in files:
        with suppress(GridError):
            if PRIME_HOOK in read_text(home / name, MAX_FILE_BYTES):
                return True
    return not files
