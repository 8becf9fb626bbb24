"""What some attempts spent on models."""

from msgspec import Struct

from gridstation.engine.records import Attempt


class CallTotals(Struct, frozen=True):
    calls: int
    cost_usd: float
    """What the calls are known to have cost."""
    unpriced_calls: int


def call_totals(attempts: list[Attempt]) -> CallTotals:
    """Count the attempts that called a model, and add up their cost."""
    calls = [attempt for attempt in attempts if attempt.model]
    usages = [call.usage for call in calls if call.usage]
    priced = [usage for usage in usages if usage.cost_usd is not None]
    return CallTotals(len(calls), sum(usage.known_usd or 0 for usage in usages), len(calls) - len(priced))
