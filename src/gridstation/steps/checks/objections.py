"""What the station's own checks hold against a change. Each goes back to the builder, and a person can overrule it."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from gridstation.base.text import counted, one_line
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Finding, Rewind
from gridstation.engine.session import Session
from gridstation.steps.circuits import REBUILD, lane_of
from gridstation.steps.facts import Fact
from gridstation.steps.routes import overrule_remedy
from gridstation.steps.step_workspace import StepWorkspace

MOST_SHOWN = 50


class CheckObjection(Struct, frozen=True):
    key: str
    """It is the same in every round in which the fault is the same, so that a ruling on it lasts."""
    text: str


class CheckWaiver(Struct, frozen=True):
    """A person's ruling that a check's objections do not count."""

    check: str
    ruled_by: str
    rationale: str
    objections: list[CheckObjection]

    @property
    def text(self) -> str:
        overruled = (f"  {objection.text}" for objection in self.objections)
        return "\n".join([f"{self.check}, overruled by {self.ruled_by}: {self.rationale}", *overruled])


def shown_by(step: StepNode) -> Fact[list[CheckObjection]]:
    """Return the fact that holds the objections which the step last raised."""
    return Fact(f"objections.{step.name}", list[CheckObjection])


def waivers(session: Session) -> list[CheckWaiver]:
    return [msgspec.convert(ruled.ruling, CheckWaiver) for ruled in session.state.rulings if "check" in ruled.ruling]


def standing(session: Session, objections: Sequence[CheckObjection]) -> list[CheckObjection]:
    """Return the objections that no person has overruled."""
    overruled = {objection.key for waiver in waivers(session) for objection in waiver.objections}
    return [objection for objection in objections if objection.key not in overruled]


def send_back(
    workspace: StepWorkspace, objections: Sequence[CheckObjection], advice: str, *evidence: Finding
) -> Rewind | None:
    """Return the rewind for those of the objections that stand, or None if none does."""
    shown = standing(workspace.session, objections)[:MOST_SHOWN]
    if not shown:
        return None
    step = workspace.context.step
    more = f" And {counted(len(shown) - 1, 'more objection')}." if len(shown) > 1 else ""
    told = Finding(lane_of(step), "\n".join([*(objection.text for objection in shown), "", advice]))
    at_cap = (overrule_remedy("Or overrule the check", [lane_of(step)]),)
    summary = one_line(shown[0].text, 300) + more
    return Rewind(REBUILD, summary, (told, *evidence), at_cap, facts=shown_by(step).set(shown))
