"""grid compute"""

import click

from gridstation.base.text import parse_duration
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import dim, report, say
from gridstation.config import LABEL
from gridstation.runtime.jobs import LOCAL


def seconds(ctx: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is not None and not parse_duration(text):
        raise click.BadParameter("Write it like 90s, 10m or 2h.")
    return parse_duration(text) if text else None


def checked_label(
    ctx: click.Context, parameter: click.Parameter, value: str | tuple[str, ...]
) -> str | tuple[str, ...]:
    if not all(map(LABEL.fullmatch, [value] if isinstance(value, str) else value)):
        raise click.BadParameter("Use up to 64 letters, digits, dots, hyphens and underscores.")
    return value


@click.group()
def compute() -> None:
    """Run a command in a leased slot, here or on a worker."""


@compute.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--label", default=LOCAL, callback=checked_label, help="A worker's label, or any. Default: this machine.")
@click.option("--folder", metavar="PATH", help="Where it starts, from the repository's root. Default: where you are.")
@click.option("--timeout", callback=seconds, metavar="TIME", help="Default: compute.timeout.")
@click.option("--substation", metavar="NAME", help="Whose repository, if there are several.")
@report_options
def run(
    command: tuple[str, ...], label: str, folder: str | None, timeout: float | None, substation: str | None
) -> None:
    """Run an allowed program, without a shell, on a scratch checkout of HEAD and your edits to tracked files.

    It exits as the program does, or with 124 (timed out), 125 (stopped or lost), 126 (refused) or 127 (not found).
    """
    from gridstation.ops.subfolder import current_subfolder
    from gridstation.steps.compute.recipes import DispatchCommand
    from gridstation.workers.running import run_command

    grid = current_grid()
    folder = folder or current_subfolder(grid, grid.station.substation(substation).name) or "."
    result = run_command(
        grid,
        substation,
        DispatchCommand(command[0], command[1:], folder),
        label,
        timeout,
        lambda place: say(place.waiting, " ", dim(place.remedy), err=True),
    )

    def render(_: object) -> None:
        if result.output:
            say(result.output)
        if result.problem:
            say(result.problem, err=True)

    report(result, render)
    raise click.exceptions.Exit(result.exit_code)
