"""What the station asks of a forge, where pull requests live. The built-in forges and those of packs are alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gridstation.base.errors import GridError, Outage


class ForgeUnavailable(Outage):
    """The forge gave no answer: it is down or limited, or the login is missing. Any other GridError is its refusal."""

    def __init__(
        self,
        problem: str,
        remedy: str = "",
        *,
        detail: str = "",
        until: float | None = None,
        needs_person: bool = False,
    ) -> None:
        super().__init__(problem, remedy or "The station tries again by itself.", detail=detail)
        self.until = until
        self.needs_person = needs_person


@dataclass(frozen=True, kw_only=True)
class ForgeAddress:
    """One repository on a forge."""

    host: str
    owner: str
    """It has slashes where groups are nested."""
    name: str
    port: int | None = None
    """The port of its web pages, if the remote's URL names one."""
    fork: "ForgeAddress | None" = None
    """The repository that the station pushes its branches to, if that is not this one."""

    @property
    def server(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    def __str__(self) -> str:
        return f"{self.server}/{self.owner}/{self.name}".removeprefix("github.com/")


@dataclass(frozen=True, kw_only=True)
class FailedCheck:
    id: str
    """Of this run of it."""
    name: str
    url: str = ""
    report: str = ""
    job: str = ""
    """What the forge needs to find its log, if it keeps one."""


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    id: str
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    base: str
    body: str
    head: str = ""
    """The commit that its branch is at, if the forge knows."""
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


@dataclass(frozen=True, kw_only=True)
class Remark:
    """`review` is the text of a review, `line` a comment on the diff, and `talk` any other comment."""

    id: str
    kind: Literal["review", "line", "talk"]
    author: str
    text: str
    at: float
    place: str = ""
    excerpt: str = ""


@dataclass(frozen=True, kw_only=True)
class Issue:
    number: int
    url: str
    title: str
    body: str
    created_at: str
    """In ISO 8601."""
    labels: tuple[str, ...] = ()
    blocked_by: tuple[str, ...] = ()
    """The URLs of the open issues that it depends on."""


class Forge(ABC):
    """Subclass this for one repository on a forge. Four methods open and follow a pull request, and the rest add to it.

    Any thread may call it. It answers whole or raises, so an empty answer is a fact.
    """

    def __init__(self, address: ForgeAddress) -> None:
        self.address = address

    @abstractmethod
    def find(self, branch: str) -> list[PullRequest]:
        """Return the latest pull requests from that branch of this repository, or of its fork, newest first."""

    @abstractmethod
    def poll(self, ids: Sequence[str]) -> list[PullRequest]:
        """Return those that still exist, in as few requests as can be."""

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        """Open a pull request for a branch that the station has just pushed."""

    @abstractmethod
    def edit(self, pull: PullRequest, body: str, *, title: str | None = None, base: str | None = None) -> None:
        """Replace the body, and the title and base if they are given."""

    @classmethod
    def serves(cls, address: ForgeAddress) -> bool:
        """Return whether the repository is on a forge of this kind, without asking a server. `grid init` calls it."""
        return False

    def check(self) -> str | GridError:
        """Return who the station is there, in a sentence, or else a warning. Refuse a login that may not write."""
        self.find("grid/doctor")
        return f"{self.address} answers."

    def label(self, pull: PullRequest, labels: Sequence[str]) -> None:
        raise GridError("This forge has no labels.")

    def merge_when_ready(self, pull: PullRequest, method: str) -> None:
        """Turn auto-merge on. A forge that has this must have `cancel_merge` too."""
        raise GridError("This forge has no auto-merge.")

    def resume_merge(self, pull: PullRequest, method: str) -> None:
        """Undo `cancel_merge`. If `pull.head` has become ready meanwhile, merge or queue it at once."""
        self.merge_when_ready(pull, method)

    def cancel_merge(self, pull: PullRequest) -> None:
        """See to it that it will not merge by itself, whoever asked for that."""
        return

    def comment(self, pull: PullRequest, text: str) -> None:
        return

    def remarks(self, pull: PullRequest) -> list[Remark]:
        """Return anybody's, oldest first, without those that are unsent, hidden, resolved or withdrawn."""
        return []

    def may_write(self, author: str) -> bool:
        """Return whether that person may push here. Only their remarks send a change back."""
        return False

    def log(self, check: FailedCheck) -> str:
        """Return the check's log up to where it failed, or nothing if the forge has none."""
        return ""

    def issues(self, labels: Sequence[str]) -> list[Issue]:
        """Return the open issues that have all of the labels."""
        raise GridError("This forge has no issues to import.")

    def closing(self, issue_url: str) -> str:
        """Return the line of a body that closes that issue with the merge, or nothing if it is no issue here."""
        return ""


ForgeMaker = type[Forge]
