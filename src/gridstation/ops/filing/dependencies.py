"""A bead's dependency rows, as filing and mount both show them. Prose is never read for blockers."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from gridstation.beads.graph import PROVIDES
from gridstation.beads.model import BLOCKING_EDGES, HARD_BLOCKS, Bead
from gridstation.beads.ready import EXTERNAL


class Dependency(Struct, frozen=True, omit_defaults=True):
    target: str
    type: str
    substation: str | None = None
    """The substation that an external blocker names."""
    off_roster: bool = False
    state: Literal["open", "closed", "missing", "shipped", "not shipped", "unknown"] | None = None
    """Only `mount` looks it up."""


def dependencies(bead: Bead, roster: Collection[str]) -> list[Dependency]:
    """Return a row for each edge that can hold the bead back."""
    rows = []
    for edge in bead.dependencies:
        if edge.type in BLOCKING_EDGES:
            target = edge.depends_on_id
            named = target.split(":")[1] if edge.type in HARD_BLOCKS and target.startswith(EXTERNAL) else None
            rows.append(Dependency(target, edge.type, named, named is not None and named not in roster))
    return rows


def exports_of(bead: Bead, substation: str) -> list[str]:
    """Return the exports that the bead's labels provide, each as the blocker `external:SUBSTATION:EXPORT`."""
    labels = (label for label in bead.labels if label.startswith(PROVIDES))
    return [f"{EXTERNAL}{substation}:{label.removeprefix(PROVIDES)}" for label in labels]
