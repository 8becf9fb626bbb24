"""Which servers glab has been told of. No command lists them without calling each, so this reads glab's settings."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gridstation.extension.forge import ForgeAddress

_HOSTS = re.compile(r"^hosts:.*\n((?:[ \t#].*\n|\n)*)", re.MULTILINE)
_HOST = re.compile(r"""^([ \t]+)["']?([\w.:/-]+?)["']?:[ \t]*\n((?:\1[ \t].*\n|[ \t]*(?:#.*)?\n)*)""", re.MULTILINE)
_SETTING = re.compile(r"""^[ \t]+(api_host|ssh_host|subfolder):[ \t]*["']?([\w.:/-]+)""", re.MULTILINE)


class GlabServer(Struct, frozen=True):
    name: str
    """What glab calls it: a host, perhaps with a port and a folder."""
    api_host: str = ""
    ssh_host: str = ""
    subfolder: str = ""

    @property
    def folder(self) -> str:
        """The folder that it is served from. An HTTP remote has that before the group."""
        return (self.subfolder or self.api_host.partition("/")[2] or self.name.partition("/")[2]).strip("/")

    def holds(self, address: ForgeAddress) -> bool:
        hosts = [name.partition("/")[0].lower() for name in (self.name, self.api_host, self.ssh_host)]
        # An SSH remote does not tell the port of the web pages.
        return address.server in hosts or address.server in (host.partition(":")[0] for host in hosts)


GITLAB_COM = GlabServer("gitlab.com", ssh_host="altssh.gitlab.com")


def known_server(address: ForgeAddress) -> GlabServer | None:
    """Return the server that holds the repository, if glab's settings or variables name it."""
    servers = filter(None, [*_in_settings(), server_in_environment(), GITLAB_COM])
    fitting = [server for server in servers if server.holds(address)]
    return max(fitting, key=lambda server: server.name == address.server, default=None)


def server_in_environment() -> GlabServer | None:
    url = next(filter(None, map(os.environ.get, ("GITLAB_HOST", "GITLAB_URI", "GL_HOST"))), "")
    settings = {name: os.environ.get(f"GITLAB_{name.upper()}", "") for name in ("api_host", "ssh_host", "subfolder")}
    return GlabServer(url.rpartition("://")[2].rstrip("/"), **settings) if url else None


def _in_settings() -> Iterator[GlabServer]:
    hosts = _HOSTS.search(_settings_text() + "\n")
    for _, name, settings in _HOST.findall(hosts[1] if hosts else ""):
        yield GlabServer(name, **dict(_SETTING.findall(settings)))


def _settings_text() -> str:
    usual = [Path.home() / ".config", os.environ.get("XDG_CONFIG_HOME"), Path.home() / "Library/Application Support"]
    chosen = os.environ.get("GLAB_CONFIG_DIR")
    for folder in [Path(chosen)] if chosen else [Path(parent, "glab-cli") for parent in usual if parent]:
        with suppress(OSError):
            return (folder / "config.yml").read_text(encoding="utf-8", errors="replace")
    return ""
