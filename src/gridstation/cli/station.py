"""grid up, down and reload"""

import os
from functools import partial

import click

from gridstation import exploration
from gridstation.base.text import counted, local_time, parse_duration
from gridstation.cli.options import current_grid, current_home, is_in_code, loader, option_value, report_options
from gridstation.cli.output import event_line, json_kept_clean, report, say, warn
from gridstation.cli.status import render_waiting
from gridstation.cli.streams import outlast_output
from gridstation.compose import compose
from gridstation.config import Config
from gridstation.daemon import background, restarts, serving
from gridstation.daemon.messages import notify_warnings
from gridstation.daemon.reloading import Reloader, vetted
from gridstation.engine import control
from gridstation.ops import board, storage_checks
from gridstation.ops.preflight import preflight
from gridstation.packs.grid import Grid
from gridstation.web import DASHBOARD


def _seconds(ctx: click.Context, parameter: click.Parameter, text: str) -> float:
    seconds = parse_duration(text + "s" if text.isdigit() else text)
    if seconds is None:
        raise click.BadParameter("write a duration such as 90s, 10m or 2h.")
    return seconds


def check_before_start(grid: Grid) -> None:
    """Refuse a station that could not work, and warn of what may hinder one."""
    warnings = [*preflight(grid), storage_checks.network_warning(grid.station)]
    for warning in filter(None, [*warnings, *notify_warnings(grid.config.station.notify)]):
        warn(str(warning))


def _console() -> serving.Listener:
    outlast_output()
    return serving.Listener(lambda event: event_line(event, err=bool(option_value("json"))), warn)


@click.command()
@click.option("--until-idle", is_flag=True, help="Exit once all that is left needs a person.")
@click.option(
    "--max-wait",
    default="60s",
    callback=_seconds,
    show_default=True,
    help="With --until-idle: exit 75 if a limit lasts longer.",
)
@click.option("--detach", is_flag=True, help="Run in the background.")
@click.option("--dev", is_flag=True, help="Let an attached client reload the station, or restart it on new code.")
@report_options
def up(until_idle: bool, max_wait: float, detach: bool, dev: bool) -> None:
    """Run the station. Ctrl-C stops it and its agents, and keeps their work."""
    grid = current_grid()
    if restarts.is_trial():
        vetted(grid)
        restarts.import_everything()
        return
    earlier = restarts.inherited_state()
    check_before_start(grid)
    for unproven in filter(None, (project.unproven_warning() for project in grid.projects.values())):
        warn(str(unproven))
    if detach:
        options = ["--until-idle", f"--max-wait={max_wait:f}s"] if until_idle else []
        if dev:
            options.append("--dev")
        command = background.this_program() if is_in_code() else background.grid_up(grid.station, options)
        started = background.detach(grid.station, command)
        where = f"The station is running as pid {started.pid}. Its log is {started.log}"
        report(started, lambda _: say(f"{where}\nFollow it with: grid status, or grid dashboard"))
        return
    reloader = Reloader(grid, partial(loader(), grid.station.home), earlier.generation)
    services = [exploration.service(reloader if dev else None), DASHBOARD]
    patience = max_wait if until_idle else None
    with json_kept_clean():
        lifts_at = serving.up(reloader, _console(), max_wait=patience, services=services, port=earlier.port)
    if until_idle or option_value("json"):
        report(board.status(reloader.grid.station), render_waiting)
    if lifts_at:
        say(f"The rest waits until {local_time(lifts_at)}. Run it again then, or without --until-idle.", err=True)
        raise click.exceptions.Exit(os.EX_TEMPFAIL)


@click.command()
@click.option("--keep-agents", is_flag=True, help="Let running jobs go on. The next station adopts them.")
@report_options
def down(keep_agents: bool) -> None:
    """Stop the station and its agents. Their work stays in the worktrees, and goes on at the next start."""
    # A mistake in grid.toml must not keep anyone from stopping what spends, so this first part does not read it.
    station = compose(current_home(), Config()).station
    holder = control.command_station(station, "leave" if keep_agents else "down")
    if not keep_agents and control.running_jobs(station):
        control.stop_jobs(current_grid().station)
    left = control.running_jobs(station)

    def render(_: object) -> None:
        say(f"Stopped the station, pid {holder.pid}." if holder else "The station was not running.")
        if left:
            say(f"{counted(left, 'job')} may still be running. Stop them with: grid down")

    report({"stopped": holder is not None, "pid": holder.pid if holder else None, "jobs_left": left}, render)


@click.command()
@report_options
def reload() -> None:
    """Have the running station reread grid.toml, prompts and rubrics. Its agents are not disturbed."""
    grid = current_grid()
    check_before_start(grid)
    pid = background.reload(grid.station, in_code=is_in_code())
    report({"reloaded": True, "pid": pid}, lambda _: say("Reloaded."))
