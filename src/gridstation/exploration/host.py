"""The host's service extensions and the tools of the `grid` namespace, apart from any socket."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from gridstation.base.errors import GridError, nearest
from gridstation.daemon.live import LiveStation
from gridstation.daemon.reloading import Reloaded
from gridstation.exploration import wire
from gridstation.ops.calls import Caller
from gridstation.ops.live_graph import Json, StoresUnanswered
from gridstation.ops.operations import EXPLORATION, Operation, offered_on

PREFIXES = ("ext.leonard", "ext.exploration")
"""leonard calls the first since 0.2, and the second before."""

ToolArguments = Mapping[str, object]
Extension = Callable[[ToolArguments], Awaitable[Json]]


class Tool(NamedTuple):
    name: str
    run: Callable[[Caller, ToolArguments], Awaitable[Json]]
    """It returns an envelope, or raises."""


class Host:
    """The host's methods. One list of tools makes both these and the handshake, so every tool can be discovered."""

    def __init__(self, live: LiveStation, extra: Sequence[Tool] = ()) -> None:
        self.live = live
        offered = [Tool(operation.name, partial(_call, operation)) for operation in offered_on(EXPLORATION)]
        self._tools = (*offered, *extra)
        names = [tool.name for tool in self._tools]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"More than one tool is named {', '.join(twice)}.")
        methods: dict[str, Extension] = {
            "core.handshake": self._handshake,
            "core.get_stable_observation": self._observation,
            **{f"{wire.NAMESPACE}.{tool.name}": partial(self._dispatch, tool) for tool in self._tools},
        }
        self.extensions = {f"{prefix}.{name}": run for prefix in PREFIXES for name, run in methods.items()}

    async def _handshake(self, _: ToolArguments) -> Json:
        return wire.handshake(tool.name for tool in self._tools)

    async def _observation(self, _: ToolArguments) -> Json:
        graph, substations = self.live.graph, self.live.grid.config.substations
        read_path = ", ".join(f"{name}={settings.store}" for name, settings in substations.items())
        return wire.observation(read_path, graph.view, graph.recent(), graph.stats())

    async def _dispatch(self, tool: Tool, arguments: ToolArguments) -> Json:
        caller = Caller(self.live.grid, graph=self.live.graph)
        return await tool.run(caller, {name: _decoded(value) for name, value in arguments.items()})


def _decoded(value: object) -> object:
    """Return an argument's value. leonard encodes each as JSON, and other clients send it bare."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, RecursionError):
        return value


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
