"""grid bead ..."""

from collections.abc import Callable
from shlex import quote
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import listed
from gridstation.beads.edits import Edit
from gridstation.beads.model import BLOCKING_EDGES, BLOCKS, INERT_EDGES, PARENT_CHILD, Bead, Edge
from gridstation.cli.backlog import export, import_, list_, ready
from gridstation.cli.bead_options import bead_options
from gridstation.cli.board import board, round_
from gridstation.cli.decide import rearm
from gridstation.cli.draft import draft
from gridstation.cli.graph import graph
from gridstation.cli.options import action_options, actor, current_grid
from gridstation.cli.output import bold, dim, note, report, say
from gridstation.ops.filing import editing
from gridstation.ops.subfolder import with_plan_as_typed
from gridstation.packs.grid import Grid
from gridstation.steps.orders import PLAN_TERM


@click.group(commands=[list_, ready, import_, export, graph, board, round_, rearm, draft])
def bead() -> None:
    """File, edit, list, import and follow beads."""


@bead.command()
@click.argument("title", required=False)
@bead_options
@click.option("--edit", "in_editor", is_flag=True, help="Write it in your editor.")
@action_options
def create(in_editor: bool, **options: Any) -> None:
    """File a bead. Nothing starts until it is approved."""
    if options["title"] is None and not in_editor:
        raise click.UsageError("Give a TITLE, or --edit.")
    grid = current_grid()
    edit = editing.edit_from(options)
    if in_editor:
        if options["substation"] is not None:
            grid.station.substation(options["substation"])  # Refused now, before anything has been written.
        _in_editor(grid, editing.preview(Edit()), edit, lambda whole: _create(grid, whole, options["substation"]))
    else:
        _create(grid, edit, options["substation"])


def _in_editor(grid: Grid, before: Bead, given: Edit, apply: Callable[[Edit], None]) -> None:
    """Show the bead with the options' edit made. Options that the template does not show apply as they were given."""
    from gridstation.cli.editor import edit_bead

    def with_the_rest(edit: Edit) -> None:
        fields = {
            name: value
            for name, value in given.fields.items()
            if name in ("notes", "status", "assignee", "defer_until")
        }
        metadata = {key: value for key, value in given.metadata.items() if key != PLAN_TERM}
        parents = tuple(edge for edge in given.add_edges if edge.type == PARENT_CHILD)
        apply(
            replace(
                edit,
                fields=fields | edit.fields,
                metadata=metadata | edit.metadata,
                add_edges=parents + edit.add_edges,
                remove_edges=given.remove_edges + edit.remove_edges,
            )
        )

    record = msgspec.json.decode(msgspec.json.encode(before))
    edit_bead(grid.station.home, before, editing.preview(given, record), with_the_rest)


def _create(grid: Grid, edit: Edit, substation_name: str | None) -> None:
    substation = editing.substation_for(grid.station, substation_name, edit)
    edit = with_plan_as_typed(grid, substation.name, edit, note)
    made = editing.create(grid.station, substation, edit, actor(grid))

    def render(_: object) -> None:
        from gridstation.cli.search import show_likely_duplicates

        say("Created ", bold(made.id), f": {made.title}")
        show_likely_duplicates(grid, substation.name, made)
        say(dim(f"Approve it with: grid approve {quote(made.id)}"))

    report(substation.store.record(made.id), render)


@bead.command()
@click.argument("bead_id", metavar="ID")
@click.option("--title")
@bead_options
@click.option("--remove-label", multiple=True)
@click.option("--status", type=click.Choice(["open", "in_progress", "blocked", "deferred"]))
@click.option("--assignee")
@click.option("--edit", "in_editor", is_flag=True, help="Edit it in your editor.")
@action_options
def update(bead_id: str, in_editor: bool, **options: Any) -> None:
    """Edit a bead. A change to its text or plan withdraws its approval."""
    grid = current_grid()
    edit = editing.edit_from(options)
    if edit == Edit() and not in_editor:
        raise click.UsageError("Give at least one option to change, or --edit.")
    substation, before = grid.station.locate(bead_id)
    if options["substation"] not in (None, substation.name):
        raise GridError(f"{bead_id} is in {substation.name}, and a bead cannot move.", "File a new one there.")
    if options["parent"] is not None:
        parents = tuple(edge.depends_on_id for edge in before.dependencies if edge.type == PARENT_CHILD)
        edit = replace(edit, remove_edges=parents)
    edit = with_plan_as_typed(grid, substation.name, edit, note)
    if in_editor:
        _in_editor(grid, before, edit, lambda whole: _edit(grid, bead_id, whole, "Updated"))
    else:
        _edit(grid, bead_id, edit, "Updated")


@bead.command()
@click.argument("bead_id", metavar="ID")
@click.option("--reason", help="Why.")
@action_options
def close(bead_id: str, reason: str | None) -> None:
    """Close a bead. If it is running, it is stopped and its work is saved."""
    changes = {"status": "closed"}
    if reason:
        changes["close_reason"] = reason
    _edit(current_grid(), bead_id, Edit(changes), "Closed")


@bead.command()
@click.argument("bead_id", metavar="ID")
@action_options
def reopen(bead_id: str) -> None:
    """Reopen a closed bead. It needs a new approval."""
    grid = current_grid()
    before = grid.station.locate(bead_id)[1]
    if not before.closed:
        raise GridError(f"{bead_id} is not closed.", f"See where it stands with: grid bead round {quote(bead_id)}")
    unclaimed = {"assignee": ""} if before.assignee == grid.station.claimant else {}
    _edit(grid, bead_id, Edit({"status": "open", **unclaimed}), "Reopened")


@bead.group()
def dep() -> None:
    """Add or remove a dependency."""


@dep.command()
@click.argument("bead_id", metavar="ID")
@click.argument("blocker")
@click.option("--type", "edge_type", default=BLOCKS, show_default=True, help="One of bd's edge types.")
@action_options
def add(bead_id: str, blocker: str, edge_type: str) -> None:
    """Make ID wait for BLOCKER."""
    # bd takes any name, and a slip such as "block" then holds nothing back.
    known = (*BLOCKING_EDGES, *INERT_EDGES)
    if edge_type not in known:
        raise click.BadParameter(f"bd has no such edge. {nearest(edge_type, known)}", param_hint="--type")
    _edit(current_grid(), bead_id, Edit(add_edges=(Edge(blocker, edge_type),)), "Updated")


@dep.command()
@click.argument("bead_id", metavar="ID")
@click.argument("blocker")
@action_options
def remove(bead_id: str, blocker: str) -> None:
    """Stop ID waiting for BLOCKER."""
    _edit(current_grid(), bead_id, Edit(remove_edges=(blocker,)), "Updated")


@bead.command()
@click.argument("bead_id", metavar="ID")
@click.argument("export")
@action_options
def ship(bead_id: str, export: str) -> None:
    """Say that a closed bead provides EXPORT, which releases the beads of any substation that wait for it."""
    grid = current_grid()
    shipped = editing.ship(grid.station, bead_id, export, actor(grid))
    report(shipped, lambda _: say("Shipped ", bold(bead_id), f": nothing waits for {shipped.releases} any longer."))


def _edit(grid: Grid, bead_id: str, edit: Edit, past_tense: str) -> None:
    done = editing.update(grid.station, bead_id, edit, actor(grid))

    def render(_: object) -> None:
        say(f"{past_tense} ", bold(bead_id), f": {done.bead.title}")
        if done.is_stuck:
            say(f"{done.session_end}\nA running station tries again. Start one with: grid up")
        elif done.session_end:
            say(f"Its session has ended. {done.session_end}")
        if edit.fields.get("status") == "closed" and (waiting := editing.dependants_of(grid.station, bead_id)):
            if done.left_unlanded:
                say(
                    f"Its change has not landed, so {listed(waiting)} will not go on until you say so. See: grid status"
                )
            else:
                say(f"That releases {listed(waiting)}.")
        if done.revoked:
            say(f"Its approval is withdrawn. Approve it again with: grid approve {quote(bead_id)}")

    record = grid.station.locate(bead_id)[0].store.record(bead_id) or {}
    if done.session_end:
        record = record | {"session_end": done.session_end}
    report(record, render)
