"""The dashboard and its JSON API, as a service of the station's server."""

from typing import TYPE_CHECKING

from gridstation.daemon.live import LiveStation
from gridstation.daemon.server import Service

if TYPE_CHECKING:
    from aiohttp.web import Application


def _build(live: LiveStation) -> "Application":
    from gridstation.web.application import application

    return application(live)


DASHBOARD = Service("dashboard_url", "http://{root}/", _build, keeps_address=True)
