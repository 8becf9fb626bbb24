"""Paid calls that a verb makes outside any session. They count against the same budgets as a step's."""

from gridstation.base.errors import GridError
from gridstation.engine import budget
from gridstation.engine.capability import Demand
from gridstation.engine.ledger import to_json
from gridstation.engine.outcomes import Usage
from gridstation.engine.remedies import remedy_text
from gridstation.engine.station import StationParts


def begin(station: StationParts, bead: str, name: str, demand: Demand, now: float) -> tuple[int, float]:
    """Record a call before it is made, or refuse it. Return its number, and the dollars that it may spend."""
    ledger, limits = station.ledger, station.limits
    with ledger.atomically(name) as connection:
        today = budget.spent_today(ledger, now)
        bead_spend = ledger.spend_against_budget(bead)
        if hold := budget.day_hold(today, limits, now):
            raise GridError(hold.reason, hold.remedy)
        if gate := budget.bead_gate(bead_spend, limits):
            raise GridError(gate.summary, remedy_text(gate.remedy, bead))
        number = connection.execute(
            "INSERT INTO attempts (number, bead, step, round, started_at, tier, model) VALUES (0, ?, ?, 0, ?, ?, ?)",
            (bead, name, now, demand.tier, demand.model),
        ).lastrowid
    return number or 0, budget.allowance(bead_spend, today, limits)


def reassign(station: StationParts, placeholder: str, bead: str) -> None:
    """Count the calls that were recorded under a placeholder as those of the bead that has come of them."""
    with station.ledger.atomically("errand") as connection:
        connection.execute("UPDATE attempts SET bead = ? WHERE bead = ? AND model IS NOT NULL", (bead, placeholder))


def end(station: StationParts, number: int, usage: Usage, now: float) -> None:
    """Record what the call of that number has used."""
    with station.ledger.atomically("errand") as connection:
        sql = "UPDATE attempts SET ended_at = ?, cost_usd = ?, usage = ? WHERE rowid = ?"
        connection.execute(sql, (now, usage.cost_usd, to_json(usage), number))
