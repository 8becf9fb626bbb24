"""Reads and writes the small files that the station keeps, often among a user's own."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from gridstation.base.errors import GridError
from gridstation.base.installed_code import is_pinned, read_package_file
from gridstation.base.text import decode_file

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.S)


def as_text(data: bytes) -> str:
    """Decode a file in whatever encoding it was saved, and give it plain line ends."""
    return re.sub(r"\r\n?", "\n", decode_file(data))


def read_text(path: Path, most_bytes: int) -> str:
    """Return a plain file's text. Raise GridError if it is missing, too large or unreadable."""
    if is_pinned(path):
        return as_text(read_package_file(path))
    try:
        if not path.is_file():
            raise GridError(f"{path} is not a plain file.", "Move it out of the way.")
        if path.stat().st_size > most_bytes:
            raise GridError(f"{path} is larger than {most_bytes:,} bytes.", "Shorten it.")
        return as_text(path.read_bytes())
    except (OSError, UnicodeError) as error:
        raise GridError(f"{path} cannot be read: {error}.", "Save it as a readable UTF-8 file.") from error


def split_front_matter(text: str) -> tuple[str, str]:
    """Return the front matter without its `---` lines, and the text after it."""
    found = _FRONT_MATTER.match(text)
    return (found[1] or "", text[found.end() :]) if found else ("", text)


def front_matter_value(front_matter: str, key: str) -> str:
    """Return a key's value, or "" if the key is absent.

    No YAML parser is used: people and models write `title: Next: the walrus`, which no parser accepts.
    """
    found = re.search(rf"^{key}[ \t]*:[ \t]*(?:[>|][-+]?)?(?:\n[ \t-]+)?(.*)$", front_matter, re.I | re.M)
    return found[1].strip().strip("\"'") if found else ""


def first_symlink(root: Path, path: Path) -> Path | None:
    """Return the first symbolic link below `root` that a write to `path` would go through, or replace."""
    step = root
    for name in path.relative_to(root).parts:
        step /= name
        if step.is_symlink():
            return step
    return None


def write_whole(path: Path, data: bytes, mode: int | None = None, *, make_folders: bool = True) -> None:
    """Replace a file in one step, so that a reader or a crash finds the old file or the new one, never a part.

    Without `make_folders`, a folder that has been deleted stays deleted, and FileNotFoundError is raised.
    """
    if make_folders:
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        with draft.open("xb") as file:
            file.write(data)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Wait for an exclusive lock on a folder and hold it. It leaves no lock file for git to see."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def stats_under(folder: Path) -> Iterator[os.stat_result]:
    """Yield the status of each file under a folder, and pass over any that goes meanwhile."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                yield Path(parent, name).lstat()


@contextmanager
def lock_if_free(path: Path) -> Iterator[TextIO | None]:
    """Hold an exclusive lock on a file, and yield that file, open to read and append. Yield None if it is taken."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with path.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
            return
        try:
            yield file
        finally:
            # Closing would not do: a child shares the lock between its fork and its exec, or if it is handed the file.
            fcntl.flock(file, fcntl.LOCK_UN)
