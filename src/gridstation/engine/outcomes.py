"""What a step can answer.

There are three kinds of failure, and they never mix. `Rewind`: the work is wrong, which spends a round. `Failed`: the
result is missing or malformed, which retries the step. `Wait`: the infrastructure is down or limited, which spends
nothing.
"""

from typing import Any

from msgspec import Struct

from gridstation.engine.remedies import Remedies, Remedy


class Usage(Struct, frozen=True, omit_defaults=True):
    """What one paid call used. A cost of None is unknown, which is not zero."""

    models: tuple[str, ...] = ()
    cost_usd: float | None = None
    estimated: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    at_least_usd: float | None = None
    """Of a cost that is unknown, the part that was seen. It counts against the budgets."""

    @property
    def known_usd(self) -> float | None:
        return self.at_least_usd if self.cost_usd is None else self.cost_usd


class Finding(Struct, frozen=True):
    source: str
    text: str


class PollSchedule(Struct, frozen=True):
    """When to ask a step's capability to `look` again: every so many seconds, and when one of `paths` changes."""

    every: float
    paths: tuple[str, ...] = ()


class OutcomeBase(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    tag_field="outcome",
    tag=str.lower,
    rename={"poll": "lookout"},
):
    """What every outcome has. Ledgers store a subclass by its name, and `poll` as `lookout`, so neither may change."""

    facts: dict[str, Any] = {}
    """Merged into the session's facts, which every later step sees and no rewind clears."""
    usage: Usage | None = None


class Advance(OutcomeBase, frozen=True):
    """The step is done, and those that depend on it may start."""

    summary: str = ""
    output: dict[str, Any] = {}
    clears_findings: bool = False
    """What sent the last round back has been answered, so later steps are not told of it."""
    skipped: bool = False
    """The step had nothing to do, and `summary` says why."""


class Rewind(OutcomeBase, frozen=True):
    """The work is wrong, and goes back along the circuit's rewinding of that name."""

    rewinding: str
    summary: str
    findings: tuple[Finding, ...] = ()
    at_cap: Remedies = (Remedy("Or run this step again", "resolve"),)
    """What a person can do besides a rework, once the cap is spent."""
    poll: PollSchedule | None = None
    """For the gate that opens if the cap is spent."""
    after_move: str = ""
    """Names a move of what the work stands on, if that is the only cause. Once for each move, it spends no cap."""


class Escalate(OutcomeBase, frozen=True):
    """The step needs a person, so a gate opens. Its `kind` is the code of its reason."""

    kind: str
    summary: str
    remedy: Remedies
    findings: tuple[Finding, ...] = ()
    poll: PollSchedule | None = None
    """For a cause that can pass by itself."""
    holds_terms: dict[str, Any] = {}
    """While the gate is open, no bead of this substation starts whose order has these terms."""


class Failed(OutcomeBase, frozen=True):
    """The attempt failed, and the step is tried again. `kind` is the gate that opens when its attempts are used up."""

    summary: str
    kind: str = "failed"
    findings: tuple[Finding, ...] = ()
    symptom: str = ""
    """Set if the step's resource may be to blame. It is the same for each bead that meets the same failure."""


class Wait(OutcomeBase, frozen=True):
    """The step's resource is held for every session: `until` then, or else for `backoff` seconds and doubling."""

    summary: str
    remedy: str
    until: float | None = None
    backoff: float = 300
    needs_person: bool = False
    last_for: tuple[str, ...] = ()
    """The sessions for which the hold ends last."""


class Review(OutcomeBase, frozen=True):
    """The step ends when someone outside acts. Until then the session holds no slot."""

    summary: str
    remedy: str
    poll: PollSchedule


class Again(OutcomeBase, frozen=True):
    """The step did not get to its end, through nobody's fault, and is to be started anew. That is capped too."""

    summary: str
    counts: bool = True
    """False if the station itself stopped the step, or died in it."""
    stands_aside: bool = False
    """In a merge train, it leaves the line, and goes on once those that it stands on have landed."""


Outcome = Advance | Rewind | Escalate | Failed | Wait | Review | Again
