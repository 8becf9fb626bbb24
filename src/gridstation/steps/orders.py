"""What an approval covers, and how its plan is given to a shell."""

from typing import NamedTuple

import msgspec
from msgspec import Struct

from gridstation.agents.environments import AGENT_TERM
from gridstation.beads.model import Bead
from gridstation.engine.session import Order
from gridstation.runtime.programs import find_program
from gridstation.steps.circuits import CIRCUIT_TERM, REVERT_TERM

PLAN_TERM = "validation_plan"
ISSUE_TERM = "grid.issue"
"""The address of the issue that the bead's pull request closes."""
STAMP_KEYS = ("grid.approved_by", "grid.approved_at", "grid.approved_rev")


def order_for(default_plan: str, bead: Bead) -> Order:
    """Return the part of a bead that an approval covers.

    Notes, labels, priority, status and dependencies are left out: they may change, and no agent is told them.
    """
    metadata = bead.metadata if isinstance(bead.metadata, dict) else {}
    plan = metadata.get(PLAN_TERM)
    if isinstance(plan, bool):  # bd stores `--set-metadata validation_plan=true` as a boolean.
        plan = str(plan).lower()
    has_own = isinstance(plan, str) and plan.strip()
    terms = {PLAN_TERM: plan if has_own else default_plan}
    for key in (AGENT_TERM, CIRCUIT_TERM, ISSUE_TERM, REVERT_TERM):
        if metadata.get(key) is not None:
            terms[key] = metadata[key]
    text = bead.title, bead.description, bead.design, bead.acceptance_criteria
    return Order(bead.id, *text, bead.issue_type, terms, () if has_own else (PLAN_TERM,))


class RevertedChange(Struct, frozen=True):
    """The landed change that a revert takes back: that of `bead`, from the commit `base` to `head`."""

    bead: str
    base: str
    head: str


def reverted_by(order: Order) -> RevertedChange | None:
    try:
        return msgspec.convert(order.terms.get(REVERT_TERM), RevertedChange)
    except msgspec.ValidationError:
        return None


class Plans(NamedTuple):
    """What a change must pass. Either may be empty."""

    own: str
    substations: str

    @property
    def first(self) -> str:
        """The plan that is run first: the bead's own, if it has one."""
        return self.own or self.substations


def plans_of(order: Order, default_plan: str) -> Plans:
    """Return the bead's own plan and the substation's present one, which may differ from when the session began."""
    plan = "" if PLAN_TERM in order.defaults else str(order.terms[PLAN_TERM])
    return Plans("" if plan == default_plan else plan, default_plan if default_plan.strip() else "")


def plan_shell() -> str:
    return "bash" if find_program("bash") else "sh"


def script_bytes(text: str) -> bytes:
    """Return shell code as the contents of a file, with Unix line endings."""
    return text.replace("\r\n", "\n").encode() + b"\n"
