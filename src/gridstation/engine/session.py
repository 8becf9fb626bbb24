"""A session's state, as values. `transitions` changes them, and `planner` reads them."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gridstation.engine.circuit import StepGraph
from gridstation.engine.outcomes import Escalate, Finding, PollSchedule, Review


class Order(Struct, frozen=True):
    """What a person approves: the bead's text and its `terms`, such as its plan. Steps see this, never the bead."""

    id: str
    title: str
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    issue_type: str = "task"
    terms: dict[str, Any] = {}
    defaults: tuple[str, ...] = ()
    """The terms that its substation supplied. They can change under an approval."""

    def revision(self) -> str:
        """Return a hash of what is approved. Approvals are stored under it, so what it hashes must never change."""
        approved = msgspec.structs.asdict(self) | {"terms": self.terms | dict.fromkeys(self.defaults)}
        del approved["defaults"]
        return hashlib.sha256(msgspec.json.encode(approved, order="sorted")).hexdigest()[:24]


class Hold(Struct, frozen=True, omit_defaults=True):
    """Why something may not start now, though nothing is wrong with the work."""

    kind: Literal["blocked", "limit", "budget", "store", "turn"]
    reason: str
    remedy: str
    until: float | None = None
    needs_person: bool = False
    since: float = 0
    last_for: tuple[str, ...] = ()
    """The sessions for which it ends a little after `until`."""

    def lasts_at(self, now: float) -> bool:
        """Return whether it is in force. A clock set back to before `since` ends it, or the jump would prolong it."""
        return self.since <= now < (self.until or 0)


class Suspension(Struct, frozen=True, omit_defaults=True):
    """A stop on the landing of what a step has handed over. It is in force once it is `done`."""

    reason: str
    done: bool = False
    remark: str = ""
    """What was done, or why it could not be."""


class StepState(Struct, frozen=True, omit_defaults=True):
    status: Literal["pending", "running", "done", "gated", "in_review"] = "pending"
    attempts: int = 0
    attempt: int | None = None
    """The latest one, numbered within the session."""
    superseded: bool = False
    """It still runs, but a rewind has made its answer worthless."""
    failures: int = 0
    repeats: int = 0
    """How often in a row it has answered `Again`."""
    not_before: float = 0
    hold: Hold | None = None
    skipped: bool = False
    """It is done without having run."""
    summary: str = ""
    output: dict[str, Any] = {}
    awaits: Escalate | Review | None = None
    suspension: Suspension | None = None

    @property
    def poll(self) -> PollSchedule | None:
        return self.awaits.poll if self.awaits else None


class Ending(Struct, frozen=True, omit_defaults=True):
    """How a session ends. It is `done` once the processes are gone, the work is saved and the store is updated."""

    result: Literal["landed", "void"]
    reason: str
    done: bool = False
    parked: bool = False
    code: str = ""
    """The reason's code, where the bead itself ended the session. Release 0.1 stored none."""
    unlanded: bool = False
    """It left a change that the base does not hold."""


class CleanUp(Struct, frozen=True):
    """What became of an ending session's work."""

    remark: str = ""
    unlanded: bool = False


class LifecycleFailure(Struct, frozen=True):
    """A failure to claim or to retire. That costs nothing, so it is retried without end, ever more slowly."""

    trouble: str
    failures: int
    not_before: float


class TrainPlace(Struct, frozen=True, omit_defaults=True):
    """A session's place in a merge train."""

    number: int = 0
    """Lower ones are ahead. It is 0 until the session has joined."""
    behind: str = ""
    """The attempt, of the session ahead, whose work this one stands on."""
    aside: bool = False
    head_only: bool = False
    """It stands on nobody, and so joins only an empty train."""


class RecordedRuling(Struct, frozen=True):
    """What a person ruled at a step. Unlike a step's output, it outlasts a rewind."""

    step: str
    round: int
    ruling: dict[str, Any]


class SessionState(Struct, frozen=True, omit_defaults=True, rename={"has_slot": "seated", "lifecycle_failure": "snag"}):
    """Everything about a session that changes. `rename` gives the keys under which ledgers store two fields."""

    steps: dict[str, StepState]
    claimed: bool = False
    has_slot: bool = False
    """It holds one of the station's slots."""
    paused: bool = False
    round: int = 1
    attempts: int = 0
    rewinds: dict[str, int] = {}
    findings: tuple[Finding, ...] = ()
    """What sent the last round back."""
    notes: tuple[Finding, ...] = ()
    """What people said with `rework` and `answer`."""
    rulings: tuple[RecordedRuling, ...] = ()
    facts: dict[str, Any] = {}
    ending: Ending | None = None
    lifecycle_failure: LifecycleFailure | None = None
    train: TrainPlace | None = None
    last_move: str = ""
    """The latest move beneath it that a rewind has answered."""
    offered_in: int = 0
    """The last round whose work went to review."""
    offered_as: str = ""
    """What was last said of it there."""

    def paths_with(self, status: str) -> list[str]:
        """Return the paths of the steps with that status."""
        return [path for path, step in self.steps.items() if step.status == status]

    @property
    def is_offered(self) -> bool:
        """Whether this round's work has gone to review. It may since have been taken back to be moved or checked."""
        return self.offered_in == self.round or bool(self.paths_with("in_review"))

    @property
    def failed_starts(self) -> int:
        """How often the claim or the first step has failed, while no step has got through."""
        if self.ending or self.paths_with("done"):
            return 0
        if not self.claimed:
            return self.lifecycle_failure.failures if self.lifecycle_failure else 0
        return max(step.failures + (step.status == "gated") for step in self.steps.values())


class Session(Struct, frozen=True):
    """One run of a circuit for one bead. Only `state` ever changes."""

    id: str
    substation: str
    order: Order
    revision: str
    circuit: StepGraph
    priority: int
    assignee: str
    """Whom the bead goes back to if the session is voided."""
    started_at: float
    state: SessionState

    @property
    def bead(self) -> str:
        return self.order.id

    def job_id(self, path: str, attempt: int | None = None) -> str:
        return f"{self.id}/{attempt or self.state.steps[path].attempt:03}-{path}"
