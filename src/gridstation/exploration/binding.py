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
_CLOSING_SECONDS = 1
_BOUND = web.AppKey("exploration", Host)


def bind(app: web.Application, host: Host) -> None:
    """Serve `host` at /ws. It is safe to repeat."""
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

    async def subscribed(_: web.Application) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def on_change(news: GraphChange | Event) -> None:
            if clients and isinstance(news, GraphChange):
                with suppress(RuntimeError):  # The loop has just closed.
                    loop.call_soon_threadsafe(post, news)

        unsubscribe = host.live.subscribe(on_change)
        yield
        unsubscribe()

    async def close_all(_: web.Application) -> None:
        await asyncio.gather(*(client.close(WSCloseCode.GOING_AWAY, "The station is stopping.") for client in clients))

    app.router.add_get("/ws", attach)
    app.cleanup_ctx.append(subscribed)
    app.on_shutdown.append(close_all)


class _Client:
    """One connection. Replies and events share a queue, so a refresh's events arrive before the reply to `requery`."""

    def __init__(self, request: web.Request, session: ClientSession) -> None:
        self.socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False, timeout=_CLOSING_SECONDS)
        self._transport = request.transport
        self._session = session
        self._outbox: asyncio.Queue[str | GraphChange] = asyncio.Queue()
        self._request_slots = asyncio.Semaphore(MAX_OPEN_REQUESTS)
        self._answering: set[asyncio.Task[None]] = set()
        self._closing: asyncio.Task[None] | None = None

    async def converse(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            async for message in self.socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._request_slots.acquire()
                    task = asyncio.create_task(self._answer(message.data))
                    self._answering.add(task)
                    task.add_done_callback(self._answering.discard)
        finally:
            for task in (writer, *self._answering):
                task.cancel()

    def post(self, change: GraphChange) -> None:
        if self._closing or not self._session.hears_events:
            return
        if self._outbox.qsize() < MAX_WAITING_EVENTS:
            self._outbox.put_nowait(change)
        else:
            # A client can see that it was closed, and could not see that events were dropped.
            reason = f"This client fell {MAX_WAITING_EVENTS:,} events behind."
            self._closing = asyncio.create_task(self.close(WSCloseCode.TRY_AGAIN_LATER, reason))

    async def close(self, code: WSCloseCode, reason: str) -> None:
        """Close the connection, after a moment for the client to read its queue. Cut off one that does not read."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(*self._answering, return_exceptions=True)
                await self._outbox.join()
        try:
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self.socket.close(code=code, message=reason.encode())
        except TimeoutError:
            if self._transport:
                self._transport.abort()

    async def _answer(self, frame: str | bytes) -> None:
        if reply := await self._session.answer(frame):
            await asyncio.sleep(0)  # An answer that was ready at once has not let the events before it be posted.
            self._outbox.put_nowait(reply)
        else:
            self._request_slots.release()

    async def _write(self) -> None:
        while True:
            item = await self._outbox.get()
            with suppress(ConnectionError):
                await self.socket.send_str(notification(item) if isinstance(item, GraphChange) else item)
            if isinstance(item, str):
                self._request_slots.release()
            self._outbox.task_done()
