"""grid cost, grid gc"""

import click

from gridstation.base.text import counted
from gridstation.cli.commands import call
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import bold, dim, heading, indented, report, say, table
from gridstation.ops.cost import CostReport, Period, spent
from gridstation.ops.gc import GcReport, collect

MOST_LINES = 15


@click.command()
@click.option("--days", type=click.IntRange(1, 36500), help="Only the last so many days, today included.")
@report_options
def cost(days: int | None) -> None:
    """Report spend by bead, day, tier and model. A call that gave no cost is counted apart, never as zero."""
    report(call("cost", Period(days), current_grid()), _render_cost)


@click.command()
@click.option("--keep-days", type=click.FloatRange(0), default=0, help="Spare sessions that ended this lately.")
@click.option("--dry-run", is_flag=True, help="Only say what would be freed.")
@report_options
def gc(keep_days: float, dry_run: bool) -> None:
    """Free the logs and leftover worktrees of sessions that have ended. Unsaved work is never deleted."""

    def render(done: GcReport) -> None:
        megabytes = sum(folder.bytes for folder in (*done.freed, *done.checkouts)) / 1e6
        sources = f"{counted(len(done.freed), 'session')} and {counted(len(done.checkouts), 'clean checkout')}"
        say(f"{'Would free' if dry_run else 'Freed'} {megabytes:,.1f} MB from {sources}.")
        for folder in done.freed:
            if folder.remark:
                indented(f"{folder.bead}: {folder.remark}")
        if done.kept:
            heading("Kept")
        for folder in done.kept:
            say("  ", bold(folder.bead or "unknown"), dim(f"  {folder.bytes / 1e6:,.1f} MB in {folder.path}"))
            indented(folder.remark, 4)

    report(collect(current_grid(), keep_days=keep_days, dry_run=dry_run), render)


def _render_cost(total: CostReport) -> None:
    say(f"{counted(total.calls, 'call')}, cost ", bold(spent(total)))
    if total.estimated_calls:
        say(dim(f"The cost of {counted(total.estimated_calls, 'call')} is estimated from tokens."))
    if not total.calls:
        return
    groups = {"day": total.by_day[::-1], "bead": total.by_bead, "tier": total.by_tier, "model": total.by_model}
    for name, lines in groups.items():
        heading(f"By {name}")
        table(([line.name, counted(line.calls, "call"), spent(line)] for line in lines[:MOST_LINES]), indent=2)
        if len(lines) > MOST_LINES:
            say(dim(f"  and {len(lines) - MOST_LINES} more: grid cost --json"))
