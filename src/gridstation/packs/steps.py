"""Runs a capability that is a plain function of its `Work`, and keeps the engine's rules on its behalf."""

import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from shlex import join
from typing import TypeVar

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.base.text import duration, one_line, printable
from gridstation.engine import capability as engine
from gridstation.engine import outcomes
from gridstation.engine.capability import Context, cut_short
from gridstation.engine.outcomes import Failed, Finding, Outcome
from gridstation.extension.checks import Misuse
from gridstation.extension.pack import Pack
from gridstation.extension.work import Advance, CapabilityFunction, Escalate, Finished, Rewind, Run
from gridstation.packs.circuits import check_open
from gridstation.packs.names import by_name
from gridstation.packs.work import WorkAtStep, escalation
from gridstation.runtime.jobs import Exit, Job
from gridstation.runtime.logs import excerpt
from gridstation.steps.build import take_hand_edits
from gridstation.steps.capabilities import StepServices, Wired
from gridstation.steps.checkout import remarked, restore
from gridstation.steps.circuits import REBUILD
from gridstation.steps.code_step import CodeStep
from gridstation.steps.compute.recipes import DispatchCommand
from gridstation.steps.facts import clipped
from gridstation.steps.plans.scripts import OUTPUT_BYTES
from gridstation.steps.project import Projects
from gridstation.steps.step_workspace import StepWorkspace

T = TypeVar("T")
SUMMARY_CHARACTERS = 2000
EVIDENCE_CHARACTERS = 20_000
NOT_STARTED = (126, 127)
_OURS = f"{Path(__file__).parents[1]}/"
REMEDY = 'Run the step again with: grid gate resolve {gate}\nOr have it rebuilt with: grid rework {bead} --note "..."'
FAULT_REMEDY = (
    "Mend it, and restart a running station with: grid down --keep-agents && grid up\n"
    "Then try it again with: grid gate resolve {gate}"
)


def capabilities_of(packs: Sequence[Pack], services: StepServices) -> dict[str, engine.Capability]:
    steps: dict[str, engine.Capability] = {}
    for name, (pack, function) in by_name("capability", packs, lambda pack: pack.capabilities.items()).items():
        if not callable(function):
            raise GridError(f"The capability {name} of the pack {pack} is no function.", "Give a function of a Work.")
        steps[name] = (
            function.wire(services) if isinstance(function, Wired) else FunctionStep(services.projects, function)
        )
    for circuit in (circuit for pack in packs for circuit in pack.circuits):
        check_open(circuit, packs[0].capabilities)
    return steps


class FunctionStep(CodeStep):
    def __init__(self, projects: Projects, function: CapabilityFunction) -> None:
        super().__init__(projects)
        self._function = function
        # `grid circuit show` prints its first line.
        self.__doc__ = (function.func if isinstance(function, partial) else function).__doc__

    def start(self, context: Context) -> Job | Outcome:
        workspace = self.workspace(context)
        if _is_between_build_and_plan(context):
            workspace.make_ready()
            if not workspace.status().is_at(workspace.change.head):
                return take_hand_edits(workspace)
        work = WorkAtStep(workspace)
        answer = _called(self._function, work)
        if not isinstance(answer, Run):
            return remarked(_outcome(workspace, answer), work._put_back())
        # What the function wrote would come back at every start, so only a person's edits are worth a remark.
        if not work._put_back() and (remark := restore(workspace, "an earlier step")):
            return outcomes.Again(remark)
        command, network = list(map(str, answer.command)), answer.network and workspace.project.sandbox.plan_network
        bounded = DispatchCommand(command[0], tuple(command[1:]))
        return workspace.job(
            command, work.head, "scratch", work=bounded, timeout=answer.timeout_seconds, network=network
        )

    def finish(self, context: Context, ended: Exit) -> Outcome:
        workspace = self.workspace(context)
        workspace.after_job("scratch")
        workspace.save_and_reset(f"the job of {context.step.name} or a person")
        if interrupted := cut_short(f"The job of {context.step.name}", ended):
            return interrupted
        work = WorkAtStep(workspace)
        run = _called(self._function, work)
        if not isinstance(run, Run):
            no_job = Failed(f"{context.step.capability} asked for a job, and for none once that had ended.")
            return remarked(run if isinstance(run, Failed | outcomes.Escalate) else no_job, work._put_back())
        command, output = list(map(str, run.command)), excerpt(context.runner, context.job_id, OUTPUT_BYTES)
        if ended.code is None or ended.code in NOT_STARTED:
            # No builder can install a missing program, so it must cost no round.
            problem = f"{one_line(command[0])}, or a program that it needs, could not be started."
            evidence = Finding(context.step.name, ended.reason or output)
            return remarked(Failed(problem, findings=(evidence,)), work._put_back())
        then = run.then or partial(_by_exit_code, one_line(join(command), 80), ended.seconds)
        answer = _called(then, Finished(exit_code=ended.code, output=output))
        return remarked(_outcome(workspace, answer), work._put_back())


def _is_between_build_and_plan(context: Context) -> bool:
    """Where a person's fix in the worktree can still be checked, and so belongs to the change."""
    circuit, here = context.session.circuit, context.step.name
    steps = circuit.steps.values()
    built = any(step.capability == "agent.build" and here in circuit.onward_from(step.name) for step in steps)
    later = (circuit.steps[name] for name in circuit.onward_from(here))
    return built and any(step.capability == "check.plan" and not step.queue for step in later)


def _called(function: Callable[[T], object], argument: T) -> object:
    """What it raises becomes an outcome, so that what it wrote before that is still set aside."""
    try:
        return function(argument)
    except BaseException as error:  # Even exit() and a cancelled coroutine must not end the station.
        if isinstance(error, Exception):
            stop_if_disk_is_full(error)
        if isinstance(error, GridError | OSError) and not isinstance(error, Misuse):
            return Failed(one_line(str(error), SUMMARY_CHARACTERS))
        cause = str(error) if isinstance(error, Misuse) else f"It raised {error!r}."
        return _fault(cause, _where(error))


def _where(error: BaseException) -> str:
    """The traceback, less our own frames and the generated ones, which would bury the pack's line."""
    frames = traceback.extract_tb(error.__traceback__)
    return "".join(traceback.format_list([one for one in frames if not one.filename.startswith((_OURS, "<"))]))


def _fault(cause: str, where: str = "") -> outcomes.Escalate:
    summary = f"{one_line(cause, 500)} That is a fault in the step's code, not in the bead."
    return outcomes.Escalate("error", summary, FAULT_REMEDY, (Finding("where", printable(where)),) if where else ())


def _by_exit_code(command: str, seconds: float, job: Finished) -> Advance | Rewind:
    if job.exit_code == 0:
        return Advance(summary=f"{command} passed in {duration(seconds)}.")
    return Rewind(summary=f"{command} failed with exit {job.exit_code}.", evidence=job.output)


def _outcome(workspace: StepWorkspace, answer: object) -> Outcome:
    step = workspace.context.step
    if isinstance(answer, Failed | outcomes.Escalate):
        return answer
    if not isinstance(answer, Advance | Rewind | Escalate):
        return _fault(f"{step.capability} answered {repr(answer)[:80]}, which is no Advance, Rewind or Escalate.")
    summary = one_line(answer.summary, SUMMARY_CHARACTERS)
    if isinstance(answer, Advance):
        return outcomes.Advance(summary or "Passed.")
    summary = summary or f"{step.capability} gave no reason."
    evidence = printable(clipped(answer.evidence, EVIDENCE_CHARACTERS))
    if isinstance(answer, Rewind):
        return outcomes.Rewind(REBUILD, summary, (Finding(step.name, f"{summary}\n\n{evidence}".strip()),))
    findings = (Finding(step.name, evidence),) if evidence else ()
    remedy = printable(answer.remedy) or REMEDY
    return outcomes.Escalate(step.name, summary, remedy, findings, facts=escalation(workspace))
