"""Finds out whose fault a failed plan is, by running it elsewhere. Only the change's own fault goes to a builder."""

import re

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import listed, program_output
from gridstation.engine.outcomes import Escalate, Finding, Rewind
from gridstation.steps.circuits import REBUILD
from gridstation.steps.plans import gates
from gridstation.steps.plans.model import LikelyCause, Procedure, ScriptResult, ScriptRun, with_second_try
from gridstation.steps.plans.passed import LATEST_PASS, RECHECK
from gridstation.steps.step_workspace import StepWorkspace

DIFF_BYTES = 8000
_RECENT_COMMITS = 200
_COMPLAINT = re.compile(r"(?im)^.*(?:fail|error|panic|not ok).*$")


class ExcusedFailure(Struct, frozen=True):
    """The substation's plan fails on the base too, and the bead has passed a plan of its own."""

    reason: str


def blame(workspace: StepWorkspace, run: ScriptRun, ran: ScriptResult) -> Procedure[Rewind | Escalate | ExcusedFailure]:
    project, base, plan = workspace.project, run.base, run.script
    is_own = plan == workspace.plans.own
    if is_own and not ran.in_setup and ran.cause and ran.cause.sure and ran.cause.program in plan.split():
        return gates.fault_gate(workspace, base, run.what, ran.cause, ran)
    if is_own and not ran.in_setup:
        outside = yield from _outside_its_own_plan(workspace, run, ran)
        return outside or (yield from _for_the_builder(workspace, run, ran))

    on_base = yield from _on(base, plan)
    fails_worse = (ran.in_setup and not on_base.in_setup) or (on_base.ending == "rewrote" and ran.ending != "rewrote")
    if on_base.passed or fails_worse:
        return (yield from _for_the_builder(workspace, run, ran))
    fault = gates.set_up_fault(project, plan, on_base)
    if fault and (on_base.in_setup or not gates.MENDS_FAULT.of(workspace.session)):
        return gates.fault_gate(workspace, base, run.what, fault, on_base)
    if workspace.plans.own:
        where = f"{workspace.target.label} at {base[:10]}"
        return ExcusedFailure(f"It fails on {where} too.{f' {fault.problem}' if fault else ''}")
    if fault or gates.is_meant_to_mend(workspace):
        return (yield from _for_the_builder(workspace, run, ran))
    project.record.note(plan, gates.state_of(project, base), on_base.output)
    return gates.red_base_gate(workspace, _rewind(workspace, run, ran).findings, on_base)


def _outside_its_own_plan(workspace: StepWorkspace, run: ScriptRun, ran: ScriptResult) -> Procedure[Escalate | None]:
    """A bead's own plan usually fails on the base, so that alone says nothing against the base."""
    project, base, plan = workspace.project, run.base, run.script
    if ran.cause and _is_beyond_the_bead(workspace, ran.cause) and (yield from _on(base, plan)).cause == ran.cause:
        return gates.fault_gate(workspace, base, run.what, ran.cause, ran)
    if gates.is_meant_to_mend(workspace):
        return None
    earlier, suite = LATEST_PASS.of(workspace.session), workspace.plans.substations
    once_passed = _has_passed_on_an_ancestor(workspace, plan)
    if not once_passed and earlier and earlier.base != base:
        once_passed = (yield from _on(earlier.base, plan)).passed
    if not (once_passed or (suite and not (yield from _on(base, suite)).passed)):
        return None
    on_base = yield from _on(base, plan)
    if on_base.passed or not (once_passed or _fail_alike(ran, on_base)):
        return None
    if fault := gates.set_up_fault(project, plan, on_base) if once_passed else None:
        return gates.fault_gate(workspace, base, run.what, fault, on_base)
    return gates.red_base_gate(workspace, _rewind(workspace, run, ran).findings, on_base)


def _is_beyond_the_bead(workspace: StepWorkspace, cause: LikelyCause) -> bool:
    """A module that the bead names may be the one that it is to write."""
    order = workspace.session.order
    text = " ".join([order.title, order.description, order.design, order.acceptance_criteria, workspace.plans.own])
    return cause.sure or bool(cause.package and cause.package.casefold() not in text.casefold())


def _on(base: str, plan: str) -> Procedure[ScriptResult]:
    return with_second_try(ScriptRun("On the base, the plan", base, base, plan))


def _has_passed_on_an_ancestor(workspace: StepWorkspace, plan: str) -> bool:
    if not workspace.project.record.has_ever_passed(plan):
        return False
    trees = workspace.repository.git(
        "log", f"-{_RECENT_COMMITS}", "--no-show-signature", "--format=%T", workspace.change.base
    )
    return any(workspace.project.record.has_passed(plan, tree) for tree in trees.split())


def _fail_alike(ran: ScriptResult, on_base: ScriptResult) -> bool:
    """Whether the change adds no complaint to the base's."""
    ours, theirs = (
        {re.sub(r"[\d\s=]+", "", line) for line in _COMPLAINT.findall(one.output)} for one in (ran, on_base)
    )
    return (ran.ending, ran.code) == (on_base.ending, on_base.code) and ours <= theirs


def _for_the_builder(workspace: StepWorkspace, run: ScriptRun, ran: ScriptResult) -> Procedure[Rewind]:
    rewind = _rewind(workspace, run, ran)
    if not ran.lacked or ran.in_setup:
        return rewind
    borrowing = yield replace(run, what="With the worktree's ignored files, the plan", borrowed=ran.lacked)
    if borrowing.ending not in ("passed", "rewrote"):
        return rewind
    # Those that the failure names are the likeliest.
    paths = sorted(ran.lacked, key=lambda path: path.rpartition("/")[2] not in ran.output + run.script)
    advice = (
        "The plan runs on a clean checkout of your commit. It passes there only with these files from your worktree, "
        "which are not in the commit because git ignores them. Commit what is a source (`git add -f` if it has to stay "
        "ignored), declare what is a dependency, or do without:\n"
    )
    return replace(
        rewind,
        summary=f"{rewind.summary} It needs files that git ignores: {listed(paths, 3)}.",
        findings=(Finding("ignored files", advice + "\n".join(paths)), *rewind.findings),
    )


def _rewind(workspace: StepWorkspace, run: ScriptRun, ran: ScriptResult) -> Rewind:
    rewinding = workspace.context.step.params.get("rewinding", REBUILD)
    moved = rewinding != REBUILD and not RECHECK.of(workspace.session)
    summary = f"{ran.told(run.what)}{' after the change was moved to the latest base' if moved else ''}."
    evidence = ran.output
    if ran.ending == "rewrote":
        diff = program_output(workspace.repository.diff(run.commit, ran.tree)[:DIFF_BYTES])
        evidence = f"Only a commit that passes unchanged can land, so make these edits part of the change:\n\n{diff}"
    command = (
        workspace.project.config.setup if ran.in_setup else "" if run.script == workspace.plans.first else run.script
    )
    text = "\n\n".join(filter(None, [summary, command and f"$ {command}", evidence]))
    return Rewind(rewinding, summary, (Finding("validation", text),))
