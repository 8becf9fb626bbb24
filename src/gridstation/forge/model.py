"""What the station asks of a forge."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from gridstation.base.errors import GridError


class ForgeUnavailable(GridError):
    """The forge gave no answer: it is down or limited, or the login is missing. Any other GridError is its refusal."""

    def __init__(
        self, problem: str, remedy: str = "", *, until: float | None = None, needs_person: bool = False
    ) -> None:
        super().__init__(problem, remedy or "The station tries again by itself.")
        self.until = until
        self.needs_person = needs_person


class FailedCheck(Struct, frozen=True):
    id: str
    """Of this run of it."""
    name: str
    url: str = ""
    report: str = ""
    job: str = ""
    """What the forge needs to find its log, if it keeps one."""


class PullRequest(Struct, frozen=True):
    id: str
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    base: str
    head: str
    body: str
    merged_as: str | None = None
    conflicts: bool = False
    failed_checks: tuple[FailedCheck, ...] = ()
    """On `head`, or in the merge queue that ejected it."""
    activity: str = ""
    """Empty while nobody has remarked on it, and different whenever its remarks may be."""
    auto_merge: str = ""
    """The method by which it will merge by itself, if it will. A place in a merge queue counts."""
    queued: bool = False
    ejection: str = ""
    """Why a merge queue put `head` out, unless a person asked for that."""
    behind: bool = False
    """It cannot merge until its branch holds the latest base."""
    ready: bool = False
    """No rule keeps it from merging."""
    awaits_review: bool = False
    checking_since: float | None = None
    """When `head` was made, while its checks have not all ended."""
    hides_checks: bool = False
    """It has checks that the login may not read."""


class Remark(Struct, frozen=True):
    """`review` is the text of a review, `line` a comment on the diff, and `talk` any other comment."""

    id: str
    kind: Literal["review", "line", "talk"]
    author: str
    text: str
    at: float
    place: str = ""
    excerpt: str = ""


class Issue(Struct, frozen=True):
    number: int
    url: str
    title: str
    body: str
    labels: tuple[str, ...]
    created_at: str


class Forge(Protocol):
    """One repository on a forge. Any thread may call it. It answers whole or raises, so an empty answer is a fact."""

    def check(self) -> str | GridError:
        """Who the station is there, in a sentence, or else a warning. It refuses a login that may not write."""

    def find(self, branch: str) -> list[PullRequest]:
        """The latest pull requests from that branch of this repository, newest first."""

    def poll(self, ids: Sequence[str]) -> list[PullRequest]:
        """Those that still exist, in as few requests as can be."""

    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest: ...

    def edit(self, pull: PullRequest, body: str, *, title: str | None = None, base: str | None = None) -> None: ...

    def label(self, pull: PullRequest, labels: Sequence[str]) -> None: ...

    def merge_when_ready(self, pull: PullRequest, method: str) -> None: ...

    def resume_merge(self, pull: PullRequest, method: str) -> None:
        """Undoes `cancel_merge`. If `pull.head` has become ready meanwhile, it is merged or queued at once."""

    def cancel_merge(self, pull: PullRequest) -> None:
        """Sees to it that it will not merge by itself, whoever asked for that."""

    def comment(self, pull: PullRequest, text: str) -> None: ...

    def remarks(self, pull: PullRequest) -> list[Remark]:
        """Anybody's, oldest first, less those that are unsent, hidden, resolved or withdrawn."""

    def may_write(self, author: str) -> bool: ...

    def log(self, check: FailedCheck) -> str:
        """Up to where it failed. Empty if the forge has none."""

    def issues(self, labels: Sequence[str]) -> list[Issue]:
        """The open ones that have all of `labels`."""

    def closing(self, issue_url: str) -> str:
        """The line of a body that closes that issue with the merge. Empty if the address is no issue of this forge."""
