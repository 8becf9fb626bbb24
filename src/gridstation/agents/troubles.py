"""What an agent program's failure means: the infrastructure's trouble is a wait, and any other fails the attempt."""

import math
import re
import time
from collections.abc import Mapping
from typing import TypeVar

from gridstation.agents.harness import ExitOutput
from gridstation.base.text import one_line
from gridstation.engine.capability import outcome_if_interrupted
from gridstation.engine.outcomes import Again, Failed, Wait

T = TypeVar("T")

UNAUTHORIZED, NO_CREDIT, LIMITED, UNAVAILABLE = 401, 402, 429, 503
LONGEST_WAIT_SECONDS = 7 * 24 * 3600
OUTAGE_BACKOFF_SECONDS = 60
BY_ITSELF = "It goes on by itself."
NO_CREDIT_TROUBLE = "has no credit", "Add credit to its account."
# Only a person can fix these, whatever status and time to retry come with them. Any program may meet any vendor's.
ACCOUNT_TROUBLES = {
    r"\blimit: 0\b|upgrade to plus: ": (
        "has no quota for its model",
        "Choose a model that its plan includes, or change the plan.",
    ),
    r"specified (\w+ )?API usage limits|spend(ing)? (cap|limit)|billing hard limit": (
        "has reached its spend limit",
        "Raise the limit in its account, or wait until that is reset.",
    ),
    r"credit balance|out of credits|insufficient[ _](quota|credits|balance)": NO_CREDIT_TROUBLE,
}


def first_match(table: Mapping[str, T], text: str) -> T | None:
    """Return the value of the first pattern that occurs in the text, ignoring case."""
    return next((value for pattern, value in table.items() if re.search(pattern, text, re.IGNORECASE)), None)


def refusal(agent: str, status: int, message: str, login_remedy: str, until: float | None = None) -> Wait | Failed:
    """Return the outcome for an error from the model's service.

    `status` is the HTTP status that the service gave, or the one that stands for the program's message.
    """
    account = first_match(ACCOUNT_TROUBLES, message)
    if account is None and status == NO_CREDIT:
        account = NO_CREDIT_TROUBLE
    detail = f": {one_line(message).rstrip('.')}." if message.strip() else "."
    if account:
        what, remedy = account
        return Wait(f"The agent {agent} {what}{detail}", remedy, needs_person=True)
    if status in (UNAUTHORIZED, 403):
        return Wait(f"The agent {agent} is not logged in{detail}", login_remedy, needs_person=True)
    if until is not None:
        until = min(until, time.time() + LONGEST_WAIT_SECONDS) if math.isfinite(until) else None
    if status == LIMITED:
        return Wait(f"The agent {agent} is rate-limited{detail}", BY_ITSELF, until)
    if status >= 500 or status == 408:
        return Wait(f"The agent {agent} cannot reach its model{detail}", BY_ITSELF, until, OUTAGE_BACKOFF_SECONDS)
    return Failed(f"The agent {agent} failed{detail}")


def symptom(failed: Failed, exit_output: ExitOutput, bead: str) -> str:
    """Return the failure's words, less what differs from call to call, or "" if it says nothing about the agent."""
    ended = exit_output.ended
    if ended.ending not in ("exited", "stalled") or ended.reason:
        return ""
    last_words = exit_output.last_line[:1000] if ended.code and not exit_output.last_line.startswith("{") else ""
    words = f"{failed.summary} {last_words}".replace(bead, "").lower().split()
    # Leave out ids, times, counts and paths.
    return " ".join(word for word in words if not re.search(r"[\d/\\]", word))


def unfinished(agent: str, exit_output: ExitOutput) -> Again | Failed:
    """Return the outcome for a program that ended without saying how it went."""
    detail = f": {one_line(exit_output.last_line).rstrip('.')}" if exit_output.last_line[:1] not in ("", "{") else ""
    return outcome_if_interrupted(f"The agent {agent}", exit_output.ended) or Failed(
        f"The agent {agent} ended with exit {exit_output.ended.code} and no result{detail}."
    )
