"""grid status"""

import time
from collections.abc import Container

import click

from gridstation.base.text import cost, counted, dollars, duration, listed, one_line
from gridstation.cli.commands import call
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import Styled, bold, dim, fields, heading, indented, report, say, state, until
from gridstation.ops import board
from gridstation.ops.calls import Arguments
from gridstation.ops.unapproved import Unapproved

MOST_ROWS = 20


@click.command()
@report_options
def status() -> None:
    """Say what runs, what waits for you, and why nothing more is running."""
    report(call("status", Arguments(), current_grid()), _render)


def render_waiting(current: board.StationStatus) -> None:
    """Print what holds the station back, and the beads that wait for a person."""
    if current.unreadable or current.holds:
        heading("Held")
    for store in current.unreadable:
        say("  The beads of ", bold(store.substation), " are ", state("unknown"), f". {store.reason}")
        indented(store.remedy, 4, faint=True)
    for hold in current.holds:
        say(f"  {hold.reason}{until(hold.until)}")
        indented(hold.remedy, 4, faint=True)
    _render_rows("Waiting for you", current.waiting_on_you)


def _render(current: board.StationStatus) -> None:
    if current.since:
        say(
            Styled("Running", "green", bold=True), f" as pid {current.pid} for {duration(time.time() - current.since)}."
        )
    if current.config_changed:
        say(Styled("grid.toml has changed since it was read.", "yellow"), " Apply it with: grid reload")
    if current.why_idle and current.why_idle.bead in [row.id for row in current.waiting_on_you[:MOST_ROWS]]:
        say("Nothing is being worked on until you act.")
    elif current.why_idle and current.why_idle.reason_code == "disk":
        say(
            "No step starts until what holds the station is over." if current.running else "The station is not running."
        )
    elif current.why_idle:
        say("Nothing is being worked on. " if current.running else "", current.why_idle.reason)
        indented(current.why_idle.remedy, faint=True)
    render_waiting(current)
    _render_rows("Under way", current.active, shown_holds={hold.kind for hold in current.holds})
    _render_unapproved(current.unapproved)
    for flakes in current.flaky:
        heading(f"The plans of {flakes.substation} are flaky")
        say(f"  They failed and then passed on the same tree for {listed(flakes.beads)}, in the last week.")
        indented("See how with: grid logs ID\nIf plans get in each other's way, set parallel_plans = 1", 4, faint=True)
    today, limits = current.today, current.limits
    spent = cost(today.cost_usd, today.calls, today.unpriced_calls)
    say()
    fields(
        {
            "beads": ", ".join(f"{number} {name.replace('_', ' ')}" for name, number in current.counts.items()),
            "landed": f"{listed(current.recently_landed)} in the last day" if current.recently_landed else "",
            "today": f"{counted(today.calls, 'call')}, cost {spent}",
            "budget": f"{counted(limits.day_calls, 'call')} and {dollars(limits.day_usd)} a day",
            "dashboard": current.dashboard_url or "",
            "attach": current.vm_service_uri or "",
            "state": current.state_folder,
            "worktrees": current.work_folder,
        }
    )


def _render_unapproved(beads: Unapproved) -> None:
    if beads.count:
        heading(f"{'' if beads.exact else 'At least '}{counted(beads.count, 'unapproved bead')}")
        say("  ", ", ".join(beads.ids), " and more: grid bead board" if beads.count > len(beads.ids) else "")
        indented("Nothing starts without: grid approve ID, or grid approve --ready", 4, faint=True)


def _render_rows(title: str, rows: list[board.BoardRow], shown_holds: Container[str] = ()) -> None:
    """Print the beads under a heading. A reason whose code is in `shown_holds` was printed above, and is left out."""
    if rows:
        heading(title)
    for row in rows[:MOST_ROWS]:
        say("  ", bold(row.id), "  ", state(row.state), f"  {one_line(row.title, 80)}")
        if row.reason_code not in shown_holds:
            indented(one_line(row.reason, 400) + until(row.until), 4)
            indented(row.remedy, 4, faint=True)
    if len(rows) > MOST_ROWS:
        say(dim(f"  and {len(rows) - MOST_ROWS} more: grid bead board"))
