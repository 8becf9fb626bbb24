"""What a session remembers of trying its waiting change on a base that has moved."""

from typing import Literal

from msgspec import Struct

from gridstation.engine.session import Session
from gridstation.steps.facts import CHANGE, Fact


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
