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
from gridstation.base.installed_code import read_package_file
from gridstation.base.text import one_line
from gridstation.daemon.live import LiveStation
from gridstation.ops.calls import Caller
from gridstation.ops.operations import HTTP, Operation, offered_on
from gridstation.web import pages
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
    app = web.Application(middlewares=[_explain_errors])
    notifier = ChangeNotifier(live)
    app.add_routes([
        *(web.get(f"/{name}", partial(_page, live, *page)) for name, page in pages.PAGES.items()),
        *(web.get(f"/{name}", partial(_file, name)) for name in _FILES),
        *(_api_route(live, operation) for operation in offered_on(HTTP)),
        web.get("", _to_first_page),
        web.get(API + "changes", notifier.stream, allow_head=False),
    ])  # fmt: skip
    app.cleanup_ctx.append(notifier.listening)
    app.on_shutdown.append(notifier.end)
    app.on_response_prepare.append(_add_headers)
    return app


async def _page(
    live: LiveStation, schema: type[T], draw: Callable[[RequestView, T], str], request: web.Request
) -> web.Response:
    arguments = _query(request, schema)
    return _html(await asyncio.to_thread(lambda: draw(RequestView(live), arguments)))


def _api_route(live: LiveStation, operation: Operation) -> web.RouteDef:
    """Return the route of an operation in version 1 of the JSON API. It answers what the verb's `--json` prints."""
    if operation.writes:
        return web.post(API + operation.name, partial(_write, live, operation))
    return web.get(API + operation.name, partial(_read, live, operation))


async def _read(live: LiveStation, operation: Operation, request: web.Request) -> web.Response:
    arguments = _query(request, operation.load_arguments())
    return _json(await asyncio.to_thread(lambda: operation.call(Caller(RequestView(live).grid), arguments)))


async def _write(live: LiveStation, operation: Operation, request: web.Request) -> web.Response:
    schema = operation.load_arguments()
    if request.content_type != _JSON:
        raise BadRequest(415, "An action takes a JSON object.", f"Send it with: Content-Type: {_JSON}")
    try:
        arguments = msgspec.json.decode(await request.read(), type=schema)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _malformed("body", schema, error) from None
    return _json(await asyncio.to_thread(operation.call, Caller(live.grid), arguments))


async def _to_first_page(request: web.Request) -> web.Response:
    """Add the last slash, which is easily lost when an address is copied, and which a page's links need."""
    raise web.HTTPFound(request.path + "/")


async def _file(name: str, request: web.Request) -> web.Response:
    body = read_package_file(Path(__file__).with_name("static") / name)
    return web.Response(body=body, content_type=_FILES[name], charset="utf-8")


def _query(request: web.Request, schema: type[T]) -> T:
    """Parse the request's query. Empty fields count as absent, because a form sends them too."""
    try:
        return msgspec.convert({key: value for key, value in request.query.items() if value}, schema, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _malformed("query", schema, error) from None


def _malformed(part: str, schema: type, error: Exception) -> BadRequest:
    names = ", ".join(field.name for field in msgspec.structs.fields(schema)) or "none"
    return BadRequest(400, f"The request's {part} is wrong: {one_line(str(error))}.", f"Its fields are: {names}.")


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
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


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
