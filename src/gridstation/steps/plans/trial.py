"""Tries a substation's settings on its base, with no model: for `grid check`, and before a session's first call."""

from typing import Literal

from msgspec import Struct

from gridstation.steps.plans import hooks
from gridstation.steps.plans.gates import PLAN, set_up_fault, state_of
from gridstation.steps.plans.model import LikelyCause, Procedure, ScriptResult, ScriptRun, with_second_try
from gridstation.steps.plans.scripts import NOTHING
from gridstation.steps.project import Project


class BaseTrial(Struct, frozen=True):
    result: Literal["passed", "red", "fault"]
    what: str
    ran: ScriptResult
    cause: LikelyCause | None = None
    """Of a fault. With any other result, why hooks that the user has not installed are left out."""


def try_base(project: Project, base: str, plan: str) -> Procedure[BaseTrial]:
    """An empty `plan` tries `setup` and the hooks alone. What is learned goes on the record."""
    ran = yield from with_second_try(ScriptRun(PLAN if plan else "setup", base, base, plan or NOTHING))
    if fault := None if ran.passed else set_up_fault(project, plan, ran):
        return BaseTrial("fault", PLAN, ran, fault)
    left_out = None
    if project.config.hooks:
        hooked = yield hooks.trial_run(project.repository, base)
        left_out = hooked.cause
        if left_out and hooks.are_installed(project.repository):
            return BaseTrial("fault", hooks.WHAT, hooked, left_out)
        project.record.note(hooks.RECORDED_AS, state_of(project, base))
    project.record.note(plan, state_of(project, base), None if ran.passed else ran.output)
    return BaseTrial("passed" if ran.passed else "red", PLAN, ran, left_out)
