"""Leases on slots, for jobs of any kind: acquire, dispatch, release, with a heartbeat and an expiry.

A lease is known by its job's id and kept in the job's folder, so a restarted station takes it up where it was, and any
verb can say where a job is.
"""

import fcntl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.engine.outcomes import Usage
from gridstation.runtime.jobs import Exit, Job, JobLimits, Place, Progress
from gridstation.runtime.local import NO_LIMITS, LocalRunner

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2


class Lease(Struct, frozen=True, omit_defaults=True):
    label: str
    holder: str = ""
    """Whose slot it is, once one has been granted."""
    waiting: str = ""
    remedy: str = ""
    used: Usage | None = None
    """What a paid job has used, where its holder keeps the count."""
    notes: dict[str, str] = {}
    """What the provider must remember."""
    ended: Exit | None = None
    released: bool = False

    @property
    def place(self) -> Place:
        return Place(self.holder, self.waiting, self.remedy)


def lease_in(job_folder: Path) -> Lease | None:
    try:
        return msgspec.json.decode((job_folder / "lease").read_bytes(), type=Lease)
    except (OSError, msgspec.DecodeError):
        return None


class OpenLease:
    """A lease together with its job's folder, owned by the one thread that may change it."""

    def __init__(self, job_id: str, folder: Path, lease: Lease, moved: Callable[[], None]) -> None:
        self.id = job_id
        self.folder = folder
        self.lease = lease
        self._moved = moved
        self._beat: tuple[object, float] | None = None

    @cached_property
    def job(self) -> Job:
        return msgspec.json.decode((self.folder / "job").read_bytes(), type=Job, dec_hook=lambda kind, raw: kind(raw))

    @property
    def stop_asked(self) -> bool:
        return (self.folder / "stop").exists()

    def note(self, **changes: Any) -> None:
        """Change those fields of the lease and store it. Wake the loop if the job's place has changed."""
        if (lease := replace(self.lease, **changes)) != self.lease:
            with effect("lease note"):
                write_whole(self.folder / "lease", msgspec.json.encode(lease), make_folders=False)
            moved = lease.place != self.lease.place
            self.lease = lease
            if moved:
                self._moved()

    def remember(self, **notes: str) -> None:
        self.note(notes=self.lease.notes | notes)

    def has_expired(self, beat: object, expiry: float) -> bool:
        """Return whether the holder's heartbeat, `beat`, has not changed for `expiry` seconds.

        Only this machine's clock is used, so machines need not agree on the time.
        """
        if self._beat is None or self._beat[0] != beat:
            self._beat = beat, time.monotonic()
        return time.monotonic() - self._beat[1] > expiry

    def restart_expiry(self) -> None:
        """Restart the expiry timer. Time in which no heartbeat could arrive does not count against the holder."""
        self._beat = None


class Provider(Protocol):
    """A source of slots, which also runs jobs in them.

    Each method is called again and again, in this process or a later one, until the lease shows its part done. So each
    looks before it acts, and may block for a while. A GridError says what it waits for, and ends nothing.
    """

    def acquire(self, open_lease: OpenLease) -> None:
        """Try to get a slot. This is done once it has noted a `holder`, or that the job has `ended` without one."""

    def dispatch(self, open_lease: OpenLease) -> None:
        """Run the job. This is done once it has noted how the job `ended`: by itself, by a stop or by expiry."""

    def release(self, open_lease: OpenLease) -> None:
        """Free the slot. This is done when it returns."""


class LeasingRunner(LocalRunner):
    """A runner that leases a slot for each job with a `need`. The log and outputs end up where a local job's do."""

    def __init__(
        self,
        root: Callable[[], Path],
        wake: Callable[[], None],
        provider: Callable[[str], Provider],
        limits: JobLimits = NO_LIMITS,
    ) -> None:
        super().__init__(root, wake, limits)
        self._provider = provider
        self._held: dict[str, OpenLease | None] = {}
        """None while another runner has yet to let go of it."""
        self._leaving = threading.Event()

    def submit(self, job_id: str, job: Job) -> None:
        if job.need is None:
            super().submit(job_id, job)
            return
        folder = self._folder(job_id)
        if lease_in(folder) is None:
            self.files(job_id).mkdir(parents=True, exist_ok=True, mode=0o700)
            for name, content in job.inputs.items():
                (self.files(job_id) / name).write_bytes(content)
            (folder / "job").touch(0o600)
            limited = replace(job, limits=job.limits or self._limits)
            (folder / "job").write_bytes(msgspec.json.encode(limited, enc_hook=str))
            with effect("lease ask"):
                write_whole(folder / "lease", msgspec.json.encode(Lease(job.need.label)), make_folders=False)
            self.find(job_id)

    def find(self, job_id: str) -> Progress | Exit:
        if job_id in self._awaited or job_id in self._held:
            return Progress.RUNNING
        if (lease := lease_in(self._folder(job_id))) is None:
            return super().find(job_id)
        if lease.released and lease.ended:
            return lease.ended
        self._held[job_id] = None
        threading.Thread(target=self._hold, args=(job_id, self._leaving), daemon=True).start()
        return Progress.RUNNING

    def place(self, job_id: str) -> Place | None:
        if job_id in self._awaited:
            return None
        open_lease = self._held.get(job_id)
        lease = open_lease.lease if open_lease else lease_in(self._folder(job_id))
        return lease.place if lease else None

    def detach(self) -> None:
        """Let go of every lease, so that after a reload one that waits is tried with the new settings."""
        self._leaving.set()
        self._leaving = threading.Event()

    def _hold(self, job_id: str, leaving: threading.Event) -> None:
        folder = self._folder(job_id)
        try:
            with (folder / "lease.lock").open("ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if lease := lease_in(folder):
                    open_lease = self._held[job_id] = OpenLease(job_id, folder, lease, self._wake)
                    self._advance_until_released(open_lease, leaving)
        finally:
            self._held.pop(job_id, None)
            self._wake()

    def _advance_until_released(self, open_lease: OpenLease, leaving: threading.Event) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not (open_lease.lease.released or leaving.is_set()) and open_lease.folder.exists():
            try:
                _advance(self._provider(open_lease.lease.label), open_lease)
                pause = FIRST_PAUSE_SECONDS
            except Exception as error:
                failure = error if isinstance(error, GridError) else GridError(f"Its lease is stuck on {error!r}.")
                with suppress(OSError):
                    open_lease.note(waiting=failure.problem, remedy=failure.remedy)
                open_lease.restart_expiry()
                leaving.wait(pause)
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)


def _advance(provider: Provider, open_lease: OpenLease) -> None:
    if open_lease.lease.ended:
        provider.release(open_lease)
        open_lease.note(released=True, waiting="", remedy="")
        (open_lease.folder / "job").unlink(missing_ok=True)
    elif open_lease.lease.holder:
        provider.dispatch(open_lease)
    else:
        provider.acquire(open_lease)
