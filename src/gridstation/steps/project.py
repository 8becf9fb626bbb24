"""A substation, as the code steps see it. Every verb makes these, so this imports none of the steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from gridstation.agents.sandbox_policy import SandboxPolicy
from gridstation.base.errors import GridError
from gridstation.config import ComputeConfig, SubstationConfig
from gridstation.git.repository import Repository
from gridstation.skills.catalog import AssetCatalog
from gridstation.steps.plans.record import PlanRecord

if TYPE_CHECKING:
    from gridstation.extension.forge import Forge, ForgeMaker
    from gridstation.steps.deliveries.protocol import Delivery


class Project(Struct, frozen=True):
    name: str
    config: SubstationConfig
    repository: Repository
    sandbox: SandboxPolicy
    home: Path
    assets: AssetCatalog
    compute: ComputeConfig
    record: PlanRecord
    deliveries: Mapping[str, "Delivery"]
    forges: Mapping[str, "ForgeMaker"]

    @property
    def prefix(self) -> str:
        """What the ids of its beads start with."""
        return self.config.prefix or self.name

    @property
    def delivery(self) -> "Delivery":
        """The delivery that its settings name."""
        return self.deliveries[self.config.delivery]

    def forge(self) -> "Forge":
        from gridstation.forge.forges import forge_of

        return forge_of(self.repository, self.config.pr, self.forges)

    def unproven_warning(self) -> GridError | None:
        """Return a warning, unless `setup` and the plan have passed on a clean checkout with the present settings."""
        plan = self.config.validation_plan if self.config.validation_plan.strip() else ""
        if not (plan or self.config.setup) or self.record.has_ever_passed(plan):
            return None
        problem = f"The {'plan' if plan else 'setup'} of {self.name} has not passed with the present settings."
        return GridError(problem, "Try it, with no model: grid check")


Projects = Mapping[str, Project]
