"""grid bead draft"""

import sys
from contextlib import closing
from typing import TYPE_CHECKING

import click

from gridstation.base.text import cost, counted, one_line
from gridstation.cli.options import actor, acts, current_grid, given
from gridstation.cli.output import bold, dim, indented, report, say

if TYPE_CHECKING:
    from gridstation.ops.filing.draft import Draft


@click.command()
@click.argument("bead_ids", metavar="ID...", nargs=-1, required=True)
@acts
def draft(bead_ids: tuple[str, ...]) -> None:
    """Have a cheap agent propose missing acceptance criteria. It spends one call a bead, and approves nothing.

    In a terminal you are asked about each proposal. Elsewhere it prints the command that accepts it.
    """
    from gridstation.ops.filing import draft as drafting

    grid, drafts = current_grid(), []
    asks = sys.stdin.isatty() and sys.stdout.isatty()
    with closing(drafting.draft(grid, bead_ids)) as coming:
        for one in coming:
            drafts.append(one)
            if given("json"):
                continue
            _render(one)
            if one.acceptance and asks and click.confirm("  Put these on the bead?"):
                drafting.accept(grid.station, one, actor(grid))
            elif one.acceptance and not asks:
                say(dim("  Accept them with: "), one.remedy)
            say()
    report(drafts, _render_total)
    raise click.exceptions.Exit(1 if any(one.problem for one in drafts) else 0)


def _render(one: "Draft") -> None:
    say(bold(one.id), f"  {one_line(one.title)}")
    indented(one.acceptance or one.problem or f"The agent asks: {one.question}")
    if not one.acceptance:
        indented(one.remedy, faint=True)


def _render_total(drafts: list["Draft"]) -> None:
    costs = [one.usage.cost_usd for one in drafts if one.usage]
    spent = cost(sum(filter(None, costs)), len(costs), costs.count(None))
    say(f"{counted(len(costs), 'call')}, cost {spent}. Nothing was approved; that is for: grid approve --ready")
