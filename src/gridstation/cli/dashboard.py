"""grid dashboard"""

import os
import sys

import click

from gridstation.base.errors import GridError
from gridstation.cli.options import current_home, option_value, report_options
from gridstation.cli.output import report, say
from gridstation.engine.lock import running_station
from gridstation.web import DASHBOARD


@click.command()
@click.option("--no-open", is_flag=True, help="Print its address, and start no browser.")
@report_options
def dashboard(no_open: bool) -> None:
    """Open the running station's dashboard. Whoever has its address can approve beads in your name."""
    holder = running_station(current_home())
    if holder is None:
        raise GridError("The station serves the dashboard, and is not running.", "Start it with: grid up --detach")
    if holder.role == "run":
        raise GridError("grid run serves no dashboard.", "When it ends, start a station with: grid up --detach")
    url = holder.addresses.get(DASHBOARD.name)
    if url is None:
        raise GridError(f"The station, pid {holder.pid}, serves no dashboard.", "Restart it with: grid down && grid up")
    report({DASHBOARD.name: url}, lambda _: say(url))
    if not (no_open or option_value("json")):
        browse(url)


def browse(url: str) -> None:
    """Open the address, but only for a person at a desktop. Over ssh a text browser would take the terminal."""
    desktop = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if desktop and sys.stdout.isatty():
        import webbrowser

        webbrowser.open(url)
