"""What a session remembers of its pull request."""

from typing import Any

from msgspec import Struct

from gridstation.config import SubstationConfig
from gridstation.engine.outcomes import Finding
from gridstation.engine.session import Session
from gridstation.forge.model import PullRequest
from gridstation.steps.facts import fact, plain

_FACT = "pull_request"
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
    """Settings that the forge would not apply."""
    merge_is_held: bool = False
    """People have asked for a change, so auto-merge stays off until one is pushed."""
    reworks: int = 0
    """How many of the session's notes the pull request has been told of."""
    is_closed: bool = False
    """A gate has said so."""


def pull_request_state(session: Session) -> PullRequestState | None:
    return fact(session, _FACT, PullRequestState)


def following(pull: PullRequestState) -> dict[str, Any]:
    return {_FACT: plain(pull)}


def proposes(session: Session, config: SubstationConfig) -> bool:
    """A session keeps to the pull request that it has. A branch that it handed over is not published afterwards."""
    return pull_request_state(session) is not None or (
        config.delivery == "pr" and not session.state.facts.get("delivered")
    )


def may_have_pull_request(session: Session, config: SubstationConfig) -> bool:
    """Also if the station died, or lost the answer, before it could record one."""
    deliveries = (path for path, step in session.circuit.steps.items() if step.capability == "git.deliver")
    return proposes(session, config) and any(session.state.steps[path].attempts for path in deliveries)


def is_of(session: Session, pull: PullRequest) -> bool:
    """The mark tells, if the station died before it could record that it had opened one."""
    return bool((known := pull_request_state(session)) and known.id == pull.id) or mark(session, "receipt") in pull.body


def pull_request_url(session: Session | None) -> str | None:
    return pull.url if session and (pull := pull_request_state(session)) else None


def reviewers_requests(session: Session) -> tuple[Finding, ...]:
    return pull.requests if (pull := pull_request_state(session)) else ()


def mark(session: Session, what: str) -> str:
    return f"{MARK} {session.id} {what} -->"
