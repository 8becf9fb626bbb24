"""When each waiting step was last polled. It is not durable: a new loop polls at once."""

from collections.abc import Iterable

from gridstation.engine.outcomes import PollSchedule
from gridstation.engine.session import Session


class PollTimes:
    def __init__(self, always_watched: frozenset[str]) -> None:
        self._always_watched = always_watched
        self._schedules: dict[tuple[str, str], PollSchedule] = {}
        self._last_period: dict[tuple[str, str], tuple[float, object]] = {}
        self._changed: list[str] = []

    @property
    def paths(self) -> frozenset[str]:
        return self._always_watched.union(*(poll.paths for poll in self._schedules.values()))

    def path_changed(self, path: str) -> None:
        """Note that a watched path has changed. Any thread may call this."""
        self._changed.append(path)

    def follow(self, sessions: Iterable[Session]) -> None:
        """Take the schedules from the sessions' waiting steps, and make those due whose paths have changed."""
        changed = {self._changed.pop() for _ in range(len(self._changed))}
        self._schedules = {
            (session.id, path): step.poll
            for session in sessions
            for path, step in session.state.steps.items()
            if step.poll
        }
        self._last_period = {
            key: period
            for key, period in self._last_period.items()
            if key in self._schedules and changed.isdisjoint(self._schedules[key].paths)
        }

    def take_turn(self, key: tuple[str, str], now: float, beneath: object = None) -> bool:
        """Return whether to poll the step now: once in each period, and whenever `beneath` differs.

        Periods are shared, so steps that ask one server ask it together.
        """
        period = now // self._schedules[key].every, beneath
        due = self._last_period.get(key) != period
        self._last_period[key] = period
        return due

    def next_turn(self, key: tuple[str, str], now: float) -> float:
        every = self._schedules[key].every
        return (now // every + 1) * every
