"""The capabilities that the built-in circuits use, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gridstation.agents.environments import Agents
from gridstation.engine import capability as engine
from gridstation.extension.work import Answer, Capability, Work
from gridstation.steps.briefs import Briefs
from gridstation.steps.build import Build
from gridstation.steps.checks.doc_paths import DocPaths
from gridstation.steps.checks.hooks import Hooks
from gridstation.steps.checks.proof import Prove
from gridstation.steps.checks.protected import Protected
from gridstation.steps.compute.step import RunCommand
from gridstation.steps.discovery.archive import Archive
from gridstation.steps.discovery.gather import Gather
from gridstation.steps.discovery.lenses import DiscoveryRoute, Lens
from gridstation.steps.grading import Route
from gridstation.steps.project import Projects
from gridstation.steps.pulls.describe import Describe
from gridstation.steps.pulls.steps import DeliverOrPropose, PullRequests, RebaseUnlessMerged
from gridstation.steps.review import Critic
from gridstation.steps.routes import code_route, readiness_route, spec_route
from gridstation.steps.screening.intake import intake
from gridstation.steps.screening.readiness import Readiness
from gridstation.steps.spec.steps import SpecCritic, Specify, SpecValidation
from gridstation.steps.validation import Validation
from gridstation.steps.workspace import Workspace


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
