"""The first pack of every station."""

from typing import TYPE_CHECKING

from gridstation.agents.environments import BUILT_IN
from gridstation.base.lazy import LazyTable
from gridstation.extension.pack import Environment, Pack
from gridstation.packs.circuits import BuiltInCircuit
from gridstation.packs.names import BUILT_IN_PACK
from gridstation.skills.built_in import ASSETS
from gridstation.steps.circuits import built_in_circuits

if TYPE_CHECKING:
    from gridstation.extension.work import CapabilityFunction


def built_in_pack(max_rounds: int) -> Pack:
    graphs = built_in_circuits(max_rounds).values()
    return Pack(
        name=BUILT_IN_PACK,
        capabilities=LazyTable(_capabilities),
        circuits=[BuiltInCircuit(name=graph.name, extends="", steps=(), graph=graph) for graph in graphs],
        environments=[Environment(name=name, harness=name) for name in BUILT_IN],
        assets=ASSETS,
    )


def _capabilities() -> dict[str, "CapabilityFunction"]:
    from gridstation.steps.capabilities import CAPABILITIES

    return CAPABILITIES
