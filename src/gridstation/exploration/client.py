"""A small client of the exploration host, for `grid attach`. It makes the calls that leonard makes."""

import itertools
import json
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp

from gridstation.base.errors import GridError, nearest
from gridstation.base.home import Home
from gridstation.engine.bead_status import START_REMEDY
from gridstation.engine.lock import running_station
from gridstation.exploration.host import PREFIXES
from gridstation.exploration.protocol import EVENT_KIND, EVENT_STREAM
from gridstation.exploration.wire import NAMESPACE
from gridstation.ops.live_graph import Json

CONNECT_SECONDS = 30


class HostUnreachable(GridError):
    """The error for a host that cannot be reached, or has gone."""


class Client:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.handshake: Json = {}
        self._socket = socket
        self._ids = map(str, itertools.count())
        self._isolate = ""
        self._events: deque[Json] = deque()

    @property
    def tools(self) -> list[str]:
        return [
            tool
            for extension in self.handshake["extensions"]
            if extension["namespace"] == NAMESPACE
            for tool in extension["tools"]
        ]

    async def greet(self) -> None:
        self._isolate = (await self.call("getVM"))["isolates"][0]["id"]
        self.handshake = await self.extension("core.handshake", {})

    async def invoke(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        """Call a tool, and return its envelope."""
        tool = tool.removeprefix(f"{NAMESPACE}.")
        if tool not in self.tools:
            dev_only = "It exists under: grid up --dev\nAny station rereads its configuration on: grid reload"
            remedy = dev_only if tool == "reload" else nearest(tool, self.tools)
            raise GridError(f'The station has no tool named "{tool}".', remedy)
        return await self.extension(
            f"{NAMESPACE}.{tool}", {name: json.dumps(value) for name, value in arguments.items()}
        )

    async def next_event(self) -> Json:
        """Wait for the next graph event. The client must be listening to the stream."""
        while not self._events:
            await self._receive()
        return self._events.popleft()

    async def call(self, method: str, params: Json | None = None) -> Json:
        number = next(self._ids)
        with suppress(ConnectionError):  # The read that follows says why.
            await self._socket.send_json({"jsonrpc": "2.0", "id": number, "method": method, "params": params or {}})
        reply = await self._receive()
        while reply.get("id") != number:
            reply = await self._receive()
        if error := reply.get("error"):
            details = error.get("data", {}).get("details", "")
            with suppress(ValueError):
                details = json.loads(details)["error"]
            raise GridError(details or f"{method}: {error['message']}.")
        result: Json = reply["result"]
        return result

    async def extension(self, name: str, arguments: Json) -> Json:
        return await self.call(f"{PREFIXES[0]}.{name}", {**arguments, "isolateId": self._isolate})

    async def _receive(self) -> Json:
        message = await self._socket.receive()
        if message.type != aiohttp.WSMsgType.TEXT:
            if message.data == aiohttp.WSCloseCode.GOING_AWAY:
                raise HostUnreachable("The station has stopped.", START_REMEDY)
            raise GridError(f"The connection to the station ended. {message.extra or ''}", "See: grid status")
        frame: Json = json.loads(message.data)
        if frame.get("method") == "streamNotify" and frame["params"]["event"].get("extensionKind") == EVENT_KIND:
            self._events.append(frame["params"]["event"])
        return frame


def address(home: Home) -> str:
    """Return the address of the running station's exploration host."""
    holder = running_station(home)
    if holder is None:
        raise GridError("The station is not running, so there is nothing to attach to.", START_REMEDY)
    if "vm_service_uri" not in holder.addresses:
        raise GridError(f"The station, pid {holder.pid}, serves no exploration host.", "The one of grid up does.")
    return holder.addresses["vm_service_uri"]


@asynccontextmanager
async def attached(uri: str) -> AsyncIterator[Client]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=CONNECT_SECONDS)) as http:
        try:
            socket = await http.ws_connect(uri, max_msg_size=0)
        except (aiohttp.ClientError, TimeoutError) as error:
            # Not the error's own text, which holds the token.
            raise HostUnreachable("The station does not answer at its address.", "See: grid status") from error
        async with socket:
            client = Client(socket)
            await client.greet()
            yield client


async def handshake(uri: str) -> Json:
    async with attached(uri) as client:
        return client.handshake


async def observe(uri: str) -> Json:
    async with attached(uri) as client:
        return await client.extension("core.get_stable_observation", {})


async def invoke(uri: str, tool: str, arguments: Mapping[str, Any]) -> Json:
    """Attach, call a tool and return its envelope. After a restart, wait until the new code serves."""
    async with attached(uri) as client:
        envelope = await client.invoke(tool, arguments)
    if envelope["ok"] and envelope["value"].get("mode") == "restart":
        await handshake(uri)
    return envelope


async def follow(uri: str, on_listening: Callable[[], None], on_event: Callable[[Json], None]) -> None:
    """Pass on every graph event until the station stops. A restart keeps the address, so it is followed."""
    connected_before = False
    while True:
        connected = False
        try:
            async with attached(uri) as client:
                await client.call("streamListen", {"streamId": EVENT_STREAM})
                connected = connected_before = True
                on_listening()
                while True:
                    on_event(await client.next_event())
        except HostUnreachable:
            if not connected_before:
                raise
            if not connected:
                return
