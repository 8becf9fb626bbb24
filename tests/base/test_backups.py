"""The backups of one SQLite file, and how its damage is told."""

import os
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.damage import DAMAGES

from gridstation.base import disks
from gridstation.base.backups import DAY_SECONDS, DAYS_KEPT, LARGE_FILE_SECONDS, SMALL_BYTES, Backup, Backups, is_due
from gridstation.base.database import Database, DatabaseDamaged, DatabaseError

FIRST = "CREATE TABLE notes (number INTEGER PRIMARY KEY, text TEXT)"


@pytest.fixture
def notes(tmp_path):
    made = []

    def open_anew(*later_migrations, **options):
        for database in made:
            database.close()
        kept = Backups(tmp_path / "backups/notes", "SELECT max(number) FROM notes")
        migrations = [FIRST, *later_migrations]
        made.append(Database(tmp_path / "notes.db", migrations, label="notebook", backups=kept, **options))
        return made[-1]

    return open_anew


def write(database, count=1):
    with database.transaction() as connection:
        connection.executemany("INSERT INTO notes (text) VALUES (?)", [("x" * 1000,)] * count)


def progress(database):
    return [backup.progress for backup in database.backups.listed()]


def test_a_backup_holds_what_is_still_in_the_log_and_one_is_kept_for_each_of_the_last_days(notes, monkeypatch):
    database, start = notes(), time.time() // DAY_SECONDS * DAY_SECONDS
    for step in range(2 * (DAYS_KEPT + 2)):
        monkeypatch.setattr(time, "time", lambda step=step: start + step * DAY_SECONDS / 2)
        write(database)
        database.back_up()
    assert progress(database) == [14, 12, 10, 8, 6]
    with closing(sqlite3.connect(database.backups.latest().path)) as copy:
        assert copy.execute("SELECT count(*) FROM notes").fetchall() == [(14,)]
    assert len(list(database.backups.folder.iterdir())) == DAYS_KEPT


def test_a_clock_that_jumps_back_does_not_make_the_latest_backup_look_old(notes, monkeypatch):
    database, now = notes(), time.time()
    for days in range(DAYS_KEPT + 2):
        monkeypatch.setattr(time, "time", lambda days=days: now - days * DAY_SECONDS)
        write(database)
        database.back_up()
    assert progress(database) == [7, 6, 5, 4, 3]


@pytest.mark.parametrize(
    ("written", "size", "age", "due"),
    [
        (0, 1, 60, False),
        (0, 1, DAY_SECONDS, True),
        (1, 1, 0, True),
        (1, SMALL_BYTES, 60, False),
        (1, SMALL_BYTES, LARGE_FILE_SECONDS, True),
    ],
)
def test_a_backup_is_due_daily_and_sooner_after_a_write(written, size, age, due):
    assert is_due(Backup(5, 0, None, False), 5 + written, size, age) == due


def test_a_migration_comes_after_a_backup_that_is_never_dropped(notes):
    write(notes())
    newer = notes("ALTER TABLE notes ADD COLUMN author TEXT")
    write(newer)
    newer.back_up()
    [_, before] = newer.backups.listed()
    with closing(sqlite3.connect(before.path)) as copy:
        assert (before.before_migration, copy.execute("PRAGMA user_version").fetchone()) == (True, (1,))


def test_a_migration_waits_for_as_long_as_no_backup_can_be_taken(notes, tmp_path):
    write(notes())
    (tmp_path / "backups").touch()
    with pytest.raises(DatabaseError):
        write(notes("ALTER TABLE notes ADD COLUMN author TEXT"))
    assert notes().value("PRAGMA user_version") == 1


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_never_read_as_empty_and_displaces_no_backup(notes, monkeypatch, damage):
    write(database := notes(), 30)
    database.back_up()
    database.close()
    DAMAGES[damage](database.path)
    before = database.backups.listed()
    monkeypatch.setattr(time, "time", lambda: before[0].at + DAY_SECONDS)
    for use in (lambda one: one.query("SELECT * FROM notes"), Database.verify, Database.back_up):
        with pytest.raises(DatabaseDamaged, match=r"notes\.db.*\nPut back its backup of .* with: grid restore$"):
            use(notes())
    assert database.backups.listed() == before and len(list(database.backups.folder.iterdir())) == 1


def test_a_file_whose_log_was_deleted_is_known_to_have_lost_writes(notes, tmp_path):
    write(database := notes())
    database.close()
    shutil.copy(database.path, tmp_path / "without-its-log")
    write(database)
    database.back_up()
    database.close()
    (tmp_path / "without-its-log").replace(database.path)
    with pytest.raises(DatabaseDamaged, match="holds less than its latest backup"):
        notes().verify()


@pytest.mark.parametrize("damage", ["deleted", "emptied"])
def test_an_open_connection_does_not_go_on_with_a_file_that_is_gone(notes, damage):
    write(database := notes(may_start_anew=True))
    DAMAGES[damage](database.path)
    with pytest.raises(DatabaseDamaged, match=damage):
        write(database)


def test_a_file_that_may_start_anew_warns_until_someone_decides_and_keeps_the_old_backups_apart(notes, tmp_path):
    write(database := notes(may_start_anew=True), 3)
    database.back_up()
    shutil.copy(tmp_path / "notes.db-wal", tmp_path / "log")
    database = notes(may_start_anew=True)
    database.path.unlink()
    (tmp_path / "log").replace(tmp_path / "notes.db-wal")
    assert (database.query("SELECT * FROM notes"), "grid restore" in str(database.deletion_warning())) == ([], True)
    write(database)
    database.back_up()
    assert (progress(database), database.backups.lost.latest().progress) == ([1], 3)
    assert "was deleted" in str(database.deletion_warning())


def test_first_writes_that_race_make_one_file_and_none_sees_it_half_made(tmp_path):
    def first_write(_):
        kept = Backups(tmp_path / "backups/notes", "SELECT max(number) FROM notes")
        with closing(Database(tmp_path / "notes.db", [FIRST], label="notebook", backups=kept)) as database:
            write(database)
            database.back_up()
        return kept.latest().progress

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(first_write, range(8))) == 8


@pytest.mark.parametrize(("folder", "kind"), [("home/app", "nfs4"), ("home/local/app", None), ("homely", None)])
def test_a_network_file_system_is_that_of_the_nearest_mount(tmp_path, monkeypatch, folder, kind):
    mounts = {"/": "ext4", tmp_path / "home": "nfs4", tmp_path / "home/local": "xfs"}
    listed = [SimpleNamespace(mountpoint=os.fspath(path), fstype=its) for path, its in mounts.items()]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listed)
    assert disks.network_file_system(tmp_path / folder) == kind
