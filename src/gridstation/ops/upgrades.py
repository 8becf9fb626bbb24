"""Notices a running station that an upgrade has left behind."""

from gridstation.base.errors import GridError
from gridstation.base.home import Home
from gridstation.engine.lock import running_station


def older_code_warning(home: Home) -> GridError | None:
    """Return a warning if the home's resident station runs other code than is installed."""
    holder = running_station(home)
    if holder is None or holder.role != "station":
        return None
    from gridstation.base.installed_code import is_installed

    if is_installed(holder.code):
        return None
    return GridError(
        f"The station, pid {holder.pid}, runs older code than is installed.",
        "Restart it, and its agents go on: grid down --keep-agents && grid up",
    )
