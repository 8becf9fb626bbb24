"""Follows the record that an agent program keeps of a conversation, which tells of usage sooner than its output."""

import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from gridstation.agents.harness import Call, messages
from gridstation.runtime.logs import MAX_LINE_BYTES


class Journal:
    """A file of JSON lines with timestamps. Where there is none, as for a job on another machine, it is empty."""

    def __init__(self, call: Call, folder: Path, pattern: str) -> None:
        self._folder = folder
        self._pattern = pattern
        self._since = call.at if call.resume else 0
        self._path: Path | None = None
        self._offset = 0

    def new_records(self, conversation: str) -> Iterator[dict[str, Any]]:
        """Yield the records of this call that have been written since the last time."""
        if conversation and not self._path:
            with suppress(OSError, ValueError):
                self._path = max(self._folder.glob(self._pattern.format(glob.escape(conversation))), default=None)
        for line in self._lines():
            yield from (record for record in messages(line) if _timestamp(record) >= self._since)

    def _lines(self) -> Iterator[bytes]:
        if self._path is None:
            return
        # The agent can write here, and a pipe in the file's place must not hang the station.
        with (
            suppress(OSError),
            os.fdopen(os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file,
        ):
            file.seek(self._offset)
            while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n") or len(line) == MAX_LINE_BYTES:
                self._offset += len(line)
                yield line


def user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _timestamp(record: dict[str, Any]) -> float:
    try:
        return datetime.fromisoformat(record["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return 0
