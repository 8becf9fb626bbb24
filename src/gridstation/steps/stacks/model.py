"""What a session remembers of its stack, and of trying its waiting change on a base that has moved."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from gridstation.engine.session import Session
from gridstation.steps.facts import CHANGE, FOUNDATION, Fact


class TrialMerge(Struct, frozen=True):
    """A try of the commit `head` on the base at `tip`, which leaves the change and its branch where they are."""

    head: str
    tip: str
    verdict: Literal["due", "fits", "stale"] = "due"
    commit: str = ""
    """The two merged, once that has been done."""


TRIAL_MERGE = Fact("trial_merge", TrialMerge)


def trial_of(session: Session) -> TrialMerge | None:
    """Return the latest trial, if it is of the change as that is now."""
    trial, change = TRIAL_MERGE.of(session), CHANGE.of(session)
    return trial if trial and change and trial.head == change.head else None


def is_up_to_date(session: Session, below: Sequence[Session]) -> bool:
    """Return whether the session's change was built on the changes that those sessions have now."""
    foundation = FOUNDATION.of(session)
    built_on = [lower.head for lower in foundation.changes] if foundation else []
    return built_on == [change.head for change in map(CHANGE.of, below) if change]
