"""grid gate, answer, rework, pause, resume and bead rearm"""

from shlex import quote

import click

from gridstation.cli.board import render_bead_status, render_evidence
from gridstation.cli.options import actor, acts, current_grid, reports
from gridstation.cli.output import bold, dim, indented, report, say, state
from gridstation.engine.bead_status import START_REMEDY
from gridstation.engine.lock import running_station
from gridstation.engine.records import Gate
from gridstation.ops import decide
from gridstation.ops.rounds import round_report
from gridstation.packs.grid import Grid

bead_argument = click.argument("bead_id", metavar="ID")


@click.group()
def gate() -> None:
    """List and answer what is stopped for a person."""


@gate.command()
@reports
def ls() -> None:
    """List the open gates, each with its evidence and the commands that answer it."""
    report(current_grid().station.ledger.open_gates(), _render_gates)


@gate.command()
@click.argument("gates", metavar="GATE...", nargs=-1)
@click.option("--kind", help="Every open gate of this kind.")
@click.option("--grade", "grades", metavar="LANE=A", multiple=True, help="Overrule a critic.")
@click.option("--rationale", default="", help="Why. It is recorded with the ruling.")
@acts
def resolve(gates: tuple[str, ...], kind: str | None, grades: tuple[str, ...], rationale: str) -> None:
    """Run a gated step again. A bead's id stands for all of its gates."""
    if not gates and not kind:
        raise click.UsageError("Name a gate, or give --kind.")
    if grades and not rationale.strip():
        raise click.UsageError("--grade needs a --rationale.")
    grid = current_grid()

    def render(resolved: list[Gate]) -> None:
        for one in resolved:
            say("Resolved ", bold(one.id), f": {one.bead} goes on from {one.step}.")
            if (session := grid.station.ledger.session(one.session)) and session.state.paused:
                say(dim(f"It is paused. Go on with: grid resume {quote(one.bead)}"))
        if not running_station(grid.station.home):
            say(dim(f"The station is not running. {START_REMEDY}"))

    report(decide.resolve(grid.station, gates, kind, grades, rationale, actor(grid)), render)


@click.command()
@bead_argument
@click.argument("text")
@acts
def answer(bead_id: str, text: str) -> None:
    """Answer a builder that asked or declined. It goes on in the same worktree, in the same round."""
    if not text.strip():
        raise click.UsageError("The answer is blank.")
    grid = current_grid()
    _report(grid, decide.answer(grid.station, bead_id, text, actor(grid)))


@click.command()
@bead_argument
@click.option("--note", required=True, help="What the builder should do differently.")
@acts
def rework(bead_id: str, note: str) -> None:
    """Start a new round, with your note and a fresh cap on rounds."""
    if not note.strip():
        raise click.UsageError("--note is blank.")
    grid = current_grid()
    decide.retry(grid.station, bead_id, "rework", actor(grid), note)
    _report(grid, bead_id)


@click.command()
@bead_argument
@acts
def rearm(bead_id: str) -> None:
    """Reset a bead's spent caps: its rounds and its budget."""
    grid = current_grid()
    decide.retry(grid.station, bead_id, "rearm", actor(grid))
    _report(grid, bead_id)


@click.command()
@bead_argument
@acts
def pause(bead_id: str) -> None:
    """Stop a bead's processes and keep its worktree as it is."""
    grid = current_grid()
    decide.pause(grid.station, bead_id, actor(grid))
    _report(grid, bead_id)


@click.command()
@bead_argument
@acts
def resume(bead_id: str) -> None:
    """Let a paused bead go on, or have one that waits on a limit or a login try again now."""
    grid = current_grid()
    decide.retry(grid.station, bead_id, "resume", actor(grid))
    _report(grid, bead_id)


def render_gate(one: Gate) -> None:
    say(bold(one.id), "  ", state("gated")._replace(text=one.kind), f"  {one.bead} at {one.step}")
    indented(one.reason)
    render_evidence(one.evidence)
    indented(one.remedy)


def _render_gates(gates: list[Gate]) -> None:
    for number, one in enumerate(gates):
        if number:
            say()
        render_gate(one)
    if not gates:
        say("No open gates.")


def _report(grid: Grid, bead_id: str) -> None:
    def render(_: object) -> None:
        say(bold(story.id), f"  {story.title}")
        render_bead_status(story)

    story = round_report(grid, bead_id)
    report(story, render)
