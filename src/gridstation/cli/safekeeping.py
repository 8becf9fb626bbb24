"""What every verb does for the station's own files."""

import click

from gridstation.cli.output import warn
from gridstation.engine.station import StationParts
from gridstation.ops import safekeeping


def look_after(station: StationParts) -> None:
    """Warns of a deleted ledger now, and backs up what the verb has written once it ends."""
    if loss := station.ledger.database.loss():
        warn(str(loss))
    click.get_current_context().call_on_close(
        lambda: safekeeping.back_up((one for one in safekeeping.databases(station) if one.written), warn)
    )
