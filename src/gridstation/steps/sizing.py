"""How `auto` sizes the circuit by the bead, and the review by the diff. `grid circuit show` prints these tables."""

from collections.abc import Callable
from typing import NamedTuple

from gridstation.engine.session import Order

SMALL = "auto-small"
SIZED = "sized"
"""The parameter of a critic's step that lets a small diff go without it."""
LONG_BEAD_CHARACTERS = 1500
LARGE_LINES = 120
LARGE_FILES = 6
SMALL_MEND_LINES = 30


class BeadSize(NamedTuple):
    bead: str
    circuit: str
    applies: Callable[[Order], bool]


def _is_long(order: Order) -> bool:
    return bool(order.design.strip()) or len(order.description + order.acceptance_criteria) > LONG_BEAD_CHARACTERS


CIRCUIT_BY_BEAD = (
    BeadSize("A feature", "full", lambda order: order.issue_type == "feature"),
    BeadSize(f"Has a design, or over {LONG_BEAD_CHARACTERS:,} characters", "screened", _is_long),
    BeadSize("Any other", SMALL, lambda order: True),
)
"""The first row that applies counts."""

CRITICS_BY_DIFF = {
    f"Large: over {LARGE_LINES} changed lines or {LARGE_FILES} files of code": "all three",
    "Risky: a protected or sensitive path, a manifest, a test runner, deleted code": "all three",
    "Any other": "spec-adherence",
    "With a declared change to tests": "changed-tests too",
    f"A later round that mends at most {SMALL_MEND_LINES} lines": "those that objected",
}
"""What `review/lanes.py` does, in words."""
