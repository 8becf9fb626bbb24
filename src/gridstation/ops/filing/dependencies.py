"""A bead's dependency rows, as filing and mount both show them. Prose is never read for blockers."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from gridstation.beads.model import BLOCKING_EDGES, HARD_BLOCKS, Bead
from gridstation.beads.ready import EXTERNAL


class Dependency(Struct, frozen=True, omit_defaults=True):
    target: str
    type: str
    substation: str | None = None
    """The one that an external blocker names."""
    off_roster: bool = False
    state: Literal["open", "closed", "missing", "shipped", "not shipped", "unknown"] | None = None
    """Only `mount` looks it up."""


def dependencies(bead: Bead, roster: Collection[str]) -> list[Dependency]:
    """The edges that can hold it back."""
    rows = []
    for edge in bead.dependencies:
        if edge.type in BLOCKING_EDGES:
            target = edge.depends_on_id
            named = target.split(":")[1] if edge.type in HARD_BLOCKS and target.startswith(EXTERNAL) else None
            rows.append(Dependency(target, edge.type, named, named is not None and named not in roster))
    return rows
