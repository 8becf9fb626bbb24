"""The server's event loop, and the checks that every request passes before a service sees it."""

import asyncio
import logging
import re
import socket
from collections.abc import Callable, Collection, Mapping
from hmac import compare_digest

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from gridstation.daemon.live import LiveStation

MAX_REQUEST_BYTES = 1 << 20
_CLOSING_SECONDS = 1
# Any port, so that a forwarded one works. Any other name may be a page's own, rebound to this machine.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)

Builders = Mapping[str, Callable[[LiveStation], web.Application]]


async def serve(port: socket.socket, stopped: socket.socket, builders: Builders, live: LiveStation) -> None:
    """Serve on the port until `stopped` can be read. `builders` holds each service's builder by its token."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if refusal := _refusal(request, builders):
            raise web.HTTPForbidden(text=refusal + "\n")
        return await handler(request)

    root = web.Application(middlewares=[guard], client_max_size=MAX_REQUEST_BYTES)
    for token, build in builders.items():
        root.add_subapp(f"/{token}/", build(live))
    logger = logging.getLogger(__name__)
    logger.addFilter(_is_our_fault)
    runner = web.AppRunner(
        root, access_log=None, logger=logger, handler_cancellation=True, shutdown_timeout=_CLOSING_SECONDS
    )
    await runner.setup()
    try:
        await web.SockSite(runner, port).start()
        stopped.setblocking(False)
        await asyncio.get_running_loop().sock_recv(stopped, 1)
    finally:
        await runner.cleanup()


def _refusal(request: web.Request, tokens: Collection[str]) -> str | None:
    host = request.headers.get("Host", "")
    if not _LOCAL_HOST.fullmatch(host):
        return "The station answers only at 127.0.0.1 and localhost."
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return "The station answers no other site's pages."
    given = request.path.removeprefix("/").partition("/")[0].encode(errors="replace")
    if not any(compare_digest(given, token.encode()) for token in tokens):
        return "The token in this address is wrong or out of date. See the present address with: grid status"
    return None


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Return False for the record of a client that does not speak HTTP, so that it leaves no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
