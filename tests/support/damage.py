"""Ways in which an SQLite file that nobody has open gets damaged."""

import os
import sqlite3
from contextlib import closing


def _zero_the_middle(path):
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(bytes(size - 8192))


def _replace_by_an_empty_database(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")


DAMAGES = {
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 8192 * 4096),
    "cut by a few bytes": lambda path: os.truncate(path, path.stat().st_size - 10),
    "emptied": lambda path: os.truncate(path, 0),
    "deleted": lambda path: path.unlink(),
    "overwritten": lambda path: path.write_bytes(b"No database. " * 4096),
    "zeroed in the middle": _zero_the_middle,
    "replaced by an empty database": _replace_by_an_empty_database,
}
