"""grid plan"""

from shlex import quote
from typing import BinaryIO

import click

from gridstation.base.errors import GridError
from gridstation.base.text import cost, counted, decode_file, one_line
from gridstation.cli.commands import call
from gridstation.cli.options import action_options, current_grid
from gridstation.cli.output import bold, dim, indented, note, report, say
from gridstation.ops.filing.plan import MAX_DESIGN_BYTES, FiledEpic, PlanDesign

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
    arguments = PlanDesign(decode_file(data), substation)
    grid = current_grid()
    if arguments.design.strip():
        note("The planner is reading the repository and the backlog.")
    report(call("plan", arguments, grid), _render)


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
    costs = [usage.cost_usd for usage in filed.calls]
    spent = cost(sum(filter(None, costs)), len(costs), costs.count(None))
    say(f"Filed {counted(len(filed.beads), 'bead')}, for {counted(len(costs), 'call')} at a cost of {spent}.")
    say(dim(f"Read one with: grid show ID\nApprove them all with: grid approve {quote(filed.epic)}"))
