"""Binds a host to a WebSocket. The station only ever drops an event into a queue, so no client can hold it up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from gridstation.engine.records import Event
from gridstation.engine.workgraph import GraphChange
from gridstation.exploration.host import Host
from gridstation.exploration.protocol import ClientSession, notification

MAX_MESSAGE_BYTES = 1 << 20
MAX_OPEN_REQUESTS = 16
MAX_WAITING_EVENTS = 100_000
_PARTING_SECONDS = 1
_BOUND = web.AppKey("exploration", Host)


def bind(app: web.Application, host: Host) -> None:
    """Serves `host` at /ws. Safe to repeat."""
    if _BOUND in app:
        return
    app[_BOUND] = host
    clients: set[_Client] = set()

    async def attach(request: web.Request) -> web.WebSocketResponse:
        client = _Client(request, ClientSession(host))
        await client.socket.prepare(request)
        clients.add(client)
        try:
            await client.converse()
        finally:
            clients.discard(client)
        return client.socket

    def post(change: GraphChange) -> None:
        for client in clients:
            client.post(change)

    async def reader(_: web.Application) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def read_message(news: GraphChange | Event) -> None:
            if clients and isinstance(news, GraphChange):
                with suppress(RuntimeError):  # The loop has just closed.
                    loop.call_soon_threadsafe(post, news)

        unsubscribe = host.live.subscribe(read_message)
        yield
        unsubscribe()

    async def part(_: web.Application) -> None:
        await asyncio.gather(*(client.part(WSCloseCode.GOING_AWAY, "The station is stopping.") for client in clients))

    app.router.add_get("/ws", attach)
    app.cleanup_ctx.append(reader)
    app.on_shutdown.append(part)


class _Client:
    """Replies and events share one queue, so the events of a refresh arrive before the reply to `requery`."""

    def __init__(self, request: web.Request, conversation: ClientSession) -> None:
        self.socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False, timeout=_PARTING_SECONDS)
        self._transport = request.transport
        self._conversation = conversation
        self._outbox: asyncio.Queue[str | GraphChange] = asyncio.Queue()
        self._room = asyncio.Semaphore(MAX_OPEN_REQUESTS)
        self._answering: set[asyncio.Task[None]] = set()
        self._dismissal: asyncio.Task[None] | None = None

    async def converse(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            async for message in self.socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._room.acquire()
                    self._answering.add(task := asyncio.create_task(self._answer(message.data)))
                    task.add_done_callback(self._answering.discard)
        finally:
            for task in (writer, *self._answering):
                task.cancel()

    def post(self, change: GraphChange) -> None:
        if self._dismissal or not self._conversation.hears_events:
            return
        if self._outbox.qsize() < MAX_WAITING_EVENTS:
            self._outbox.put_nowait(change)
        else:
            # Better an end that it can see than a gap that it cannot.
            reason = f"This client fell {MAX_WAITING_EVENTS:,} events behind."
            self._dismissal = asyncio.create_task(self.part(WSCloseCode.TRY_AGAIN_LATER, reason))

    async def part(self, code: WSCloseCode, reason: str) -> None:
        """Gives it a moment to take what it is owed. One that does not read is then cut off."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await asyncio.gather(*self._answering, return_exceptions=True)
                await self._outbox.join()
        try:
            async with asyncio.timeout(_PARTING_SECONDS):
                await self.socket.close(code=code, message=reason.encode())
        except TimeoutError:
            if self._transport:
                self._transport.abort()

    async def _answer(self, frame: str | bytes) -> None:
        if reply := await self._conversation.answer(frame):
            await asyncio.sleep(0)  # An answer that was ready at once has not let the events before it be posted.
            self._outbox.put_nowait(reply)
        else:
            self._room.release()

    async def _write(self) -> None:
        while True:
            item = await self._outbox.get()
            with suppress(ConnectionError):
                await self.socket.send_str(notification(item) if isinstance(item, GraphChange) else item)
            if isinstance(item, str):
                self._room.release()
            self._outbox.task_done()
