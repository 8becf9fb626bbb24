"""A circuit as a person reads it: `grid circuit show`."""

from pathlib import Path

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.engine.circuit import Rewinding, StepGraph, StepNode
from gridstation.engine.session import Order
from gridstation.packs.grid import Grid
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.circuits import (
    AUTO,
    circuit_named,
    is_usually_run,
    lanes_of,
    sized_circuit,
    with_configured_steps,
)
from gridstation.steps.sizing import CIRCUIT_BY_BEAD, CRITICS_BY_DIFF, SMALL

_ANY_BEAD = Order("", "")


class StepView(Struct, frozen=True):
    path: str
    capability: str
    depends_on: list[str]
    does: str
    tier: str | None
    environment: str | None
    model: str | None


class CircuitView(Struct, frozen=True):
    name: str
    calls: int
    """The most agent calls when all goes well."""
    calls_by_tier: dict[str, int]
    steps: list[StepView]
    rewindings: list[Rewinding]


class CircuitList(Struct, frozen=True):
    circuits: list[CircuitView]
    configured: dict[str, str | None]
    """By substation, the circuit of a bead that names none. None where a resolver chooses."""
    overrides: list[str]
    """The home's own prompts and rubrics."""
    circuit_by_bead: dict[str, str]
    critics_by_diff: dict[str, str]


def describe(grid: Grid, name: str | None) -> CircuitList:
    """Describe the named circuit, those that `auto` chooses between, or all circuits if there is no name."""
    fitted = {name: with_configured_steps(grid.projects.values(), circuit) for name, circuit in grid.circuits.items()}
    if name in (AUTO, SMALL):
        # Programs read this list by position, so a new circuit goes at its end.
        circuits = [sized_circuit(fitted, one) for one in ("screened", "full", SMALL) if name in (AUTO, one)]
    else:
        circuits = [circuit_named(fitted, name)] if name else list(fitted.values())
    home = grid.station.home.path
    unread = unread_overrides(grid)
    overrides = [path for kind in ("prompts", "rubrics") for path in grid.briefs.overrides(kind) if path not in unread]
    return CircuitList(
        [_view(grid, circuit) for circuit in circuits],
        {name: grid.configured_circuit(name) for name in grid.projects},
        [str(path.relative_to(home)) for path in overrides],
        {row.bead: row.circuit for row in CIRCUIT_BY_BEAD},
        CRITICS_BY_DIFF,
    )


def unread_overrides(grid: Grid) -> dict[Path, GridError]:
    """Return the home's prompts and rubrics that no step reads, each with a warning."""
    return grid.briefs.unused_overrides(
        grid.tier_of_role(), [lane for circuit in grid.circuits.values() for lane in lanes_of(circuit)]
    )


def _view(grid: Grid, circuit: StepGraph) -> CircuitView:
    steps = [_step_view(grid, step) for step in circuit.steps.values()]
    tiers = [step.tier for step in steps if step.tier and is_usually_run(circuit.steps[step.path])]
    by_tier: dict[str, int] = {tier: tiers.count(tier) for tier in ("frontier", "mid", "cheap") if tier in tiers}
    return CircuitView(circuit.name, len(tiers), by_tier, steps, list(circuit.rewindings.values()))


def _step_view(grid: Grid, step: StepNode) -> StepView:
    capability = grid.steps[step.capability]
    about = step.name, step.capability, list(step.depends_on), capability.does
    if not isinstance(capability, AgentStep):
        return StepView(*about, None, None, None)
    environment, model = capability.choose(_ANY_BEAD, step)
    return StepView(*about, capability.tier, environment.name, model)
