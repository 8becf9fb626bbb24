"""What a worker's owner allows, and how a recipe becomes a local job within those limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gridstation.agents.environments import Agents
from gridstation.base.errors import GridError, nearest
from gridstation.base.text import listed, one_line
from gridstation.config import ADDRESS, ComputeConfig
from gridstation.git.worktree import Worktree
from gridstation.packs.grid import Grid
from gridstation.runtime.jobs import LOCAL, Job
from gridstation.steps.briefs import BRIEF_FILE
from gridstation.steps.compute.commands import command_line, folder_in
from gridstation.steps.compute.placement import ANY
from gridstation.steps.compute.recipes import (
    STEP_VARIABLES,
    AgentCall,
    DispatchCommand,
    JobWork,
    Recipe,
    Script,
    kind_of,
)
from gridstation.steps.invocation import launch_invocation
from gridstation.steps.jobs import Access, local_job
from gridstation.steps.orders import plan_shell, script_bytes
from gridstation.steps.project import Project
from gridstation.workers.providers import check_workers


@dataclass(frozen=True)
class Offer:
    """The slots, labels and kinds of job that a worker's owner allows."""

    name: str
    slots: int = 1
    labels: tuple[str, ...] = ()
    plans: bool = False
    agents: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    max_seconds: float = 2 * 3600

    @property
    def kinds(self) -> list[str]:
        """Return the allowed kinds of job, as `kind_of` names them."""
        kinds = ["plan"] if self.plans else []
        kinds += [f"agent:{name}" for name in self.agents]
        if self.programs:
            kinds.append("command")
        return kinds

    @property
    def description(self) -> str:
        """Describe the offer for a person."""
        takes = ["plans"] if self.plans else []
        takes += [f"the agent {name}" for name in self.agents]
        takes += [f"the program {name}" for name in self.programs]
        return f"It takes {listed(takes, len(takes))}. Labels: {', '.join(dict.fromkeys((ANY, *self.labels)))}."


def access_of(work: JobWork) -> Access:
    if isinstance(work, AgentCall):
        return "read" if work.call.read_only else "write"
    return "scratch"


@dataclass(frozen=True)
class JobBuilder:
    """A builder of one recipe's local jobs, which goes by this machine's own settings."""

    offer: Offer
    project: Project
    agents: Agents
    worktree: Worktree
    recipe: Recipe

    @property
    def work(self) -> JobWork:
        return self.recipe.job_details.work

    @property
    def git_folder(self) -> Path:
        return self.worktree.folder / "git"

    @property
    def needs_setup(self) -> bool:
        """Say whether to run setup. It runs the repository's code, so it is only for jobs that may do so anyway."""
        runs_any_code = isinstance(self.work, Script) or access_of(self.work) == "write"
        return runs_any_code and bool(self.project.config.setup)

    def check(self) -> None:
        """Refuse work that the offer does not allow. This trusts only the recipe, not the queue that it came from."""
        if isinstance(self.work, DispatchCommand):
            self._command_line(self.work)
        elif kind_of(self.work) not in self.offer.kinds:
            raise GridError(f"Its owner has not allowed jobs of the kind {kind_of(self.work)}.")

    def setup(self, files: Path) -> Job:
        config = self.project.config
        inputs = {"setup.sh": script_bytes(config.setup)}
        timeout = config.setup_timeout.seconds
        return self._job((plan_shell(), str(files / "setup.sh")), "scratch", inputs=inputs, timeout=timeout)

    def job(self, files: Path, inputs: dict[str, bytes]) -> Job:
        """Return the job that does the recipe's work. `files` is the folder to which its `inputs` will be written."""
        recipe = self.recipe
        work = self.work
        limits: dict[str, Any] = {"timeout": min(recipe.timeout, self.offer.max_seconds), "stall": recipe.stall}
        if isinstance(work, AgentCall):
            return self._agent_job(work, files, inputs, limits)
        limits["network"] = recipe.job_details.network and self.project.sandbox.plan_network
        if isinstance(work, Script):
            return self._job((plan_shell(), str(files / work.name)), "scratch", inputs=inputs, **limits)
        folder = folder_in(self.worktree.path, work)
        return replace(self._job(self._command_line(work), "scratch", **limits), workdir=folder)

    def _command_line(self, command: DispatchCommand) -> tuple[str, ...]:
        remedy = f"The owner of {self.offer.name} can add it with --program."
        return command_line(command, self.offer.programs, self.project.config.env.get("PATH"), remedy)

    def _agent_job(self, work: AgentCall, files: Path, inputs: dict[str, bytes], limits: dict[str, Any]) -> Job:
        environment = self.agents.environments[work.call.environment]
        # Some agents drop their own sandbox inside ours, so only this machine may say that there is one.
        confined = not self.project.sandbox.missing
        call = replace(work.call, files=str(files), worktree=str(self.worktree.path), confined=confined, resume=None)
        launch = launch_invocation(environment, call, work.role, work.lane)
        for station_path, local_path in zip(self.recipe.paths, (files, self.worktree.path), strict=True):
            inputs = {
                name: content.replace(station_path.encode(), bytes(local_path)) for name, content in inputs.items()
            }
        return self._job(
            launch.command,
            access_of(work),
            launch.env,
            harness=environment.harness,
            inputs=inputs | launch.inputs,
            stdin=BRIEF_FILE,
            **limits,
        )

    def _job(self, command: tuple[str, ...], access: Access, env: Mapping[str, str] = {}, **more: Any) -> Job:
        where = {name: value for name, value in self.recipe.where.items() if name in STEP_VARIABLES}
        return local_job(
            self.project,
            self.worktree,
            command,
            access,
            env={**self.project.config.env, **env, **where, "GRID_HOME": str(self.project.home)},
            commit=self.recipe.commit,
            base=self.recipe.job_details.base,
            git_folder=self.git_folder,
            **more,
        )


def check_offer(grid: Grid, offer: Offer, address: str | None) -> ComputeConfig:
    """Refuse an offer that this machine could not keep. Return the settings with which to reach the server."""
    if not offer.kinds:
        remedy = "Allow something: --plans, --agent NAME or --program NAME"
        raise GridError("A worker takes only the kinds of job that you allow, and you have allowed none.", remedy)
    if LOCAL in offer.labels:
        raise GridError(f'The label "{LOCAL}" means the station\'s own machine.', "Choose another.")
    if address and not ADDRESS.fullmatch(address):
        raise GridError(f'"{one_line(address)}" is no address of a server.', "Write it like localhost:7233.")
    for name in offer.agents:
        if name not in grid.agents.environments:
            raise GridError(f'grid.toml has no agent "{name}".', nearest(name, grid.agents.environments))
        grid.agents.environments[name].check_installed()
    config = replace(grid.config.compute, temporal=address or grid.config.compute.temporal)
    if not config.temporal:
        raise GridError("A worker needs a Temporal server.", "Name it, such as: --temporal localhost:7233")
    if not grid.projects:
        grid.station.substation(None)  # Raises the usual error for a station without substations.
    for project in grid.projects.values():
        project.repository.check()
    check_workers(config, grid.station.home.path, grid.projects.values())
    return config
