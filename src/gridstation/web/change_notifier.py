"""Tells open pages that something has changed. A page then asks for itself again, so no event is ever replayed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from gridstation.daemon.live import LiveStation

GATHERING_SECONDS = 0.03
GLANCE_SECONDS = 1


class ChangeNotifier:
    """A client has one flag and no queue, so a slow one costs nothing."""

    def __init__(self, live: LiveStation) -> None:
        self._live = live
        self._flags: set[asyncio.Event] = set()
        self._on_its_way = False
        self._ending = False

    async def listening(self, app: web.Application) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def read_message(news: object) -> None:
            # An import brings thousands at once.
            if not self._on_its_way:
                self._on_its_way = True
                with suppress(RuntimeError):  # The loop has just closed.
                    loop.call_soon_threadsafe(loop.call_later, GATHERING_SECONDS, self._raise_flags)

        unsubscribe = self._live.subscribe(read_message)
        yield
        unsubscribe()

    async def end(self, app: web.Application) -> None:
        self._ending = True
        self._raise_flags()

    async def stream(self, request: web.Request) -> web.StreamResponse:
        response, flag = web.StreamResponse(headers={"Content-Type": "text/event-stream"}), asyncio.Event()
        self._flags.add(flag)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                while not self._ending:
                    flag.clear()
                    seen = self._unannounced()
                    await response.write(b"data: {}\n\n")
                    while not flag.is_set() and seen == self._unannounced():
                        with suppress(TimeoutError):
                            await asyncio.wait_for(flag.wait(), GLANCE_SECONDS)
        finally:
            self._flags.discard(flag)
        return response

    def _raise_flags(self) -> None:
        self._on_its_way = False
        for flag in self._flags:
            flag.set()

    def _unannounced(self) -> object:
        """A reload, and a store that stops or starts answering, come with no event."""
        return self._live.graph, set(self._live.graph.view.troubles)
