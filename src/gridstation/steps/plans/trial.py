"""Tries a substation's settings on its base, with no model: for `grid check`, and before a session's first call."""

from typing import Literal

from msgspec import Struct

from gridstation.steps.plans import hooks
from gridstation.steps.plans.gates import PLAN, set_up_fault, state_of
from gridstation.steps.plans.model import LikelyCause, Procedure, ScriptResult, ScriptRun, with_second_try
from gridstation.steps.plans.scripts import NOTHING
from gridstation.steps.project import Project


class BaseTrial(Struct, frozen=True):
    """How the settings did on the base: the plan passed, it failed (red), or something could not run (fault)."""

    result: Literal["passed", "red", "fault"]
    what: str
    ran: ScriptResult
    cause: LikelyCause | None = None
    """The cause of a fault. With any other result, why hooks that the user has not installed are left out."""


def try_base(project: Project, base: str, plan: str) -> Procedure[BaseTrial]:
    """Run the plan and the hooks on the base, and record how they did. An empty `plan` tries only `setup` and hooks."""
    result = yield from with_second_try(ScriptRun(PLAN if plan else "setup", base, base, plan or NOTHING))
    fault = None if result.passed else set_up_fault(project, plan, result)
    if fault:
        return BaseTrial("fault", PLAN, result, fault)
    left_out = None
    if project.config.hooks:
        hooks_result = yield hooks.trial_run(project.repository, base)
        left_out = hooks_result.cause
        if left_out and hooks.are_installed(project.repository):
            return BaseTrial("fault", hooks.WHAT, hooks_result, left_out)
        project.record.note(hooks.RECORDED_AS, state_of(project, base), ScriptResult("passed"))
    project.record.note(plan, state_of(project, base), result)
    return BaseTrial("passed" if result.passed else "red", PLAN, result, left_out)
