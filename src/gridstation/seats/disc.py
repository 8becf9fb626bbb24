"""A seat's disc: one Markdown note for each fact, an index of them, and at most one handoff."""

import os
import re
import time
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import (
    as_text,
    first_symlink,
    folder_lock,
    front_matter_value,
    read_text,
    split_front_matter,
    write_whole,
)
from gridstation.base.text import counted, duration, listed, one_line

SEATS_FOLDER = ".grid/seats"
INDEX = "MEMORY.md"
# A handoff travels in one environment variable, and Linux allows one 128 KiB.
MAX_HANDOFF_BYTES = 32_000
MAX_INDEX_BYTES = 1_000_000
_HEAD_BYTES = 8192
_NAME = re.compile(r"\w[\w.-]{0,59}")
_INDEX_LINE = re.compile(r"\s*(?:[-*+]|\d+\.)\s+\[.*?\]\(<?(?:\./)?(.*?)>?\)")
_DAY = 24 * 3600


class Handoff(Struct, frozen=True):
    """A note that one occupant of a seat leaves for the next."""

    seat: str
    path: str
    """The note's file, relative to the home."""
    written_at: float

    @property
    def file(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def age_line(self) -> str:
        age = time.time() - self.written_at
        how_long = counted(int(age // _DAY), "day") if age >= 2 * _DAY else duration(round(age))
        return f"A handoff has been waiting for {how_long}: {self.path}"


class Disc:
    """The folder of one seat's notes. The folder need not exist yet."""

    def __init__(self, home: Path, seat: str) -> None:
        if not _NAME.fullmatch(seat):
            raise GridError(
                f'"{one_line(seat, 80)}" cannot name a seat.',
                "Use up to 60 letters, digits, dots, hyphens and underscores, such as: governor",
            )
        self.home = home
        self.seat = seat
        self.path = f"{SEATS_FOLDER}/{seat}"
        self.folder = home / self.path
        self._refuse_link(self.folder)

    def handoffs(self) -> list[Handoff]:
        """Return the waiting handoffs, the newest first. There are several only if someone wrote one by hand."""
        notes = [note for note in self.folder.glob("*.[mM][dD]") if note.name != INDEX and _is_handoff_file(note)]
        found = [Handoff(self.seat, f"{self.path}/{note.name}", note.stat().st_mtime) for note in notes]
        return sorted(found, key=lambda handoff: (-handoff.written_at, handoff.path))

    def handoff(self) -> Handoff | None:
        """Return the waiting handoff, if there is one. Refuse if there are several."""
        found = self.handoffs()
        if len(found) > 1:
            raise GridError(
                f"{self.path} holds {len(found)} handoffs: {listed([handoff.file for handoff in found])}.",
                "Merge them into one, or take `kind: handoff` out of all but one.",
            )
        return found[0] if found else None

    def read(self, handoff: Handoff) -> str:
        self._refuse_link(self.home / handoff.path)
        return read_text(self.home / handoff.path, MAX_HANDOFF_BYTES)

    def write_handoff(self, file: str, note: bytes) -> Handoff:
        if not (_NAME.fullmatch(file) and file.endswith(".md")) or file.casefold() == INDEX.casefold():
            raise GridError(
                f'"{one_line(file, 80)}" cannot name a handoff.',
                f"Give a plain file name for a note in {self.path}, such as: handoff.md",
            )
        return self._add(file, _handoff_text(note))

    def put_back(self, handoff: Handoff, note: str) -> None:
        """Put a consumed handoff back on the disc, with its old modification time."""
        self._add(handoff.file, note)
        os.utime(self.home / handoff.path, (handoff.written_at, handoff.written_at))

    def remove(self, handoff: Handoff) -> None:
        """Delete a handoff and its line in the index. The caller must hold the folder's lock.

        The note goes last, so that a rerun after a crash still finds it.
        """
        if (self.folder / INDEX).exists():
            self._write_index(self.index_without(handoff.file))
        (self.home / handoff.path).unlink()

    def index_without(self, file: str) -> list[str]:
        """Return the lines of the index that do not link to `file`, each with its own line ending."""
        index = self.folder / INDEX
        self._refuse_link(index)
        if not index.exists():
            return []
        lines = re.findall(r".*\n|.+", read_text(index, MAX_INDEX_BYTES))
        if b"\r\n" in index.read_bytes():
            lines = [line.replace("\n", "\r\n") for line in lines]
        return [line for line in lines if not _links_to(line, file)]

    def _add(self, file: str, text: str) -> Handoff:
        path = self.folder / file
        self.folder.mkdir(parents=True, exist_ok=True)
        with folder_lock(self.folder):
            if waiting := self.handoffs():
                raise GridError(
                    f"{self.seat} has a handoff already, and a handoff is written once. {waiting[0].age_line}",
                    f"Read it, archive it with: grid succession {self.seat}\nThen write yours.",
                )
            if os.path.lexists(path):
                raise GridError(f"{self.path}/{file} exists already.", "Give the handoff another file name.")
            lines = self.index_without(file)
            ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
            gap = ending if lines and not lines[-1].endswith("\n") else ""
            write_whole(path, text.encode())
            self._write_index([*lines, f"{gap}- [{_title(text)}]({file.replace(' ', '%20')}){ending}"])
            return Handoff(self.seat, f"{self.path}/{file}", path.stat().st_mtime)

    def _write_index(self, lines: list[str]) -> None:
        write_whole(self.folder / INDEX, "".join(lines).encode())

    def _refuse_link(self, path: Path) -> None:
        if link := first_symlink(self.home, path):
            raise GridError(
                f"{link.relative_to(self.home)} is a symbolic link, so git would not keep what it points to.",
                "Put the real file or folder in its place.",
            )


def seats_in(home: Path) -> list[str]:
    """Return the names of the seats that have a disc."""
    return sorted(path.name for path in (home / SEATS_FOLDER).glob("*") if path.is_dir() and _NAME.fullmatch(path.name))


def body_of(note: str) -> str:
    return split_front_matter(note)[1].strip()


def _links_to(index_line: str, file: str) -> bool:
    link = _INDEX_LINE.match(index_line)
    return link is not None and unquote(link[1]) == file


def _is_handoff(note: str) -> bool:
    kind = front_matter_value(split_front_matter(note)[0], "kind")
    return re.match(r"handoff[\"']?\s*(#|$)", kind, re.I) is not None


def _is_handoff_file(note: Path) -> bool:
    try:
        if not note.is_file():
            return False
        with note.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except FileNotFoundError:
        return False
    try:
        return _is_handoff(as_text(head))
    except UnicodeError:
        # The head is cut in the middle of a character, or damaged further on.
        return _is_handoff(as_text(head.decode("ascii", "ignore").replace("\0", "").encode()))


def _handoff_text(note: bytes) -> str:
    """Decode a new note, and refuse it if it cannot serve as a handoff."""
    # A note that is too large may have been cut inside a character, so it is not decoded.
    text = as_text(note) if len(note) <= MAX_HANDOFF_BYTES else None
    if text is None or len(text.encode()) > MAX_HANDOFF_BYTES:
        raise GridError(
            f"The handoff is larger than {MAX_HANDOFF_BYTES:,} bytes.",
            "Keep lasting facts in notes of their own, and only the next steps in the handoff.",
        )
    if "\0" in text:
        raise GridError("The handoff holds a NUL byte.", "Give it as plain text.")
    if not body_of(text):
        raise GridError("The handoff is empty.", "Give the whole note on standard input.")
    if not _is_handoff(text.encode()[:_HEAD_BYTES].decode(errors="ignore")):
        raise GridError(
            "The note's front matter does not say that it is a handoff.",
            "Start it with these three lines:\n---\nkind: handoff\n---",
        )
    return text


def _title(note: str) -> str:
    front_matter, body = split_front_matter(note)
    heading = re.search(r"^#+[ \t]+(\S.*)", body, re.M)
    title = front_matter_value(front_matter, "title") or (heading[1] if heading else "Handoff")
    return one_line(re.sub(r"[][]", "", title), 100)
