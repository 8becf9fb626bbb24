"""The station lock, and the note that says who holds it. The kernel frees a dead holder's lock."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import lock_if_free
from gridstation.base.home import Home
from gridstation.base.installed_code import pin
from gridstation.engine.station import WORK_FOLDER, StationParts
from gridstation.runtime.doorbell import is_listening

HolderKind = Literal["station", "run", "verb"]
"""`run` drives only the beads it was given. A `verb` holds the lock for a moment, and starts nothing."""


class Holder(Struct, frozen=True):
    """The note in which the holder of the lock says who it is and how to reach it."""

    pid: int
    role: HolderKind
    since: float
    doorbell: str
    state_folder: str
    config_digest: str
    addresses: dict[str, str] = {}
    """Where it serves, by name. They hold tokens, so the note stays in the control folder."""
    code: str = ""
    """The fingerprint of the code that it runs. It is empty for a verb, and for a station of release 0.1.0."""


@contextmanager
def try_lock(station: StationParts) -> Iterator[bool]:
    """Take the station lock if it is free, and yield whether it was taken."""
    with lock_if_free(station.home.control / "lock") as lock:
        yield lock is not None


@contextmanager
def announced(station: StationParts, role: HolderKind, addresses: Mapping[str, str]) -> Iterator[None]:
    """Open this process's doorbell, and write the note that says where it is. The caller must hold the lock.

    At the end, the jobs are left to the next holder.
    """
    _refuse_a_copy(station)
    home = station.home
    folder = station.work_folder
    if not folder.is_dir():
        folder = home.default_work_folder().with_name(folder.name)
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if station.ledger.setting(WORK_FOLDER) != str(folder):
        station.ledger.set_setting(WORK_FOLDER, str(folder))
    for stale in folder.glob("doorbell-*"):
        if not is_listening(stale, ring=False):
            stale.unlink(missing_ok=True)
    doorbell = str(folder / f"doorbell-{os.getpid()}")
    code = "" if role == "verb" else pin()
    holder = Holder(
        os.getpid(), role, time.time(), doorbell, str(home.state), station.config_digest, dict(addresses), code
    )
    station.doorbell.open(Path(holder.doorbell))
    try:
        draft = _note(home).with_suffix(".new")
        draft.touch(0o600)
        draft.write_bytes(msgspec.json.encode(holder))
        draft.replace(_note(home))
        yield
    finally:
        station.runner.detach()
        station.doorbell.close()


def find_holder(home: Home, *, wake: bool = False) -> Holder | None:
    """Return the process that holds the lock, if it answers.

    This asks its doorbell and not the lock, because testing a lock means holding it for a moment.
    """
    holder = _last_holder(home)
    if holder and _is_ours(holder, home) and is_listening(Path(holder.doorbell), ring=wake):
        return holder
    return None


def running_station(home: Home) -> Holder | None:
    """Return the holder of the lock if it drives beads, as `grid up` and `grid run` do."""
    holder = find_holder(home)
    return holder if holder and holder.role != "verb" else None


def _refuse_a_copy(station: StationParts) -> None:
    """Refuse a home that was copied in mid-session. It would build beads twice and remove the original's worktrees."""
    holder = _last_holder(station.home)
    if holder is None or _is_ours(holder, station.home):
        return
    if live := station.ledger.live_sessions():
        raise GridError(
            f"This home is a copy, made while {live[0].bead} was under way, and shares the original's worktrees.",
            f"Use the original. If the copy is to replace it, first move away or delete {holder.state_folder}",
        )


def _last_holder(home: Home) -> Holder | None:
    try:
        return msgspec.json.decode(_note(home).read_bytes(), type=Holder)
    except (OSError, msgspec.DecodeError):
        return None


def _is_ours(holder: Holder, home: Home) -> bool:
    """Return whether the note was written for this home, and not copied with it from another.

    A home that has only moved leaves no folder at the old place.
    """
    theirs = Path(holder.state_folder)
    return not theirs.exists() or theirs.samefile(home.state)


def _note(home: Home) -> Path:
    return home.control / "holder.json"
