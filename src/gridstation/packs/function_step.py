"""Runs a capability that is a plain function of its `Work`, and keeps the engine's rules on its behalf."""

from functools import partial
from shlex import join

from gridstation.base.text import duration, one_line
from gridstation.engine.capability import outcome_if_interrupted
from gridstation.engine.outcomes import Again, Failed, Finding, Outcome
from gridstation.extension.work import Advance, CapabilityFunction, Finished, Rewind, Run
from gridstation.packs.calling import Trouble, called, outcome_of
from gridstation.packs.work import WorkAtStep
from gridstation.runtime.jobs import Exit, Job
from gridstation.runtime.logs import excerpt
from gridstation.steps.code_step import CodeStep
from gridstation.steps.compute.recipes import DispatchCommand
from gridstation.steps.plans.scripts import OUTPUT_BYTES
from gridstation.steps.services import StepServices
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.worktree_access import with_remark

NOT_STARTED = (126, 127)


class FunctionStep(CodeStep):
    access = "on-demand"
    reads = ()

    def __init__(self, name: str, services: StepServices, function: CapabilityFunction) -> None:
        super().__init__(name, services)
        self._function = function

    @property
    def does(self) -> str:
        function = self._function.func if isinstance(self._function, partial) else self._function
        return (function.__doc__ or self.name).strip().partition("\n")[0]

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        work = WorkAtStep(workspace, resets_worktree=True)
        answer = called(self._function, work)
        remark = work._undo_writes()
        if not isinstance(answer, Run):
            return with_remark(outcome_of(workspace, answer), remark)
        # What the function wrote would come back at every start, so only a person's edits are worth a remark.
        edits = "" if remark else workspace.save_and_reset("an earlier step or a person")
        if edits and not workspace.step_state.repeats:
            return Again(edits)
        command = list(map(str, answer.command))
        return workspace.job(
            command,
            work.head,
            "scratch",
            work=DispatchCommand(command[0], tuple(command[1:])),
            timeout=answer.timeout_seconds,
            network=answer.network and workspace.project.sandbox.plan_network,
        )

    def collect(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        if interrupted := outcome_if_interrupted(f"The job of {workspace.context.step.name}", ended):
            return interrupted
        work = WorkAtStep(workspace)
        outcome = self._judge(workspace, called(self._function, work), ended)
        return with_remark(outcome, work._undo_writes())

    def _judge(self, workspace: StepWorkspace, run: object, ended: Exit) -> Outcome:
        """Judge the job by `run`, which is what the function has answered now that the job has ended."""
        context = workspace.context
        if isinstance(run, Trouble):
            return run
        if not isinstance(run, Run):
            return Failed(f"{self.name} asked for a job, and for none once that had ended.")
        command = list(map(str, run.command))
        output = excerpt(context.runner, context.job_id, OUTPUT_BYTES)
        if ended.code is None or ended.code in NOT_STARTED:
            # No builder can install a missing program, so it must cost no round.
            problem = f"{one_line(command[0])}, or a program that it needs, could not be started."
            return Failed(problem, findings=(Finding(context.step.name, ended.reason or output),))
        then = run.then or partial(_by_exit_code, one_line(join(command), 80), ended.seconds)
        return outcome_of(workspace, called(then, Finished(exit_code=ended.code, output=output)))


def _by_exit_code(command: str, seconds: float, job: Finished) -> Advance | Rewind:
    if job.exit_code == 0:
        return Advance(summary=f"{command} passed in {duration(seconds)}.")
    return Rewind(summary=f"{command} failed with exit {job.exit_code}.", evidence=job.output)
