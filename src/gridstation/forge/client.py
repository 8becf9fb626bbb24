"""What the forges' client programs have in common.

A program only carries requests, so the user's own login, certificates and proxy apply, and the station holds no token.
"""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.extension.forge import ForgeAddress, ForgeUnavailable
from gridstation.runtime.programs import Completed, ProgramError, find_program, run_program

REQUEST_SECONDS = 60
LIMIT_SECONDS = 60
"""How long to wait after a rate limit that names no time. GitHub asks for this much."""
Json = dict[str, Any]


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes


class ForgeRefusal(GridError):
    """The forge understood the request, and said no."""

    def __init__(self, host: str, message: str, status: int) -> None:
        super().__init__(f"{host} refused: {message}.")
        self.message = message
        self.status = status


class NotFound(ForgeRefusal):
    pass


class ForgeClient(ABC):
    """Sends requests to one host's API, and sorts failures into outages and refusals."""

    program: str
    page_size: ClassVar[Mapping[str, int]] = {}
    """The query parameter that asks for the largest page."""

    def __init__(self, host: str) -> None:
        self.host = host
        self._limit: ForgeUnavailable | None = None

    @property
    @abstractmethod
    def login_command(self) -> str:
        """The command by which a person logs in to the host."""

    @property
    @abstractmethod
    def variables(self) -> Mapping[str, str | None]:
        """What keeps the program quiet and its output plain. None takes a variable away."""

    @abstractmethod
    def _exchange(self, method: str, path: str, body: Json | None) -> Completed:
        """Run the program for one request. Its stdout is the answer's status line, headers and body."""

    def get(self, path: str, **query: object) -> Any:
        return self._decoded(self._request("GET", _with_query(path, query)))

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        """Yield every item of a list. A short page is no sign of the end, since a server may cap or filter a page."""
        seen = 0
        for page in count(1):
            response = self._request("GET", _with_query(path, {**query, **self.page_size, "page": page}))
            items = self._decoded(response, list[Json] | None) or []
            yield from items
            seen += len(items)
            total = response.headers.get("x-total-count", "")
            if "x-next-page" in response.headers:
                has_more = bool(response.headers["x-next-page"])
            else:
                has_more = bool(items) and not (total.isdecimal() and seen >= int(total))
            if not has_more:
                return

    def send(self, method: str, path: str, body: Json | None = None) -> Any:
        """Change something, and return the answer, or None if it is empty."""
        subject = next(part for part in reversed(path.split("/")) if not part.isdecimal())
        with effect(f"{self.program} {method.lower()} {subject}"):
            response = self._request(method, path, body)
        return self._decoded(response) if response.body.strip() else None

    def download(self, path: str) -> bytes:
        return self._request("GET", path).body

    def permission(self, repository_path: str, user: str) -> Any:
        """Return the name of a user's access, as GitHub and Gitea both tell it, or None for nobody whom they know."""
        if user:
            with suppress(NotFound):
                return self.get(f"{repository_path}/collaborators/{quote(user, safe='')}/permission").get("permission")
        return None

    def logged_out(self, problem: str = "") -> ForgeUnavailable:
        problem = problem or f"{self.program} is not logged in to {self.host}."
        return ForgeUnavailable(problem, f"Log in with: {self.login_command}", needs_person=True)

    @contextmanager
    def asking_about(self, repository: ForgeAddress) -> Iterator[None]:
        """Treat a "not found" in the block as a repository that is out of sight, which a person has to mend."""
        try:
            yield
        except NotFound:
            problem = f"There is no repository {repository}, or {self.program}'s login may not see it."
            remedy = f"Check its name, or log in as someone who may: {self.login_command}"
            raise ForgeUnavailable(problem, remedy, needs_person=True) from None

    def may_not_write(self, login: str, repository: ForgeAddress) -> GridError:
        return GridError(
            f"{self.program} is logged in as {login}, who may not write to {repository}.",
            f"Ask for write access, or log in as someone who has it: {self.login_command}\n"
            'Or add a remote for a fork of yours, and set pr.fork = "REMOTE" in grid.toml.',
        )

    def _request(self, method: str, path: str, body: Json | None = None) -> Response:
        # A forge may ban a client that goes on asking while it is limited.
        limit = self._limit
        if limit and time.time() < (limit.until or 0):
            raise ForgeUnavailable(limit.problem, limit.remedy, until=limit.until)
        done = self._exchange(method, path, body)
        if not (response := _parse_response(done.stdout)):
            raise ForgeUnavailable(f"{self.host} could not be reached.", detail=done.complaint)
        if response.status >= 300:
            raise self._error_for(response, _message_in(response))
        return response

    def _run(self, arguments: Sequence[str], *, stdin: bytes = b"", cwd: Path | None = None) -> Completed:
        if not find_program(self.program):
            remedy = f"Install it, then: {self.login_command}"
            raise ForgeUnavailable(f"{self.program} is not installed.", remedy, needs_person=True)
        wanted = {**os.environ, "NO_COLOR": "1", **self.variables}
        env = {name: value for name, value in wanted.items() if value is not None}
        try:
            return run_program([self.program, *arguments], cwd=cwd, env=env, stdin=stdin, timeout=REQUEST_SECONDS)
        except ProgramError as error:
            raise ForgeUnavailable(error.problem) from error

    def _decoded(self, response: Response, shape: Any = Any) -> Any:
        try:
            return msgspec.json.decode(response.body, type=shape)
        except (msgspec.DecodeError, UnicodeError):
            raise ForgeUnavailable(f"{self.host} sent an answer that is cut off or is no JSON.") from None

    def _error_for(self, response: Response, message: str) -> GridError:
        message = one_line(message, 600).rstrip(".")
        if response.status == 429:
            self._limit = ForgeUnavailable(f"The rate limit of {self.host} is reached.", until=_limit_end(response))
            return self._limit
        if response.status == 401:
            return self.logged_out(f"{self.host} refused {self.program}'s login: {message}.")
        if response.status >= 500:
            return self._server_failure(response)
        kind = NotFound if response.status in (404, 410) else ForgeRefusal
        return kind(self.host, message, response.status)

    def _server_failure(self, response: Response) -> ForgeUnavailable:
        return ForgeUnavailable(f"{self.host} is having trouble (HTTP {response.status}).")


def _with_query(path: str, query: Mapping[str, object]) -> str:
    return f"{path}?{urlencode(query)}" if query else path


def _parse_response(output: bytes) -> Response | None:
    head, *rest = re.split(rb"\r?\n\r?\n", output, maxsplit=1)
    body = rest[0] if rest else b""
    if not (status := re.match(rb"HTTP/\S+ (\d{3})", head)):
        return None
    fields = (line.partition(":") for line in head.decode(errors="replace").splitlines()[1:])
    return Response(int(status[1]), {name.lower(): value.strip() for name, _, value in fields}, body)


def _message_in(response: Response) -> str:
    with suppress(msgspec.DecodeError, UnicodeError):
        answer = msgspec.json.decode(response.body, type=dict)
        message = answer.get("message") or answer.get("error_description") or answer.get("error")
        if message:
            return "; ".join(map(str, message)) if isinstance(message, list) else str(message)
    return f"HTTP {response.status}"


def _limit_end(response: Response) -> float:
    after = response.headers.get("retry-after", "")
    reset = response.headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return time.time() + int(after)
    if reset.isdecimal() and response.headers.get("x-ratelimit-remaining") == "0":
        return int(reset)
    return time.time() + LIMIT_SECONDS
