"""Supervises one job, with or without a station.

    GRID_WRAPPER_SETTINGS="MEGABYTES PROCESSES PSUTIL_FOLDER" \\
        python -I -S wrapper.py FOLDER TOKEN TIMEOUT STALL COMMAND...

It inherits the attempt's lock, so the lock is held exactly while the job lives. It writes `identity` before it
launches anything, and `exit` once no descendant is left. It keeps the first and the last of the output.

One of these runs beside every job, so it imports next to nothing. A station that was started before an upgrade runs
the new file, as a script or by calling `main`. So the arguments never change, and the variable may be missing.
"""

import errno
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Iterator

    import psutil
else:
    import _signal as signal  # The same calls without enum, whose import takes as long as Python's start.

SEGMENT_BYTES = 4_000_000
GRACE_SECONDS = 3
MEASURE_SECONDS = 0.25
LONGEST_MEASURE_SECONDS = 2
MEASURE_SHARE = 0.02
"""Of one core. A job that takes longer to measure is measured less often."""
NICENESS, CROWD_NICENESS, CROWD = 5, 19, 100
"""A job yields the processor to its supervisor and the station, and one with a crowd of processes far more so."""
TAIL_BYTES = 2000
EXIT_BYTES = 1000
FULL_DISK_BYTES = 1_000_000
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
PR_SET_CHILD_SUBREAPER = 36
OOM_SCORE = "/proc/self/oom_score_adj"


class Log:
    """The job's output, in segments named by their offset. The first and the latest two are kept."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.written = 0
        self.starts: list[int] = []
        self.file = -1
        self.unwritten = bytearray()
        self.tail = b""
        self.met_full_disk = False

    def write(self, data: bytes) -> None:
        self.tail = (self.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.unwritten += data
        try:
            self.flush()
        except OSError as error:
            # The end of an agent's output is its answer, so that much is kept until there is room.
            self.met_full_disk |= error.errno in NO_ROOM
            self.advance(max(len(self.unwritten) - SEGMENT_BYTES, 0))

    def flush(self) -> None:
        while self.unwritten:
            if not self.starts or self.written - self.starts[-1] >= SEGMENT_BYTES:
                self.next_segment()
            self.advance(os.pwrite(self.file, self.unwritten, self.written - self.starts[-1]))

    def advance(self, size: int) -> None:
        del self.unwritten[:size]
        self.written += size

    def next_segment(self) -> None:
        file = os.open(f"{self.folder}/log.{self.written}", os.O_WRONLY | os.O_CREAT, 0o600)
        if self.starts:
            os.close(self.file)
        self.file = file
        self.starts.append(self.written)
        if len(self.starts) > 3:
            os.unlink(f"{self.folder}/log.{self.starts.pop(1)}")


class LinuxProcesses:
    """A job's processes, found as this one's descendants, since Linux hands it their orphans.

    psutil would double the wrapper's memory, and would read every process on the machine each time.
    """

    def pids(self) -> "Iterator[int]":
        parents = [os.getpid()]
        while parents:
            tasks = f"/proc/{parents.pop()}/task"
            try:
                threads = os.listdir(tasks)
            except OSError:
                continue
            for thread in threads:
                children = [int(pid) for pid in read(f"{tasks}/{thread}/children").split()]
                parents += children
                yield from children

    def use_more_than(self, pids: list[int], most_bytes: int) -> bool:
        """Return whether they use more memory than that. A page that several share counts once."""
        resident = {pid: kilobytes(f"/proc/{pid}/status", b"VmRSS:", b"VmSwap:") for pid in pids}
        if sum(resident.values()) * 1024 <= most_bytes:
            return False
        # Exact, and far slower to read. A process that hides it counts in full.
        shares = (
            kilobytes(f"/proc/{pid}/smaps_rollup", b"Pss:", b"SwapPss:")
            or kilobytes(f"/proc/{pid}/status", b"VmRSS:", b"VmSwap:")
            for pid in pids
        )
        return sum(shares) * 1024 > most_bytes


class PsutilProcesses:
    """A job's processes on a system where orphans go elsewhere, such as macOS.

    A process is the job's if it has the job's token in its environment, or its parent or group leader is the job's.
    It then stays so. psutil tells a process from a later one with the same pid.
    """

    def __init__(self, token: str, group: int) -> None:
        self.token = token
        self.groups = {group}
        self.seen: set[psutil.Process] = set()
        self.members: set[psutil.Process] = set()

    def pids(self) -> "Iterator[int]":
        import psutil

        table = {}
        for pid in set(psutil.pids()) - {os.getpid()}:
            try:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    table[process] = process.ppid(), os.getpgid(pid)
            except (psutil.Error, OSError):
                pass
        self.members = (self.members & table.keys()) | set(filter(self.has_token, table.keys() - self.seen))
        self.seen = set(table)
        self.groups &= {group for _, group in table.values()}
        while True:
            parents = {os.getpid(), *(process.pid for process in self.members)}
            self.groups |= {process.pid for process in self.members if table[process][1] == process.pid}
            related = {
                process for process, (parent, group) in table.items() if parent in parents or group in self.groups
            }
            if related <= self.members:
                return (process.pid for process in self.members)
            self.members |= related

    def has_token(self, process: "psutil.Process") -> bool:
        import psutil

        try:
            return process.environ().get("GRID_JOB_TOKEN") == self.token
        except (psutil.Error, OSError):
            return False

    def use_more_than(self, pids: list[int], most_bytes: int) -> bool:
        """Return whether the sum of their resident memory is more than that."""
        import psutil

        total = 0
        for pid in pids:
            try:
                total += psutil.Process(pid).memory_info().rss
            except psutil.Error:
                pass
        return total > most_bytes


class Supervisor:
    """One job's command, from its launch until none of its processes is left."""

    def __init__(self, folder: str, token: str, megabytes: int, most_processes: int) -> None:
        self.folder = folder
        self.token = token
        self.megabytes = megabytes
        self.most_processes = most_processes
        self.log = Log(folder)
        self.processes: LinuxProcesses | PsutilProcesses = LinuxProcesses()
        self.child = 0
        self.code: int | None = None
        self.reason = ""
        self.elapsed = 0.0
        self.active_at = 0.0
        self.measure_every = MEASURE_SECONDS
        self.stop_asked = False
        self.signals, signal_writer = os.pipe()
        os.set_blocking(signal_writer, False)
        signal.set_wakeup_fd(signal_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "stop_asked", True))
        self.sources = [self.signals]

    def launch(self, command: list[str]) -> None:
        adopts = adopt_orphans()
        output, writer = os.pipe()
        # The job inherits the score, so if Linux runs out of memory between two measurements it ends a job first.
        own_score = read(OOM_SCORE)
        set_oom_score(b"1000")
        try:
            self.child = os.posix_spawnp(
                command[0],
                command,
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)],
                setpgroup=0,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except OSError as error:
            self.log.write(f"{command[0]}: {error.strerror}\n".encode(errors="replace"))
            self.code = 127 if isinstance(error, FileNotFoundError) else 126
        set_oom_score(own_score)
        os.close(writer)
        self.sources.append(output)
        if self.child:
            self.lower_priority(NICENESS)
            if not adopts:
                self.processes = PsutilProcesses(self.token, self.child)

    def lower_priority(self, by: int) -> None:
        try:
            os.setpriority(os.PRIO_PGRP, self.child, os.getpriority(os.PRIO_PROCESS, 0) + by)
        except OSError:
            pass

    def wait(self, seconds: float) -> bool:
        """Wait for output or a signal, and log the output. Return whether there was either."""
        before = time.monotonic()
        ready = select.select(self.sources, [], [], max(seconds, 0))[0]
        # Time in which this process was frozen, as when the machine slept, does not count against the job.
        self.elapsed += min(time.monotonic() - before, max(seconds, 0) + 0.25)
        for source in ready:
            data = os.read(source, 1 << 16)
            if not data:
                self.sources.remove(source)
            elif source != self.signals:
                self.log.write(data)
                self.active_at = self.elapsed
        return bool(ready)

    def reap(self) -> bool:
        """Collect the children that have ended. Return whether any is left."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return True
                if pid == self.child:
                    code = os.waitstatus_to_exitcode(status)
                    self.code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False

    def watch(self, timeout: float, stall: float) -> str:
        """Wait until the job exits or must be ended, and return its ending.

        It has stalled if for `stall` seconds it has printed nothing and changed no file.
        """
        scan_every = stall / 4 or timeout
        last_fingerprint = None
        scanned_at = 0.0
        measured_at = time.monotonic()
        while True:
            self.reap()
            if self.code is not None:
                return "exited"
            if self.stop_asked:
                return "stopped"
            if self.elapsed >= timeout:
                return "timeout"
            if time.monotonic() - measured_at >= self.measure_every:
                if self.measure():
                    return "limit"
                measured_at = time.monotonic()
            if stall and self.elapsed - max(self.active_at, scanned_at) >= scan_every:
                latest = fingerprint(".")
                scanned_at = self.elapsed
                if latest != last_fingerprint:
                    last_fingerprint = latest
                    self.active_at = self.elapsed
                elif self.elapsed - self.active_at >= stall:
                    return "stalled"
            self.wait(min(measured_at + self.measure_every - time.monotonic(), scan_every / 4, timeout - self.elapsed))

    def measure(self) -> bool:
        """Return whether the job is over a limit, and if so set the `reason`."""
        began = time.process_time()
        pids = []
        for pid in self.processes.pids():
            pids.append(pid)
            if len(pids) == CROWD:
                self.lower_priority(CROWD_NICENESS)
            if 0 < self.most_processes < len(pids):
                self.reason = over_limit(f"It had more than {self.most_processes:,} processes", "processes")
                return True
        if self.megabytes and self.processes.use_more_than(pids, self.megabytes * 1_000_000):
            self.reason = over_limit(f"It used more than {self.megabytes:,} MB of memory", "memory_mb")
            return True
        pause = (time.process_time() - began) / MEASURE_SHARE
        self.measure_every = min(max(pause, MEASURE_SECONDS), LONGEST_MEASURE_SECONDS)
        return False

    def freeze(self) -> None:
        """Stop every process of the job where it is, so that none can take the place of one that is killed."""
        if self.code is None:
            send(-self.child, signal.SIGSTOP)  # The whole group at once, which no fork escapes.
        frozen: set[int] = set()
        for _ in range(100):
            before = len(frozen)
            for pid in self.processes.pids():
                send(pid, signal.SIGSTOP)
                frozen.add(pid)
            if len(frozen) == before:
                return

    def end_descendants(self, grace: float) -> None:
        """Send SIGTERM to what is left of the job, and SIGKILL after `grace` seconds. Then log its last output."""
        deadline = time.monotonic() + grace
        asked: set[int] = set()
        looked_at = 0.0
        while self.reap() or any(self.processes.pids()):
            now = time.monotonic()
            if now - looked_at > 0.1:
                looked_at = now
                if now < deadline:
                    for pid in set(self.processes.pids()) - asked:
                        asked.add(pid)
                        send(pid, signal.SIGTERM)
                else:
                    self.freeze()
                    for pid in set(self.processes.pids()):
                        send(pid, signal.SIGKILL)
                if now > deadline + 2 * GRACE_SECONDS:
                    break  # Another user's process, or one stuck in the kernel.
            self.wait(0.05)
        for _ in range(64):
            if not self.wait(0):
                break

    def failed_on_full_disk(self) -> bool:
        """Return whether a full disk may have caused the job's failure, even if it has room again."""
        last_output = self.log.tail.decode(errors="replace").lower()
        if self.log.met_full_disk or any(os.strerror(code).lower() in last_output for code in NO_ROOM):
            return True
        try:
            disk = os.statvfs(".")
        except OSError:
            return False
        return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < FULL_DISK_BYTES


def over_limit(what: str, key: str) -> str:
    return f"{what}. If it needs that much, raise limits.{key} in the grid.toml of the machine that ran it."


def send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        pass


def read(path: str) -> bytes:
    """Read a file under /proc. That of a process that has ended is empty."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def kilobytes(path: str, *labels: bytes) -> int:
    return sum(int(line.split()[1]) for line in read(path).splitlines() if line.startswith(labels))


def set_oom_score(score: bytes) -> None:
    try:
        with open(OOM_SCORE, "r+b", buffering=0) as file:
            file.write(score)
    except OSError:
        pass


def fingerprint(folder: str) -> int:
    """Return a number that changes when any file under the folder does."""
    total, folders = 0, [folder]
    while folders:
        try:
            for entry in os.scandir(folders.pop()):
                total += hash((entry.path, entry.stat(follow_symlinks=False).st_mtime_ns))
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
        except OSError:
            pass
    return total


def adopt_orphans() -> bool:
    """Have the job's orphans handed to this process. Return whether `LinuxProcesses` can then find them all."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes
    except ImportError:
        return False
    adopts: bool = ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    return adopts and os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def write_draft(path: str, text: str) -> None:
    """Write `path`.new without truncating it, so that disk space which it took earlier is used again."""
    with open(os.open(path + ".new", os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
        file.write(text)


def write_atomically(path: str, text: str) -> None:
    write_draft(path, text)
    os.replace(path + ".new", path)


def when_there_is_room(write: "Callable[[], None]") -> None:
    """Retry `write` for as long as the disk is full. Give up silently on any other OSError."""
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in NO_ROOM:
                return None
            time.sleep(MEASURE_SECONDS)


def main(folder: str, token: str, timeout: str, stall: str, *command: str) -> None:
    megabytes, most_processes, psutil_folder = os.environ.pop("GRID_WRAPPER_SETTINGS", "0 0 ").split(" ", 2)
    if psutil_folder:
        sys.path.append(psutil_folder)
    else:
        __import__("site").main()
    # The lock arrives as standard output. The job gets a pipe there instead, and so never holds it.
    supervisor = Supervisor(folder, token, int(megabytes), int(most_processes))
    write_atomically(f"{folder}/identity", f'{{"pid": {os.getpid()}, "token": "{token}"}}\n')
    write_draft(f"{folder}/exit", " " * EXIT_BYTES)
    if os.path.exists(f"{folder}/stop"):
        ending = "stopped"
    else:
        supervisor.launch(list(command))
        ending = supervisor.watch(float(timeout), float(stall))
        supervisor.end_descendants(0 if ending == "limit" else GRACE_SECONDS)
    if ending == "limit":
        supervisor.log.write(f"\n[Stopped. {supervisor.reason}]\n".encode())
    elif ending == "exited" and supervisor.code == 0:
        when_there_is_room(supervisor.log.flush)
    elif ending == "exited" and supervisor.failed_on_full_disk():
        ending = "lost"
        supervisor.reason = "It failed on a full disk, which says nothing of the work."
    code = "null" if supervisor.code is None else supervisor.code
    text = f'{{"ending": "{ending}", "code": {code}, "seconds": {supervisor.elapsed}, "reason": "{supervisor.reason}"}}'
    when_there_is_room(lambda: write_atomically(f"{folder}/exit", text.ljust(EXIT_BYTES)))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
