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

MOST_ENTRIES = 20


@click.command()
@report_options
def status() -> None:
    """Say what runs, what waits for you, and why nothing more is running."""
    report(call("status", Arguments(), current_grid()), _render)


def render_waiting(now: board.StationStatus) -> None:
    if now.unreadable or now.holds:
        heading("Held")
    for store in now.unreadable:
        say("  The beads of ", bold(store.substation), " are ", state("unknown"), f". {store.reason}")
        indented(store.remedy, 4, faint=True)
    for hold in now.holds:
        say(f"  {hold.reason}{until(hold.until)}")
        indented(hold.remedy, 4, faint=True)
    _render_entries("Waiting for you", now.waiting_on_you)


def _render(now: board.StationStatus) -> None:
    if now.since:
        say(Styled("Running", "green", bold=True), f" as pid {now.pid} for {duration(time.time() - now.since)}.")
    if now.config_changed:
        say(Styled("grid.toml has changed since it was read.", "yellow"), " Apply it with: grid reload")
    if now.why_idle and now.why_idle.bead in [row.id for row in now.waiting_on_you[:MOST_ENTRIES]]:
        say("Nothing is being worked on until you act.")
    elif now.why_idle and now.why_idle.reason_code == "disk":
        say("No step starts until what holds the station is over." if now.running else "The station is not running.")
    elif now.why_idle:
        say("Nothing is being worked on. " if now.running else "", now.why_idle.reason)
        indented(now.why_idle.remedy, faint=True)
    render_waiting(now)
    _render_entries("Under way", now.active, told={hold.kind for hold in now.holds})
    _render_unapproved(now.unapproved)
    for one in now.flaky:
        heading(f"The plans of {one.substation} are flaky")
        say(f"  They failed and then passed on the same tree for {listed(one.beads)}, in the last week.")
        indented("See how with: grid logs ID\nIf plans get in each other's way, set parallel_plans = 1", 4, faint=True)
    today, limits = now.today, now.limits
    spent = cost(today.cost_usd, today.calls, today.unpriced_calls)
    say()
    fields(
        {
            "beads": ", ".join(f"{number} {name.replace('_', ' ')}" for name, number in now.counts.items()),
            "landed": f"{listed(now.recently_landed)} in the last day" if now.recently_landed else "",
            "today": f"{counted(today.calls, 'call')}, cost {spent}",
            "budget": f"{counted(limits.day_calls, 'call')} and {dollars(limits.day_usd)} a day",
            "dashboard": now.dashboard_url or "",
            "attach": now.vm_service_uri or "",
            "state": now.state_folder,
            "worktrees": now.work_folder,
        }
    )


def _render_unapproved(beads: Unapproved) -> None:
    if beads.count:
        heading(f"{'' if beads.exact else 'At least '}{counted(beads.count, 'unapproved bead')}")
        say("  ", ", ".join(beads.ids), " and more: grid bead board" if beads.count > len(beads.ids) else "")
        indented("Nothing starts without: grid approve ID, or grid approve --ready", 4, faint=True)


def _render_entries(title: str, entries: list[board.BoardRow], told: Container[str] = ()) -> None:
    """Print the beads. A reason whose code is among the holds `told` above is not repeated for each."""
    if entries:
        heading(title)
    for entry in entries[:MOST_ENTRIES]:
        say("  ", bold(entry.id), "  ", state(entry.state), f"  {one_line(entry.title, 80)}")
        if entry.reason_code not in told:
            indented(one_line(entry.reason, 400) + until(entry.until), 4)
            indented(entry.remedy, 4, faint=True)
    if len(entries) > MOST_ENTRIES:
        say(dim(f"  and {len(entries) - MOST_ENTRIES} more: grid bead board"))
