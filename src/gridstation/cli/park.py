"""grid park, grid unpark"""

from shlex import quote

import click

from gridstation.base.text import one_line
from gridstation.cli.bead_options import bead_argument, moment
from gridstation.cli.filing import report_approvals, waiver_from, waiver_options
from gridstation.cli.options import action_options, actor, current_grid
from gridstation.cli.output import bold, dim, fields, report, say
from gridstation.ops.filing import park as parking


@click.command()
@bead_argument
@click.option("--reason", required=True, help="Why. It goes into the bead's notes.")
@click.option("--until", metavar="DATE", callback=moment, help="When it is ready again, unapproved. UTC by default.")
@click.option("--override-live", is_flag=True, help="Park it although some of its processes live.")
@action_options
def park(bead_id: str, reason: str, until: str | None, override_live: bool) -> None:
    """Put a gated or paused bead aside: save its work under a ref, end its session, withdraw its approval, defer it."""
    if not reason.strip():
        raise click.UsageError("--reason is blank.")
    grid = current_grid()
    report(parking.park(grid, bead_id, reason, actor(grid), until=until, override_live=override_live), _render)


@click.command()
@bead_argument
@waiver_options
@action_options
def unpark(bead_id: str, waive: tuple[str, ...], reason: str) -> None:
    """Lift a parked bead's deferral and approve it. It starts over from the base."""
    grid = current_grid()
    waiver = waiver_from(waive, reason)
    report_approvals(grid, parking.unpark(grid, bead_id, actor(grid), waiver))


def _render(parked: parking.Parked) -> None:
    say("Parked ", bold(parked.id), f": {one_line(parked.title)}")
    fields(
        {
            "session": f"{parked.session}, on the grounds of {parked.marker}",
            "outcome": parked.outcome,
            "worktree": parked.worktree,
            "waived": f"These were still alive: {', '.join(parked.waived)}" if parked.waived else "",
            "until": parked.until or "",
        }
    )
    say(dim(f"Start it over with: grid unpark {quote(parked.id)}"))
