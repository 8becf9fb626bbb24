"""grid service install and uninstall"""

import sys
from itertools import takewhile
from pathlib import Path

import click

from gridstation.base.errors import GridError
from gridstation.cli.options import current_grid, is_in_code, report_options
from gridstation.cli.output import dim, report, say, warn
from gridstation.cli.station import check_before_start
from gridstation.daemon import background
from gridstation.daemon import service as services
from gridstation.engine.lock import running_station
from gridstation.packs.grid import Grid


@click.group()
def service() -> None:
    """Keep this home's station up through logouts and reboots."""


@service.command()
@click.option("--print", "only_print", is_flag=True, help="Print its definition, and change nothing.")
@report_options
def install(only_print: bool) -> None:
    """Install and start a systemd user unit, or a launchd agent on macOS. It keeps your present PATH."""
    grid = current_grid()
    defined = _definition(grid)
    if only_print:
        report(defined, lambda _: say(defined.text.rstrip()))
        return
    check_before_start(grid)
    holder = running_station(grid.station.home)
    if holder and not Path(defined.path).exists():
        remedy = "Stop it first, and the service adopts its agents: grid down --keep-agents"
        raise GridError(f"A station is running already, as pid {holder.pid}.", remedy)
    grid.station.home.control.mkdir(parents=True, exist_ok=True, mode=0o700)
    for warning in services.install(defined):
        warn(warning)

    def render(_: object) -> None:
        say(f"Installed and started {defined.path}")
        if defined.path.endswith(".service"):
            say(dim(f"It has no API key from this shell. Put any in {services.secrets_file(grid.station.home)}"))
            say(dim(f"Read its log with: journalctl --user -u {defined.name}"))

    report(defined, render)


@service.command()
@report_options
def uninstall() -> None:
    """Stop the service and its agents, and remove it. Their work stays in the worktrees."""
    defined = _definition(current_grid())
    removed = services.uninstall(defined)
    text = f"Removed {defined.path}" if removed else "This home has no service."
    report({"removed": removed, "path": defined.path}, lambda _: say(text))


def _definition(grid: Grid) -> services.ServiceFile:
    start = background.grid_up(grid.station, [])
    if is_in_code():
        program = takewhile(lambda word: word != "service", sys.orig_argv[1:])
        start = background.StartCommand([*program, "up"], Path.cwd())
    return services.definition(grid.station.home, start)
