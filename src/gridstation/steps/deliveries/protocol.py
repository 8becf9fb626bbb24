"""What the landing asks of every delivery.

A verb that only reads may ask a delivery about itself, so no delivery imports the steps at its top.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from gridstation.engine.outcomes import Advance, Again, Outcome, PollSchedule, Wait
from gridstation.engine.session import Session
from gridstation.git.repository import Repository
from gridstation.git.target import Target

if TYPE_CHECKING:
    from gridstation.steps.step_workspace import StepWorkspace

LOOK_SECONDS = 60
FRESH_SECONDS = 5
"""How old a fetch of the base may be for a look, so that sessions which look together share one."""


class Push(NamedTuple):
    """A ref of the remote that is about to be moved, and where it is thought to be."""

    ref: str
    expected: str | None


class Delivery(ABC):
    """One way to hand a change over. The station can die in any method and call it again, so each looks first.

    Those that only answer a question change nothing. An `Advance` closes the bead, so a delivery returns one
    only when the substation's own base holds the change, whatever the target is.
    """

    uses_forge = False
    """It needs the substation's forge, a description of the change, and a commit message that is inert there."""
    publishes = False
    """It shows the change to others before it lands, so it never takes over a branch that was left for the user."""
    pushes_to_base = False
    """It lands by a push that names the commit it expects, so it notices a rewound base by itself."""
    takes_stacked = False
    """It can hand over a change whose blockers have yet to land. Otherwise it is given the change once they have."""

    @abstractmethod
    def deliver(self, workspace: "StepWorkspace", target: Target) -> Outcome:
        """Hand the change over. Return `Review` while its landing waits for someone else."""

    @abstractmethod
    def look(self, workspace: "StepWorkspace", target: Target) -> Outcome | None:
        """Return what has become of a change that waits, or None if nothing has. `Again` has `deliver` called."""

    def withdraw(self, workspace: "StepWorkspace") -> str:
        """Keep the change from landing, for its session is ending. Return a remark. An error has it tried again."""
        return ""

    def after_landing(self, workspace: "StepWorkspace") -> None:
        """Tidy up once the change has landed. Its session is ending."""
        return

    def latest_commit(self, workspace: "StepWorkspace") -> str:
        """Return the commit that a person would merge: the change, with whatever people have added to it."""
        from gridstation.steps.deliveries.handed_over import with_their_commits

        return (with_their_commits(workspace) or workspace.change).head

    def take_in_commits(self, workspace: "StepWorkspace") -> Outcome | None:
        """Make part of the change what people have added to it since it was handed over, for it is about to move."""
        from gridstation.steps.deliveries.handed_over import take_in_commits

        return take_in_commits(workspace)

    def next_push(self, workspace: "StepWorkspace", target: Target) -> Push | None:
        """Return what `deliver` would push, for the user's pre-push hook to judge first."""
        return None

    def has_merged(self, workspace: "StepWorkspace") -> bool:
        """Return whether what an earlier round handed over has been merged since."""
        return False

    def handed_over_in(self, session: Session) -> int | None:
        """Return the round whose work may land without the station, as `Capability.handed_over_in` does."""
        return None

    def suspend(self, workspace: "StepWorkspace") -> Advance | Again | Wait:
        """Keep that work from landing for now, as `Capability.suspend` does."""
        return Advance()


def poll_schedule(repository: Repository) -> PollSchedule:
    """Return a schedule that looks now and then, and whenever the base moves on this machine."""
    return PollSchedule(LOOK_SECONDS, (str(repository.git_dir / repository.base_ref),))
