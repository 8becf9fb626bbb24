"""grid watch"""

import time
from contextlib import suppress
from typing import Any, assert_never

import click
import msgspec

from gridstation.base.text import counted, listed, one_line
from gridstation.beads import events
from gridstation.cli.options import current_grid, home_option
from gridstation.cli.output import COLOURS, Styled, bold, dim, event_line, indented, say
from gridstation.cli.streams import end_with_reader
from gridstation.engine.records import Event
from gridstation.engine.workgraph import GraphChange
from gridstation.ops import watch as watching
from gridstation.ops.board import StoreTrouble


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@home_option
def watch(as_json: bool) -> None:
    """Print changes to beads and sessions as they happen, until Ctrl-C. The station may be up or down."""
    end_with_reader()
    with suppress(KeyboardInterrupt):
        for news in watching.watch(current_grid().station):
            if as_json:
                click.echo(msgspec.json.encode(_as_json(news)))
            else:
                _render(news)


def _as_json(news: watching.WatchedEvent) -> dict[str, Any]:
    match news:
        case GraphChange(event, substation, at, reaction_ms):
            return {**msgspec.to_builtins(event), "substation": substation, "at": at, "reactionMs": reaction_ms}
        case Event():
            reaction_ms = max(round(1000 * (time.time() - news.at)), 0)
            return {"type": "session", **msgspec.structs.asdict(news), "reactionMs": reaction_ms}
        case StoreTrouble():
            return {"type": "store", **msgspec.to_builtins(news), "at": time.time()}


def _render(news: watching.WatchedEvent) -> None:
    match news:
        case GraphChange(event, substation, at, reaction_ms):
            change_line(at, event, substation, dim(f"  ({reaction_ms} ms)"))
        case Event():
            event_line(news)
        case StoreTrouble(substation, reason, remedy, state):
            _line(time.time(), substation, state, reason)
            indented(remedy, 9, faint=True)


def change_line(at: float, event: events.GraphEvent, store: str = "", *more: Styled) -> None:
    subject, word, text = describe(event)
    _line(at, subject or store, word, one_line(text, 300), *more)


def _line(at: float, subject: str, word: str, *text: str | Styled) -> None:
    stamp = dim(time.strftime("%H:%M:%S ", time.localtime(at)))
    say(stamp, bold(f"{subject:<15} "), Styled(f"{word:<10}", COLOURS.get(word)), *text)


def describe(event: events.GraphEvent) -> tuple[str, str, str]:
    """Return an event's bead (empty if it is about none), a word for what happened, and the details."""
    match event:
        case events.SnapshotInitialized(beads, ready):
            return "", "watching", f"{counted(beads, 'bead')}, {ready:,} ready"
        case events.BeadCreated(bead):
            return bead.id, "created", bead.title
        case events.BeadClosed(bead_id):
            return bead_id, "closed", ""
        case events.BeadReopened(bead_id, status):
            return bead_id, "reopened", f"now {status}"
        case events.BeadUpdated(bead_id, fields):
            return bead_id, "updated", ", ".join([name for name in fields if name != "updatedAt"] or fields)
        case events.BeadDeleted(bead_id):
            return bead_id, "deleted", ""
        case events.DependencyAdded(bead_id, target, kind):
            return bead_id, "linked", f"to {target} ({kind})"
        case events.DependencyRemoved(bead_id, target, kind):
            return bead_id, "unlinked", f"from {target} ({kind})"
        case events.ReadySetChanged(entered, exited):
            return "", "ready", listed([f"+{name}" for name in entered] + [f"-{name}" for name in exited], 10)
        case _:
            assert_never(event)
