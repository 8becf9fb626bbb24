"""The report of spend by bead, day, tier and model."""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import date
from typing import Annotated

from msgspec import Meta, Struct

from gridstation.base import text
from gridstation.engine.budget import start_of_day
from gridstation.engine.records import PaidCall
from gridstation.engine.station import StationParts
from gridstation.ops.calls import Arguments, Caller


class Period(Arguments, frozen=True):
    days: Annotated[int, Meta(ge=1, le=3660)] | None = None


class CostLine(Struct, frozen=True):
    """The spend of one group of calls. `cost_usd` covers what is known, and is None if nothing is."""

    name: str
    cost_usd: float | None
    calls: int
    unpriced_calls: int
    estimated_calls: int
    input_tokens: int
    output_tokens: int


class CostReport(Struct, frozen=True):
    cost_usd: float | None
    calls: int
    unpriced_calls: int
    estimated_calls: int
    by_bead: list[CostLine]
    by_day: list[CostLine]
    by_tier: list[CostLine]
    by_model: list[CostLine]


def cost(caller: Caller, period: Period) -> CostReport:
    """Sum the paid calls of the last so many days, today included, or of all time."""
    return cost_since(caller.grid.station, start_of_day(time.time(), 1 - period.days) if period.days else 0)


def cost_since(station: StationParts, moment: float) -> CostReport:
    calls = station.ledger.calls(moment)

    def grouped(name_of: Callable[[PaidCall], str]) -> list[CostLine]:
        groups = defaultdict(list)
        for call in calls:
            groups[name_of(call)].append(call)
        return sorted((_line(*group) for group in groups.items()), key=lambda line: (-(line.cost_usd or 0), line.name))

    total = _line("total", calls)
    return CostReport(
        total.cost_usd,
        total.calls,
        total.unpriced_calls,
        total.estimated_calls,
        by_bead=grouped(lambda call: call.bead),
        by_day=sorted(
            grouped(lambda call: date.fromtimestamp(call.started_at).isoformat()), key=lambda line: line.name
        ),
        by_tier=grouped(lambda call: call.tier or "none"),
        by_model=grouped(lambda call: ", ".join(call.usage.models) or f"{call.model} (asked for)"),
    )


def spent(*lines: CostLine | CostReport) -> str:
    """Return their sum in words."""
    calls, unpriced = sum(line.calls for line in lines), sum(line.unpriced_calls for line in lines)
    return text.cost(sum(line.cost_usd or 0 for line in lines), calls, unpriced)


def _line(name: str, calls: list[PaidCall]) -> CostLine:
    costs = [call.usage.known_usd for call in calls if call.usage.known_usd is not None]
    return CostLine(
        name,
        round(sum(costs), 8) if costs or not calls else None,
        len(calls),
        sum(call.usage.cost_usd is None for call in calls),
        sum(call.usage.estimated for call in calls),
        sum(call.usage.input_tokens or 0 for call in calls),
        sum(call.usage.output_tokens or 0 for call in calls),
    )
