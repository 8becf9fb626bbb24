"""Runs gh, GitHub's client."""

import re
from contextlib import nullcontext, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.base.errors import GridError
from gridstation.forge.client import ForgeClient, Json, Response
from gridstation.runtime.programs import Completed

_LOGGED_OUT = 4
_LIMITED = re.compile(r"rate.limit|submitted too quickly", re.IGNORECASE)
_SERVER_FAILED = re.compile(r"something went wrong|timed ?out", re.IGNORECASE)
_QUIET = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_TELEMETRY": "false",
    **dict.fromkeys(("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")),
}
HIDDEN: Json = {}
"""Stands in an answer for a part that the login may not read. Compare it with `is`."""


class Gh(ForgeClient):
    program = "gh"
    variables = _QUIET

    @property
    def login_command(self) -> str:
        return f"gh auth login --hostname {self.host}"

    def graphql(self, document: str, *, missing_ok: bool = False, **variables: object) -> Any:
        """Send a GraphQL document, and return its data.

        With `missing_ok`, what was not found is null. Checks that the login may not read are `HIDDEN`.
        """
        kind, name = re.findall(r"\w+", document)[:2]
        with effect(f"gh {name}") if kind == "mutation" else nullcontext():
            response = self._request("POST", "graphql", {"query": document, "variables": variables})
        answer = self._decoded(response, Json)
        errors = answer.get("errors") or []
        if missing_ok:
            errors = [error for error in errors if error.get("type") != "NOT_FOUND"]
        errors = [error for error in errors if not _hide_checks(answer.get("data"), error, name)]
        if errors or not answer.get("data"):
            message = "; ".join(str(error.get("message")) for error in errors) or "it sent no data"
            is_missing = any(error.get("type") == "NOT_FOUND" for error in errors)
            raise self._error_for(replace(response, status=404) if is_missing else response, message)
        return answer["data"]

    def _exchange(self, method: str, path: str, body: Json | None) -> Completed:
        command = ["api", "--hostname", self.host, "--include", "--method", method]
        if body is not None:
            done = self._run([*command, path, "--input", "-"], stdin=msgspec.json.encode(body))
        elif path.endswith("/logs"):
            done = self._run([*command, "--allow-escape-sequences", path])
            if b"unknown flag" in done.stderr:
                done = self._run([*command, path])  # An older gh prints any text without being asked.
        else:
            done = self._run([*command, path])
        if done.code == _LOGGED_OUT:
            raise self.logged_out()
        return done

    def _error_for(self, response: Response, message: str) -> GridError:
        """GitHub tells of some limits and failures only in words, even with status 200."""
        if _LIMITED.search(message):
            return super()._error_for(replace(response, status=429), message)
        if _SERVER_FAILED.search(message):
            return self._server_failure(response)
        return super()._error_for(response, message)


def _hide_checks(data: Any, error: Json, operation: str) -> bool:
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
