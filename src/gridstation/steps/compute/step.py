"""The capability `compute.run`: one bounded command on the bead's change."""

import shlex

from msgspec import to_builtins
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import duration, parse_duration
from gridstation.engine.capability import outcome_if_interrupted
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Advance, Escalate, Finding, Outcome, Rewind
from gridstation.engine.transitions import RETRY_REMEDY
from gridstation.runtime.jobs import Exit, Job, Need
from gridstation.steps.circuits import REBUILD
from gridstation.steps.code_step import CodeStep
from gridstation.steps.compute.commands import (
    NOT_FOUND,
    REFUSED,
    CommandRefused,
    CommandResult,
    command_line,
    folder_in,
    result_of,
)
from gridstation.steps.compute.placement import is_elsewhere
from gridstation.steps.compute.recipes import DispatchCommand
from gridstation.steps.step_workspace import StepWorkspace

LOCAL_REMEDY = "Add it to allow under [compute] in grid.toml."
KEPT_CHARACTERS = 4000


class RunCommand(CodeStep):
    """Runs the `command` in its params in a leased slot, and sends the work back if that fails."""

    access = "scratch"

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        context = workspace.context
        config = workspace.project.compute
        command = _command(context.step)
        timeout = _timeout(context.step) or config.timeout.seconds
        line = (command.program, *command.arguments)
        folder = workspace.worktree.path
        try:
            if not is_elsewhere(workspace.label):
                line = command_line(command, config.allow, workspace.project.config.env.get("PATH"), LOCAL_REMEDY)
                folder = folder_in(folder, command)
        except CommandRefused as refusal:
            return _outcome_of(context.step, refusal.result())
        network = workspace.project.sandbox.plan_network
        job = workspace.job(line, workspace.change.head, "scratch", work=command, timeout=timeout, network=network)
        # A job that names no need gets one of this machine's own slots.
        return replace(job, workdir=folder, need=job.need or Need())

    def collect(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        context = workspace.context
        interrupted = None if ended.ending == "timeout" else outcome_if_interrupted("The command", ended)
        if interrupted:
            return interrupted
        place = context.runner.place(context.job_id)
        worker = place.holder if place else ""
        return _outcome_of(context.step, result_of(context.runner, context.job_id, ended, worker))


def _command(step: StepNode) -> DispatchCommand:
    try:
        program, *arguments = shlex.split(step.params.get("command", ""))
    except ValueError as error:
        raise GridError(f"The step {step.name} needs a command in its params, with its quotes closed.") from error
    return DispatchCommand(program, tuple(arguments), step.params.get("folder", "."))


def _timeout(step: StepNode) -> float | None:
    text = step.params.get("timeout")
    if text is None:
        return None
    if seconds := parse_duration(text):
        return seconds
    raise GridError(f'The timeout of the step {step.name} cannot be "{text}".', "Write it like 90s, 10m or 2h.")


def _outcome_of(step: StepNode, result: CommandResult) -> Outcome:
    program = _command(step).program
    if result.exit_code == 0:
        kept = replace(result, output=result.output[-KEPT_CHARACTERS:])
        return Advance(f"{program} passed in {duration(result.seconds)}.", to_builtins(kept))
    if result.exit_code in (REFUSED, NOT_FOUND) and result.problem:
        return Escalate("compute", result.problem, RETRY_REMEDY)
    summary = f"{program} ended with exit {result.exit_code}. {result.problem}".rstrip()
    return Rewind(REBUILD, summary, (Finding(step.name, f"{summary}\n\n{result.output}"),))
