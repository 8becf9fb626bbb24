"""Tells open pages that something has changed. A page then asks for itself again, so no event is ever replayed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from gridstation.daemon.live import LiveStation

GATHERING_SECONDS = 0.03
POLL_SECONDS = 1


class ChangeNotifier:
    """The stream of changes. Each client has one flag and no queue, so a slow one costs nothing."""

    def __init__(self, live: LiveStation) -> None:
        self._live = live
        self._flags: set[asyncio.Event] = set()
        self._scheduled = False
        self._ending = False

    async def listening(self, app: web.Application) -> AsyncIterator[None]:
        """Subscribe to the station for as long as the application runs."""
        loop = asyncio.get_running_loop()

        def on_change(news: object) -> None:
            # An import brings thousands at once.
            if not self._scheduled:
                self._scheduled = True
                with suppress(RuntimeError):  # The loop has just closed.
                    loop.call_soon_threadsafe(loop.call_later, GATHERING_SECONDS, self._raise_flags)

        unsubscribe = self._live.subscribe(on_change)
        yield
        unsubscribe()

    async def end(self, app: web.Application) -> None:
        self._ending = True
        self._raise_flags()

    async def stream(self, request: web.Request) -> web.StreamResponse:
        """Send a server-sent event at once, and another whenever something may have changed."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        flag = asyncio.Event()
        self._flags.add(flag)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                while not self._ending:
                    flag.clear()
                    seen = self._silent_changes()
                    await response.write(b"data: {}\n\n")
                    while not flag.is_set() and seen == self._silent_changes():
                        with suppress(TimeoutError):
                            await asyncio.wait_for(flag.wait(), POLL_SECONDS)
        finally:
            self._flags.discard(flag)
        return response

    def _raise_flags(self) -> None:
        self._scheduled = False
        for flag in self._flags:
            flag.set()

    def _silent_changes(self) -> object:
        """Return a value that changes with a reload, or as a store stops or starts answering. Those send no event."""
        return self._live.graph, set(self._live.graph.view.troubles)
