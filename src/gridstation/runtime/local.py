"""Runs jobs on this machine, each under its own wrapper and in its own folder.

An attempt's folder holds `lock`, `identity`, `exit` and `log.*`, which are the wrapper's, and `files/`, which is the
job's. The lock and those two files say all there is to know, so a restarted station needs nothing else.
"""

import fcntl
import fnmatch
import os
import signal
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.runtime import sandbox
from gridstation.runtime.jobs import Exit, Job, JobLimits, Place, Progress

TOKEN_VARIABLE = "GRID_JOB_TOKEN"
SETTINGS_VARIABLE = "GRID_WRAPPER_SETTINGS"
NO_LIMITS = JobLimits(0, 0)
STOP_SECONDS = 15
_WRAPPER = Path(__file__).with_name("wrapper.py")
# Imported, because Python would compile a script anew for every job.
_START_WRAPPER = "import sys; sys.path.append(sys.argv[1]); import wrapper; wrapper.main(*sys.argv[2:])"
T = TypeVar("T")


class ProcessIdentity(Struct, frozen=True):
    pid: int
    token: str


class LocalRunner:
    """The `Runner` for this machine. A thread waits for each running job."""

    def __init__(self, root: Callable[[], Path], wake: Callable[[], None], limits: JobLimits = NO_LIMITS) -> None:
        self._root = root
        self._limits = limits
        self._wake = wake
        self._awaited: set[str] = set()

    def submit(self, job_id: str, job: Job) -> None:
        folder, files = self._folder(job_id), self.files(job_id)
        files.mkdir(parents=True, exist_ok=True, mode=0o700)
        with ExitStack() as opened:
            # Taken here and handed to the wrapper, so there is no moment at which a starting job looks absent.
            lock = opened.enter_context((folder / "lock").open("ab"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            if (folder / "identity").exists():
                return
            for name, content in job.inputs.items():
                (files / name).write_bytes(content)
            token = os.urandom(16).hex()
            env = inherited_variables(job.inherit)
            command = sandbox.confined(job, files) if job.confinement else job.command
            start = sys.executable, "-I", "-S", "-c", _START_WRAPPER, _WRAPPER.parent
            time_limits = str(job.timeout), str(job.stall or 0)
            settings = _wrapper_settings(job.limits or self._limits)
            with effect(f"spawn {job_id.rpartition('-')[2]}"):
                wrapper = subprocess.Popen(
                    [*start, folder, token, *time_limits, *command],
                    cwd=job.workdir,
                    env=env | job.env | {"PWD": str(job.workdir), TOKEN_VARIABLE: token, SETTINGS_VARIABLE: settings},
                    stdin=opened.enter_context((files / job.stdin).open("rb")) if job.stdin else subprocess.DEVNULL,
                    stdout=lock,
                    stderr=opened.enter_context((folder / "wrapper.err").open("ab")),
                    start_new_session=True,
                )
        self._await(job_id, wrapper)

    def find(self, job_id: str) -> Progress | Exit:
        if job_id in self._awaited:
            return Progress.RUNNING
        folder = self._folder(job_id)
        if not is_locked(folder / "lock"):
            if ended := _read(folder / "exit", Exit):
                return ended
            if not (folder / "identity").exists():
                return Progress.ABSENT
        self._await(job_id, None)
        return Progress.RUNNING

    def stop(self, job_id: str) -> None:
        _ask_to_stop(self._folder(job_id))

    def place(self, job_id: str) -> Place | None:
        return None

    def detach(self) -> None:
        """Do nothing, since a job's wrapper is all that looks after it."""

    def files(self, job_id: str) -> Path:
        return self._folder(job_id) / "files"

    def output(self, job_id: str, name: str, limit: int) -> bytes | None:
        try:
            # A job could leave a link to a secret here, or a pipe that never ends.
            descriptor = os.open(self.files(job_id) / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            return os.read(descriptor, limit) if stat.S_ISREG(os.fstat(descriptor).st_mode) else None
        finally:
            os.close(descriptor)

    def log(self, job_id: str, offset: int = 0) -> Iterator[tuple[int, bytes]]:
        segments = sorted((int(path.suffix[1:]), path) for path in self._folder(job_id).glob("log.*"))
        for start, path in segments:
            with suppress(FileNotFoundError), path.open("rb") as segment:
                position = start + segment.seek(max(offset - start, 0))
                while piece := segment.read(1 << 20):
                    yield position, piece
                    position += len(piece)

    def _folder(self, job_id: str) -> Path:
        return self._root() / job_id

    def _await(self, job_id: str, wrapper: subprocess.Popen[bytes] | None) -> None:
        self._awaited.add(job_id)
        threading.Thread(target=self._wait_for_end, args=(job_id, wrapper), daemon=True).start()

    def _wait_for_end(self, job_id: str, wrapper: subprocess.Popen[bytes] | None) -> None:
        """Wait for the wrapper to end. If it left no exit file, kill what remains and record the job as lost."""
        folder = self._folder(job_id)
        try:
            with (folder / "lock").open("ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH)
            if _read(folder / "exit", Exit) is None:
                if identity := _read(folder / "identity", ProcessIdentity):
                    _kill_by_token(identity.token)
                self._record_loss(folder)
        finally:
            if wrapper:
                wrapper.wait()
            self._awaited.discard(job_id)
            self._wake()

    def _record_loss(self, folder: Path) -> None:
        # On a full disk this fails too, and `find` would start over at once: wait for room instead.
        while True:
            try:
                (folder / "exit").write_bytes(msgspec.json.encode(Exit("lost")))
                return
            except FileNotFoundError:
                return
            except OSError:
                threading.Event().wait(1)


def stop_jobs_in(folders: Iterable[Path]) -> None:
    """Stop the jobs whose folders lie in these, whoever started them, and wait up to `STOP_SECONDS` for them."""
    locks = [lock for folder in folders for lock in folder.glob("*/lock") if is_locked(lock)]
    for lock in locks:
        _ask_to_stop(lock.parent)
    deadline = time.monotonic() + STOP_SECONDS
    while any(map(is_locked, locks)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _ask_to_stop(folder: Path) -> None:
    # The wrapper looks for this file once it has written its identity, so one of the two ways reaches it.
    with effect("job stop"), suppress(OSError):
        (folder / "stop").touch()
    identity = _read(folder / "identity", ProcessIdentity)
    if identity and is_locked(folder / "lock"):
        with suppress(ProcessLookupError):
            os.kill(identity.pid, signal.SIGTERM)


def _wrapper_settings(limits: JobLimits) -> str:
    half_of_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2_000_000
    megabytes = half_of_memory if limits.memory_mb is None else limits.memory_mb
    return f"{megabytes} {limits.processes} {_psutil_folder()}"


@cache
def _psutil_folder() -> Path:
    """Return the folder that psutil is imported from, for the wrapper, which starts without site-packages."""
    spec = find_spec("psutil")
    assert spec and spec.origin
    return Path(spec.origin).parents[1]


def inherited_variables(patterns: tuple[str, ...]) -> dict[str, str]:
    """Return this process's variables that match a pattern. One that starts with `!` keeps its matches out."""
    return {name: os.environ[name] for name in _matching_names(tuple(os.environ), patterns)}


@lru_cache(maxsize=16)
def _matching_names(names: tuple[str, ...], patterns: tuple[str, ...]) -> set[str]:
    wanted = {name for pattern in patterns for name in fnmatch.filter(names, pattern)}
    barred = {name for pattern in patterns if pattern[0] == "!" for name in fnmatch.filter(wanted, pattern[1:])}
    return wanted - barred


def is_locked(path: Path) -> bool:
    """Return whether some process holds an exclusive lock on the file."""
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _kill_by_token(token: str) -> None:
    """Kill what a dead wrapper left behind. psutil checks each pid's start time, so a reused one is safe."""
    import psutil

    for _ in range(100):
        survivors = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(TOKEN_VARIABLE) == token and process.pid != os.getpid()
        ]
        if not survivors:
            return
        for process in survivors:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(survivors, timeout=0.1)
