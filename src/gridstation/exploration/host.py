"""The host's service extensions, apart from any socket."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import msgspec

from gridstation.daemon.live import LiveStation
from gridstation.exploration import wire
from gridstation.exploration.tools import Tool, ToolArguments, operation_tools
from gridstation.ops.calls import Caller
from gridstation.ops.live_graph import Json

PREFIXES = ("ext.leonard", "ext.exploration")
"""leonard calls the first since 0.2, and the second before."""

Extension = Callable[[ToolArguments], Awaitable[Json]]


class Host:
    """The host's methods. One list of tools makes both these and the handshake, so every tool can be discovered."""

    def __init__(self, live: LiveStation, extra: Sequence[Tool] = ()) -> None:
        self.live = live
        self._tools = (*operation_tools(), *extra)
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
