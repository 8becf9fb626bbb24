"""What a session remembers of the plans that its change has passed."""

from typing import Any

from msgspec import Struct

from gridstation.engine.session import Session
from gridstation.git.change import Change
from gridstation.steps.facts import fact, plain
from gridstation.steps.orders import PLAN_TERM

PASSED = "passed"
"""The fact that maps each tree that passed to the commit it passed on."""
RECHECK = "recheck"
"""The fact that a delivered change is being checked again, and so must stay where it is."""
_CHECKED = "checked"


class PassedPlans(Struct, frozen=True):
    """The latest pass on a clean checkout."""

    tree: str
    base: str
    substations_plan: str
    excused: str = ""
    """Why the substation's plan did not bind it."""
    flaky: bool = False
    """At some time in this session, a plan failed and then passed on one tree."""


def checked(session: Session) -> PassedPlans | None:
    return fact(session, _CHECKED, PassedPlans)


def passing(session: Session, change: Change, latest: PassedPlans) -> dict[str, Any]:
    return {PASSED: session.state.facts.get(PASSED, {}) | {change.tree: change.head}, _CHECKED: plain(latest)}


def has_passed(session: Session, change: Change, substations_plan: str) -> bool:
    """Whether this tree has passed, and with the substation's plan as it is now."""
    if latest := checked(session):
        return latest.tree == change.tree and substations_plan in ("", latest.substations_plan)
    # Release 0.1 ran the one plan that the bead was approved with.
    return change.tree in session.state.facts.get(PASSED, {}) and substations_plan in (
        "",
        session.order.terms[PLAN_TERM],
    )
