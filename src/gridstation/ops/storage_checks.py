"""Keeps the ledger and the embedded stores backed up, and checks them and the disks that they are on."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gridstation.base.backups import LARGE_FILE_SECONDS
from gridstation.base.database import Database
from gridstation.base.disks import network_file_system
from gridstation.base.errors import GridError
from gridstation.base.home import SESSION_PREFIX
from gridstation.base.text import local_time
from gridstation.beads.embedded import EmbeddedStore
from gridstation.engine.disk_space import ROOM_REMEDY, first_shortage, folders_of, full_disk_reason
from gridstation.engine.ledger import Ledger
from gridstation.engine.station import StationParts
from gridstation.runtime.local import stop_jobs_in


def embedded_stores(station: StationParts) -> dict[str, EmbeddedStore]:
    return {name: store for name, store in station.stores.items() if isinstance(store, EmbeddedStore)}


def databases(station: StationParts) -> list[Database]:
    return [station.ledger.database, *(store.database for store in embedded_stores(station).values())]


def back_up(files: Iterable[Database], warn: Callable[[str], None]) -> None:
    """Take the backups that are due. One that fails is a warning, and stops nothing."""
    for database in files:
        try:
            database.back_up()
        except GridError as error:
            warn(f"No backup was taken. {error}")


@contextmanager
def backing_up(station: StationParts, warn: Callable[[str], None]) -> Iterator[None]:
    """Take backups as a station starts, every few minutes while it runs, and as it ends."""
    ended = threading.Event()

    def back_up_until_ended() -> None:
        back_up(databases(station), warn)
        while not ended.wait(LARGE_FILE_SECONDS):
            back_up(databases(station), warn)

    thread = threading.Thread(target=back_up_until_ended, name="backups", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    back_up(databases(station), warn)


def forgotten_folders(ledger: Ledger, work_folder: Path) -> list[Path]:
    """Return the folders of sessions that the ledger does not know."""
    return [folder for folder in sorted(work_folder.glob(f"{SESSION_PREFIX}*")) if ledger.session(folder.name) is None]


def stop_forgotten_jobs(station: StationParts) -> None:
    """Stop the jobs of a deleted ledger. Nobody would collect them, and a second builder could start beside one."""
    if station.ledger.database.deletion_warning():
        stop_jobs_in(forgotten_folders(station.ledger, station.work_folder))


def network_warning(station: StationParts) -> GridError | None:
    """Return a warning if the state is on a network file system, where SQLite's write-ahead log is not safe."""
    if not (kind := network_file_system(station.home.state)):
        return None
    return GridError(
        f"{station.home.state} is on a network file system ({kind}), where SQLite can damage the ledger and stores.",
        "Move the home to a local disk. Until then, use it from this machine only.",
    )


def check_backups(station: StationParts) -> str | GridError:
    """Verify the ledger and each embedded store, for `doctor`. Raise for damage, and return a summary or a warning."""
    for database in databases(station):
        database.verify()
    if loss := station.ledger.database.deletion_warning():
        return loss
    backups = (database.backups.latest() for database in databases(station) if database.backups)
    latest = [backup for backup in backups if backup]
    if not latest:
        return "None yet. The first is taken with the first write."
    return f"As of {local_time(min(backup.at for backup in latest))}, in {station.home.backups}."


def check_disks(station: StationParts) -> str | GridError:
    """Check the disks, for `doctor`. Raise if one is full, and return a summary or a warning."""
    if shortage := first_shortage(folders_of(station)):
        raise GridError(full_disk_reason(shortage), ROOM_REMEDY)
    return network_warning(station) or "It is local, and has room."
