"""A station together with its opinions: what the verbs work on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from gridstation.agents.environments import DRAFT_ROLE, Agents
from gridstation.agents.sandbox_policy import SandboxPolicy
from gridstation.base.errors import GridError
from gridstation.config import Config, Tier
from gridstation.engine.circuit import StepGraph
from gridstation.engine.station import StationParts
from gridstation.extension.pack import Pack
from gridstation.runtime.jobs import JobLimits
from gridstation.skills.catalog import AssetCatalog
from gridstation.steps.briefs import Briefs
from gridstation.steps.circuits import with_configured_steps
from gridstation.steps.compute.placement import is_elsewhere, sends_agents
from gridstation.steps.project import Projects

if TYPE_CHECKING:
    from gridstation.steps.code_step import CodeStep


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
    steps: Mapping[str, "CodeStep"]
    """By capability. The station has the same table."""
    filing_checks: Mapping[str, Callable[..., Any]]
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
        """Refuse a circuit that names an unknown capability, or has a step too early. This imports every step."""
        from gridstation.steps.code_step import check_reads

        for circuit in self.circuits.values():
            circuit.check_capabilities(self.steps)
            check_reads(with_configured_steps(self.projects.values(), circuit), self.steps)

    def check_parts(self) -> None:
        """Import every part that the settings use, so that a broken one is refused before any bead meets it."""
        self.check_steps()
        for project in self.projects.values():
            if project.delivery.uses_forge:
                project.forges.get(project.config.pr.forge)
        # The sandbox asks every harness where it keeps its login, to hide that from plans.
        dict(self.agents.harnesses)
        dict(self.filing_checks)

    def tier_of_role(self) -> dict[str, Tier]:
        """Return the tier of each agent step's role. This imports every step."""
        from gridstation.steps.agent_step import AgentStep

        tiers: dict[str, Tier] = {}
        for step in self.steps.values():
            if isinstance(step, AgentStep):
                if step.role in (*tiers, DRAFT_ROLE):
                    problem = f"The capability {step.name} would have the role {step.role}, which is taken."
                    raise GridError(problem, "Rename it.")
                tiers[step.role] = step.tier
        return tiers
