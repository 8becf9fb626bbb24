"""What the code steps share."""

from collections.abc import Callable
from typing import TypeVar

from gridstation.base.errors import stop_if_disk_is_full
from gridstation.engine.capability import Capability, Context, Demand
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Wait
from gridstation.engine.session import Order
from gridstation.git.repository import BaseMissing, BaseUnavailable
from gridstation.steps.project import Projects
from gridstation.steps.step_workspace import StepWorkspace

T = TypeVar("T")
FIRST_BACKOFF_SECONDS = 15


class CodeStep(Capability):
    def __init__(self, projects: Projects) -> None:
        self.projects = projects

    def workspace(self, context: Context) -> StepWorkspace:
        return StepWorkspace(self.projects, context)


class BaseBranchStep(CodeStep):
    """A step that asks where the base is. While that cannot be learned, all of them wait, and no bead is to blame."""

    def demand(self, substation: str, order: Order, step: StepNode) -> Demand:
        return Demand(f"base:{substation}")


def or_wait(work: Callable[[], T]) -> T | Wait:
    try:
        return work()
    except BaseUnavailable as error:
        stop_if_disk_is_full(error)
        return Wait(
            error.problem, error.remedy, backoff=FIRST_BACKOFF_SECONDS, needs_person=isinstance(error, BaseMissing)
        )
