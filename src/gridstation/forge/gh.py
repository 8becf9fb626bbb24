"""The one place that runs gh. It only carries requests, so that the user's login, host and proxy settings apply."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import msgspec
from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.extension.forge import ForgeUnavailable
from gridstation.runtime.programs import Completed, ProgramError, find_program, run_program

REQUEST_SECONDS = 60
LIMIT_SECONDS = 60
"""What GitHub asks for after a limit that names no time."""
_LOGGED_OUT = 4
_RAW_OUTPUT = "--allow-escape-sequences"
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "NO_COLOR": "1"}
_DECORATING = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
_LIMITED = re.compile(r"rate.limit|submitted too quickly", re.IGNORECASE)
_SERVER_FAILED = re.compile(r"something went wrong|timed ?out", re.IGNORECASE)
HIDDEN: dict[str, Any] = {}
"""Stands in an answer for a part that the login may not read. Compare it with `is`."""


class NotFound(GridError):
    pass


class GhResponse(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Gh:
    """A client for one host's API."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._limit: ForgeUnavailable | None = None

    def graphql(self, document: str, *, missing_ok: bool = False, **variables: object) -> Any:
        """Send a GraphQL document, and return its data.

        With `missing_ok`, what was not found is null. Checks that the login may not read are `HIDDEN`.
        """
        kind, name = re.findall(r"\w+", document)[:2]
        with effect(f"gh {name}") if kind == "mutation" else nullcontext():
            response = self._send("POST", "graphql", {"query": document, "variables": variables})
        answer = self._decoded(response)
        errors = answer.get("errors") or []
        if missing_ok:
            errors = [error for error in errors if error.get("type") != "NOT_FOUND"]
        errors = [error for error in errors if not _hide_checks(answer.get("data"), error, name)]
        if errors or not answer.get("data"):
            message = "; ".join(str(error.get("message")) for error in errors) or "it sent no data"
            raise self._error_for(response, message, missing=any(error.get("type") == "NOT_FOUND" for error in errors))
        return answer["data"]

    def get(self, path: str) -> Any:
        return self._decoded(self._send("GET", path))

    def post(self, path: str, body: object) -> None:
        with effect(f"gh post {path.rpartition('/')[2]}"):
            self._send("POST", path, body)

    def download(self, path: str) -> bytes:
        return self._send("GET", path, options=(_RAW_OUTPUT,)).body

    def _send(self, method: str, path: str, body: object = None, options: tuple[str, ...] = ()) -> GhResponse:
        # GitHub may ban a client that goes on asking while it is limited.
        limit = self._limit
        if limit and time.time() < (limit.until or 0):
            raise ForgeUnavailable(limit.problem, limit.remedy, until=limit.until)
        done = self._run(method, path, body, options)
        if options and b"unknown flag" in done.stderr:
            done = self._run(method, path, body, ())  # An older gh prints any text without being asked.
        if done.code == _LOGGED_OUT:
            raise self._logged_out(f"gh is not logged in to {self._host}.")
        if not (response := _parse_response(done.stdout)):
            raise ForgeUnavailable(f"{self._host} could not be reached.", detail=done.complaint)
        if response.status >= 300:
            raise self._error_for(response, _message_in(response), missing=response.status in (404, 410))
        return response

    def _run(self, method: str, path: str, body: object, options: tuple[str, ...]) -> Completed:
        if not find_program("gh"):
            remedy = "Install GitHub's command line tool, then: gh auth login"
            raise ForgeUnavailable("gh is not installed.", remedy, needs_person=True)
        argv = ["gh", "api", "--hostname", self._host, "--include", "--method", method, *options, path]
        stdin = b""
        if body is not None:
            argv += ["--input", "-"]
            stdin = msgspec.json.encode(body)
        env = {name: value for name, value in os.environ.items() if name not in _DECORATING} | _QUIET
        try:
            return run_program(argv, env=env, stdin=stdin, timeout=REQUEST_SECONDS)
        except ProgramError as error:
            raise ForgeUnavailable(error.problem) from error

    def _decoded(self, response: GhResponse) -> dict[str, Any]:
        try:
            return msgspec.json.decode(response.body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError):
            raise ForgeUnavailable(f"{self._host} sent an answer that is cut off or is no JSON.") from None

    def _error_for(self, response: GhResponse, message: str, *, missing: bool) -> GridError:
        message = one_line(message, 600).rstrip(".")
        if response.status == 429 or _LIMITED.search(message):
            self._limit = ForgeUnavailable(f"The rate limit of {self._host} is reached.", until=_limit_end(response))
            return self._limit
        if response.status == 401:
            return self._logged_out(f"{self._host} refused gh's login: {message}.")
        if response.status >= 500 or _SERVER_FAILED.search(message):
            return ForgeUnavailable(f"{self._host} is having trouble (HTTP {response.status}).")
        problem = f"{self._host} refused: {message}."
        return NotFound(problem) if missing else GridError(problem)

    def _logged_out(self, problem: str) -> ForgeUnavailable:
        return ForgeUnavailable(problem, f"Log in with: gh auth login --hostname {self._host}", needs_person=True)


def _hide_checks(data: Any, error: dict[str, Any], operation: str) -> bool:
    """Mark the checks that the error is about as `HIDDEN`. Return False if it is about anything else.

    A fine-grained token cannot be allowed to read check runs, and GitHub then sends all the rest with errors.
    """
    path = error.get("path") or []
    if error.get("type") != "FORBIDDEN" or not ("statusCheckRollup" in path or operation == "Checks"):
        return False
    with suppress(LookupError, TypeError):
        for key in path:
            if data[key] is None or data[key] is HIDDEN:
                data[key] = HIDDEN
                return True
            data = data[key]
    return False


def _parse_response(output: bytes) -> GhResponse | None:
    head, *rest = re.split(rb"\r?\n\r?\n", output, maxsplit=1)
    body = rest[0] if rest else b""
    if not (status := re.match(rb"HTTP/\S+ (\d{3})", head)):
        return None
    fields = (line.partition(":") for line in head.decode(errors="replace").splitlines()[1:])
    return GhResponse(int(status[1]), {name.lower(): value.strip() for name, _, value in fields}, body)


def _message_in(response: GhResponse) -> str:
    with suppress(msgspec.DecodeError, UnicodeError, KeyError):
        return str(msgspec.json.decode(response.body, type=dict)["message"])
    return f"HTTP {response.status}"


def _limit_end(response: GhResponse) -> float:
    after = response.headers.get("retry-after", "")
    reset = response.headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return time.time() + int(after)
    if reset.isdecimal() and response.headers.get("x-ratelimit-remaining") == "0":
        return int(reset)
    return time.time() + LIMIT_SECONDS
