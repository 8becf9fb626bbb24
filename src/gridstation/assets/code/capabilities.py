"""The capabilities that the built-in circuits use, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gridstation.assets.agents.environments import Agents
from gridstation.assets.code.briefs import Briefs
from gridstation.assets.code.build import Build
from gridstation.assets.code.checks.doc_paths import DocPaths
from gridstation.assets.code.checks.hooks import Hooks
from gridstation.assets.code.checks.proof import Prove
from gridstation.assets.code.checks.protected import Protected
from gridstation.assets.code.discovery.archive import Archive
from gridstation.assets.code.discovery.gather import Gather
from gridstation.assets.code.discovery.lenses import DiscoveryRoute, Lens
from gridstation.assets.code.grading import Route
from gridstation.assets.code.project import Projects
from gridstation.assets.code.pulls.describe import Describe
from gridstation.assets.code.pulls.steps import DeliverOrPropose, PullRequests, RebaseUnlessMerged
from gridstation.assets.code.review import Critic
from gridstation.assets.code.routes import code_route, readiness_route, spec_route
from gridstation.assets.code.screening.intake import intake
from gridstation.assets.code.screening.readiness import Readiness
from gridstation.assets.code.spec.steps import SpecCritic, Specify, SpecValidation
from gridstation.assets.code.validation import Validation
from gridstation.assets.code.workspace import Workspace
from gridstation.assets.compute.step import RunCommand
from gridstation.engine import capability as engine
from gridstation.extension.work import Answer, Capability, Work


class Kit(NamedTuple):
    """The parts of a station that its built-in steps share."""

    projects: Projects
    agents: Agents
    briefs: Briefs
    archive: Archive
    pulls: PullRequests


@dataclass(frozen=True)
class Wired:
    """A capability that needs more than a `Work` gives: to call an agent, to move the change, or to wait."""

    wire: Callable[[Kit], engine.Capability]

    def __call__(self, work: Work) -> Answer:
        raise TypeError("this capability runs only as a step")


CAPABILITIES: dict[str, Capability] = {
    "check.intake": intake,
    "git.workspace": Wired(lambda kit: Workspace(kit.projects)),
    "agent.readiness": Wired(lambda kit: Readiness(kit.projects, kit.agents, kit.briefs)),
    "route.readiness": Wired(lambda kit: Route(kit.projects, readiness_route)),
    "discovery.gather": Wired(lambda kit: Gather(kit.projects, kit.briefs, kit.archive)),
    "agent.lens": Wired(lambda kit: Lens(kit.projects, kit.agents, kit.briefs, kit.archive)),
    "route.discovery": Wired(lambda kit: DiscoveryRoute(kit.projects, kit.archive)),
    "agent.specify": Wired(lambda kit: Specify(kit.projects, kit.agents, kit.briefs, kit.archive)),
    "check.spec": Wired(lambda kit: SpecValidation(kit.projects, kit.archive)),
    "agent.spec-critic": Wired(lambda kit: SpecCritic(kit.projects, kit.agents, kit.briefs, kit.archive)),
    "route.spec": Wired(lambda kit: Route(kit.projects, spec_route)),
    "agent.build": Wired(lambda kit: Build(kit.projects, kit.agents, kit.briefs)),
    "check.hooks": Wired(lambda kit: Hooks(kit.projects)),
    "check.plan": Wired(lambda kit: Validation(kit.projects)),
    "check.doc-paths": Wired(lambda kit: DocPaths(kit.projects)),
    "check.proof": Wired(lambda kit: Prove(kit.projects)),
    "compute.run": Wired(lambda kit: RunCommand(kit.projects)),
    "agent.critic": Wired(lambda kit: Critic(kit.projects, kit.agents, kit.briefs)),
    "route.code": Wired(lambda kit: Route(kit.projects, code_route)),
    "check.protected": Wired(lambda kit: Protected(kit.projects)),
    "agent.describe": Wired(lambda kit: Describe(kit.projects, kit.agents, kit.briefs)),
    "git.rebase": Wired(lambda kit: RebaseUnlessMerged(kit.projects, kit.pulls)),
    "git.deliver": Wired(lambda kit: DeliverOrPropose(kit.projects, kit.pulls)),
}
