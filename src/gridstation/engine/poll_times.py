"""When each waiting step last looked. It is not durable: a new loop looks at once."""

from collections.abc import Iterable

from gridstation.engine.outcomes import PollSchedule
from gridstation.engine.session import Session


class PollTimes:
    def __init__(self, always_watched: frozenset[str]) -> None:
        self._always_watched = always_watched
        self._poll_times: dict[tuple[str, str], PollSchedule] = {}
        self._looked_in: dict[tuple[str, str], float] = {}
        self._changed: list[str] = []

    @property
    def paths(self) -> frozenset[str]:
        return self._always_watched.union(*(poll.paths for poll in self._poll_times.values()))

    def path_changed(self, path: str) -> None:
        """Safe to call from any thread."""
        self._changed.append(path)

    def follow(self, sessions: Iterable[Session]) -> None:
        changed = {self._changed.pop() for _ in range(len(self._changed))}
        self._poll_times = {
            (session.id, path): step.poll
            for session in sessions
            for path, step in session.state.steps.items()
            if step.poll
        }
        self._looked_in = {
            key: period
            for key, period in self._looked_in.items()
            if key in self._poll_times and changed.isdisjoint(self._poll_times[key].paths)
        }

    def take_turn(self, key: tuple[str, str], now: float) -> bool:
        """Whether the step should look now. Periods are shared, so that steps that ask one server ask it together."""
        period = now // self._poll_times[key].every
        due, self._looked_in[key] = self._looked_in.get(key) != period, period
        return due

    def next_turn(self, key: tuple[str, str], now: float) -> float:
        every = self._poll_times[key].every
        return (now // every + 1) * every
