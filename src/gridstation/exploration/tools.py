"""The tools of the `grid` namespace. Each answers with an envelope, or raises."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from gridstation.base.errors import GridError, nearest
from gridstation.daemon.reloading import Reloaded
from gridstation.engine.station import unanswered
from gridstation.engine.workgraph import WorkGraph
from gridstation.exploration import wire
from gridstation.exploration.wire import Json

USUAL_EVENTS = 64

ToolArguments = Mapping[str, object]


class Tool(NamedTuple):
    name: str
    run: Callable[[WorkGraph, ToolArguments], Awaitable[Json]]


async def _requery(graph: WorkGraph, _: ToolArguments) -> Json:
    counts = await asyncio.wrap_future(graph.requery())
    if troubles := graph.view.troubles:
        return wire.failure("\n".join(str(unanswered(name, error)) for name, error in troubles.items()))
    return wire.success({"refreshed": True, "stats": wire.stats(counts)})


async def _snapshot(graph: WorkGraph, _: ToolArguments) -> Json:
    return wire.success(wire.snapshot(graph.view))


async def _ready(graph: WorkGraph, _: ToolArguments) -> Json:
    return wire.success(wire.ready(graph.view))


async def _events(graph: WorkGraph, arguments: ToolArguments) -> Json:
    try:
        limit = int(str(arguments.get("limit")))
    except ValueError:
        limit = USUAL_EVENTS
    if limit < 0:
        raise GridError(f"The limit cannot be {limit}.", "Give 0 or more.")
    return wire.success(wire.recent_events(graph.recent(limit)))


async def _stats(graph: WorkGraph, _: ToolArguments) -> Json:
    return wire.success(wire.stats(graph.stats()))


READ_ONLY = (
    Tool("requery", _requery),
    Tool("snapshot", _snapshot),
    Tool("ready", _ready),
    Tool("events", _events),
    Tool("stats", _stats),
)


def reload_tool(reload: Callable[[], Reloaded], restart: Callable[[], Reloaded]) -> Tool:
    """The callbacks may block."""
    modes = {"reload": reload, "restart": restart}

    async def run(_: WorkGraph, arguments: ToolArguments) -> Json:
        given = arguments.get("mode")
        mode = "reload" if given is None else str(given)
        if mode not in modes:
            raise GridError(f"The mode cannot be {json.dumps(given)[:100]}.", nearest(mode[:100], modes))
        return wire.reloaded(mode, await asyncio.to_thread(modes[mode]))

    return Tool("reload", run)
