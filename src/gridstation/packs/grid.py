"""A station together with its opinions: what the verbs work on."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from gridstation.agents.environments import Agents
from gridstation.agents.sandbox_policy import SandboxPolicy
from gridstation.config import Config
from gridstation.engine.circuit import StepGraph
from gridstation.engine.station import StationParts
from gridstation.extension.pack import Pack
from gridstation.runtime.jobs import JobLimits
from gridstation.skills.catalog import AssetCatalog
from gridstation.steps.briefs import Briefs
from gridstation.steps.compute.placement import is_elsewhere, sends_agents
from gridstation.steps.project import Projects


def job_limits(config: Config) -> JobLimits:
    return JobLimits(config.limits.memory_mb, config.limits.processes)


class Grid(Struct, frozen=True):
    station: StationParts
    config: Config
    projects: Projects
    agents: Agents
    briefs: Briefs
    sandbox: SandboxPolicy
    assets: AssetCatalog
    circuits: Mapping[str, StepGraph]
    packs: Sequence[Pack]
    """The built-in one comes first."""
    with_resolver: Collection[str]
    """The substations for which a function chooses the circuit."""

    def configured_circuit(self, substation: str) -> str | None:
        """That of a bead which names none, or None where a resolver chooses."""
        named = self.projects[substation].config.circuit or self.config.station.circuit
        return None if substation in self.with_resolver else named

    @property
    def uses_workers(self) -> bool:
        return any(map(is_elsewhere, self.config.compute.steps.values()))

    @property
    def sends_agents(self) -> bool:
        """Then this machine may need no agent. A step that does need one here waits for it, and says so."""
        return self.uses_workers and sends_agents(self.config.compute, self.circuits.values())

    def check_steps(self) -> None:
        """This imports the code of every step."""
        for circuit in self.circuits.values():
            circuit.check_capabilities(self.station.capabilities)
