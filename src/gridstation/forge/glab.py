"""Runs glab, GitLab's client."""

import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import msgspec

from gridstation.base.errors import GridError
from gridstation.extension.forge import ForgeAddress
from gridstation.forge.client import ForgeClient, Json, Response
from gridstation.forge.glab_servers import GlabServer, known_server, server_in_environment
from gridstation.runtime.programs import Completed

_QUIET = {
    "GLAB_CHECK_UPDATE": "false",
    "GLAB_SEND_TELEMETRY": "false",
    "GLAB_NO_PROMPT": "true",
    # The last would have glab use the server of the CI job that it runs in.
    **dict.fromkeys(("DEBUG", "GLAB_DEBUG", "GLAB_DEBUG_HTTP", "CLICOLOR_FORCE", "GLAB_ENABLE_CI_AUTOLOGIN")),
}
# glab applies these to whichever server it is pointed at.
_FOR_ONE_SERVER = ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN", "GITLAB_API_HOST", "GITLAB_SUBFOLDER")
_LOGGED_OUT = re.compile(rb"unauthenticated|invalid_grant", re.IGNORECASE)
_STATUS_LINE = re.compile(rb"^HTTP/", re.MULTILINE)


class Glab(ForgeClient):
    program = "glab"
    page_size: ClassVar = {"per_page": 100}

    def __init__(self, address: ForgeAddress) -> None:
        super().__init__(address.server)
        self._address = address

    @property
    def server(self) -> GlabServer:
        """The server as glab knows it now. A person may log in while the station runs."""
        return known_server(self._address) or GlabServer(self._address.server)

    @property
    def login_command(self) -> str:
        name = self.server.name
        host = re.split("[:/]", name)[0]  # --hostname takes no port.
        return f"glab auth login --hostname {host}" + (f" --api-host {name}" if name != host else "")

    @property
    def variables(self) -> Mapping[str, str | None]:
        """Point glab at the server, and keep a token in the environment from a server that it is not meant for."""
        meant = server_in_environment() or known_server(self._address)
        withheld = () if meant and meant.holds(self._address) else _FOR_ONE_SERVER
        return {**_QUIET, "GITLAB_HOST": self.server.name, **dict.fromkeys(withheld)}

    def _exchange(self, method: str, path: str, body: Json | None) -> Completed:
        arguments = ["api", "--include", "--method", method, path]
        if body is not None:
            arguments += ["--header", "Content-Type: application/json", "--input", "-"]
        # In an empty folder, glab reads no repository's remotes.
        with TemporaryDirectory() as folder:
            done = self._run(arguments, stdin=b"" if body is None else msgspec.json.encode(body), cwd=Path(folder))
        # Notices of deprecated variables come on stdout, before the answer.
        if status := _STATUS_LINE.search(done.stdout):
            return done._replace(stdout=done.stdout[status.start() :])
        if _LOGGED_OUT.search(done.stderr):
            raise self.logged_out()
        return done

    def _error_for(self, response: Response, message: str) -> GridError:
        if response.status == 408:  # A query of GitLab's own took too long.
            return self._server_failure(response)
        return super()._error_for(response, message)
