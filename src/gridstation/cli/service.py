"""grid service install and uninstall"""

import os
import sys
from itertools import takewhile
from pathlib import Path

import click

from gridstation.agents.sandbox_policy import FORGE_AND_TRACKER
from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.cli.options import current_grid, current_home, is_in_code, report_options
from gridstation.cli.output import dim, report, say, warn
from gridstation.cli.station import check_before_start
from gridstation.daemon import background
from gridstation.daemon import service as services
from gridstation.engine.lock import running_station
from gridstation.packs.grid import Grid
from gridstation.runtime.local import inherited_variables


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
    home, is_systemd = grid.station.home, defined.path.endswith(".service")
    if missing := services.left_out(home, _variables_in_use(grid)):
        remedy = "Log in with each program itself, or start the station with: grid up --detach"
        if is_systemd:
            remedy = f"Put those that it needs in {services.secrets_file(home)} as NAME=VALUE, and run this again."
        warn(f"The service lacks these variables, which may hold secrets: {listed(missing, 20)}.\n{remedy}")
    log = f"Its log is {home.control / 'station.log'}"
    if is_systemd:
        log = f"Read its log with: journalctl --user -u {defined.name}"
    if services.await_station(home, holder):
        report(defined, lambda _: say(f"Installed and started {defined.path}\n", dim(log)))
    else:
        is_in_the_way = holder and holder == running_station(home)
        remedy = "Another station is running. Stop it with: grid down --keep-agents" if is_in_the_way else log
        warn(f"The service's station has not come up yet. It is tried every 30 seconds.\n{remedy}")
        report(defined, lambda _: say(f"Installed {defined.path}"))


@service.command()
@report_options
def uninstall() -> None:
    """Stop the service and its agents, and remove it. Their work stays in the worktrees."""
    # A mistake in grid.toml must not keep anyone from removing it, so that is not read.
    defined = services.location(current_home())
    removed = services.uninstall(defined)
    text = f"Removed {defined.path}" if removed else "This home has no service."
    report({"removed": removed, "path": defined.path}, lambda _: say(text))


def _variables_in_use(grid: Grid) -> set[str]:
    """Return the names of the variables that a station started from this shell would use, or pass on to its jobs."""
    names = {*grid.config.station.notify_variables, *inherited_variables((*FORGE_AND_TRACKER, "OTEL_*"))}
    for environment in grid.agents.in_use:
        names |= inherited_variables(grid.sandbox.inherited(environment.harness)).keys()
    return {name for name in names if os.environ.get(name) or name in grid.config.station.notify_variables}


def _definition(grid: Grid) -> services.ServiceFile:
    start = background.grid_up(grid.station, [])
    if is_in_code():
        program = takewhile(lambda word: word != "service", sys.orig_argv[1:])
        start = background.StartCommand([*program, "up"], Path.cwd())
    return services.definition(grid.station.home, start)
