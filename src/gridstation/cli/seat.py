"""grid seat, grid succession"""

import sys

import click

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import listed
from gridstation.cli.options import current_grid, current_home, home_option, report_options
from gridstation.cli.output import bold, dim, report, say, warn
from gridstation.seats.disc import MAX_HANDOFF_BYTES, Disc, Handoff, seats_in
from gridstation.seats.succession import Succession, archive_handoff

RELAUNCHES_A_DAY = 24


@click.command()
@click.argument("name")
@click.option("--env", "environment", metavar="NAME", help="The agent to seat. Default: the station's.")
@click.option("--once", is_flag=True, help="Start no second occupant.")
@click.option("--wake", is_flag=True, help="When the seat is left, wait, and start an occupant for each new gate.")
@click.option(
    "--max-relaunches",
    type=click.IntRange(0),
    metavar="N",
    default=RELAUNCHES_A_DAY,
    show_default=True,
    help="Occupants that may start by themselves in 24 hours.",
)
@home_option
def seat(name: str, environment: str | None, once: bool, wake: bool, max_relaunches: int) -> None:
    """Start an interactive agent in a seat, with its role, its notes and the last occupant's handoff.

    When it exits and has left a new handoff, the next occupant starts.
    """
    from gridstation.cli.prime import current_program
    from gridstation.seats.occupancy import Occupancy, environment_named

    if once and wake:
        raise click.UsageError("--once and --wake exclude each other.")
    grid = current_grid()
    disc = Disc(grid.station.home.path, name)
    agent = environment_named(grid, environment)
    occupancy = Occupancy(grid, disc, agent, current_program(), lambda line: say(dim(line), err=True))
    try:
        occupancy.run(once=once, wake=wake, most_relaunches=max_relaunches)
    except KeyboardInterrupt:
        say(err=True)


@click.command()
@click.argument("name", metavar="SEAT")
@click.option("--write-handoff", "file", metavar="FILE", help="Write a handoff of this name, from stdin, instead.")
@click.option("--no-destructive", is_flag=True, help="Commit and prove, but leave the handoff on the disc.")
@report_options
def succession(name: str, file: str | None, no_destructive: bool) -> None:
    """Commit a seat's disc, prove that git holds its handoff, and only then delete the handoff."""
    if file is not None and no_destructive:
        raise click.UsageError("--write-handoff and --no-destructive exclude each other.")
    disc = Disc(current_home().path, name)
    if file is not None:
        note = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_HANDOFF_BYTES + 1)
        seats = seats_in(disc.home)
        report(disc.write_handoff(file, note), _render_written)
        if seats and name not in seats:
            warn(f"That began a new seat. An occupant of {listed(seats)} will not see the handoff.")
    elif not disc.folder.is_dir():
        raise GridError(f"The seat {name} has no disc.", nearest(name, seats_in(disc.home)))
    elif done := archive_handoff(disc, delete=not no_destructive):
        report(done, _render_succession)
    else:
        report({"handoff": None, "deleted": False}, lambda _: say(f"No handoff is waiting for {name}."))


def _render_written(handoff: Handoff) -> None:
    say("Wrote ", bold(handoff.path), f". The next occupant of {handoff.seat} starts from it.")


def _render_succession(done: Succession) -> None:
    say(done.handoff.age_line)
    fate = "deleted from the disc" if done.deleted else "still on the disc"
    say("It is archived in ", bold(done.commit[:10]), f", and {fate}.")
    say(dim(f"Read it with: git show {done.commit[:10]}:./{done.handoff.path}"))
