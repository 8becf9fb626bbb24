"""grid run"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from gridstation.cli.bead_options import bead_options
from gridstation.cli.board import render_bead_status, render_receipt
from gridstation.cli.decide import render_gate
from gridstation.cli.options import action_options, actor, current_grid, option_value
from gridstation.cli.output import bold, event_line, json_kept_clean, note, report, say, warn
from gridstation.cli.station import check_before_start
from gridstation.cli.streams import outlast_output
from gridstation.daemon import serving
from gridstation.ops.filing.editing import edit_from
from gridstation.ops.rounds import RoundReport
from gridstation.ops.run import DEFAULT_CIRCUIT, file_and_approve, unseen_work_warning
from gridstation.packs.grid import Grid


@click.command()
@click.argument("title")
@bead_options
@click.option("--circuit", help=f"Default: {DEFAULT_CIRCUIT}, unless the substation uses a pack's.")
@action_options
def run(circuit: str | None, **options: Any) -> None:
    """File a bead, approve it and build it, showing each step. It needs no grid.toml. Ctrl-C pauses it."""
    grid = current_grid(start_one=True)
    check_before_start(grid)
    person = actor(grid)
    last_event = grid.station.ledger.last_event()
    outlast_output()
    bead = file_and_approve(grid, edit_from(options), options["substation"], circuit, person, note)
    if warning := unseen_work_warning(grid, grid.station.locate(bead.id)[0].name):
        warn(str(warning))
    with _progress(grid, bead.id, last_event) as show, json_kept_clean():
        outcome = serving.drive(grid, bead.id, person, serving.Listener(lambda _: None, warn), show)

    def render(_: object) -> None:
        render_receipt(outcome)
        say()
        gates = [gate for gate in grid.station.ledger.open_gates() if gate.bead == bead.id]
        for gate in gates:
            render_gate(gate)
        if not gates:
            say(bold(bead.id), " is ", nl=False)
            render_bead_status(outcome)

    report(outcome, render)
    if outcome.state not in ("landed", "in_review"):
        limited = outcome.state == "queued" and outcome.until and not outcome.needs_person
        raise click.exceptions.Exit(os.EX_TEMPFAIL if limited else 1)


@contextmanager
def _progress(grid: Grid, bead: str, after_event: int) -> Iterator[Callable[[RoundReport], None]]:
    """Yield the function that shows progress: a live view in a terminal, and a line for each event elsewhere."""
    if sys.stdout.isatty() and not option_value("json"):
        from gridstation.cli.live import live_view

        with live_view(grid) as show:
            yield show
        return

    def print_events(_: RoundReport) -> None:
        nonlocal after_event
        for event in grid.station.ledger.events(after=after_event):
            after_event = event.number
            if event.bead in (bead, None):
                event_line(event, err=bool(option_value("json")))

    yield print_events
