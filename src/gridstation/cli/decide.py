"""grid gate, answer, rework, pause, resume and bead rearm"""

from shlex import quote

import click

from gridstation.cli.bead_options import bead_argument
from gridstation.cli.board import render_evidence, render_title_and_status
from gridstation.cli.commands import call
from gridstation.cli.options import action_options, current_grid, report_options
from gridstation.cli.output import COLOURS, Styled, bold, dim, indented, report, say
from gridstation.engine.bead_status import START_REMEDY
from gridstation.engine.lock import running_station
from gridstation.engine.records import Gate
from gridstation.ops.calls import Arguments, OneBead


@click.group()
def gate() -> None:
    """List and answer what is stopped for a person."""


@gate.command()
@report_options
def ls() -> None:
    """List the open gates, each with its evidence and the commands that answer it."""
    report(call("gates", Arguments(), current_grid()), _render_gates)


@gate.command()
@click.argument("gates", metavar="GATE...", nargs=-1)
@click.option("--kind", help="Every open gate of this kind.")
@click.option("--grade", "grades", metavar="LANE=A", multiple=True, help="Overrule a critic or a check.")
@click.option("--rationale", default="", help="Why. It is recorded with the ruling.")
@action_options
def resolve(gates: tuple[str, ...], kind: str | None, grades: tuple[str, ...], rationale: str) -> None:
    """Run a gated step again. A bead's id stands for all of its gates."""
    from gridstation.ops.decide import ResolveOptions

    by_lane = {lane: letter for lane, _, letter in (text.partition("=") for text in grades)}
    arguments = ResolveOptions(gates, kind, grades=by_lane, rationale=rationale)
    grid = current_grid()

    def render(resolved: list[Gate]) -> None:
        for gate in resolved:
            say("Resolved ", bold(gate.id), f": {gate.bead} goes on from {gate.step}.")
            session = grid.station.ledger.session(gate.session)
            if session and session.state.paused:
                say(dim(f"It is paused. Go on with: grid resume {quote(gate.bead)}"))
        if not running_station(grid.station.home):
            say(dim(f"The station is not running. {START_REMEDY}"))

    report(call("resolve", arguments, grid), render)


@click.command()
@bead_argument
@click.argument("text")
@action_options
def answer(bead_id: str, text: str) -> None:
    """Answer a builder that asked or declined. It goes on in the same worktree, in the same round."""
    from gridstation.ops.decide import AnswerQuestion

    _decide("answer", AnswerQuestion(bead_id, text))


@click.command()
@bead_argument
@click.option("--note", required=True, help="What the builder should do differently.")
@action_options
def rework(bead_id: str, note: str) -> None:
    """Start a new round, with your note and a fresh cap on rounds."""
    from gridstation.ops.decide import Rework

    _decide("rework", Rework(bead_id, note))


@click.command()
@bead_argument
@action_options
def rearm(bead_id: str) -> None:
    """Reset a bead's spent caps: its rounds and its budget."""
    _decide("rearm", OneBead(bead_id))


@click.command()
@bead_argument
@action_options
def pause(bead_id: str) -> None:
    """Stop a bead's processes and keep its worktree as it is."""
    _decide("pause", OneBead(bead_id))


@click.command()
@bead_argument
@action_options
def resume(bead_id: str) -> None:
    """Let a paused bead go on, or have one that waits on a limit or a login try again now."""
    _decide("resume", OneBead(bead_id))


def render_gate(gate: Gate) -> None:
    say(bold(gate.id), "  ", Styled(gate.kind, COLOURS["gated"]), f"  {gate.bead} at {gate.step}")
    indented(gate.reason)
    render_evidence(gate.evidence)
    indented(gate.remedy)


def _render_gates(gates: list[Gate]) -> None:
    for number, gate in enumerate(gates):
        if number:
            say()
        render_gate(gate)
    if not gates:
        say("No open gates.")


def _decide(operation: str, arguments: Arguments) -> None:
    """Run an operation on one bead, and print where the bead stands after it."""
    report(call(operation, arguments, current_grid()), render_title_and_status)
