"""grid plan"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from shlex import quote
from typing import BinaryIO

import click

from gridstation.base.errors import GridError
from gridstation.base.text import counted, decode_file, one_line
from gridstation.cli.commands import call
from gridstation.cli.options import action_options, current_grid
from gridstation.cli.output import bold, dim, indented, note, report, say, warn
from gridstation.ops.filing.plan import MAX_DESIGN_BYTES, FiledEpic, PlanDesign, checked_design, spending

# UTF-16 takes two bytes for most characters, and the limit is on the text.
_MOST_READ = 4 * MAX_DESIGN_BYTES


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--substation", metavar="NAME")
@action_options
def plan(file: BinaryIO, substation: str | None) -> None:
    """Turn a design or a list into an epic of small, unapproved beads. FILE may be - for stdin.

    It spends one call to the frontier model, or two if the first answer needs a repair.
    """
    data = file.read(_MOST_READ + 1)
    if len(data) > _MOST_READ:
        raise GridError(f"The design is larger than {MAX_DESIGN_BYTES:,} bytes.", "Split it, and plan each part.")
    arguments = PlanDesign(checked_design(decode_file(data)), substation)
    grid = current_grid()
    if unconfined := grid.sandbox.check():
        warn(str(unconfined))
    note("The planner is reading the repository and the backlog.")
    with _ended_like_ctrl_c():
        filed = call("plan", arguments, grid)
    report(filed, _render)


@contextmanager
def _ended_like_ctrl_c() -> Iterator[None]:
    """Take SIGTERM and a closed terminal for Ctrl-C, so that no planner goes on spending with nobody to hear it."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _render(filed: FiledEpic) -> None:
    say(bold(filed.epic), f"  {filed.title}")
    for bead in filed.beads:
        is_last = bead is filed.beads[-1]
        after = dim(f"  after {', '.join(bead.after)}" if bead.after else "")
        say(dim("└─ " if is_last else "├─ "), bold(bead.id), f"  {one_line(bead.title)}", after)
        for line in bead.acceptance.splitlines():
            say(dim("     " if is_last else "│    "), dim(one_line(line, 300)))
    say()
    for command in dict.fromkeys(bead.plan for bead in filed.beads):
        users = [bead.id for bead in filed.beads if bead.plan == command]
        say("Their plan:" if len(users) == len(filed.beads) else f"The plan of {', '.join(users)}:")
        indented(command, 4)
    say(f"Filed {counted(len(filed.beads), 'bead')}. It took {spending(filed.calls)}.")
    say(dim(f"Read one with: grid show ID\nApprove them all with: grid approve {quote(filed.epic)}"))
