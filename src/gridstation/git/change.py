"""A bead's change, as a value. `changing.py` makes and moves one."""

from msgspec import Struct


class Change(Struct, frozen=True):
    """A bead's work as a commit on `base`. With no difference from the base, `head` is `base`."""

    base: str
    head: str
    tree: str = ""
    conflicts: tuple[str, ...] = ()
    """The files that may still hold conflict markers."""
    parents: tuple[str, ...] = ()
    """The parents of its commit, if not just `base`: history that is kept, and perhaps `base` to merge in."""
    unmarked: tuple[str, ...] = ()
    """For each conflict that no marker shows, a sentence on what was not applied."""

    @property
    def is_empty(self) -> bool:
        return self.head == self.base
