"""grid brief"""

import sys

import click

from gridstation.base.text import listed
from gridstation.cli.bead_options import bead_argument
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import dim, report, say
from gridstation.ops import briefing


@click.command()
@bead_argument
@click.argument("step")
@click.option("--round", "round_number", type=click.IntRange(min=1), help="What was sent in this round.")
@report_options
def brief(bead_id: str, step: str, round_number: int | None) -> None:
    """Print what the agent of a step was told or, if the step is still to come, would be told. It spends nothing.

    STEP is a path or a lane, such as build, specify or explore-code.
    """
    report(briefing.brief(current_grid(), bead_id, step, round_number), _render)


def _render(shown: briefing.BriefReport) -> None:
    if sys.stdout.isatty():
        say(shown.text, nl=False)
    else:
        click.echo(shown.text.encode(), nl=False)  # As bytes, so that a file or a pipe gets exactly what the agent did.
    if not shown.sent:
        lacking = f" It lacks what will come from {listed(shown.lacking)}." if shown.lacking else ""
        say(dim(f"This is a preview: {shown.step} is still to come.{lacking}"), err=True)
