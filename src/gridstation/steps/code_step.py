"""The base of every step. A step declares what it needs, and `CodeStep` provides it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.engine.capability import Capability, Context, Demand
from gridstation.engine.circuit import StepGraph, StepNode
from gridstation.engine.outcomes import Advance, Again, Failed, Outcome, Wait
from gridstation.engine.session import Order
from gridstation.engine.transitions import ATTEMPTS_PER_STEP
from gridstation.git.repository import BaseMissing, BaseUnavailable
from gridstation.runtime.jobs import Exit, Job
from gridstation.steps.facts import CHANGE, Fact, Output
from gridstation.steps.services import StepServices
from gridstation.steps.stacks import gates as stack_gates
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.worktree_access import WorktreeAccess, clear_up_after_job, prepare_worktree, with_remark

T = TypeVar("T")
Declared = Sequence[Fact[Any] | Output[Any]]
FIRST_BACKOFF_SECONDS = 15


class CodeStep(Capability):
    """One capability. The first line of a subclass's docstring is what `grid circuit show` says of it."""

    access: WorktreeAccess = "none"
    edited_by = "a person"
    """Who may have changed the worktree before this step. They are named when such edits are saved and reset."""
    reads: Declared = (CHANGE,)
    """The facts and outputs that it needs. An earlier step of each circuit must write them."""
    writes: Declared = ()
    """The facts and outputs that later steps can count on once it has advanced."""

    def __init__(self, name: str, services: StepServices) -> None:
        self.name = name
        self.services = services

    @property
    def does(self) -> str:
        return (self.__doc__ or self.name).partition("\n")[0].removesuffix(".")

    def skip(self, workspace: StepWorkspace) -> str | None:
        """Return why the step has nothing to do this time, or None to run it."""
        return None

    @abstractmethod
    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        """Do the step, or return the job that will. The worktree is as `access` asks."""

    def collect(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        """Judge the job that `run` returned, however it ended."""
        raise NotImplementedError(f"{self.name} started a job and cannot collect one")

    def give_up(self, workspace: StepWorkspace, failed: Failed) -> Outcome:
        """Return the outcome for a job that failed on the step's last try. The failure itself opens a gate."""
        return failed

    def workspace(self, context: Context) -> StepWorkspace:
        return StepWorkspace(self.services, context)

    def start(self, context: Context) -> Job | Outcome:
        workspace = self.workspace(context)
        if why := self.skip(workspace):
            return Advance(why, skipped=True)
        remark = prepare_worktree(workspace, self.access, self.edited_by)
        if not isinstance(remark, str):
            return remark
        result = self.run(workspace)
        if not isinstance(result, Job):
            return with_remark(result, remark)
        # A job carries no remark, so the remark is recorded first. Only once, in case the worktree never stays clean.
        if remark and not workspace.step_state.repeats:
            return Again(remark)
        return result

    def look(self, context: Context) -> Outcome | None:
        """Lift a stack's gate, which any step that moves the change may open."""
        workspace = self.workspace(context)
        return stack_gates.look(workspace) if stack_gates.is_open(workspace) else None

    def finish(self, context: Context, ended: Exit) -> Outcome:
        workspace = self.workspace(context)
        outcome = self.after_job(workspace, ended)
        return self.give_up(workspace, outcome) if isinstance(outcome, Failed) and is_last_try(context) else outcome

    def after_job(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        """Clear up what the job left in the worktree, and collect it."""
        try:
            remark = clear_up_after_job(workspace, self.access)
        except (GridError, OSError) as error:
            stop_if_disk_is_full(error)
            return Failed(str(error), "workspace", usage=self.spent(workspace.context))
        return with_remark(self.collect(workspace, ended), remark)


class BaseBranchStep(CodeStep):
    """A step that asks where the base is. While that cannot be learned, all of them wait, and no bead is to blame."""

    def demand(self, substation: str, order: Order, step: StepNode) -> Demand:
        return Demand(f"base:{substation}")


def check_reads(circuit: StepGraph, capabilities: Mapping[str, CodeStep]) -> None:
    """Refuse a circuit in which a step reads what no step before it writes."""
    written_by_end_of: dict[str, set[str]] = {}
    for step in circuit.steps.values():
        capability = capabilities[step.capability]
        written = {name for earlier in step.depends_on for name in written_by_end_of[earlier]}
        missing = [read.name for read in capability.reads if read.name not in written]
        if missing:
            problem = f'In the circuit {circuit.name}, the step {step.name} needs "{missing[0]}" from an earlier step.'
            writers = [name for name, other in capabilities.items() if _writes(other, missing[0])]
            raise GridError(problem, f"Put it after a step of {' or '.join(writers)}.")
        written_by_end_of[step.name] = written | {write.name for write in capability.writes}


def _writes(step: CodeStep, name: str) -> bool:
    return any(written.name == name for written in step.writes)


def is_last_try(context: Context) -> bool:
    """Return whether one more failure would use up the step's tries."""
    return context.session.state.steps[context.step.name].failures + 1 >= ATTEMPTS_PER_STEP


def or_wait(work: Callable[[], T]) -> T | Wait:
    """Return what `work` returns, or a wait if it could not learn where the base is."""
    try:
        return work()
    except BaseUnavailable as error:
        stop_if_disk_is_full(error)
        needs_person = isinstance(error, BaseMissing)
        return Wait(error.problem, error.remedy, backoff=FIRST_BACKOFF_SECONDS, needs_person=needs_person)
