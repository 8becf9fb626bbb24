"""Finds out whose fault a failed plan is, by running it elsewhere. Only the change's own fault goes to a builder."""

import re

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import listed, program_output
from gridstation.engine.outcomes import Escalate, Finding, Rewind
from gridstation.git.comparing import patch_between
from gridstation.steps.circuits import REBUILD
from gridstation.steps.orders import reverted_by
from gridstation.steps.plans import gates
from gridstation.steps.plans.model import LikelyCause, Procedure, ScriptResult, ScriptRun, run_on_base
from gridstation.steps.plans.passed import LATEST_PASS, RECHECK
from gridstation.steps.step_workspace import StepWorkspace

DIFF_BYTES = 8000
_RECENT_COMMITS = 200
_ERROR_LINE = re.compile(r"(?im)^.*(?:fail|error|panic|not ok).*$")


class ExcusedFailure(Struct, frozen=True):
    """A failure of the substation's plan that does not count: the base fails it too, and the bead's own plan passed.

    Or, in a revert, a failure of the plan that tests what is taken back.
    """

    reason: str


def blame(
    workspace: StepWorkspace, run: ScriptRun, result: ScriptResult
) -> Procedure[Rewind | Escalate | ExcusedFailure]:
    """Decide whose fault the failed run is. Return a rewind for the builder, a gate for a person, or an excuse."""
    project, base, plan = workspace.project, run.base, run.script
    if plan == workspace.plans.own and not result.in_setup:
        reverted = reverted_by(workspace.session.order)
        if reverted and not (yield ScriptRun("Before the change, the plan", reverted.base, base, plan)).passed:
            return ExcusedFailure(f"It tests the change of {reverted.bead}, and failed before that too.")
        if result.cause and result.cause.sure and result.cause.program in plan.split():
            return gates.fault_gate(workspace, base, run.what, result.cause, result)
        if gate := (yield from _gate_for_own_plan(workspace, run, result)):
            return gate
        return (yield from _back_to_builder(workspace, run, result))

    on_base = yield from run_on_base(base, plan)
    breaks_setup = result.in_setup and not on_base.in_setup
    base_only_rewrites = on_base.ending == "rewrote" and result.ending != "rewrote"
    if on_base.passed or breaks_setup or base_only_rewrites:
        return (yield from _back_to_builder(workspace, run, result))
    fault = gates.set_up_fault(project, plan, on_base)
    if fault and (on_base.in_setup or not gates.MENDS_FAULT.of(workspace.session)):
        return gates.fault_gate(workspace, base, run.what, fault, on_base)
    if workspace.plans.own:
        reason = f"It fails on {workspace.target.label} at {base[:10]} too."
        return ExcusedFailure(f"{reason} {fault.problem}" if fault else reason)
    if fault or gates.is_meant_to_mend(workspace):
        return (yield from _back_to_builder(workspace, run, result))
    project.record.note(plan, gates.state_of(project, base), on_base)
    return gates.red_base_gate(workspace, _rewind(workspace, run, result).findings, on_base)


def _gate_for_own_plan(workspace: StepWorkspace, run: ScriptRun, result: ScriptResult) -> Procedure[Escalate | None]:
    """Return a gate if the base or the set-up is why the bead's own plan fails, else None.

    A bead's own plan usually fails on the base, so that alone says nothing against the base.
    """
    project, base, plan = workspace.project, run.base, run.script
    if result.cause and _is_beyond_the_bead(workspace, result.cause):
        on_base = yield from run_on_base(base, plan)
        if on_base.cause == result.cause:
            return gates.fault_gate(workspace, base, run.what, result.cause, result)
    if gates.is_meant_to_mend(workspace):
        return None
    earlier = LATEST_PASS.of(workspace.session)
    once_passed = _has_passed_on_an_ancestor(workspace, plan)
    if not once_passed and earlier and earlier.base != base:
        once_passed = (yield from run_on_base(earlier.base, plan)).passed
    if not once_passed:
        suite = workspace.plans.substations
        if not suite or (yield from run_on_base(base, suite)).passed:
            return None
    on_base = yield from run_on_base(base, plan)
    if on_base.passed or not (once_passed or _fail_alike(result, on_base)):
        return None
    fault = gates.set_up_fault(project, plan, on_base) if once_passed else None
    if fault:
        return gates.fault_gate(workspace, base, run.what, fault, on_base)
    return gates.red_base_gate(workspace, _rewind(workspace, run, result).findings, on_base)


def _is_beyond_the_bead(workspace: StepWorkspace, cause: LikelyCause) -> bool:
    """Return whether the cause is not the bead's to remove. A missing module that it names may be its to write."""
    order = workspace.session.order
    text = " ".join([order.title, order.description, order.design, order.acceptance_criteria, workspace.plans.own])
    return cause.sure or bool(cause.package and cause.package.casefold() not in text.casefold())


def _has_passed_on_an_ancestor(workspace: StepWorkspace, plan: str) -> bool:
    if not workspace.project.record.has_ever_passed(plan):
        return False
    trees = workspace.repository.git(
        "log", f"-{_RECENT_COMMITS}", "--no-show-signature", "--format=%T", workspace.change.base
    )
    return any(workspace.project.record.has_passed(plan, tree) for tree in trees.split())


def _fail_alike(result: ScriptResult, on_base: ScriptResult) -> bool:
    """Return whether both runs ended the same way, and the change adds no error line to the base's."""
    same_ending = (result.ending, result.code) == (on_base.ending, on_base.code)
    return same_ending and _error_lines(result) <= _error_lines(on_base)


def _error_lines(result: ScriptResult) -> set[str]:
    """Return the lines that report an error, without the numbers and padding that vary between runs."""
    return {re.sub(r"[\d\s=]+", "", line) for line in _ERROR_LINE.findall(result.output)}


def _back_to_builder(workspace: StepWorkspace, run: ScriptRun, result: ScriptResult) -> Procedure[Rewind]:
    """Return the rewind for the builder, which names the ignored files of its worktree if they make the plan pass."""
    rewind = _rewind(workspace, run, result)
    if not result.lacked or result.in_setup:
        return rewind
    with_ignored = yield replace(run, what="With the worktree's ignored files, the plan", borrowed=result.lacked)
    if not with_ignored.exited_well:
        return rewind
    # Those that the failure names are the likeliest.
    paths = sorted(result.lacked, key=lambda path: path.rpartition("/")[2] not in result.output + run.script)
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


def _rewind(workspace: StepWorkspace, run: ScriptRun, result: ScriptResult) -> Rewind:
    rewinding = workspace.context.step.params.get("rewinding", REBUILD)
    moved = rewinding != REBUILD and not RECHECK.of(workspace.session)
    when = " after the change was moved to the latest base" if moved else ""
    summary = f"{result.describe(run.what)}{when}."
    evidence = result.output
    if result.ending == "rewrote":
        diff = program_output(patch_between(workspace.repository, run.commit, result.tree)[:DIFF_BYTES])
        evidence = f"Only a commit that passes unchanged can land, so make these edits part of the change:\n\n{diff}"
    if result.in_setup:
        command = workspace.project.config.setup
    elif run.script == workspace.plans.first:
        command = ""
    else:
        command = run.script
    prompt_line = f"$ {command}" if command else ""
    text = "\n\n".join(filter(None, [summary, prompt_line, evidence]))
    return Rewind(rewinding, summary, (Finding("validation", text),))
