"""A step that runs several scripts on a clean checkout, one job at a time, as its procedure asks for them."""

import hashlib
import sys
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import stop_if_disk_is_full
from gridstation.base.text import duration
from gridstation.engine.capability import Context, outcome_if_interrupted
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Again, Failed, Outcome, Wait
from gridstation.engine.session import Session
from gridstation.engine.turns import Turn
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.git import GitError
from gridstation.runtime.jobs import Exit, Job
from gridstation.steps.code_step import BaseBranchStep, or_wait
from gridstation.steps.compute.placement import is_elsewhere
from gridstation.steps.facts import Fact, Facts
from gridstation.steps.jobs import end_job
from gridstation.steps.plans import gates, pool, scripts
from gridstation.steps.plans.ignored import lacked_by
from gridstation.steps.plans.model import Procedure, ScriptResult, ScriptRun
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.worktree_access import WorktreeAccess

T = TypeVar("T")


class RunsSoFar(Struct, frozen=True):
    """The results that a step has so far, kept as a fact between its jobs."""

    round: int
    results: dict[str, ScriptResult] = {}
    """Keyed by a digest of the run, so that none is reused after the commit or the settings have changed."""
    next_alone: bool = False
    setup_seconds: float = 0
    """What `setup` took for the run that is under way."""


class StartedRun(Struct, frozen=True):
    """The run that a job was started for. It is kept beside the job, where the job cannot change it."""

    run: ScriptRun
    digest: str
    script: scripts.ShellScript


class RunsStep(BaseBranchStep):
    """A step whose jobs run on clean checkouts. Each job is one attempt, and `procedure` says which comes next."""

    access: WorktreeAccess = "as-is"

    def begin(self, workspace: StepWorkspace) -> Outcome | None:
        """Prepare for the first run. Return an outcome to end the attempt without any run."""
        return None

    @abstractmethod
    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]: ...

    def turn(self, session: Session, step: StepNode) -> Turn | None:
        so_far = runs_so_far(session, step)
        config = self.services.projects[session.substation].config
        limit = config.parallel_plans or sys.maxsize
        most = 1 if so_far and so_far.next_alone else limit
        return Turn(f"plans:{session.substation}", most)

    def start(self, context: Context) -> Job | Outcome:
        workspace = self.workspace(context)
        is_midway = runs_so_far(context.session, context.step) is not None
        proceed = partial(self._next, workspace) if is_midway else partial(super().start, context)
        answer = _catching_git_errors(proceed)
        return answer if isinstance(answer, Job) else _end_step(workspace, answer)

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        return self.begin(workspace) or self._next(workspace)

    def look(self, context: Context) -> Outcome | None:
        return gates.look(self.workspace(context))

    def after_job(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        context = workspace.context
        if not _started_run_file(workspace).exists():
            workspace.after_job("scratch")
            workspace.save_and_reset("a plan")
            return Again("It was started by an earlier release, in the worktree.")
        started = msgspec.json.decode(_started_run_file(workspace).read_bytes(), type=StartedRun)
        folder = pool.held_by(context.folder.parent, context.session.id)
        checkout = CleanCheckout.inside(folder, workspace.repository) if folder else None
        if checkout:
            end_job(checkout, workspace.git_folder)
        if ended.ending == "lost" and ended.code is not None and workspace.step_state.failures:
            # An earlier try reported a full disk too, and the station checks for room. So a test printed that.
            ended = replace(ended, ending="exited", reason="")
        interrupted = None if ended.ending == "timeout" else outcome_if_interrupted(started.run.what, ended)
        if interrupted:
            return _end_step(workspace, interrupted)
        if checkout is None and not workspace.worker:
            return _end_step(workspace, Again("The station stopped while it was in this step.", counts=False))
        outcome = _catching_git_errors(lambda: self._collect(workspace, started, checkout, ended))
        return _end_step(workspace, outcome) if isinstance(outcome, Failed) else outcome

    def _next(self, workspace: StepWorkspace) -> Job | Outcome:
        """Return the job for the procedure's next run, or its outcome if it needs no more."""
        context = workspace.context
        so_far = runs_so_far(workspace.session, context.step)
        run = self._replay(workspace, so_far.results if so_far else {})
        if not isinstance(run, ScriptRun):
            return run
        checkout = None
        script = scripts.own_script(workspace.project, run)
        if not is_elsewhere(workspace.label):
            folder = pool.take(context.folder.parent, workspace.project.name, context.session.id)
            checkout = CleanCheckout.inside(folder, workspace.repository)
            script = scripts.prepare(workspace.project, checkout, run, workspace.worktree.path)
        context.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        _started_run_file(workspace).write_bytes(msgspec.json.encode(StartedRun(run, _digest(workspace, run), script)))
        return workspace.script(script, run.commit, checkout, run.base)

    def _collect(
        self, workspace: StepWorkspace, started: StartedRun, checkout: CleanCheckout | None, ended: Exit
    ) -> Outcome:
        """Add a job's result to the runs so far. Return the procedure's outcome, or `Again` if it needs another run."""
        context, run = workspace.context, started.run
        so_far = runs_so_far(workspace.session, context.step) or RunsSoFar(workspace.session.state.round)
        job = context.runner, context.job_id, ended
        if checkout is None:
            result: ScriptResult | None = scripts.collect_from_worker(workspace.project, run, *job)
        else:
            result = scripts.collect(workspace.project, checkout, run, started.script, *job)
        if result is None:
            so_far = replace(so_far, setup_seconds=ended.seconds)
            return Again(f"setup passed in {duration(ended.seconds)}.", facts=runs_facts(context.step, so_far))
        if (
            checkout
            and run.alone
            and result.ending == "failed"
            and run.commit != run.base
            and workspace.worktree.exists
        ):
            lacked = lacked_by(checkout.path, workspace.worktree)
            result = replace(result, lacked=tuple(path for path in lacked if path.isprintable()))
        results = so_far.results | {started.digest: replace(result, setup_seconds=so_far.setup_seconds)}
        following = self._replay(workspace, results)
        if not isinstance(following, ScriptRun):
            return _end_step(workspace, following)
        so_far = RunsSoFar(so_far.round, results, following.alone)
        then = " Trying it once more." if following.alone else ""
        facts = runs_facts(context.step, so_far)
        return Again(f"{result.describe(run.what)}.{then}", stands_aside=following.alone, facts=facts)

    def _replay(self, workspace: StepWorkspace, known: dict[str, ScriptResult]) -> ScriptRun | Outcome:
        """Replay the procedure with the known results. Return the first run that has none, or the outcome."""
        procedure = self.procedure(workspace)
        try:
            run = next(procedure)
            while result := known.get(_digest(workspace, run)):
                run = procedure.send(result)
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome
        return run


def runs_so_far(session: Session, step: StepNode) -> RunsSoFar | None:
    so_far = _fact(step).of(session)
    # A step that has been started over has no repeats, and its runs were of another commit.
    is_midway = session.state.steps[step.name].repeats > 0
    return so_far if so_far and is_midway and so_far.round == session.state.round else None


def runs_facts(step: StepNode, so_far: RunsSoFar) -> Facts:
    """Return the facts that keep `so_far` for the step's next attempt."""
    return _fact(step).set(so_far)


def _catching_git_errors(work: Callable[[], T]) -> T | Wait | Failed:
    """Call `work`, and turn a GitError into `Failed`.

    That starts the step over, so no stale result keeps it failing.
    """
    try:
        return or_wait(work)
    except GitError as error:
        stop_if_disk_is_full(error)
        return Failed(error.problem, "workspace")


def _end_step(workspace: StepWorkspace, outcome: Outcome) -> Outcome:
    """Give the checkout back and forget the runs, so that the next attempt starts from `begin`.

    Runs that the outcome's own facts hold are kept.
    """
    pool.give_back(workspace.context.folder.parent, workspace.session.id)
    return replace(outcome, facts=_fact(workspace.context.step).set(None) | outcome.facts)


def _fact(step: StepNode) -> Fact[RunsSoFar]:
    return Fact(f"runs.{step.name}", RunsSoFar)


def _started_run_file(workspace: StepWorkspace) -> Path:
    return workspace.context.folder / f"run-{workspace.attempt}.json"


def _digest(workspace: StepWorkspace, run: ScriptRun) -> str:
    return hashlib.sha256(msgspec.json.encode([run, workspace.project.record.settings_digest("")])).hexdigest()[:16]
