"""grid mount"""

from shlex import quote

import click

from gridstation.base.text import listed, one_line
from gridstation.cli.bead_options import bead_argument
from gridstation.cli.bounded import full_option, report_bounded
from gridstation.cli.filing import render_row, render_rows
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import bold, heading, say
from gridstation.ops.filing import mount as mounts


@click.command()
@bead_argument
@full_option
@report_options
def mount(bead_id: str, full: bool) -> None:
    """Say why a bead will not start, and what would start it. It changes nothing.

    Exit 1 when it is blocked, 3 when a row other than the last could not be checked, else 0.
    """
    answer = mounts.mount(current_grid(), bead_id)
    report_bounded(answer, _render, f"grid mount {quote(bead_id)} --full", full=full)
    raise click.exceptions.Exit(answer.exit_code)


def _render(answer: mounts.MountReport) -> None:
    say(bold(answer.id), f"  {one_line(answer.title, 500)}".rstrip())
    for row in answer.preconditions:
        render_row(row.precondition, row.outcome, row.detail, row.remedy)
    rows = answer.filing.requirements if answer.filing else []
    if others := [row for row in rows if row.status != "passed" and row.requirement not in mounts.PRECONDITIONS]:
        heading("Filing")
        render_rows(others)
    say()
    if answer.exit_code:
        names = [row.precondition for row in answer.preconditions if row.outcome == answer.verdict]
        say(bold(answer.verdict), f": {listed(names)}.")
    else:
        say("Nothing that can be checked from here holds it back.")
