"""A session's pull request, as reports name it. It is apart from `model.py`, whose imports would slow `grid status`."""

from gridstation.engine.session import Session

FACT_NAME = "pull_request"


def pull_request_url(session: Session | None) -> str | None:
    record = session.state.facts.get(FACT_NAME) if session else None
    return str(record["url"]) if record else None
