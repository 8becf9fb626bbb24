"""Standard output and error that never fail a verb, whatever their encoding and whoever reads them."""

import errno
import io
import os
import select
import sys
from collections.abc import Container
from typing import Any, TextIO

READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EBADF)
"""A closed pipe or socket, a terminal that has hung up, or a descriptor that is closed."""


class ReaderGone(BrokenPipeError):
    """Nobody reads a verb that was to `end_with_reader`."""


class _Outlet(io.FileIO):
    """Drops what cannot be written for one of the `ignored` errors. Any other is raised, and only once."""

    ignored: Container[int] = errno.errorcode

    def write(self, data: Any) -> int:
        try:
            # A parent may have left the descriptor non-blocking.
            while (size := super().write(data)) is None:
                select.select([], [self], [])
        except OSError as error:
            if error.errno not in self.ignored:
                self.ignored = errno.errorcode  # Or Python would meet it again as it exits.
                kind = ReaderGone if error.errno in READER_GONE else OSError
                raise kind(f"The output could not be written: {error.strerror}.") from error
            return len(data)
        return size


def make_safe() -> None:
    """Replaces the process's own streams. Those that a host program has put in their place are left alone.

    A result that does not fit on a disk still fails its verb, since a file that is cut short would be taken for whole.
    """
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(io.FileIO(os.devnull))
    if sys.stdout is sys.__stdout__:
        sys.stdout = _safe(sys.stdout)
        _ignore(READER_GONE)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _safe(sys.stderr)


def outlast_output() -> None:
    """For a verb that works and only logs: it goes on even when its log's disk is full."""
    _ignore(errno.errorcode)


def end_with_reader() -> None:
    """For a verb that only prints, without end: it ends when nobody reads it."""
    _ignore(())


def _ignore(errors: Container[int]) -> None:
    if isinstance(raw := getattr(getattr(sys.stdout, "buffer", None), "raw", None), _Outlet):
        raw.ignored = errors


def _safe(stream: TextIO | None) -> TextIO:
    if stream is None:
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), errors="backslashreplace")
    stream.flush()
    buffer = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
