"""A job, how it ended, and the one interface that runs it."""

from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct


class Mount(Struct, frozen=True):
    """One rule of a sandbox. `source` shows another file or folder in the place of `path`."""

    access: Literal["read", "write", "hide"]
    path: Path
    source: Path | None = None


class Confinement(Struct, frozen=True):
    """A job's sandbox. All is read-only but what `mounts` says, and of two rules for one path the later wins."""

    mounts: tuple[Mount, ...]
    network: bool = True


class JobLimits(Struct, frozen=True):
    """What all of one job's processes together may use. Zero is no limit."""

    memory_mb: int | None = None
    """None is half of the machine's memory."""
    processes: int = 0


LOCAL = "local"
"""The label of this machine's own slots."""


class Need(Struct, frozen=True):
    """A request for a lease on a slot with this label. `details` are for the provider alone."""

    label: str = LOCAL
    details: dict[str, Any] = {}


class Place(Struct, frozen=True):
    """Whose slot a job has, if it has one yet, and what it waits for, if anything."""

    holder: str = ""
    waiting: str = ""
    remedy: str = ""


class Job(Struct, frozen=True, kw_only=True):
    """A command to run on a commit, with named files going in and coming out.

    `workdir` holds `commit` on the station's machine. The command finds its files in `Runner.files(id)`. A runner that
    works elsewhere maps those two paths, and brings the workdir's changes back if `keeps_changes` is set.
    """

    command: tuple[str, ...]
    workdir: Path
    commit: str
    keeps_changes: bool = False
    inputs: dict[str, bytes] = {}
    stdin: str | None = None
    """The name of an input."""
    outputs: tuple[str, ...] = ()
    env: dict[str, str] = {}
    inherit: tuple[str, ...] = ()
    """Patterns for variables to pass on from where the job runs, so that no credential is ever part of a job."""
    timeout: float
    stall: float | None = None
    limits: JobLimits | None = None
    """Without them, the runner applies its own."""
    confinement: Confinement | None = None
    need: Need | None = None
    """Without one, the job starts here and at once."""


JobEnding = Literal["exited", "stopped", "timeout", "stalled", "limit", "lost"]


class Exit(Struct, frozen=True):
    """How a job ended. A signal shows as 128 plus its number.

    `limit` means that it used more than its `JobLimits`.
    `lost` means that it says nothing of the work: the supervisor died, as in a reboot, or it failed on a full disk.
    """

    ending: JobEnding
    code: int | None = None
    seconds: float = 0
    reason: str = ""
    """Why it was stopped at a limit, lost or refused. Whatever it printed, it gave no result."""

    @property
    def succeeded(self) -> bool:
        return self.ending == "exited" and self.code == 0


class Progress(Enum):
    """The state of a job that has no `Exit`."""

    ABSENT = "absent"
    """It never started, and never will unless it is submitted."""
    RUNNING = "running"


class Runner(Protocol):
    """The interface that runs jobs, which outlive the station.

    A job is known by its attempt's id, and an id runs at most once. A new runner finds the jobs of an earlier one.
    A job has ended only when none of its processes is left. The runner calls the `wake` it was made with whenever
    a job that it submitted or found has ended.
    """

    def submit(self, job_id: str, job: Job) -> None: ...

    def find(self, job_id: str) -> Progress | Exit:
        """Return how the job ended, or how far it is. The loop asks on every tick, so this returns at once."""

    def stop(self, job_id: str) -> None:
        """Ask the job to end, without waiting. Safe to repeat."""

    def place(self, job_id: str) -> Place | None:
        """Return where the job is, or None if it has no `need`. It never blocks, and `wake` announces a change."""

    def detach(self) -> None:
        """Stop looking after the jobs. They go on, for whoever next finds them."""

    def files(self, job_id: str) -> Path:
        """Return the folder of the job's inputs and outputs."""

    def output(self, job_id: str, name: str, limit: int) -> bytes | None:
        """Return up to `limit` bytes of a named output file, or None if the job wrote none."""

    def log(self, job_id: str, offset: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yield what the job printed from `offset` on, as pieces with their offsets. A gap is dropped output."""
