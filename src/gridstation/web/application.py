"""The routes, and what every answer has in common. The server has checked the token, the Host and the Origin."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from gridstation.base.errors import DiskFull, GridError
from gridstation.base.text import one_line
from gridstation.daemon.live import LiveStation
from gridstation.web import api, pages
from gridstation.web.change_notifier import ChangeNotifier
from gridstation.web.request_view import RequestView

T = TypeVar("T")

API = "/api/v1/"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # The address holds the token.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_JSON = "application/json"
_FILES = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}


class BadRequest(GridError):
    def __init__(self, status: int, problem: str, remedy: str = "") -> None:
        super().__init__(problem, remedy)
        self.status = status


def application(live: LiveStation) -> web.Application:
    app, nudges = web.Application(middlewares=[_explained]), ChangeNotifier(live)
    app.add_routes([
        *(web.get(f"/{name}", partial(_page, live, *page)) for name, page in pages.PAGES.items()),
        *(web.get(f"/{name}", partial(_file, name)) for name in _FILES),
        *(web.get(API + name, partial(_report, live, *report)) for name, report in api.REPORTS.items()),
        *(web.post(API + name, partial(_act, live, *action)) for name, action in api.ACTIONS.items()),
        web.get("", _to_first_page),
        web.get(API + "changes", nudges.stream, allow_head=False),
    ])  # fmt: skip
    app.cleanup_ctx.append(nudges.listening)
    app.on_shutdown.append(nudges.end)
    app.on_response_prepare.append(_guard)
    return app


async def _page(
    live: LiveStation, asks: type[T], draw: Callable[[RequestView, T], str], request: web.Request
) -> web.Response:
    asked = _query(request, asks)
    return _html(await asyncio.to_thread(lambda: draw(RequestView(live), asked)))


async def _report(
    live: LiveStation, asks: type[T], read: Callable[[RequestView, T], object], request: web.Request
) -> web.Response:
    asked = _query(request, asks)
    return _json(await asyncio.to_thread(lambda: read(RequestView(live), asked)))


async def _act(live: LiveStation, asks: type[T], act: Callable[[Any, T], object], request: web.Request) -> web.Response:
    if request.content_type != _JSON:
        raise BadRequest(415, "An action takes a JSON object.", f"Send it with: Content-Type: {_JSON}")
    try:
        asked = msgspec.json.decode(await request.read(), type=asks)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _malformed("body", asks, error) from None
    return _json(await asyncio.to_thread(act, live.grid, asked))


async def _to_first_page(request: web.Request) -> web.Response:
    """An address is easily copied without its last slash, and a page's links need it."""
    raise web.HTTPFound(request.path + "/")


async def _file(name: str, request: web.Request) -> web.Response:
    body = (Path(__file__).with_name("static") / name).read_bytes()
    return web.Response(body=body, content_type=_FILES[name], charset="utf-8")


def _query(request: web.Request, asks: type[T]) -> T:
    """A form sends its empty fields too."""
    try:
        return msgspec.convert({key: value for key, value in request.query.items() if value}, asks, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _malformed("query", asks, error) from None


def _malformed(part: str, asks: type, error: Exception) -> BadRequest:
    names = ", ".join(field.name for field in msgspec.structs.fields(asks)) or "none"
    return BadRequest(400, f"The request's {part} is wrong: {one_line(str(error))}.", f"Its fields are: {names}.")


@web.middleware
async def _explained(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except BadRequest as error:
        return _refusal(request, error.status, error)
    except GridError as error:
        return _refusal(request, 409, error)
    except (OSError, DiskFull) as error:
        return _refusal(request, 500, GridError(str(error), "Check the station with: grid doctor"))
    except web.HTTPMethodNotAllowed as error:
        allowed = ", ".join(sorted(error.allowed_methods))
        return _refusal(request, 405, GridError(f"This address takes only {allowed}."), {"Allow": allowed})
    except web.HTTPNotFound:
        return _refusal(request, 404, GridError("There is nothing at this address."))
    except web.HTTPRequestEntityTooLarge:
        return _refusal(request, 413, GridError(f"A request may hold {request.client_max_size:,} bytes at most."))


def _refusal(
    request: web.Request, status: int, error: GridError, headers: Mapping[str, str] | None = None
) -> web.Response:
    _, token, *rest = request.rel_url.raw_path.split("/")
    if rest[:1] == ["api"]:
        return _json({"problem": error.problem, "remedy": error.remedy}, status=status, headers=headers)
    return _html(pages.refusal(error, f"/{token}/"), status=status, headers=headers)


def _html(text: str, **options: Any) -> web.Response:
    return web.Response(text=text, content_type="text/html", **options)


def _json(value: object, **options: Any) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type=_JSON, **options)


async def _guard(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
