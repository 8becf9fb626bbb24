"""grid check"""

import click

from gridstation.cli.board import render_evidence
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import bold, dim, indented, report, say, state
from gridstation.engine.outcomes import Finding
from gridstation.ops import check as checking
from gridstation.packs.grid import Grid


@click.command()
@click.option("--substation", metavar="NAME", help="Only this one.")
@report_options
def check(substation: str | None) -> None:
    """Run setup and the plan on a clean checkout of the base, as a job would. No model. Exits 1 if one fails."""
    raise click.exceptions.Exit(0 if run_check(current_grid(start_one=True), substation) else 1)


def run_check(grid: Grid, substation: str | None) -> bool:
    """Run the check and print its result. Return whether every substation passed."""
    checks = checking.check(grid, substation, lambda doing: say(dim(doing), err=True))
    report(checks, _render)
    return all(result.passed for result in checks.substations)


def _render(checks: checking.CheckReport) -> None:
    for result in checks.substations:
        if not result.passed and result.output:
            render_evidence([Finding("output", result.output)])
        say(state("ok" if result.passed else "failed"), "  ", bold(result.name), f"  {result.summary}")
        indented(result.remedy)
        for warning in result.warnings:
            say("  ", state("warning"), f": {warning}")
