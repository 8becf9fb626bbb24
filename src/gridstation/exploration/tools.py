"""The tools of the `grid` namespace. Each returns an envelope, or raises."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from gridstation.base.errors import GridError, nearest
from gridstation.daemon.reloading import Reloaded
from gridstation.exploration import wire
from gridstation.ops.calls import Caller
from gridstation.ops.live_graph import Json, StoresUnanswered
from gridstation.ops.operations import EXPLORATION, Operation, offered_on

ToolArguments = Mapping[str, object]


class Tool(NamedTuple):
    name: str
    run: Callable[[Caller, ToolArguments], Awaitable[Json]]


def operation_tools() -> list[Tool]:
    """Return a tool for each operation that the table offers here."""
    return [Tool(operation.name, partial(_call, operation)) for operation in offered_on(EXPLORATION)]


async def _call(operation: Operation, caller: Caller, arguments: ToolArguments) -> Json:
    try:
        return wire.success(await operation.call(caller, msgspec.convert(arguments, operation.load_arguments())))
    except StoresUnanswered as error:
        # The call itself was sound, so this is a result and not an error of the protocol.
        return wire.failure(str(error))


def reload_tool(reload: Callable[[], Reloaded], restart: Callable[[], Reloaded]) -> Tool:
    """Return the tool that `grid up --dev` adds. The callbacks may block."""
    modes = {"reload": reload, "restart": restart}

    async def run(_: Caller, arguments: ToolArguments) -> Json:
        given = arguments.get("mode")
        mode = "reload" if given is None else str(given)
        if mode not in modes:
            raise GridError(f"The mode cannot be {json.dumps(given)[:100]}.", nearest(mode[:100], modes))
        return wire.reloaded(mode, await asyncio.to_thread(modes[mode]))

    return Tool("reload", run)
