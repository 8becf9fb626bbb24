"""What one step leaves for later ones, as typed values.

A `Fact` lasts as long as its session. An `Output` belongs to one step, and is gone once a rewind has passed over it.
Ledgers store both, so their names and the fields of their values never change.
"""

from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from gridstation.engine.session import Session
from gridstation.git.change import Change
from gridstation.git.comparing import FileChange
from gridstation.git.target import Foundation

T = TypeVar("T")
Facts = dict[str, Any]
"""New values of facts, as an outcome carries them."""


def as_stored(value: object) -> Any:
    """Return the value as it will come back from the ledger."""
    return msgspec.json.decode(msgspec.json.encode(value))


class Fact(Generic[T]):
    """A named value that lasts as long as its session."""

    def __init__(self, name: str, kind: type[T]) -> None:
        self.name = name
        self._kind = kind

    def of(self, session: Session) -> T | None:
        value = session.state.facts.get(self.name)
        return None if value is None else msgspec.convert(value, self._kind)

    def set(self, value: T | None) -> Facts:
        """Return the `facts` with which an outcome records that value. None forgets the fact."""
        return {self.name: as_stored(value)}


class Output(Generic[T]):
    """What the step with one capability gave when it advanced."""

    def __init__(self, name: str, capability: str, kind: type[T]) -> None:
        self.name = name
        self._capability = capability
        self._kind = kind

    def of(self, session: Session) -> T | None:
        for path, step in session.state.steps.items():
            if step.output and session.circuit.steps[path].capability == self._capability:
                return msgspec.convert(step.output, self._kind)
        return None


class DeclaredTestChange(Struct, frozen=True):
    """The builder's word that it changed what a test expects on purpose."""

    path: str
    reason: str


class Built(Struct, frozen=True):
    """What the builder said of its change, and the files in it."""

    summary: str = ""
    subject: str = ""
    files: list[FileChange] = []
    file_count: int = 0
    ignored: str = ""
    """New files that the user's personal ignore rules kept out of it."""
    unresolved: str = ""
    """The conflicts that git could not mark, and that the builder left as they were."""
    changes_tests: list[DeclaredTestChange] = []


CHANGE = Fact("change", Change)
"""The commit that is to land. Steps judge this, and never the files in the worktree."""
BUILT = Fact("built", Built)
FOUNDATION = Fact("foundation", Foundation)
"""What the change is built on, where that is more than the substation's base."""
BRANCH_HANDED_OVER = Fact("delivered", bool)
"""The session's branch has been left for a person to merge, so they may have added to it or checked it out."""
MERGE_ASKED_IN = Fact("merge_asked_in", int)
"""The round whose change a person has told the station to merge."""
HEAD_BEFORE_THEIRS = Fact("head_before_theirs", str)
"""The change as it was handed over, before the commits that a person added to its branch were taken in."""
