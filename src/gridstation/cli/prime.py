"""grid prime"""

import os
import sys

import click

from gridstation.base.errors import GridError
from gridstation.base.home import Home
from gridstation.cli.bounded import full_option, report_bounded
from gridstation.cli.options import bound, current_home, loader, report_options
from gridstation.cli.output import say
from gridstation.cli.verbs import help_lines
from gridstation.ops.operations import is_inside_a_job
from gridstation.seats.prime import (
    CUT_FIRST,
    Program,
    VerbSummary,
    as_markdown,
    hook_answer,
    primer,
    render_bounded,
    source_of,
)

MAX_EVENT_BYTES = 1_000_000


@click.command()
@click.option("--hook-json", is_flag=True, help="Read a SessionStart event on stdin, and answer in the hook's JSON.")
@full_option
@report_options
def prime(hook_json: bool, full: bool) -> None:
    """Tell an agent about this station, its verbs, and what the seat's last occupant left. It always exits 0."""
    program = current_program()
    if not hook_json:
        answer = primer(_home(), loader(), program, os.environ)
        whole = f"{program.command} prime --full"
        report_bounded(answer, lambda kept: say(as_markdown(kept)), whole, full=full, first=CUT_FIRST)
    elif is_inside_a_job():
        # A committed hook also runs in each bead's worktree. A builder has its brief, and operates nothing.
        click.echo(hook_answer(""))
    else:
        source = source_of(b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_EVENT_BYTES))
        click.echo(render_bounded(primer(_home(), loader(), program, os.environ, source), as_hook=True).encode())


def current_program() -> Program:
    """Return the name and the verbs of the group that the running verb is in, which need not be `grid`."""
    context = click.get_current_context()
    context = context.parent or context
    group = context.command
    if not isinstance(group, click.Group):
        return Program("grid", [])
    station = bound()
    command = station.grid.assets.variables["grid"] if station and station.in_code else context.command_path
    return Program(command, [VerbSummary(name, line) for name, line in help_lines(group, context).items()])


def _home() -> Home | GridError:
    try:
        return current_home()
    except GridError as error:
        return error
    except OSError as error:
        return GridError(f"The grid home cannot be found: {error}.", "Name it with --home.")
