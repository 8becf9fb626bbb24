"""Blocking work that the loop runs on other threads, and whose results it handles on its own thread."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")
Key = tuple[str, str]
"""A task's owner, such as a session's id, and its name."""


class Tasks:
    def __init__(self, executor: Executor, wake: Callable[[], None]) -> None:
        self._executor = executor
        self._wake = wake
        self._open: dict[Key, tuple[Future[Any], Callable[[Any], None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def __contains__(self, key: Key) -> bool:
        return key in self._open

    def any_for(self, owner: str) -> bool:
        return any(key[0] == owner for key in self._open)

    def start(self, key: Key, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """Run `work` on a thread, for `collect` to pass its result to `then`.

        Do nothing while a task with that key is open, so that the planner may ask for the same thing again.
        """
        if key not in self._open:
            future = self._executor.submit(work)
            self._open[key] = future, then
            future.add_done_callback(lambda _: self._wake())

    def collect(self) -> None:
        """Pass each finished task's result to its callback. An exception from a task stops the station."""
        for key in [key for key, (future, _) in self._open.items() if future.done()]:
            future, then = self._open.pop(key)
            then(future.result())
