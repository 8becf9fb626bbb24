"""A versioned SQLite file that several threads and processes share."""

import errno
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from gridstation.base.backups import Backups, check_integrity, draft_file, is_due, put_in_place, with_companions
from gridstation.base.crashpoints import effect
from gridstation.base.disks import disk_shortage
from gridstation.base.errors import GridError
from gridstation.base.files import folder_lock
from gridstation.base.text import local_time

_BUSY_SECONDS = 30
_PAGE_BYTES = 4096
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_MAYBE_NO_ROOM = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)

T = TypeVar("T")
Query = Callable[..., list[Any]]
"""A function that takes an SQL statement and its parameters, and returns the rows."""


class DatabaseError(GridError):
    """The file could not be read or written."""


class DatabaseDamaged(DatabaseError):
    """The file has lost some or all of what it held."""


class Database:
    """An SQLite file that is opened on first use and given the `migrations` that it lacks.

    The number of migrations is the format's version.
    Reading a file that does not exist yet sees empty tables and creates nothing.
    A file that holds less than its `backups` is refused, and so is one that is gone, unless it `may_start_anew`.
    """

    def __init__(
        self,
        path: Path,
        migrations: Sequence[str],
        *,
        label: str,
        synchronous: bool = True,
        backups: Backups | None = None,
        may_start_anew: bool = False,
    ) -> None:
        self.path = path
        self.label = label
        self.backups = backups
        self.written = False
        self._migrations = migrations
        self._synchronous = synchronous
        self._may_start_anew = may_start_anew
        self._inode: int | None = None
        self._local = threading.local()
        # Also as the process exits, so that the log is folded into the file.
        weakref.finalize(self, _close, self._local)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._explaining_errors("read"):
            return self._connection(create=False).execute(sql, parameters).fetchall()

    def values(self, convert: Callable[[Any], T], sql: str, *parameters: object) -> list[T]:
        """Return the one column of each row, converted as it is read so that the raw rows are never all held."""
        with self._explaining_errors("read"):
            return [convert(value) for (value,) in self._connection(create=False).execute(sql, parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a write transaction. One opened inside another joins it."""
        with self._explaining_errors("written"):
            connection = self._connection(create=True)
            if connection.in_transaction:
                yield connection
                return
            with write_transaction(connection):
                yield connection
            self.written = True

    @contextmanager
    def reading(self) -> Iterator[Query | None]:
        """Yield one unchanging, read-only view of the file, or None if nothing is stored yet."""
        with self._explaining_errors("read"):
            connection = self._connect(reading_uri(self.path)) if self._exists() else None
        if connection is None:
            yield None
            return

        def query(sql: str, *parameters: object) -> list[Any]:
            with self._explaining_errors("read"):
                return connection.execute(sql, parameters).fetchall()

        with closing(connection):
            query("PRAGMA query_only = ON")
            query("BEGIN")
            query("PRAGMA user_version")  # The view begins with the first read.
            yield query

    @contextmanager
    def one_view(self) -> Iterator[None]:
        """Have this thread's queries in the block see the file as it is at the first of them."""
        self.query("SAVEPOINT one_view")
        try:
            yield
        finally:
            for connection in vars(self._local).values():
                with suppress(sqlite3.Error):  # An error may have ended it, or the file may have appeared meanwhile.
                    connection.execute("RELEASE one_view")

    @property
    def in_transaction(self) -> bool:
        return any(connection.in_transaction for connection in vars(self._local).values())

    def close(self) -> None:
        """Close the calling thread's connections."""
        _close(self._local)

    def back_up(self) -> None:
        """Take a backup if one is due. A damaged file raises, and the backups stay as they were."""
        with self._explaining_errors("backed up"):
            if not (self.backups and self._exists()):
                return
            with closing(self._connect(reading_uri(self.path))) as source:
                size = source.execute("PRAGMA page_count").fetchone()[0] * _PAGE_BYTES
                if is_due(self.backups.latest(), self.backups.progress_of(source), size, time.time()):
                    self.backups.take(source)

    def verify(self) -> None:
        """Read the whole file, and raise if any of it is damaged."""
        with self._explaining_errors("read"):
            if self._exists():
                with closing(self._connect(reading_uri(self.path))) as connection:
                    check_integrity(connection)

    def deletion_warning(self) -> GridError | None:
        """Return a warning if the file was deleted and may start anew, until a person decides about its backups."""
        if not (self.backups and self._may_start_anew):
            return None
        latest = None if self.path.exists() else self.backups.latest()
        if latest is None:
            latest = self.backups.lost.latest()
        if not (latest and latest.progress):
            return None
        return GridError(
            f"The {self.label} at {self.path} was deleted, so what it held before is not known.",
            f"Put back its backup of {local_time(latest.at)} with: grid restore\n"
            "Or go on without that: grid restore --without-backup",
        )

    def _connection(self, *, create: bool) -> sqlite3.Connection:
        connections: dict[str, sqlite3.Connection] = vars(self._local)
        exists = self._exists()
        if create and not exists:
            self._create()
        kind = "file" if exists or create else "empty"
        if kind not in connections:
            connections[kind] = self._open() if kind == "file" else self._new(":memory:")
        return connections[kind]

    def _exists(self) -> bool:
        """Return whether there is a file to open, and raise for one that is lost.

        It is asked on every use, because an open connection would go on with a file that has been deleted.
        """
        try:
            found = self.path.stat()
        except FileNotFoundError:
            latest = self.backups.latest() if self.backups and not self._may_start_anew else None
            # Another process may have made both the file and its backup just now.
            if self._inode is not None or (latest and not self.path.exists()):
                raise self._damaged("it has been deleted") from None
            return False
        if found.st_size == 0:
            raise self._damaged("it has been emptied")
        if self._inode not in (None, found.st_ino):
            raise DatabaseError(
                f"The {self.label} at {self.path} was replaced while it was in use.",
                "Run the command again. For a running station, that is: grid down && grid up",
            )
        return True

    def _create(self) -> None:
        """Make the file whole or not at all, so that an empty one is always a damaged one."""
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with folder_lock(self.path.parent), draft_file(self.path.with_name(f".{self.path.name}.new")) as draft:
            if self.path.exists():
                return
            with closing(self._new(draft)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            if self.backups and any(backup.progress for backup in self.backups.listed()):
                with effect("backups set apart"):
                    self._set_backups_apart(self.backups)
            # SQLite would take the log of a deleted file for this one's.
            for companion in with_companions(self.path)[1:]:
                companion.unlink(missing_ok=True)
            put_in_place(draft, self.path)

    def _set_backups_apart(self, backups: Backups) -> None:
        if backups.lost.folder.exists():
            backups.lost.folder.rename(backups.new_folder_aside() / "backups")
        backups.folder.rename(backups.lost.folder)

    def _new(self, target: Path | str) -> sqlite3.Connection:
        connection = sqlite3.connect(target, isolation_level=None)
        connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        connection.execute("PRAGMA synchronous = OFF")  # `put_in_place` flushes it once.
        self._migrate(connection)
        return connection

    def _open(self) -> sqlite3.Connection:
        connection = self._connect(f"{self.path.absolute().as_uri()}?mode=rw")
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._synchronous else 'OFF'}")
        version = self._version(connection)
        if version < len(self._migrations):
            if self.backups:
                self.backups.take(connection, before_migration_from=version)
            self._migrate(connection)
        self._inode = self.path.stat().st_ino
        return connection

    def _connect(self, uri: str) -> sqlite3.Connection:
        """Connect to the file, and refuse it if it holds less than it is known to have held."""
        latest = self.backups.latest() if self.backups else None  # First, since another process may be adding one.
        # SQLite reads the missing end of a page as zeros. Beside a log, the page may be there whole.
        if self.path.stat().st_size % _PAGE_BYTES and not _has_log(self.path):
            raise self._damaged("it has been cut short or overwritten")
        connection = sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
        try:
            if self._version(connection) == 0:
                raise self._damaged("it has been emptied")
            if self.backups and latest and self.backups.progress_of(connection) < latest.progress:
                raise self._damaged("it holds less than its latest backup")
        except BaseException:
            connection.close()
            raise
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        with write_transaction(connection):
            for migration in self._migrations[self._version(connection) :]:
                for statement in migration.split(";\n"):
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(self._migrations)}")

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise DatabaseError(
                f"The {self.label} at {self.path} has format {version}, "
                f"and this gridstation reads up to {len(self._migrations)}.",
                "Upgrade gridstation to open it.",
            )
        return version

    def _damaged(self, how: str) -> DatabaseDamaged:
        latest = self.backups.latest() if self.backups else None
        if latest:
            remedy = f"Put back its backup of {local_time(latest.at)} with: grid restore"
        else:
            remedy = "It has no backup. Keep it aside, and start an empty one, with: grid restore --without-backup"
        return DatabaseDamaged(f"The {self.label} at {self.path} could not be read: {how}.", remedy)

    @contextmanager
    def _explaining_errors(self, participle: str) -> Iterator[None]:
        """Turn an error of SQLite or the system into a DatabaseError that says "could not be `participle`"."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE:
                raise self._damaged(f"it is damaged ({error})") from error
            problem = f"The {self.label} at {self.path} could not be {participle}"
            if code == sqlite3.SQLITE_FULL or (code in _MAYBE_NO_ROOM and disk_shortage(self.path.parent)):
                remedy = "Its disk is full. Free some space there, then run the command again."
                raise DatabaseError(f"{problem}: {os.strerror(errno.ENOSPC)}.", remedy) from error
            raise DatabaseError(
                f"{problem}: {error}.",
                "Check the file's permissions and the free space on its disk, then run the command again.",
            ) from error


def _has_log(path: Path) -> bool:
    try:
        return path.with_name(f"{path.name}-wal").stat().st_size > 0
    except FileNotFoundError:
        return False


def _close(local: threading.local) -> None:
    for connection in vars(local).values():
        connection.close()
    vars(local).clear()


def reading_uri(path: Path) -> str:
    """Return the URI that opens a WAL file and leaves it and its folder unchanged. Set `query_only` as well."""
    if path.with_name(f"{path.name}-wal").exists():
        return f"{path.as_uri()}?mode=ro"  # A writable connection would fold the log into the file as it closed.
    if os.access(path.parent, os.W_OK) and os.access(path, os.W_OK):
        return f"{path.as_uri()}?mode=rw"  # A read-only one would leave an empty log behind.
    return f"{path.as_uri()}?immutable=1"  # No log can be made here, and SQLite needs one to read otherwise.


@contextmanager
def write_transaction(connection: Any) -> Iterator[None]:
    """Make the block one transaction that takes the write lock at once. The connection is sqlite3's or apsw's."""
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
