"""grid report"""

import shutil
import sys
import time
from typing import NamedTuple

import click

from gridstation.base.text import counted, one_line
from gridstation.cli.commands import call
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import Cell, Styled, bold, dim, say
from gridstation.cli.output import report as print_result
from gridstation.cli.review import size_of
from gridstation.ops.cost import CostLine, spent
from gridstation.ops.morning.report import NeedsYou, NightReport, Since
from gridstation.ops.morning.review import WaitingChange

PIPED_SCREEN = 120, 40
"""The columns and rows that the report fits when it is not printed to a terminal."""
MOST_COSTS = 8
Line = list[Cell]


class _Section(NamedTuple):
    title: str
    entries: list[list[Line]]
    the_rest: str = ""
    """The command that shows the entries for which there is no room."""
    advice: str = ""

    def lines(self, shown: int) -> list[Line]:
        more = f"  {shown:,} of {len(self.entries):,}. See all with: {self.the_rest}"
        heading: Line = [bold(self.title), dim(more if shown < len(self.entries) else "")]
        lines = [heading, *(line for entry in self.entries[:shown] for line in entry)]
        return [*lines, [dim(f"  {self.advice}")]] if self.advice else lines


@click.command()
@click.option("--since", default="", metavar="12h", help="How far back to look. Default: to noon yesterday.")
@report_options
def report(since: str) -> None:
    """Show the night on one screen: what needs you, what waits, what landed and was proposed, and what it cost."""
    print_result(call("report", Since(since), current_grid()), _render)


def _render(night: NightReport) -> None:
    columns, rows = shutil.get_terminal_size() if sys.stdout.isatty() else PIPED_SCREEN
    columns = max(columns, 40)
    when = time.strftime("%a %b %d, %H:%M", time.localtime(night.since))
    first: Line = [bold(f"Since {when}: "), f"{counted(night.cost.calls, 'call')}, cost {spent(night.cost)}."]
    sections = [section for section in _sections(night, columns) if section.entries]
    # The last row is the prompt's.
    for line in (first, *_fitted(sections, columns, rows - 1 - _height([first], columns))):
        say(*line)
    if not sections:
        say("Nothing happened, and nothing needs you.")


def _fitted(sections: list[_Section], columns: int, rows: int) -> list[Line]:
    """Return the sections' lines. Each shows one entry, and they then take turns to add another while there is room."""
    shown = [1] * len(sections)

    def lines(*, spaced: bool) -> list[Line]:
        gap: list[Line] = [[]] if spaced else []
        return [line for section, count in zip(sections, shown, strict=True) for line in (*gap, *section.lines(count))]

    spaced = _height(lines(spaced=True), columns) <= rows
    growing = list(range(len(sections)))
    while growing:
        index = growing.pop(0)
        shown[index] += 1
        if shown[index] <= len(sections[index].entries) and _height(lines(spaced=spaced), columns) <= rows:
            growing.append(index)
        else:
            shown[index] -= 1
    return lines(spaced=spaced)


def _height(lines: list[Line], columns: int) -> int:
    widths = (sum(len(cell if isinstance(cell, str) else cell.text) for cell in line) for line in lines)
    return sum(max(width - 1, 0) // columns + 1 for width in widths)


def _sections(night: NightReport, columns: int) -> list[_Section]:
    def titled(bead: str, tail: str = "") -> Line:
        room = max(columns - len(bead) - len(tail) - 4, 12)
        return ["  ", bold(bead), f"  {one_line(night.titles.get(bead, ''), room)}", dim(tail)]

    def need(one: NeedsYou) -> list[Line]:
        indent = "    " if one.id else "  "
        # A remedy is a command to be copied, so it is never cut.
        lines: list[Line] = [[indent, one_line(one.reason, 2 * columns - 4)]]
        lines += [[dim(f"    {line}")] for line in one.remedy.splitlines()]
        return [titled(one.id), *lines] if one.id else lines

    def waiting(change: WaitingChange) -> list[Line]:
        lines = [titled(change.id, size_of(change))]
        if change.attention:
            more = f" (and {len(change.attention) - 1} more)" if change.attention[1:] else ""
            remark = one_line(change.attention[0], columns - 6 - len(more))
            lines.append([Styled(f"    ! {remark}{more}", "yellow")])
        return lines

    counts = ", ".join(f"{count:,} {state}" for state, count in night.unfinished.items())
    go_on = "See why with: grid status" if night.running else "Start the station with: grid up"
    costs = [_costs("by bead", night.cost.by_bead, columns), _costs("by model", night.cost.by_model, columns)]
    decide = "Go through them with: grid review, or land them with: grid merge --all"
    proposed = [[titled(bead)] for bead in night.proposed]
    return [
        _Section("Needs you", list(map(need, night.needs_you)), "grid status"),
        _Section("Waits to be merged", list(map(waiting, night.changes)), "grid review --list", decide),
        _Section("Landed", [[titled(bead)] for bead in night.landed], "grid bead board"),
        _Section("Proposed by builders, and not approved", proposed, "grid bead list"),
        _Section("Not finished", [[[f"  {counts}. ", dim(go_on)]]] if counts else []),
        _Section("Cost", [costs] if night.cost.calls else []),
    ]


def _costs(label: str, lines: list[CostLine], columns: int) -> Line:
    """Return the dearest that fit on a line, and the sum of the others, so that the line adds up to the total."""

    def text(shown: int) -> str:
        parts = [f"{one_line(line.name, 40)} {spent(line)}" for line in lines[:shown]]
        if others := lines[shown:]:
            parts.append(f"{counted(len(others), 'other')} {spent(*others)}")
        return ", ".join(parts)

    fitting = (shown for shown in range(MOST_COSTS, 1, -1) if len(text(shown)) <= columns - 12)
    return [dim(f"  {label:<10}"), text(next(fitting, 1))]
