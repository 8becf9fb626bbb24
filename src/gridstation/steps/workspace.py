"""A session's first step: its worktree, and the proof that a call to a model would not be wasted."""

from msgspec.structs import replace

from gridstation.base.errors import stop_if_disk_is_full
from gridstation.engine.capability import Context, cut_short
from gridstation.engine.circuit import Step
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Finding, Outcome
from gridstation.engine.session import Session
from gridstation.engine.turns import GOES_ALONE, GoesAlone, Turn, goes_alone
from gridstation.git.change import Change
from gridstation.git.git import GitError
from gridstation.runtime.jobs import Exit, Job
from gridstation.runtime.programs import find_program
from gridstation.steps.bench import Bench, pinned_change, pinning
from gridstation.steps.compute.placement import is_elsewhere, label_of_plans
from gridstation.steps.handover import is_last_try, plain
from gridstation.steps.jobs import variables
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.plans import gates, hooks, scripts
from gridstation.steps.plans.causes import missing_program
from gridstation.steps.plans.first_program import first_program
from gridstation.steps.plans.model import Procedure
from gridstation.steps.plans.step import RunsSoFar, RunsStep, keeping, runs_so_far
from gridstation.steps.plans.trial import try_base

AWAITS_SETUP = "awaits_setup"
BASE_ON_TRIAL = "base_on_trial"
RED_BASE_OUTPUT = "red_base_output"
_KEPT_CHARACTERS = 6000


class Workspace(RunsStep):
    """Tries the substation's plan on the latest base unless it is known to pass there, then makes the worktree.

    One session does that for all. If the base is red, sessions build one at a time, since a change may mend it. The
    first whose change does not is gated, and holds the others.
    """

    def bench(self, context: Context) -> Bench:
        bench = super().bench(context)
        if runs_so_far(context.session, context.step):
            bench.label = label_of_plans(bench.project.compute, context.session.circuit)
        return bench

    def turn(self, session: Session, step: Step) -> Turn | None:
        return super().turn(session, step) if runs_so_far(session, step) else None

    def start(self, context: Context) -> Job | Outcome:
        bench = self.bench(context)
        if bench.facts.get(AWAITS_SETUP):
            bench.make_ready()
            return bench.script(scripts.setup_script(bench.project), bench.change.base)
        return super().start(context)

    def finish(self, context: Context, ended: Exit) -> Outcome:
        bench = self.bench(context)
        if not bench.facts.get(AWAITS_SETUP):
            return super().finish(context, ended)
        outcome = _after_setup(bench, ended)
        return replace(outcome, facts=outcome.facts | {AWAITS_SETUP: False})

    def look(self, context: Context) -> Outcome | None:
        return gates.look(self.bench(context))

    def begin(self, bench: Bench) -> Outcome:
        project, base, label = bench.project, bench.repository.latest_base(), bench.repository.base_label
        if not bench.plans.first:
            return gates.no_plan_gate(bench, base)
        # Only `grid rework` leaves a note this early, and it says that the bead is meant to mend what a gate found.
        if bench.session.state.notes and gates.trouble_of(bench):
            return _provision(bench, base, {GOES_ALONE: None, gates.MENDS_FAULT: True})
        plan, state = bench.plans.substations, gates.state_of(project, base, fetch=True)
        if not project.config.hooks or project.record.has_ever_passed(hooks.RECORDED_AS):
            if not plan or project.record.has_passed(plan, state):
                return _provision(bench, base, {GOES_ALONE: None, RED_BASE_OUTPUT: None})
            if (output := project.record.failure(plan, state)) is not None:
                return _on_a_red_base(bench, base, output)
        trying = GoesAlone({}, f"That one first tries the plan on {label}.", "It goes on by itself.")
        if not _is_first(bench, trying):
            return Again(f"The plan has not yet passed on {label} at {base[:10]}.", facts={GOES_ALONE: plain(trying)})
        facts = {GOES_ALONE: plain(replace(trying, begun=True)), BASE_ON_TRIAL: base}
        so_far = RunsSoFar(bench.session.state.round)
        return Again("Trying it there before any call.", facts=facts | keeping(bench.context.step, so_far))

    def procedure(self, bench: Bench) -> Procedure[Outcome]:
        base = bench.facts[BASE_ON_TRIAL]
        trial = yield from try_base(bench.project, base, bench.plans.substations)
        if trial.result == "fault" and trial.cause:
            what = gates.SUBSTATIONS_PLAN if trial.what == gates.PLAN and bench.plans.own else trial.what
            return gates.fault_gate(bench, base, what, trial.cause, trial.ran)
        if trial.result == "red":
            return _on_a_red_base(bench, base, trial.ran.output)
        return _provision(bench, base, {GOES_ALONE: None, RED_BASE_OUTPUT: None})


def _is_first(bench: Bench, line: GoesAlone) -> bool:
    """The engine starts a session that has joined a line only when it is first there."""
    joined = goes_alone(bench.session)
    return joined is not None and joined.terms == line.terms


def _on_a_red_base(bench: Bench, base: str, output: str) -> Outcome:
    """Beads with one plan go one at a time. A plan that holds the substation's counts as that one."""
    label, plans = bench.repository.base_label, bench.plans
    line = GoesAlone(
        {PLAN_TERM: plans.substations if plans.substations in plans.first else plans.own},
        f"The plan fails on {label} itself, so beads are built one at a time.",
        f"Mend {label}. See the failure with: grid check",
    )
    if not _is_first(bench, line):
        return Again(f"The plan fails on {label} itself, at {base[:10]}.", facts={GOES_ALONE: plain(line)})
    facts = {GOES_ALONE: plain(replace(line, begun=True)), RED_BASE_OUTPUT: output[-_KEPT_CHARACTERS:]}
    return _provision(bench, base, facts)


def _provision(bench: Bench, base: str, facts: dict[str, object]) -> Outcome:
    worktree = bench.worktree
    try:
        # An earlier attempt's worktree is made anew on the present base. A person may have worked in it.
        remark = bench.set_strays_aside("a person") if worktree.exists and pinned_change(bench.session) else ""
        remark = f"{remark} {worktree.create(base)}".strip()
        bench.furnish(base)
    except GitError as error:
        return _no_worktree(error)
    summary, facts = f"{_ready(bench, base)} {remark}".strip(), facts | pinning(Change(base, base))
    if bench.project.config.setup:
        # The base is recorded before setup runs, because a job is collected by what the ledger knows.
        return Again(summary, facts=facts | {AWAITS_SETUP: True})
    outcome = _lacks_program(bench, base) or Advance(summary, facts={gates.TROUBLE: None})
    return replace(outcome, facts=facts | outcome.facts)


def _after_setup(bench: Bench, ended: Exit) -> Outcome:
    bench.after_job("scratch")
    context, worktree, base = bench.context, bench.worktree, bench.change.base
    status = worktree.status()
    if ended.succeeded:
        worktree.exclude(status.untracked)
        worktree.discard(replace(status, untracked=[]), base)
        return _lacks_program(bench, base) or Advance(_ready(bench, base), facts={gates.TROUBLE: None})
    if isinstance(interrupted := cut_short("setup", ended), Again):
        worktree.discard(status, base)
        return interrupted
    script = scripts.setup_script(bench.project)
    ran = scripts.result_of(bench.project, script, context.runner, context.job_id, ended, worktree.path)
    worktree.discard(status, base)
    if is_last_try(context) and (cause := gates.set_up_fault(bench.project, bench.plans.first, ran)):
        return gates.fault_gate(bench, base, gates.PLAN, cause, ran)
    summary = interrupted.summary if interrupted else f"{ran.told(gates.PLAN)}."
    return Failed(summary, "workspace", (Finding("setup", ran.output),))


def _lacks_program(bench: Bench, base: str) -> Escalate | None:
    """For a bead's own plan, which is not run before the build."""
    project, program = bench.project, first_program(bench.plans.own)
    elsewhere = is_elsewhere(label_of_plans(project.compute, bench.session.circuit))
    if program is None or elsewhere or (bench.session.state.notes and gates.trouble_of(bench)):
        return None
    if find_program(program, variables(project, bench.worktree, project.config.env, own_environment=True)["PATH"]):
        return None
    return gates.fault_gate(bench, base, gates.PLAN, missing_program(project, program))


def _no_worktree(error: GitError) -> Failed:
    stop_if_disk_is_full(error)
    return Failed(f"Its worktree could not be made. {error.problem}", "workspace")


def _ready(bench: Bench, base: str) -> str:
    return f"{bench.worktree.branch} starts from {bench.repository.base_label} at {base[:10]}."
