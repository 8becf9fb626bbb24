"""Follows all of a repository's pull requests at the price of one."""

import threading
import time
from collections.abc import Callable, Iterable

from gridstation.base.errors import GridError
from gridstation.extension.forge import Forge, ForgeUnavailable, PullRequest, Remark

PATIENCE_SECONDS = 600
"""How long the last answer stands in for a forge that is down, before every bead says so."""
STRANGER_SECONDS = 3600
TURN_SECONDS = 3600
"""How long one pull request's checks may keep those that are behind from being updated."""


def next_to_update(pulls: Iterable[PullRequest], now: float) -> PullRequest | None:
    """The oldest that waits for nothing but the latest base. None while another is on its way to a merge.

    Each merge puts all the others behind again, so to update them together would run their checks for nothing.
    """
    merging = [
        pull
        for pull in pulls
        if pull.auto_merge and not (pull.queued or pull.failed_checks or pull.conflicts or pull.awaits_review)
    ]
    if any(not pull.behind and now - (pull.checking_since or float("-inf")) < TURN_SECONDS for pull in merging):
        return None
    return min((pull for pull in merging if pull.behind), key=lambda pull: pull.number, default=None)


class PullRequestPoller:
    """It remembers only what can be asked again. `followed` gives the ids of the pull requests of live sessions."""

    def __init__(
        self, forge: Forge, every: float, followed: Callable[[], Iterable[str]], clock: Callable[[], float] = time.time
    ) -> None:
        self.forge = forge
        self._every = every
        self._followed = followed
        self._clock = clock
        self._lock = threading.Lock()
        self._period: float | None = None
        self._pulls: dict[str, PullRequest | None] = {}
        self._answered_at = float("-inf")
        self._trouble: GridError | None = None
        self._remarks: dict[str, tuple[str, list[Remark]]] = {}
        self._strangers: dict[str, float] = {}

    def latest(self, pull_id: str) -> PullRequest | None:
        """As of this period, or None if it is gone. Whoever asks first asks for all."""
        with self._lock:
            now = self._clock()
            if self._period != now // self._every or not (pull_id in self._pulls or self._trouble):
                self._period = now // self._every
                self._poll(sorted({pull_id, *self._followed()}))
            if trouble := self._trouble:
                passing = isinstance(trouble, ForgeUnavailable) and not trouble.needs_person
                if not (passing and pull_id in self._pulls and now - self._answered_at < PATIENCE_SECONDS):
                    raise trouble.with_traceback(None)
            return self._pulls[pull_id]

    def learn(self, pull: PullRequest) -> None:
        """Takes a newer answer than the last poll. Remarks are read anew, as resolving one may leave no trace."""
        with self._lock:
            self._pulls[pull.id] = pull
            self._remarks.pop(pull.id, None)
            self._answered_at, self._trouble = self._clock(), None

    def is_next_to_update(self, pull: PullRequest) -> bool:
        with self._lock:
            others = [one for one in self._pulls.values() if one and one.base == pull.base and one.id != pull.id]
            return next_to_update([pull, *others], self._clock()) is pull

    def remarks(self, pull: PullRequest) -> list[Remark]:
        with self._lock:
            if self._remarks.get(pull.id, ("", []))[0] != pull.activity:
                self._remarks[pull.id] = pull.activity, self.forge.remarks(pull)
            return self._remarks.get(pull.id, ("", []))[1]

    def may_write(self, author: str) -> bool:
        """A yes is never remembered, for access can be taken away."""
        with self._lock:
            if self._clock() < self._strangers.get(author, 0):
                return False
            if not (allowed := self.forge.may_write(author)):
                self._strangers[author] = self._clock() + STRANGER_SECONDS
            return allowed

    def _poll(self, ids: list[str]) -> None:
        try:
            self._pulls = dict.fromkeys(ids) | {pull.id: pull for pull in self.forge.poll(ids)}
        except GridError as error:
            self._trouble = error
            return
        self._answered_at, self._trouble = self._clock(), None
        self._remarks = {pull_id: kept for pull_id, kept in self._remarks.items() if pull_id in self._pulls}
