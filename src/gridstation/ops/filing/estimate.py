"""What newly approved beads are likely to take, by what this station's latest finished beads took."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from statistics import fmean

from msgspec import Struct

from gridstation.beads.model import HARD_BLOCKS
from gridstation.engine.records import Attempt
from gridstation.engine.station import StationParts
from gridstation.steps.call_totals import call_totals

MOST_REMEMBERED = 50


class Estimate(Struct, frozen=True):
    calls: int
    cost_usd: float | None
    """None if no finished bead has a known cost."""
    hours: float
    """Of the station's work. Waits for a person or a limit are not in it."""
    beads: int
    """How many finished beads it goes by."""


class _Effort(Struct, frozen=True):
    circuit: str
    calls: int
    cost_usd: float | None
    seconds: float


def estimate(station: StationParts, circuits: Mapping[str, str]) -> Estimate | None:
    """Estimate for those beads, each by earlier ones on its own circuit if there are any. None with no history."""
    history = _history(station) if circuits else []
    if not history:
        return None
    alike = {
        name: [effort for effort in history if effort.circuit == name] or history for name in set(circuits.values())
    }
    usual_calls = {name: fmean([effort.calls for effort in efforts]) for name, efforts in alike.items()}
    usual_seconds = {name: fmean([effort.seconds for effort in efforts]) for name, efforts in alike.items()}
    calls = sum(usual_calls[name] for name in circuits.values())
    seconds = {bead: usual_seconds[name] for bead, name in circuits.items()}
    cost = None
    if _costs(history):
        usual_cost = {name: fmean(_costs(efforts) or _costs(history)) for name, efforts in alike.items()}
        cost = round(sum(usual_cost[name] for name in circuits.values()), 2)
    side_by_side = sum(seconds.values()) / station.limits.max_sessions
    return Estimate(round(calls), cost, max(side_by_side, _longest_chain(station, seconds)) / 3600, len(history))


def _history(station: StationParts) -> list[_Effort]:
    ledger = station.ledger
    waiting = [session for session in ledger.live_sessions() if session.state.is_offered]
    efforts = []
    for session in [*waiting, *ledger.latest_landed(MOST_REMEMBERED)][:MOST_REMEMBERED]:
        attempts = ledger.attempts(session.id)
        totals = call_totals(attempts)
        if totals.calls:
            cost = None if totals.unpriced_calls else totals.cost_usd
            efforts.append(_Effort(session.circuit.name, totals.calls, cost, _seconds_at_work(attempts)))
    return efforts


def _costs(efforts: list[_Effort]) -> list[float]:
    return [effort.cost_usd for effort in efforts if effort.cost_usd is not None]


def _seconds_at_work(attempts: list[Attempt]) -> float:
    """Return for how long any step ran. Those that ran side by side count once."""
    total = covered_until = 0.0
    for attempt in attempts:
        end = attempt.ended_at or attempt.started_at
        total += max(end - max(attempt.started_at, covered_until), 0)
        covered_until = max(covered_until, end)
    return total


def _longest_chain(station: StationParts, seconds: Mapping[str, float]) -> float:
    blockers = {
        bead: [edge.depends_on_id for edge in station.locate(bead)[1].dependencies if edge.type in HARD_BLOCKS]
        for bead in seconds
    }
    ends: dict[str, float] = {}
    try:
        for bead in TopologicalSorter(blockers).static_order():
            ends[bead] = seconds.get(bead, 0) + max((ends[lower] for lower in blockers.get(bead, ())), default=0)
    except CycleError:  # Only an import can make one, and its beads never start.
        return max(seconds.values())
    return max(ends.values())
