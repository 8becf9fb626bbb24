"""Makes a pack's `Delivery` into one that the landing can use. Only the station says that a change has landed."""

from types import UnionType

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import one_line, printable
from gridstation.engine.outcomes import Again, Failed, Outcome, Review
from gridstation.extension import delivery as public
from gridstation.extension.work import Escalate, Rewind
from gridstation.git.target import Target
from gridstation.packs.calling import SUMMARY_CHARACTERS, Trouble, called, fault, outcome_of
from gridstation.packs.work import WorkAtStep
from gridstation.steps.deliveries.choice import PUBLISHED_BY
from gridstation.steps.deliveries.on_base import found_on_base
from gridstation.steps.deliveries.protocol import Delivery, poll_schedule
from gridstation.steps.step_workspace import StepWorkspace


class PackDelivery(Delivery):
    publishes = True

    def __init__(self, name: str, delivery: public.Delivery) -> None:
        self._name = name
        self._delivery = delivery

    def deliver(self, workspace: StepWorkspace, target: Target) -> Outcome:
        if landing := found_on_base(workspace):
            return landing
        answer = called(self._delivery.deliver, WorkAtStep(workspace), _public(target))
        published = PUBLISHED_BY.set(self._name)
        if isinstance(answer, public.Review):
            summary = one_line(answer.summary, SUMMARY_CHARACTERS)
            remedy = printable(answer.remedy) or f"It goes on once {workspace.repository.base_label} holds the change."
            # The loop looks at once, so a delivery that has itself put the change on the base loses no time.
            return Review(summary, remedy, poll_schedule(workspace.repository), facts=published)
        outcome = self._outcome(workspace, answer, Escalate, "Review or Escalate")
        return replace(outcome, facts=outcome.facts | published)

    def look(self, workspace: StepWorkspace, target: Target) -> Outcome | None:
        if landing := found_on_base(workspace):
            return landing
        if workspace.session.state.paths_with("gated"):
            return None
        if not PUBLISHED_BY.of(workspace.session):
            return Again(f"It is to be delivered by {self._name} now.")
        answer = called(self._delivery.look, WorkAtStep(workspace), _public(target))
        # What it looks at may be down for a while, and the change can land meanwhile.
        if answer is None or isinstance(answer, Failed):
            return None
        return self._outcome(workspace, answer, Rewind | Escalate, "Rewind, Escalate or None")

    def withdraw(self, workspace: StepWorkspace) -> str:
        answer = called(self._delivery.withdraw, WorkAtStep(workspace), _public(workspace.target))
        problem = f"The delivery {self._name} could not take the change back."
        if isinstance(answer, Failed):
            raise GridError(f"{problem} {answer.summary}")
        return f"{problem} {answer.summary}" if isinstance(answer, Trouble) else ""

    def _outcome(self, workspace: StepWorkspace, answer: object, allowed: type | UnionType, wanted: str) -> Outcome:
        """Return the outcome. A gate goes on looking at the base, where a person may put the change by hand."""
        if not isinstance(answer, Trouble) and not isinstance(answer, allowed):
            answer = fault(f"The delivery {self._name} answered {repr(answer)[:80]}, which is no {wanted}.")
        outcome = outcome_of(workspace, answer)
        if isinstance(answer, Failed | Escalate):
            outcome = replace(outcome, kind="delivery")
        if isinstance(outcome, Failed):
            return outcome
        return replace(outcome, poll=poll_schedule(workspace.repository))


def _public(target: Target) -> public.Target:
    return public.Target(root=target.repository.root, branch=target.branch, remote=target.repository.remote)
