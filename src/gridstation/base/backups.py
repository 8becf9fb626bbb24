"""The backups of one SQLite file: a folder of checked copies, each named by its time and its progress.

Progress is a number that rises with the file's writes. A file with less than its latest backup has lost some.
"""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gridstation.base.crashpoints import effect
from gridstation.base.files import folder_lock

DAYS_KEPT = 5
DAY_SECONDS = 24 * 3600
SMALL_BYTES = 2_000_000
"""A smaller file is quick to copy, so it is copied whenever it has changed."""
LARGE_FILE_SECONDS = 600
_STAMP = "%Y%m%dT%H%M%SZ"
_NAME = re.compile(r"(\d{8}T\d{6}Z)-(\d+)(-format-\d+)?\.db")


class Backup(NamedTuple):
    """One copy, as its file name describes it. Copies sort by progress, then by time."""

    progress: int
    at: float
    path: Path
    before_migration: bool


class Backups(NamedTuple):
    """The folder of one file's backups, and the SQL query that gives that file's progress."""

    folder: Path
    progress_query: str

    @property
    def lost(self) -> "Backups":
        """The backups of an earlier file that was deleted, kept apart so that the new file's never displace them."""
        return self._replace(folder=self.folder.with_name(f"{self.folder.name}~lost"))

    def listed(self) -> list[Backup]:
        """List the backups, the latest first. Progress decides the order, since the clock may have jumped."""
        backups = []
        for path in self.folder.glob("*.db"):
            if name := _NAME.fullmatch(path.name):
                stamp, progress, old_format = name.groups()
                backups.append(Backup(int(progress), datetime.fromisoformat(stamp).timestamp(), path, bool(old_format)))
        return sorted(backups, reverse=True)

    def latest(self) -> Backup | None:
        return next(iter(self.listed()), None)

    def progress_of(self, connection: sqlite3.Connection) -> int:
        return connection.execute(self.progress_query).fetchall()[0][0] or 0

    def take(self, source: sqlite3.Connection, *, before_migration_from: int | None = None) -> None:
        """Add a copy of `source`. Drop the copies that it outdates only once it has proved sound."""
        self.folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.folder.mkdir(exist_ok=True, mode=0o700)
        suffix = f"-format-{before_migration_from}" if before_migration_from else ""
        with folder_lock(self.folder), draft_file(self.folder / "draft") as draft:
            with effect("backup copy"), closing(sqlite3.connect(draft)) as copy:
                copy.execute("PRAGMA synchronous = OFF")  # `put_in_place` flushes it once.
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")  # So that reading it leaves no file beside it.
                check_integrity(copy)
                name = f"{_stamp()}-{self.progress_of(copy)}{suffix}.db"
            with effect("backup keep"):
                put_in_place(draft, self.folder / name)
            with effect("backup prune"):
                for backup in outdated(self.listed()):
                    backup.path.unlink()

    def new_folder_aside(self) -> Path:
        """Make a folder for files that are out of use. Only a person deletes it."""
        folder = self.folder.with_name(f"{self.folder.name}~aside-{_stamp()}-{os.urandom(2).hex()}")
        folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(mode=0o700)
        return folder


def is_due(latest: Backup | None, progress: int, size: int, now: float) -> bool:
    """Return whether a file of this progress and size needs a new backup."""
    if latest is None or abs(now - latest.at) >= DAY_SECONDS:
        return True
    return progress > latest.progress and (size < SMALL_BYTES or abs(now - latest.at) >= LARGE_FILE_SECONDS)


def outdated(backups: list[Backup]) -> list[Backup]:
    """Return the backups to delete. The last of each recent day stays, as does any from before a migration."""
    routine = [backup for backup in backups if not backup.before_migration]
    last_of_day: dict[float, Backup] = {}
    for backup in routine:
        last_of_day.setdefault(backup.at // DAY_SECONDS, backup)
    kept = list(last_of_day.values())[:DAYS_KEPT]
    return [backup for backup in routine if backup not in kept]


def check_integrity(connection: sqlite3.Connection) -> None:
    """Read every page, and raise SQLite's own error for a damaged file if one is wrong."""
    [(verdict,)] = connection.execute("PRAGMA integrity_check(1)").fetchall()
    if verdict != "ok":
        error = sqlite3.DatabaseError(verdict.splitlines()[-1])
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def with_companions(path: Path) -> list[Path]:
    """List an SQLite file and the files that SQLite keeps beside it, whether or not they exist."""
    return [path.with_name(path.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")]


@contextmanager
def draft_file(path: Path) -> Iterator[Path]:
    """Yield a path at which to build an SQLite file. Remove what a crash or a failure leaves there."""

    def remove() -> None:
        for file in with_companions(path):
            file.unlink(missing_ok=True)

    remove()
    try:
        yield path
    finally:
        remove()


def put_in_place(draft: Path, path: Path) -> None:
    """Flush a closed file, then rename it, so that a power cut never leaves a part under the new name."""
    with draft.open("rb") as file:
        os.fsync(file)
    draft.replace(path)


def _stamp() -> str:
    return datetime.fromtimestamp(time.time(), UTC).strftime(_STAMP)
