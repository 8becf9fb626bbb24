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
    """The error that ends a verb which called `end_with_reader`, once nobody reads its output."""


class _TolerantOutput(io.FileIO):
    """A file that drops what it cannot write for one of the `ignored` errors. It raises any other, but only once."""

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
    """Replace the process's own streams with tolerant ones. Leave alone any that a host program has put in.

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
    """Ignore every error of stdout, so that a verb which only logs there goes on when the log's disk is full."""
    _ignore(errno.errorcode)


def end_with_reader() -> None:
    """Raise every error of stdout, so that a verb which prints without end stops when nobody reads it."""
    _ignore(())


def _ignore(errors: Container[int]) -> None:
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if isinstance(raw, _TolerantOutput):
        raw.ignored = errors


def _safe(stream: TextIO | None) -> TextIO:
    if stream is None:
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), errors="backslashreplace")
    stream.flush()
    buffer = io.BufferedWriter(_TolerantOutput(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
