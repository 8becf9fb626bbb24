"""Calls a pack's code for a step, and turns what it answers or raises into the engine's outcomes."""

import traceback
from collections.abc import Callable
from pathlib import Path

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.base.text import one_line, printable
from gridstation.engine import outcomes
from gridstation.engine.outcomes import Failed, Finding, Outcome
from gridstation.engine.remedies import Remedy
from gridstation.extension.checks import Misuse
from gridstation.extension.work import Advance, Escalate, Rewind
from gridstation.packs.work import escalation
from gridstation.steps.answers import clipped
from gridstation.steps.circuits import REBUILD
from gridstation.steps.step_workspace import StepWorkspace

SUMMARY_CHARACTERS = 2000
EVIDENCE_CHARACTERS = 20_000
_OURS = f"{Path(__file__).parents[1]}/"
REMEDY = (Remedy("Run the step again", "resolve"), Remedy("Or have it rebuilt", "rework"))
FAULT_REMEDY = (
    "Mend it, and restart a running station with: grid down --keep-agents && grid up",
    Remedy("Then try it again", "resolve"),
)
Trouble = Failed | outcomes.Escalate


def called(function: Callable[..., object], *arguments: object) -> object:
    """Return the function's answer, or a `Trouble` for what it raised."""
    try:
        return function(*arguments)
    except BaseException as error:  # Even exit() and a cancelled coroutine must not end the station.
        if isinstance(error, Exception):
            stop_if_disk_is_full(error)
        if isinstance(error, GridError | OSError) and not isinstance(error, Misuse):
            return Failed(one_line(str(error), SUMMARY_CHARACTERS))
        cause = str(error) if isinstance(error, Misuse) else f"It raised {error!r}."
        return fault(cause, _where(error))


def outcome_of(workspace: StepWorkspace, answer: object) -> Outcome:
    """Return the outcome for what `called` returned."""
    step = workspace.context.step
    if isinstance(answer, Trouble):
        return answer
    if not isinstance(answer, Advance | Rewind | Escalate):
        return fault(f"{step.capability} answered {repr(answer)[:80]}, which is no Advance, Rewind or Escalate.")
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


def fault(cause: str, where: str = "") -> outcomes.Escalate:
    """Return the gate for a mistake in a pack's code, which no second try would mend."""
    summary = f"{one_line(cause, 500)} That is a fault in the pack's code, not in the bead."
    return outcomes.Escalate("error", summary, FAULT_REMEDY, (Finding("where", printable(where)),) if where else ())


def _where(error: BaseException) -> str:
    """Return the traceback without our own frames and the generated ones, which would bury the pack's line."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((_OURS, "<"))]
    return "".join(traceback.format_list(theirs))
