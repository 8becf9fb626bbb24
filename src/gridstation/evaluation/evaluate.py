"""One evaluation: prepare the cases, say what it will spend, run them and score them."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.daemon.serving import Listener
from gridstation.engine.session import Order
from gridstation.evaluation.cases import read_cases
from gridstation.evaluation.projects import PreparedCase, prepare_cases
from gridstation.evaluation.scores import Scores, scores, unjudged
from gridstation.evaluation.scratch_station import scratch_station
from gridstation.git.working_copy import remove_tree
from gridstation.ops.preflight import preflight
from gridstation.packs.grid import Grid
from gridstation.runtime.programs import find_program
from gridstation.steps.circuits import resolve_circuit


class Forecast(Struct, frozen=True):
    cases: int
    most_calls: int
    usd_a_call: float | None
    """What this home's own mid-tier calls have cost on average, if any has a price."""
    budget_usd: float


def evaluate(
    grid: Grid,
    paths: Sequence[Path],
    circuit: str,
    listener: Listener,
    *,
    with_model: bool,
    before_running: Callable[[Forecast], None],
) -> Scores:
    """Score the home's checks and critics on the cases at those paths. `before_running` raises to call it off."""
    resolve_circuit(grid.circuits, circuit, Order("", ""))
    case_files = read_cases(paths)
    folder = Path(tempfile.mkdtemp(prefix="grid-eval-")).resolve()
    try:
        prepared: list[PreparedCase] = []
        left_out = []
        for number, (source, file) in enumerate(case_files.items()):
            if missing := [program for program in file.needs if not find_program(program)]:
                reason = f"It needs {listed(missing)}, which is not installed."
                left_out += [unjudged(source, file, case, reason) for case in file.cases]
            else:
                prepared += prepare_cases(source, file, folder / f"cases-{number}")
        if not prepared:
            raise GridError(f"No case can run here. {left_out[0].reason}", "Install that, or name other cases.")
        (folder / "home").mkdir()
        station = scratch_station(grid, prepared, folder / "home", circuit, with_model=with_model)
        for warning in preflight(station.grid):
            listener.warning(str(warning))
        before_running(Forecast(len(prepared), station.most_calls(), _usual_cost(grid), grid.config.budget.day_usd))
        station.run(listener)
        return scores(station, left_out)
    finally:
        remove_tree(folder)


def _usual_cost(grid: Grid) -> float | None:
    calls = grid.station.ledger.calls(0)
    costs = [call.usage.cost_usd for call in calls if call.tier == "mid" and call.usage.cost_usd is not None]
    return sum(costs) / len(costs) if costs else None
