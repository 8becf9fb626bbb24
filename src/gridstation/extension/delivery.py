"""A way to hand a finished change over, as a pack writes it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from gridstation.extension.checks import check_texts
from gridstation.extension.work import Escalate, Rewind, Work


@dataclass(frozen=True, kw_only=True)
class Target:
    """The branch that a change is meant for, in the repository at `root`."""

    root: Path
    branch: str
    remote: str | None


@dataclass(frozen=True, kw_only=True)
class Review:
    """The change has been handed over, and waits for a person. `remedy` tells them how to land it."""

    summary: str
    remedy: str = ""

    def __post_init__(self) -> None:
        check_texts(self)


class Delivery(ABC):
    """Subclass this to hand changes over in your own way. Each method must be safe to repeat.

    A delivery never says that a change has landed. The station closes the bead when it finds the change on the base.
    """

    @abstractmethod
    def deliver(self, work: Work, target: Target) -> Review | Escalate:
        """Hand over `work.head`, which has passed its plans. After a rework, this is called with the new commit."""

    def look(self, work: Work, target: Target) -> Rewind | Escalate | None:
        """Return what reviewers have answered to `work.head`, if anything. It is asked once a minute."""
        return None

    def withdraw(self, work: Work, target: Target) -> None:
        """Take the change back, for its session is ending without it."""
        return
