"""Whether the station has room on its disks. A running station and `status` ask in the same way."""

from collections.abc import Iterable
from pathlib import Path

from gridstation.base.disks import disk_shortage
from gridstation.engine.session import Hold
from gridstation.engine.station import StationParts

FULL_DISK = "full_disk"
"""The ledger's setting that says why the station waits, for a cause that measuring a folder does not show."""
ROOM_REMEDY = "Free some space, and a running station goes on by itself. This frees old logs: grid gc"


def folders_of(station: StationParts) -> list[Path]:
    return [station.home.state, station.work_folder]


def first_shortage(folders: Iterable[Path]) -> str | None:
    """Describe the first of the folders' disks that is short of room, if any is."""
    return next(filter(None, map(disk_shortage, folders)), None)


def full_disk_reason(cause: str) -> str:
    return f"A disk is full: {cause.rstrip('.')}."


def disk_hold(station: StationParts, *, up: bool) -> Hold | None:
    """Return a hold if a disk is full. Measure first, because a full disk may have kept the ledger from saying so."""
    cause = first_shortage(folders_of(station)) or (station.ledger.setting(FULL_DISK) if up else None)
    return Hold("limit", full_disk_reason(cause), ROOM_REMEDY, needs_person=True) if cause else None
