"""What an idle station sleeps on: a pipe that threads, signals, other processes and changed files ring."""

import math
import os
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

CHECK_SECONDS = 5.0
_RING, _STOP = b".", b"x"


class Doorbell:
    """The listening end of the named pipe."""

    def __init__(self) -> None:
        self.stop_asked = False
        """Another process has called `ask_to_stop`."""
        self._descriptor: int | None = None
        self._path: Path | None = None
        # Reentrant, because a signal handler rings too.
        self._guard = threading.RLock()

    def open(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.unlink(missing_ok=True)
        os.mkfifo(path, 0o600)
        with self._guard:
            earlier = self._descriptor
            self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
            self._path = path
        if earlier is not None:
            os.close(earlier)

    def close(self) -> None:
        with self._guard:
            descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None and self._path:
            self._path.unlink(missing_ok=True)
            os.close(descriptor)

    def ring(self) -> None:
        with self._guard, suppress(BlockingIOError):
            if self._descriptor is not None:
                os.write(self._descriptor, _RING)

    def wait(self, seconds: float | None) -> None:
        """Sleep until the bell rings or `seconds` have passed. None means no time limit."""
        assert self._descriptor is not None and self._path
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        while self._path.exists():
            left = max(deadline - time.monotonic(), 0)
            if poll.poll(min(left, CHECK_SECONDS) * 1000 + 1) or left <= CHECK_SECONDS:
                break
        else:
            # Someone cleared out its folder. Without it, no verb could find the station, even to stop it.
            self.open(self._path)
        with suppress(BlockingIOError):
            self.stop_asked |= _STOP in os.read(self._descriptor, 1 << 16)


def is_listening(path: Path, *, ring: bool) -> bool:
    """Return whether a live process listens at `path`, and wake it if `ring` is set."""
    return _send(path, _RING if ring else b"")


def ask_to_stop(path: Path) -> bool:
    """Ask whoever listens at `path` to stop, and return whether anyone does. It needs no ledger and no disk space."""
    return _send(path, _STOP)


def _send(path: Path, message: bytes) -> bool:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(descriptor, message)
    os.close(descriptor)
    return True


class FileWatcher:
    """A thread that calls `changed` with each watched path that was written. A path need not exist yet."""

    def __init__(self, changed: Callable[[str], None]) -> None:
        self._changed = changed
        self._paths: frozenset[str] = frozenset()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def watch(self, paths: frozenset[str]) -> None:
        """Watch these paths in place of the earlier ones."""
        if paths == self._paths:
            return
        self._stop.set()
        self._paths = paths
        self._stop = threading.Event()
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if paths:
            self._threads.append(threading.Thread(target=self._run, args=(paths, self._stop), daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        self.watch(frozenset())
        for thread in self._threads:
            thread.join()

    def _run(self, paths: frozenset[str], stop: threading.Event) -> None:
        from watchfiles import watch

        folders = {next(folder for folder in Path(path).parents if folder.is_dir()) for path in paths}
        # The first answer stands for whatever changed before the watch was in place.
        missed = paths
        # Without a watch, as when the system has none left to give, the slow poll behind it still notices.
        with suppress(OSError, RuntimeError):
            for changes in watch(
                *folders, watch_filter=None, stop_event=stop, step=100, rust_timeout=500, yield_on_timeout=True
            ):
                for path in missed | (paths & {changed for _, changed in changes}):
                    self._changed(path)
                missed = frozenset()
