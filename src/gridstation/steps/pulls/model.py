"""What a session remembers of its pull request."""

from msgspec import Struct

from gridstation.engine.outcomes import Finding
from gridstation.engine.session import Session
from gridstation.extension.forge import Forge, PullRequest
from gridstation.git.target import Foundation
from gridstation.steps.facts import Fact
from gridstation.steps.pulls.url import FACT_NAME

MARK = "<!-- gridstation"
"""Starts whatever the station writes. It writes under a person's login, so the author cannot identify it."""


class PullRequestState(Struct, frozen=True, rename={"reported_round": "told", "label_refusal": "notes"}):
    id: str
    url: str
    head: str = ""
    """The last commit of the remote's branch that the change accounts for."""
    reported_round: int = 0
    """The last round that the pull request's body describes."""
    sent_back_in: dict[str, int] = {}
    """By id, the round in which each check or remark sent the change back. A later round has acted on it."""
    requests: tuple[Finding, ...] = ()
    """All that reviewers have asked for."""
    owes_answer: bool = False
    """Feedback sent the change back, and the comment that answers it has yet to be written."""
    label_refusal: str = ""
    """Why the forge would not set its labels."""
    merge_refusal: str = ""
    """Why the forge would not turn auto-merge on."""
    merge_is_held: bool = False
    """People have asked for a change, so auto-merge stays off until one is pushed."""
    reworks: int = 0
    """How many notes from `grid rework` the session had when the pull request was last updated."""
    is_closed: bool = False
    """A gate has reported that it was closed without a merge."""
    foundation: Foundation = Foundation()
    """What the pull request was last aimed at, and the stack that its body lists."""


PULL_REQUEST = Fact(FACT_NAME, PullRequestState)
MERGED_WITHOUT_IT = Fact("merged_without_it", bool)
"""The pull request merged before the change's last round was pushed, so that round's work is to be saved."""


def belongs_to(session: Session, pull: PullRequest) -> bool:
    """Return whether the pull request is the session's. Its mark shows that if the station died before recording it."""
    record = PULL_REQUEST.of(session)
    return bool(record and record.id == pull.id) or mark(session, "receipt") in pull.body


def pulls_from(forge: Forge, session: Session, branch: str) -> list[PullRequest]:
    """Return the branch's latest pull requests, and the session's own even if the forge no longer lists it there.

    Gitea cannot search by branch, so one that ended long ago would be missed, and a second one opened.
    """
    pulls = forge.find(branch)
    record = PULL_REQUEST.of(session)
    if record and all(pull.id != record.id for pull in pulls):
        return sorted([*pulls, *forge.poll([record.id])], key=lambda pull: -pull.number)
    return pulls


def reviewers_requests(session: Session) -> tuple[Finding, ...]:
    record = PULL_REQUEST.of(session)
    return record.requests if record else ()


def mark(session: Session, what: str) -> str:
    """Return the hidden comment that identifies one text of a session on the forge."""
    return f"{MARK} {session.id} {what} -->"
