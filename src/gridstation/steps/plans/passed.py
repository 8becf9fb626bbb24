"""What a session remembers of the plans that its change has passed."""

from msgspec import Struct

from gridstation.engine.session import Session
from gridstation.git.change import Change
from gridstation.steps.facts import Fact, Facts
from gridstation.steps.orders import PLAN_TERM, Plans

PASSED = Fact("passed", dict[str, str])
"""Each tree that has passed, with the commit that it passed on."""
RECHECK = Fact("recheck", bool)
"""A delivered change is being checked again, and so must stay where it is."""
ON_WITHDRAWN = Fact("on_withdrawn", str)
"""A commit that must not land although it passed, since it is built on commits that were taken off the base."""


class PassedPlans(Struct, frozen=True):
    """The latest pass on a clean checkout."""

    tree: str
    base: str
    substations_plan: str
    excused: str = ""
    """Why a failure of the substation's plan did not count."""
    flaky: bool = False
    """At some time in this session, a plan failed and then passed on one tree."""


LATEST_PASS = Fact("checked", PassedPlans)


def pass_facts(session: Session, change: Change, latest: PassedPlans) -> Facts:
    """Return the facts which record that the change has passed."""
    passed = (PASSED.of(session) or {}) | {change.tree: change.head}
    return PASSED.set(passed) | LATEST_PASS.set(latest)


def binding_plans(session: Session, plans: Plans) -> list[str]:
    """Return the plans that the change has had to pass."""
    latest = LATEST_PASS.of(session)
    return [plan for plan in (plans.own, "" if latest and latest.excused else plans.substations) if plan]


def has_passed(session: Session, change: Change, substations_plan: str) -> bool:
    """Return whether this tree has passed, and with the substation's plan as it is now."""
    if latest := LATEST_PASS.of(session):
        return latest.tree == change.tree and substations_plan in ("", latest.substations_plan)
    # Release 0.1 ran the one plan that the bead was approved with.
    is_same_plan = substations_plan in ("", session.order.terms[PLAN_TERM])
    return is_same_plan and change.tree in (PASSED.of(session) or {})
