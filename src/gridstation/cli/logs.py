"""grid logs"""

from itertools import groupby

import click

from gridstation.cli.options import current_grid, option_value, report_options
from gridstation.cli.output import bold, report, say
from gridstation.cli.streams import end_with_reader
from gridstation.ops import rounds


@click.command()
@click.argument("name", metavar="ID")
@click.option("--follow", "-f", is_flag=True, help="Keep printing while the bead moves.")
@click.option("--step", metavar="PATH", help="Only this step, such as build or land.validation.")
@click.option("--raw", is_flag=True, help="An agent's own JSON events, not their summary.")
@report_options
def logs(name: str, follow: bool, step: str | None, raw: bool) -> None:
    """Print what the jobs of a bead's latest session printed. ID may also be a session."""
    if follow and option_value("json"):
        raise click.UsageError("--json prints one value, so it cannot follow.")
    end_with_reader()
    pieces = rounds.logs(current_grid(), name, step=step, raw=raw, follow=follow)
    by_attempt = groupby(
        pieces, key=lambda piece: (piece.attempt.number, piece.attempt.step, piece.attempt.round, piece.where)
    )
    if option_value("json"):
        attempts = [
            {"attempt": attempt, "step": path, "round": number, "where": where, "text": "".join(p.text for p in group)}
            for (attempt, path, number, where), group in by_attempt
        ]
        report(attempts, print)
        return
    silent = True
    for (_, path, number, where), group in by_attempt:
        silent = False
        machine = f", on {where}" if where else ""
        say(bold(f"--- {path}, round {number}{machine} ---"))
        for piece in group:
            say(piece.text, nl=False)
    if silent:
        say("No output. Its jobs printed nothing, or grid gc has freed their logs.", err=True)
