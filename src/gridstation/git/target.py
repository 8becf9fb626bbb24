"""What one session's change is built on, and the branch that it is delivered to."""

from typing import NamedTuple

from msgspec import Struct

from gridstation.base.text import listed
from gridstation.git.repository import Repository


class UnmergedChange(Struct, frozen=True):
    """Another bead's change, as it waits for review."""

    bead: str
    substation: str
    branch: str
    head: str
    url: str = ""
    """Its pull request, if that shows `head`."""


class Foundation(Struct, frozen=True, omit_defaults=True):
    """What a change stands on, where that is more than the base: a stack, or the change ahead in the merge train."""

    commit: str = ""
    """Empty if all that it stands on is in other repositories."""
    root: str = ""
    """The latest commit of the base that `commit` holds."""
    changes: tuple[UnmergedChange, ...] = ()
    """The stack beneath it, in an order in which that can merge."""
    tops: tuple[str, ...] = ()
    """The branches that `commit` is made from."""
    branch: str = ""
    """The branch of the remote that a pull request on `commit` targets."""
    merged_base: str = ""
    """The commit of the base that had to be merged into `commit`, because no change beneath held it."""
    siblings: dict[str, str] = {}
    """By substation, the commit at which a sibling is placed."""
    follows: str = ""
    """The bead ahead of it in the merge train."""

    @property
    def listed_beads(self) -> str:
        """The beads of `changes`, as a message names them."""
        return listed([change.bead for change in self.changes])

    @property
    def has_own_branch(self) -> bool:
        """Whether `branch` exists only to hold `commit`, since no other pull request's branch does."""
        return bool(self.branch) and self.branch not in self.tops


class Target(NamedTuple):
    """The repository's base, unless `foundation` is a stack of changes that have yet to land."""

    repository: Repository
    foundation: Foundation = Foundation()

    @property
    def is_stacked(self) -> bool:
        """Whether the change must not land yet. What it waits for may be in another repository."""
        return bool(self.foundation.changes)

    @property
    def branch(self) -> str:
        return self.foundation.branch or self.repository.base

    @property
    def label(self) -> str:
        """Return the target as people name it, such as origin/main."""
        return listed(list(self.foundation.tops)) if self.foundation.tops else self.repository.base_label

    def latest(self) -> str:
        """Return the commit to build on: the stack's as it was last recorded, or the base's latest."""
        return self.foundation.commit if self.foundation.tops else self.repository.latest_base()

    def root_of(self, commit: str) -> str:
        """Return the commit of the base that lies beneath `commit`, on which a change was built."""
        return self.foundation.root if commit == self.foundation.commit else commit
