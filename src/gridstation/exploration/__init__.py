"""The exploration host: lets a leonard client, or `grid attach`, look inside a running station."""

from typing import TYPE_CHECKING

from gridstation.daemon.live import LiveStation
from gridstation.daemon.reloading import Reloader
from gridstation.daemon.server import Service

if TYPE_CHECKING:
    from aiohttp.web import Application


def service(reloader: Reloader | None = None) -> Service:
    """Return the host as a service of the station's server. It is read-only, unless it is given a `reloader`."""

    def build(live: LiveStation) -> "Application":
        from aiohttp.web import Application

        from gridstation.exploration import binding
        from gridstation.exploration.host import Host, reload_tool

        extra = [reload_tool(reloader.reload, reloader.restart)] if reloader else []
        app = Application()
        binding.bind(app, Host(live, extra))
        return app

    return Service("vm_service_uri", "ws://{root}/ws", build)
