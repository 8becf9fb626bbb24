"""Whether the budgets allow another paid call. Only a known cost counts in dollars; every call counts as a call."""

from datetime import date, datetime, time, timedelta

from gridstation.base.text import counted, dollars
from gridstation.engine.ledger import Ledger
from gridstation.engine.outcomes import Escalate
from gridstation.engine.records import Charges, Spend
from gridstation.engine.remedies import Remedy
from gridstation.engine.session import Hold
from gridstation.engine.station import Limits

BUDGET_GATE = "budget"
REARMED_GATES = ("cap", BUDGET_GATE)
"""The kinds of gate that `bead rearm` answers."""


def start_of_day(now: float, days_later: int = 0) -> float:
    """Return the local midnight at which a budget's day starts."""
    return datetime.combine(date.fromtimestamp(now) + timedelta(days_later), time()).timestamp()


def spent_today(ledger: Ledger, now: float) -> Spend:
    """Return today's spend. It leaves out later days, in which calls land if they were made with the clock ahead."""
    return ledger.spend_since(start_of_day(now), until=start_of_day(now, 1))


def charged_today(ledger: Ledger, now: float) -> Charges:
    return ledger.charges_between(start_of_day(now), start_of_day(now, 1))


def day_hold(today: Charges, limits: Limits, now: float) -> Hold | None:
    """Return the hold on paid calls if today's budget, in dollars or in calls, is spent."""
    if today.cost_usd >= limits.day_usd:
        key, size = "day_usd", dollars(limits.day_usd)
    elif today.calls >= limits.day_calls:
        key, size = "day_calls", counted(limits.day_calls, "call")
    else:
        return None
    remedy = f"To go on today, raise budget.{key} in grid.toml, then: grid reload"
    return Hold("budget", f"The day's budget of {size} is spent.", remedy, start_of_day(now, 1))


def bead_gate(spend: Spend, limits: Limits) -> Escalate | None:
    """Return the gate to open if the bead's own budget is spent."""
    if spend.cost_usd < limits.bead_usd:
        return None
    return Escalate(
        BUDGET_GATE,
        f"The bead has cost {dollars(spend.cost_usd)}, and its budget is {dollars(limits.bead_usd)}.",
        (Remedy("See where it went", "round"), Remedy("Allow it as much again", "rearm")),
    )


def allowance(bead: Spend, today: Charges, limits: Limits) -> float:
    """Return how many more dollars both the bead's budget and the day's allow."""
    return min(limits.bead_usd - bead.cost_usd, limits.day_usd - today.cost_usd)
