"""Reads a job's bounded log as lines, or as an excerpt."""

from collections.abc import Iterator

from gridstation.base.text import program_output
from gridstation.runtime.jobs import Runner

MAX_LINE_BYTES = 4_000_000


class LogReader:
    """A position in one job's log. Each call goes on where the last one ended."""

    def __init__(self, runner: Runner, job_id: str) -> None:
        self._runner = runner
        self._job_id = job_id
        self._offset = 0
        self._unfinished = b""

    def blocks(self, *, final: bool) -> Iterator[bytes]:
        """Yield runs of whole lines. A last line without its newline comes only once the log is `final`."""
        for offset, piece in self._runner.log(self._job_id, self._offset):
            if offset > self._offset:
                yield self._unfinished + _dropped(offset - self._offset)
                self._unfinished = b""
            self._offset = offset + len(piece)
            lines, newline, self._unfinished = (self._unfinished + piece).rpartition(b"\n")
            if newline:
                yield lines + newline
            if len(self._unfinished) > MAX_LINE_BYTES:
                yield self._flush()
        if final and self._unfinished:
            yield self._flush()

    def _flush(self) -> bytes:
        line, self._unfinished = self._unfinished, b""
        return line + b"\n"


def excerpt(runner: Runner, job_id: str, limit: int) -> str:
    """Return `abridged` without the white space at its ends."""
    return abridged(runner, job_id, limit).strip()


def abridged(runner: Runner, job_id: str, limit: int) -> str:
    """Return about `limit` bytes of the log: its start, and more of its end. A line says how much was cut."""
    head = tail = b""
    total = 0
    for offset, piece in runner.log(job_id):
        head = head or piece[: limit // 4]
        tail = (tail + piece)[-limit:]
        total = offset + len(piece)
    if total > limit:
        tail = head + _dropped(total - limit) + tail[len(head) :]
    return program_output(tail)


def _dropped(size: int) -> bytes:
    return f"\n[{size:,} bytes of output left out]\n".encode()
