"""The capabilities that the built-in circuits use, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gridstation.agents.environments import Agents
from gridstation.engine import capability as engine
from gridstation.extension.work import Answer, CapabilityFunction, Work
from gridstation.steps.briefs import Briefs
from gridstation.steps.build import Build
from gridstation.steps.checks.doc_paths import DocPaths
from gridstation.steps.checks.hooks import CommitHooks
from gridstation.steps.checks.proof import Prove
from gridstation.steps.checks.protected import ProtectedPaths
from gridstation.steps.compute.step import RunCommand
from gridstation.steps.discovery.gather import Gather
from gridstation.steps.discovery.lenses import DiscoveryRoute, Lens
from gridstation.steps.discovery.prior_work import PriorWork
from gridstation.steps.grading import Route
from gridstation.steps.make_worktree import MakeWorktree
from gridstation.steps.project import Projects
from gridstation.steps.pulls.describe import Describe
from gridstation.steps.pulls.steps import DeliverOrPropose, PullRequests, RebaseUnlessMerged
from gridstation.steps.review import Critic
from gridstation.steps.routes import code_route, readiness_route, spec_route
from gridstation.steps.screening.intake import intake
from gridstation.steps.screening.readiness import GradeReadiness
from gridstation.steps.spec.steps import SpecCritic, Specify, SpecValidation
from gridstation.steps.validation import Validation


class StepServices(NamedTuple):
    """The parts of a station that its built-in steps share."""

    projects: Projects
    agents: Agents
    briefs: Briefs
    prior_work: PriorWork
    pulls: PullRequests


@dataclass(frozen=True)
class Wired:
    """A capability that needs more than a `Work` gives: to call an agent, to move the change, or to wait."""

    wire: Callable[[StepServices], engine.Capability]

    def __call__(self, work: Work) -> Answer:
        raise TypeError("this capability runs only as a step")


CAPABILITIES: dict[str, CapabilityFunction] = {
    "check.intake": intake,
    "git.workspace": Wired(lambda services: MakeWorktree(services.projects)),
    "agent.readiness": Wired(lambda services: GradeReadiness(services.projects, services.agents, services.briefs)),
    "route.readiness": Wired(lambda services: Route(services.projects, readiness_route)),
    "discovery.gather": Wired(lambda services: Gather(services.projects, services.briefs, services.prior_work)),
    "agent.lens": Wired(
        lambda services: Lens(services.projects, services.agents, services.briefs, services.prior_work)
    ),
    "route.discovery": Wired(lambda services: DiscoveryRoute(services.projects, services.prior_work)),
    "agent.specify": Wired(
        lambda services: Specify(services.projects, services.agents, services.briefs, services.prior_work)
    ),
    "check.spec": Wired(lambda services: SpecValidation(services.projects, services.prior_work)),
    "agent.spec-critic": Wired(
        lambda services: SpecCritic(services.projects, services.agents, services.briefs, services.prior_work)
    ),
    "route.spec": Wired(lambda services: Route(services.projects, spec_route)),
    "agent.build": Wired(lambda services: Build(services.projects, services.agents, services.briefs)),
    "check.hooks": Wired(lambda services: CommitHooks(services.projects)),
    "check.plan": Wired(lambda services: Validation(services.projects)),
    "check.doc-paths": Wired(lambda services: DocPaths(services.projects)),
    "check.proof": Wired(lambda services: Prove(services.projects)),
    "compute.run": Wired(lambda services: RunCommand(services.projects)),
    "agent.critic": Wired(lambda services: Critic(services.projects, services.agents, services.briefs)),
    "route.code": Wired(lambda services: Route(services.projects, code_route)),
    "check.protected": Wired(lambda services: ProtectedPaths(services.projects)),
    "agent.describe": Wired(lambda services: Describe(services.projects, services.agents, services.briefs)),
    "git.rebase": Wired(lambda services: RebaseUnlessMerged(services.projects, services.pulls)),
    "git.deliver": Wired(lambda services: DeliverOrPropose(services.projects, services.pulls)),
}
