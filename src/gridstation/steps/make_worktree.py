"""A session's first step: its worktree, after a check that a call to a model would not be wasted."""

from msgspec.structs import replace

from gridstation.base.errors import stop_if_disk_is_full
from gridstation.engine.capability import Context, outcome_if_interrupted
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Finding, Outcome
from gridstation.engine.session import Session
from gridstation.engine.turns import GoesAlone, Turn, goes_alone
from gridstation.git.change import Change
from gridstation.git.git import GitError
from gridstation.runtime.jobs import Exit, Job
from gridstation.runtime.programs import find_program
from gridstation.steps.code_step import is_last_try
from gridstation.steps.compute.placement import is_elsewhere, label_of_plans
from gridstation.steps.facts import CHANGE, FOUNDATION, Fact, Facts
from gridstation.steps.jobs import job_variables
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.plans import gates, hooks, scripts
from gridstation.steps.plans.causes import missing_program
from gridstation.steps.plans.first_program import first_program
from gridstation.steps.plans.model import Procedure
from gridstation.steps.plans.step import RunsSoFar, RunsStep, runs_facts, runs_so_far
from gridstation.steps.plans.trial import try_base
from gridstation.steps.stacks.foundation import foundation_for
from gridstation.steps.stacks.gates import red_stack_gate
from gridstation.steps.step_workspace import StepWorkspace

RED_BASE_OUTPUT = Fact("red_base_output", str)
_AWAITS_SETUP = Fact("awaits_setup", bool)
_BASE_ON_TRIAL = Fact("base_on_trial", str)
_ON_A_GREEN_BASE = gates.LINE.set(None) | RED_BASE_OUTPUT.set(None)
_KEPT_CHARACTERS = 6000


class MakeWorktree(RunsStep):
    """Tries the plan on a new base, makes the worktree and runs setup.

    One session tries the substation's plan for all. If the base is red, sessions build one at a time, since a change
    may fix it. The first whose change does not is gated, and holds the others.
    """

    access = "none"
    reads = ()
    writes = (CHANGE,)

    def workspace(self, context: Context) -> StepWorkspace:
        workspace = super().workspace(context)
        if runs_so_far(context.session, context.step):
            workspace.label = label_of_plans(workspace.project.compute, context.session.circuit)
        return workspace

    def turn(self, session: Session, step: StepNode) -> Turn | None:
        return super().turn(session, step) if runs_so_far(session, step) else None

    def start(self, context: Context) -> Job | Outcome:
        workspace = self.workspace(context)
        if _AWAITS_SETUP.of(context.session):
            workspace.ensure_worktree()
            return workspace.script(scripts.setup_script(workspace.project), workspace.change.base)
        return super().start(context)

    def finish(self, context: Context, ended: Exit) -> Outcome:
        workspace = self.workspace(context)
        if not _AWAITS_SETUP.of(context.session):
            return super().finish(context, ended)
        outcome = _after_setup(workspace, ended)
        return replace(outcome, facts=outcome.facts | _AWAITS_SETUP.set(False))

    def begin(self, workspace: StepWorkspace) -> Outcome:
        project, label = workspace.project, workspace.target.label
        foundation = foundation_for(workspace, with_latest_base=gates.GATE_CAUSE.of(workspace.session) is not None)
        if isinstance(foundation, Escalate):
            return foundation
        if foundation != workspace.target.foundation:
            beneath = foundation.listed_beads or workspace.repository.base_label
            return Again(f"It is to be built on {beneath}.", facts=FOUNDATION.set(foundation))
        base = workspace.target.latest()
        if not workspace.plans.first:
            return gates.no_plan_gate(workspace, base)
        if _is_meant_to_fix_the_fault(workspace.session):
            return _create_worktree(workspace, base, gates.LINE.set(None) | gates.MENDS_FAULT.set(True))
        plan = workspace.plans.substations
        state = gates.state_of(project, base, fetch=True)
        if not project.config.hooks or project.record.has_ever_passed(hooks.RECORDED_AS):
            if not plan or project.record.has_passed(plan, state):
                return _create_worktree(workspace, base, _ON_A_GREEN_BASE)
            output = project.record.failure(plan, state)
            if output is not None:
                return _on_a_red_base(workspace, base, output)
        trying = GoesAlone({}, f"That one first tries the plan on {label}.", "It goes on by itself.")
        if not _is_first(workspace, trying):
            return Again(f"The plan has not yet passed on {label} at {base[:10]}.", facts=gates.LINE.set(trying))
        facts = gates.LINE.set(replace(trying, begun=True)) | _BASE_ON_TRIAL.set(base)
        so_far = RunsSoFar(workspace.session.state.round)
        return Again("Trying it there before any call.", facts=facts | runs_facts(workspace.context.step, so_far))

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        base = _BASE_ON_TRIAL.of(workspace.session)
        assert base
        trial = yield from try_base(workspace.project, base, workspace.plans.substations)
        if trial.result == "fault" and trial.cause:
            what = gates.SUBSTATIONS_PLAN if trial.what == gates.PLAN and workspace.plans.own else trial.what
            return gates.fault_gate(workspace, base, what, trial.cause, trial.ran)
        if trial.result == "red":
            return _on_a_red_base(workspace, base, trial.ran.output)
        return _create_worktree(workspace, base, _ON_A_GREEN_BASE)


def _is_meant_to_fix_the_fault(session: Session) -> bool:
    """Return whether a person sent the bead on to fix what a gate found. Only `grid rework` leaves a note so early."""
    return bool(session.state.notes and gates.GATE_CAUSE.of(session))


def _is_first(workspace: StepWorkspace, line: GoesAlone) -> bool:
    """Return whether the session is first in that line. The engine starts one that has joined only when it is."""
    joined = goes_alone(workspace.session)
    return joined is not None and joined.terms == line.terms


def _on_a_red_base(workspace: StepWorkspace, base: str, output: str) -> Outcome:
    """Join the line of beads with this plan, and make the worktree once it is first there.

    A bead's own plan that contains the substation's counts as the substation's.
    """
    label, plans, foundation = workspace.target.label, workspace.plans, workspace.target.foundation
    if foundation.tops and not workspace.repository.is_ancestor(workspace.repository.latest_base(), base):
        # The blockers may stand on a red base that has been mended since.
        later = foundation_for(workspace, with_latest_base=True)
        if isinstance(later, Escalate):
            return later
        return Again(f"The plan fails on {label}, which lacks the latest base.", facts=FOUNDATION.set(later))
    if foundation.siblings or (foundation.tops and all(lower.head != base for lower in foundation.changes)):
        gate = red_stack_gate(workspace, output[-_KEPT_CHARACTERS:])
        return replace(gate, facts=gate.facts | gates.LINE.set(None) | gates.cause_facts(workspace, base, "", red=True))
    line = GoesAlone(
        {PLAN_TERM: plans.substations if plans.substations in plans.first else plans.own},
        f"The plan fails on {label} itself, so beads are built one at a time.",
        f"Mend {label}. See the failure with: grid check",
    )
    if not _is_first(workspace, line):
        return Again(f"The plan fails on {label} itself, at {base[:10]}.", facts=gates.LINE.set(line))
    facts = gates.LINE.set(replace(line, begun=True)) | RED_BASE_OUTPUT.set(output[-_KEPT_CHARACTERS:])
    return _create_worktree(workspace, base, facts)


def _create_worktree(workspace: StepWorkspace, base: str, facts: Facts) -> Outcome:
    """Make the worktree on `base`. Return `Again` if setup has yet to run in it."""
    worktree = workspace.worktree
    try:
        # An earlier attempt's worktree is made anew on the present base. A person may have worked in it.
        remark = workspace.save_and_reset("a person") if worktree.exists and CHANGE.of(workspace.session) else ""
        remark = f"{remark} {worktree.create(base)}".strip()
        workspace.copy_support_files(base, is_new=True)
    except GitError as error:
        stop_if_disk_is_full(error)
        return Failed(f"Its worktree could not be made. {error.problem}", "workspace")
    summary = f"{_ready_summary(workspace, base)} {remark}".strip()
    facts = facts | CHANGE.set(Change(base, base))
    if workspace.project.config.setup:
        # The base is recorded before setup runs, because a job is collected by what the ledger knows.
        return Again(summary, facts=facts | _AWAITS_SETUP.set(True))
    outcome = _missing_program_gate(workspace, base) or Advance(summary, facts=gates.GATE_CAUSE.set(None))
    return replace(outcome, facts=facts | outcome.facts)


def _after_setup(workspace: StepWorkspace, ended: Exit) -> Outcome:
    workspace.after_job("scratch")
    context, worktree, base = workspace.context, workspace.worktree, workspace.change.base
    status = worktree.status()
    if ended.succeeded:
        worktree.exclude(status.untracked)
        worktree.discard(replace(status, untracked=[]), base)
        ready = Advance(_ready_summary(workspace, base), facts=gates.GATE_CAUSE.set(None))
        return _missing_program_gate(workspace, base) or ready
    interrupted = outcome_if_interrupted("setup", ended)
    if isinstance(interrupted, Again):
        worktree.discard(status, base)
        return interrupted
    script = scripts.setup_script(workspace.project)
    ran = scripts.result_of(workspace.project, script, context.runner, context.job_id, ended, worktree.path)
    worktree.discard(status, base)
    cause = gates.set_up_fault(workspace.project, workspace.plans.first, ran) if is_last_try(context) else None
    if cause:
        return gates.fault_gate(workspace, base, gates.PLAN, cause, ran)
    summary = interrupted.summary if interrupted else f"{ran.describe(gates.PLAN)}."
    return Failed(summary, "workspace", (Finding("setup", ran.output),))


def _missing_program_gate(workspace: StepWorkspace, base: str) -> Escalate | None:
    """Return a gate if the bead's own plan starts with a missing program. That plan is not run before the build."""
    project = workspace.project
    program = first_program(workspace.plans.own)
    elsewhere = is_elsewhere(label_of_plans(project.compute, workspace.session.circuit))
    if program is None or elsewhere or _is_meant_to_fix_the_fault(workspace.session):
        return None
    if find_program(
        program, job_variables(project, workspace.worktree, project.config.env, own_environment=True)["PATH"]
    ):
        return None
    return gates.fault_gate(workspace, base, gates.PLAN, missing_program(project, program))


def _ready_summary(workspace: StepWorkspace, base: str) -> str:
    return f"{workspace.worktree.branch} starts from {workspace.target.label} at {base[:10]}."
