"""grid attach"""

import asyncio
import json
from contextlib import suppress

import click
import msgspec

from gridstation.base.errors import GridError
from gridstation.base.text import counted
from gridstation.beads.events import GraphEvent
from gridstation.cli.options import current_home, report_options
from gridstation.cli.output import Styled, bold, dim, fields, heading, report, say, table
from gridstation.cli.streams import end_with_reader
from gridstation.cli.watch import change_line, describe
from gridstation.exploration import client
from gridstation.exploration.wire import NAMESPACE
from gridstation.ops.live_graph import Json

MOST_ROWS = 10


@click.group(invoke_without_command=True)
@report_options
@click.pass_context
def attach(ctx: click.Context) -> None:
    """Look inside the running station, as a leonard client does. Alone, it observes."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(observe)


@attach.command()
@report_options
def tools() -> None:
    """List the tools that the station offers."""

    def render(handshake: Json) -> None:
        for extension in handshake["extensions"]:
            for tool in extension["tools"]:
                say(f"{extension['namespace']}.{tool}")

    report(asyncio.run(client.handshake(_address())), render)


@attach.command()
@report_options
def observe() -> None:
    """Show the work graph as the station now sees it."""
    report(asyncio.run(client.observe(_address())), _render_observation)


def _arguments(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    arguments = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f'"{text}" is not NAME=VALUE, such as limit=5.')
        arguments[name] = value
    return arguments


@attach.command()
@click.argument("tool")
@click.argument("arguments", nargs=-1, metavar="[NAME=VALUE]...", callback=_arguments)
@report_options
def invoke(tool: str, arguments: dict[str, str]) -> None:
    """Call one tool, and print its answer."""

    def render(envelope: Json) -> None:
        if envelope["ok"]:
            say(json.dumps(envelope["value"], indent=2, ensure_ascii=False))

    envelope = asyncio.run(client.invoke(_address(), tool, arguments))
    report(envelope, render)
    if not envelope["ok"]:
        raise GridError(envelope["error"])


@attach.command()
@report_options
def events() -> None:
    """Print graph events as they happen. With --json, one object a line."""

    def print_event(event: Json) -> None:
        report(event["extensionData"], lambda data: change_line(event["timestamp"] / 1000, _typed(data)))

    end_with_reader()
    with suppress(KeyboardInterrupt):
        asyncio.run(client.follow(_address(), lambda: say(dim("Listening. Ctrl-C ends it."), err=True), print_event))
        say(dim("The station has stopped."), err=True)


def _address() -> str:
    return client.address(current_home())


def _typed(event: Json) -> GraphEvent:
    typed: GraphEvent = msgspec.convert(event, GraphEvent)
    return typed


def _render_observation(observation: Json) -> None:
    seen = observation["value"]["extensions"][NAMESPACE]
    stats = seen["stats"]
    beads = f"{counted(seen['beadCount'], 'bead')}, {seen['readyCount']:,} ready"
    last = f", the last in {stats['lastRefreshMs']} ms" if stats["lastRefreshMs"] is not None else ""
    fields(
        {
            "stores": seen["readPath"],
            "graph": f"{beads}, at {seen['capturedAt']}" if seen["capturedAt"] else "not read yet",
            "reads": f"{stats['refreshCount']:,}{last}{'; one is under way' if stats['refreshing'] else ''}",
        }
    )
    for name, problem in seen.get("unanswered", {}).items():
        say("  ", Styled(f"The store of {name} did not answer. ", "red"), problem)
    if shown := seen["readyBeads"][:MOST_ROWS]:
        heading("Ready")
        table(
            ([bold(bead["id"]), f"P{bead['priority']}", bead["issueType"], bead["title"]] for bead in shown), indent=2
        )
        if more := seen["readyCount"] - len(shown):
            say(dim(f"  and {more:,} more: grid attach invoke ready"))
    if recent := [describe(_typed(event)) for event in seen["recentEvents"][-MOST_ROWS:]]:
        heading("Latest events")
        table(([bold(subject), word, text] for subject, word, text in recent), indent=2)
