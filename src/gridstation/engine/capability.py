"""What a step does. Every opinion reaches the engine as one of these."""

from abc import ABC, abstractmethod
from pathlib import Path

from msgspec import Struct

from gridstation.base.text import duration
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Advance, Again, Failed, Outcome, Usage, Wait
from gridstation.engine.session import Order, Session
from gridstation.engine.stacks import Stack
from gridstation.engine.turns import Turn
from gridstation.runtime.jobs import Exit, Job, Runner


class Demand(Struct, frozen=True):
    """What a step draws on. A `Wait` holds that `resource`, and a step with a `model` is a paid call."""

    resource: str
    tier: str | None = None
    model: str | None = None


class Context(Struct, frozen=True):
    """All that a step may know. `session` is as it stood when the capability was called."""

    session: Session
    step: StepNode
    folder: Path
    """The session's own folder on this machine."""
    runner: Runner
    allowance_usd: float | None = None
    """What the budgets still allow a paid step."""
    stack: Stack = Stack()
    ahead: Session | None = None
    """The session that this one follows in a merge train, when a step of that starts."""

    @property
    def job_id(self) -> str:
        return self.session.job_id(self.step.name)


class Capability(ABC):
    """What a step does. The station calls `start`, and if that returns a job, calls `finish` once the job has ended.

    All but the pure ones run on a worker thread and may block. The station can die anywhere in them, and then
    calls them again, so each looks before it acts. What they must remember goes in their outcome's facts. A capability
    never starts a long-lived process itself, and never writes the ledger or its own bead. A GridError fails the try.
    """

    def demand(self, substation: str, order: Order, step: StepNode) -> Demand | None:
        """Return what the step draws on. It must be pure and quick: admission asks before there is a session."""
        return None

    def turn(self, session: Session, step: StepNode) -> Turn | None:
        """Return the limit on how many such steps run at once. It must be pure and quick."""
        return None

    def train_length(self, session: Session) -> int:
        """Return how many sessions may be in the train whose last step this is. It must be pure and quick.

        Return 0 if the step will not land the work, so that the session has no need to follow others.
        """
        return 1

    @abstractmethod
    def start(self, context: Context) -> Job | Outcome: ...

    def finish(self, context: Context, ended: Exit) -> Outcome:
        """Return the outcome of a job. This is called however it ended, to count its spend and tidy what it left."""
        raise NotImplementedError(f"{type(self).__name__} started a job and cannot finish one")

    def spent(self, context: Context) -> Usage | None:
        """Return what a paid job has used so far, while it runs."""
        return None

    def look(self, context: Context) -> Outcome | None:
        """Return the new outcome of a step that waits with a poll schedule, or None if nothing has changed."""
        return None

    def handed_over_in(self, session: Session) -> int | None:
        """Return the round whose work this landing step may have left where it can land by itself.

        Return 0 for work that is in doubt, whatever its round. It must be pure and quick.
        """
        return None

    def suspend(self, context: Context) -> Advance | Again | Wait:
        """Keep handed-over work from landing until the step next runs. Return `Again` to have facts stored first."""
        return Advance()


def outcome_if_interrupted(what: str, ended: Exit) -> Again | Failed | None:
    """Return the usual outcome for a job that did not end by itself, or None if it did."""
    match ended.ending:
        case "stopped":
            return Again(f"{what} was stopped.")
        case "timeout":
            return Failed(f"{what} reached its time limit after {duration(ended.seconds)}.", "timeout")
        case "stalled":
            return Failed(f"{what} stalled: it printed nothing and changed no file for too long.", "stalled")
        case "limit":
            return Failed(f"{what} was stopped. {ended.reason}", "limit")
        case "lost":
            why = f". {ended.reason}" if ended.reason else ": its supervisor died, as it does in a reboot."
            return Failed(f"{what} was lost{why}")
    return None
