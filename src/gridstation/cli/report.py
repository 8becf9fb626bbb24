"""grid report"""

import time

import click

from gridstation.base.text import cost, counted, one_line
from gridstation.cli.commands import call
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import bold, dim, heading, indented, say, table
from gridstation.cli.output import report as print_result
from gridstation.cli.review import render_change
from gridstation.ops.cost import CostLine, CostReport
from gridstation.ops.morning.report import NightReport, Since

MOST_ROWS = 8


@click.command()
@click.option("--since", default="", metavar="12h", help="How far back to look. Default: to noon yesterday.")
@report_options
def report(since: str) -> None:
    """Show the night on one screen: what needs you, what waits, what landed and was proposed, and what it cost."""
    print_result(call("report", Since(since), current_grid()), _render)


def _render(night: NightReport) -> None:
    when = time.strftime("%a %b %d, %H:%M", time.localtime(night.since))
    say(bold(f"Since {when}: "), f"{counted(night.cost.calls, 'call')}, cost {_spent(night.cost)}.")
    if night.needs_you:
        heading("Needs you")
    for need in night.needs_you[:MOST_ROWS]:
        if need.id:
            say("  ", bold(need.id), f"  {one_line(night.titles.get(need.id, ''), 80)}")
        indented(one_line(need.reason, 300), 4 if need.id else 2)
        indented(need.remedy, 4, faint=True)
    _more(len(night.needs_you), "grid status")
    if night.changes:
        heading("Waits to be merged")
        for change in night.changes[:MOST_ROWS]:
            render_change(change, 2)
        _more(len(night.changes), "grid review --list")
        indented("Go through them with: grid review, or land them with: grid merge --all", faint=True)
    _beads("Landed", night.landed, night, "grid bead board")
    _beads("Proposed by builders, and not approved", night.proposed, night, "grid bead list")
    if night.unfinished:
        heading("Not finished")
        counts = ", ".join(f"{count:,} {state}" for state, count in night.unfinished.items())
        say(f"  {counts}. ", dim("See why with: grid status" if night.running else "Start the station with: grid up"))
    if night.cost.calls:
        heading("Cost")
        for label, lines in (("by bead", night.cost.by_bead), ("by model", night.cost.by_model)):
            shown = [f"{line.name} {_spent(line)}" for line in lines[:MOST_ROWS]]
            say("  ", dim(f"{label:<10}"), ", ".join(shown), " and more: grid cost" if lines[MOST_ROWS:] else "")
    elif not (night.needs_you or night.changes or night.landed or night.proposed or night.unfinished):
        say("Nothing happened, and nothing needs you.")


def _beads(title: str, beads: list[str], night: NightReport, the_rest: str) -> None:
    if beads:
        heading(title)
        table(([bold(bead), night.titles.get(bead, "")] for bead in beads[:MOST_ROWS]), indent=2)
        _more(len(beads), the_rest)


def _more(count: int, command: str) -> None:
    if count > MOST_ROWS:
        say(dim(f"  and {count - MOST_ROWS:,} more: {command}"))


def _spent(line: CostLine | CostReport) -> str:
    return cost(line.cost_usd or 0, line.calls, line.unpriced_calls)
