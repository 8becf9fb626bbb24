"""Polls all of a repository's live pull requests together, so that more of them cost no more requests."""

import threading
import time
from collections.abc import Callable, Iterable

from gridstation.base.errors import GridError
from gridstation.extension.forge import Forge, ForgeUnavailable, PullRequest, Remark

STALE_ANSWER_SECONDS = 600
"""How long the last answer stands in for a forge that is down, before every bead says so."""
NO_ACCESS_SECONDS = 3600
"""How long it is remembered that an author has no write access."""
TURN_SECONDS = 3600
"""How long one pull request's checks may keep those that are behind from being updated."""


def next_to_update(pulls: Iterable[PullRequest], now: float) -> PullRequest | None:
    """Return the oldest pull request that needs only the latest base, or None while another is about to merge.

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
    """A cache of the forge's answers, renewed `every` so many seconds. Nothing is lost if it is dropped.

    `live_ids` gives the ids of the pull requests of live sessions.
    """

    def __init__(
        self, forge: Forge, every: float, live_ids: Callable[[], Iterable[str]], clock: Callable[[], float] = time.time
    ) -> None:
        self.forge = forge
        self._every = every
        self._live_ids = live_ids
        self._clock = clock
        self._lock = threading.Lock()
        self._period: float | None = None
        self._pulls: dict[str, PullRequest | None] = {}
        self._answered_at = float("-inf")
        self._error: GridError | None = None
        self._remarks: dict[str, tuple[str, list[Remark]]] = {}
        self._no_access_until: dict[str, float] = {}

    def latest(self, pull_id: str) -> PullRequest | None:
        """Return the pull request, or None if it is gone. The first call in each period polls for all of them."""
        with self._lock:
            now = self._clock()
            if self._period != now // self._every or not (pull_id in self._pulls or self._error):
                self._period = now // self._every
                self._poll(sorted({pull_id, *self._live_ids()}))
            if error := self._error:
                is_temporary = isinstance(error, ForgeUnavailable) and not error.needs_person
                if not (is_temporary and pull_id in self._pulls and now - self._answered_at < STALE_ANSWER_SECONDS):
                    raise error.with_traceback(None)
            return self._pulls[pull_id]

    def learn(self, pull: PullRequest) -> None:
        """Store a newer answer than the last poll's. Drop its remarks, since resolving one may leave no trace."""
        with self._lock:
            self._pulls[pull.id] = pull
            self._remarks.pop(pull.id, None)
            self._answered_at, self._error = self._clock(), None

    def is_next_to_update(self, pull: PullRequest) -> bool:
        with self._lock:
            others = [
                other for other in self._pulls.values() if other and other.base == pull.base and other.id != pull.id
            ]
            return next_to_update([pull, *others], self._clock()) is pull

    def remarks(self, pull: PullRequest) -> list[Remark]:
        """Return the pull request's remarks. They are fetched again only after new activity."""
        with self._lock:
            if self._remarks.get(pull.id, ("", []))[0] != pull.activity:
                self._remarks[pull.id] = pull.activity, self.forge.remarks(pull)
            return self._remarks.get(pull.id, ("", []))[1]

    def may_write(self, author: str) -> bool:
        """Return whether the author has write access. Only a no is cached, since access can be taken away."""
        with self._lock:
            if self._clock() < self._no_access_until.get(author, 0):
                return False
            if not (allowed := self.forge.may_write(author)):
                self._no_access_until[author] = self._clock() + NO_ACCESS_SECONDS
            return allowed

    def _poll(self, ids: list[str]) -> None:
        try:
            self._pulls = dict.fromkeys(ids) | {pull.id: pull for pull in self.forge.poll(ids)}
        except GridError as error:
            self._error = error
            return
        self._answered_at, self._error = self._clock(), None
        self._remarks = {pull_id: kept for pull_id, kept in self._remarks.items() if pull_id in self._pulls}
