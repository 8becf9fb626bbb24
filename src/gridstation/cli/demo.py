"""grid demo"""

import shutil
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import click
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import counted, duration, listed
from gridstation.cli.dashboard import browse
from gridstation.cli.options import json_option, option_value
from gridstation.cli.output import bold, event_line, heading, indented, report, say, warn
from gridstation.daemon import serving
from gridstation.daemon.reloading import Reloader
from gridstation.demo import scenario
from gridstation.engine.lock import running_station
from gridstation.engine.records import Event
from gridstation.packs.grid import Grid
from gridstation.web import DASHBOARD

_ROUTINE_KINDS = ("started", "advance", "again", "wait", "held")
_SHOWN_STEPS = ("specify", "build", "validation", "proof", "route")


@click.command()
@click.option("--env", "environment", type=click.Choice([scenario.SCRIPTED, "claude"]), default=scenario.SCRIPTED,
              help="claude uses the real program and your login, and spends real money.")  # fmt: skip
@click.option("--keep", is_flag=True, help="Keep the scratch repository, to look around in.")
@click.option("--dashboard", "watched", is_flag=True, help="Go slowly, and show it in a browser until Ctrl-C.")
@json_option
def demo(environment: str, keep: bool, watched: bool) -> None:
    """Watch a design reach main as five changes, in a scratch repository. It needs no credentials or network."""
    if watched and option_value("json"):
        raise click.UsageError("--dashboard runs until you stop it, so it has no result for --json.")
    folder = Path(tempfile.mkdtemp(prefix="grid-demo-")).resolve()
    quiet = bool(option_value("json"))
    try:
        grid = scenario.prepare(folder, environment, watched=watched)
        if not quiet:
            _introduce(environment)
        if watched:
            scenario.plan(grid, _print_command)
            _watch(grid)
        else:
            listener = serving.Listener(lambda event: None if quiet else _print_event(event), warn)
            outcome = scenario.play(grid, listener, (lambda command, printed: None) if quiet else _print_command)
            keep = keep or bool(outcome.unexpected)
            report(outcome, _conclude)
            if outcome.unexpected:
                remedy = f"See why with: grid status --home {outcome.repository}"
                raise GridError(f"{listed(outcome.unexpected)} did not land.", remedy)
        if keep and not quiet:
            say(f"\nLook around with: cd {grid.station.home.path} && grid bead board")
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def _watch(grid: Grid) -> None:
    @cache
    def invite() -> None:
        """Print the dashboard's address and open it, once. The station has an address by its first event."""
        holder = running_station(grid.station.home)
        url = holder.addresses.get(DASHBOARD.name) if holder else None
        if url:
            say("Watch it at ", bold(url))
            say("Approve the planned beads there, and merge their changes. Ctrl-C ends the demo.\n")
            # Some browsers return only when they are closed.
            threading.Thread(target=browse, args=[url], daemon=True).start()

    def on_event(event: Event) -> None:
        invite()
        with suppress(OSError):  # The terminal was closed, and the station has yet to stop its agents.
            _print_event(event)

    serving.up(Reloader(grid, lambda: grid), serving.Listener(on_event, warn), max_wait=None, services=[DASHBOARD])


def _introduce(environment: str) -> None:
    say(bold("A scratch repository holds `tally`, a small program that splits bills, and a design for its next part."))
    say("Two doubtful beads are approved already, to show what the station holds back.")
    if environment == scenario.SCRIPTED:
        say("The station, git and the test runs are real. Only the model is replaced, by a scripted agent.")


def _print_command(command: str, printed: str) -> None:
    heading(f"$ {command}")
    if printed:
        say(printed.rstrip())


def _print_event(event: Event) -> None:
    """Print an event if it is a turning point. `grid up` prints every step."""
    if event.kind == "gate":
        event_line(replace(event, details={"remedy": ""}))
    elif event.step is None or event.kind not in _ROUTINE_KINDS or event.step in _SHOWN_STEPS:
        if event.kind != "started":
            event_line(event)
        for finding in event.details.get("findings", ()):
            lines = finding["text"].splitlines()
            indented(next((line for line in lines if line.startswith("AssertionError")), lines[0]), 9, faint=True)


def _conclude(outcome: scenario.DemoResult) -> None:
    say()
    for held in outcome.held:
        say(f"{held.gate.bead} is still held, after {counted(held.calls, 'call')}: {held.title}")
    heading("The history of main")
    indented(outcome.history)
    heading(f"The program that it built: {scenario.TRIAL}")
    indented(outcome.trial_output)
    say()
    ended = f"{counted(outcome.landed, 'bead')} landed in {duration(outcome.seconds)} and {len(outcome.held)} held"
    say(f"{ended}, with {outcome.calls} agent calls.")
    say('Next, in a repository of your own: grid run "What you want changed" --plan "your test command"')
