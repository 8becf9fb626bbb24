"""The warnings that every verb gives, and the backups that it takes, besides its own work."""

import click

from gridstation.base.installed_code import is_installed
from gridstation.cli.output import warn
from gridstation.engine.lock import running_station
from gridstation.engine.station import StationParts
from gridstation.ops import storage_checks
from gridstation.ops.operations import is_inside_a_job


def warn_and_back_up(station: StationParts) -> None:
    """Warn of a deleted ledger. Once the verb ends, back up what it has written, and warn of a station on old code."""
    if loss := station.ledger.database.deletion_warning():
        warn(str(loss))
    click.get_current_context().call_on_close(lambda: _finish(station))


def _finish(station: StationParts) -> None:
    storage_checks.back_up((database for database in storage_checks.databases(station) if database.written), warn)
    if is_inside_a_job():
        return  # An agent must not be told to restart the station that runs it.
    holder = running_station(station.home)
    if holder and holder.role == "station" and not is_installed(holder.code):
        warn(
            f"The station, pid {holder.pid}, runs older code than is installed.\n"
            "Restart it, and its agents go on: grid down --keep-agents && grid up"
        )
