"""The ledger's rows, as values."""

from typing import Any

from msgspec import Struct

from gridstation.engine.outcomes import Finding, Outcome, Usage
from gridstation.engine.remedies import Remedy


class Approval(Struct, frozen=True, gc=False):
    bead: str
    substation: str
    revision: str
    actor: str
    at: float
    paused: bool = False
    """It was paused before it had a session."""
    waived: str = ""
    """The checks that the person passed by hand, separated by spaces."""
    waiver_reason: str = ""
    used: bool = False
    """A session has started on it."""


class Attempt(Struct, frozen=True):
    number: int
    step: str
    round: int
    started_at: float
    ended_at: float | None
    tier: str | None
    model: str | None
    """The model that was asked for. `usage` has those that answered."""
    usage: Usage | None
    outcome: Outcome | None


class Gate(Struct, frozen=True):
    id: str
    bead: str
    session: str
    step: str
    kind: str
    reason: str
    remedy: str
    evidence: tuple[Finding, ...]
    opened_at: float
    closed_at: float | None
    remedies: tuple[Remedy, ...] = ()
    """The same as `remedy`, as values."""


class PaidCall(Struct, frozen=True):
    """One paid attempt."""

    bead: str
    started_at: float
    tier: str | None
    model: str
    usage: Usage


class Charges(Struct, frozen=True):
    """What counts against a budget."""

    cost_usd: float = 0
    calls: int = 0


class Spend(Charges, frozen=True):
    unpriced_calls: int = 0


class Event(Struct, frozen=True, omit_defaults=True):
    kind: str
    message: str
    bead: str | None = None
    session: str | None = None
    step: str | None = None
    details: dict[str, Any] = {}
    at: float = 0
    number: int = 0
