"""What a session remembers of its pull request."""

from msgspec import Struct

from gridstation.engine.outcomes import Finding
from gridstation.engine.session import Session
from gridstation.extension.forge import PullRequest
from gridstation.steps.facts import Fact

MARK = "<!-- gridstation"
"""Starts whatever the station writes. It uses a person's login, so the author does not tell."""


class PullRequestState(Struct, frozen=True):
    id: str
    url: str
    head: str = ""
    """The last commit of the remote's branch that the change accounts for."""
    told: int = 0
    """The last round that the pull request has been told of."""
    sent_back_in: dict[str, int] = {}
    """The round that each check and remark sent back. It has been acted on once a later round has begun."""
    requests: tuple[Finding, ...] = ()
    """All that reviewers have asked for."""
    owes_answer: bool = False
    notes: str = ""
    """Why the forge would not set its labels."""
    merge_refusal: str = ""
    """Why the forge would not turn auto-merge on."""
    merge_is_held: bool = False
    """People have asked for a change, so auto-merge stays off until one is pushed."""
    reworks: int = 0
    """How many of the session's notes the pull request has been told of."""
    is_closed: bool = False
    """A gate has said so."""


PULL_REQUEST = Fact("pull_request", PullRequestState)
MERGED_WITHOUT_IT = Fact("merged_without_it", bool)
"""The pull request merged before the change's last round was pushed, so that round's work is to be saved."""


def is_of(session: Session, pull: PullRequest) -> bool:
    """The mark tells, if the station died before it could record that it had opened one."""
    return bool((known := PULL_REQUEST.of(session)) and known.id == pull.id) or mark(session, "receipt") in pull.body


def pull_request_url(session: Session | None) -> str | None:
    return pull.url if session and (pull := PULL_REQUEST.of(session)) else None


def reviewers_requests(session: Session) -> tuple[Finding, ...]:
    return pull.requests if (pull := PULL_REQUEST.of(session)) else ()


def mark(session: Session, what: str) -> str:
    return f"{MARK} {session.id} {what} -->"
