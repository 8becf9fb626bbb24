"""grid bead draft"""

import sys
from contextlib import closing
from typing import TYPE_CHECKING

import click

from gridstation.base.text import cost, counted, one_line
from gridstation.cli.options import action_options, actor, current_grid, option_value
from gridstation.cli.output import bold, dim, indented, report, say

if TYPE_CHECKING:
    from gridstation.ops.filing.draft import Draft


@click.command()
@click.argument("bead_ids", metavar="ID...", nargs=-1, required=True)
@action_options
def draft(bead_ids: tuple[str, ...]) -> None:
    """Have a cheap agent propose missing acceptance criteria. It spends one call a bead, and approves nothing.

    In a terminal you are asked about each proposal. Elsewhere it prints the command that accepts it.
    """
    from gridstation.ops.filing import draft as drafting

    grid = current_grid()
    drafts = []
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    with closing(drafting.draft(grid, bead_ids)) as proposals:
        for proposal in proposals:
            drafts.append(proposal)
            if option_value("json"):
                continue
            _render(proposal)
            if proposal.acceptance and interactive and click.confirm("  Put these on the bead?"):
                drafting.accept(grid.station, proposal, actor(grid))
            elif proposal.acceptance and not interactive:
                say(dim("  Accept them with: "), proposal.remedy)
            say()
    report(drafts, _render_total)
    raise click.exceptions.Exit(1 if any(proposal.problem for proposal in drafts) else 0)


def _render(proposal: "Draft") -> None:
    say(bold(proposal.id), f"  {one_line(proposal.title)}")
    indented(proposal.acceptance or proposal.problem or f"The agent asks: {proposal.question}")
    if not proposal.acceptance:
        indented(proposal.remedy, faint=True)


def _render_total(drafts: list["Draft"]) -> None:
    costs = [proposal.usage.cost_usd for proposal in drafts if proposal.usage]
    spent = cost(sum(filter(None, costs)), len(costs), costs.count(None))
    say(f"{counted(len(costs), 'call')}, cost {spent}. Nothing was approved; that is for: grid approve --ready")
