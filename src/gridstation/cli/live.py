"""The live view of one bead's steps, for a terminal."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from gridstation.base.text import counted, one_line
from gridstation.cli.board import step_facts
from gridstation.cli.output import COLOURS, until
from gridstation.ops.rounds import RoundReport, StepReport, readable_output
from gridstation.packs.grid import Grid
from gridstation.runtime.logs import LogReader

MARKS = {"pending": "·", "done": "✓", "skipped": "-", "gated": "✗", "in_review": "✓"}
_MOST_NOTES = 3
_LAST_BYTES = 200_000


class LiveView:
    def __init__(self, grid: Grid) -> None:
        self.report: RoundReport | None = None
        self._grid = grid
        self._spinner = Spinner("dots", style="cyan")
        self._tails: dict[str, tuple[LogReader, str]] = {}

    def show(self, report: RoundReport) -> None:
        for step in report.steps:
            if step.state == "running" and step.job:
                reader, last = self._tails.get(step.job) or (LogReader(self._grid.station.runner, step.job), "")
                for lines in reader.blocks(final=False):
                    whole_lines = lines if len(lines) <= _LAST_BYTES else lines[-_LAST_BYTES:].partition(b"\n")[2]
                    last = readable_output(self._grid, whole_lines).strip().rpartition("\n")[2] or last
                self._tails[step.job] = reader, last
        self.report = report

    def render(self) -> RenderableType:
        report = self.report
        if report is None:
            return ""
        steps = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, None, None, 1):
            steps.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
        notes = [event.message for event in report.history if event.kind == "rewind"][-_MOST_NOTES:]
        if report.state == "queued":
            notes.append(report.reason + until(report.until))
        before, shown, after = window(report.steps, shutil.get_terminal_size().lines - len(notes) - 2)
        if before:
            steps.add_row(Text(MARKS["done"], "green"), Text(counted(before, "earlier step"), "dim"))
        for step in shown:
            steps.add_row(*self._row(step))
        if after:
            steps.add_row(Text(MARKS["pending"], "dim"), Text(counted(after, "later step"), "dim"))
        round_label = f"  round {report.round}" if report.round > 1 else ""
        title = Text.assemble((report.id, "bold"), f"  {one_line(report.title)}", (round_label, "yellow"))
        return Group(title, steps, *(Text(one_line(note), "yellow") for note in notes))

    def _row(self, step: StepReport) -> list[RenderableType]:
        running = step.state == "running"
        colour = COLOURS.get(step.shown_state, "dim")
        detail = self._tails[step.job][1] if running and step.job in self._tails else step.summary
        mark = self._spinner if running else Text(MARKS[step.shown_state], colour)
        facts = "" if step.state == "pending" else one_line(step_facts(step), 40)
        return [
            mark,
            Text(step.path, "dim" if step.state == "pending" else ""),
            Text(facts, "dim"),
            Text(one_line(detail)),
        ]


def window(steps: list[StepReport], lines: int) -> tuple[int, list[StepReport], int]:
    """Return how many steps are left out before, those around the present one that fit, and how many follow."""
    if len(steps) <= lines:
        return 0, steps, 0
    room = max(lines - 2, 1)
    present = next((number for number, step in enumerate(steps) if step.state != "done"), len(steps))
    start = max(min(present - room // 3, len(steps) - room), 0)
    return start, steps[start : start + room], len(steps) - start - room


@contextmanager
def live_view(grid: Grid) -> Iterator[Callable[[RoundReport], None]]:
    view = LiveView(grid)
    with Live(console=Console(), get_renderable=view.render, refresh_per_second=10, redirect_stdout=False):
        yield view.show
