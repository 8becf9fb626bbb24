"""A step that runs several scripts on a clean checkout, one job at a time, as its procedure asks for them."""

import hashlib
import sys
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import stop_if_disk_is_full
from gridstation.base.text import duration
from gridstation.engine.capability import Context, cut_short
from gridstation.engine.circuit import Step
from gridstation.engine.outcomes import Again, Failed, Outcome, Wait
from gridstation.engine.session import Session
from gridstation.engine.turns import Turn
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.git import GitError
from gridstation.runtime.jobs import Exit, Job
from gridstation.steps.base_step import BaseStep, or_wait
from gridstation.steps.bench import Bench
from gridstation.steps.compute.placement import is_elsewhere
from gridstation.steps.handover import fact, plain
from gridstation.steps.jobs import end_job
from gridstation.steps.plans import pool, scripts
from gridstation.steps.plans.ignored import lacked_by
from gridstation.steps.plans.model import Procedure, Ran, Run

T = TypeVar("T")


class RunsSoFar(Struct, frozen=True):
    """Kept as a fact between the jobs of one step."""

    round: int
    results: dict[str, Ran] = {}
    """By a digest of the run, so that none is believed after the commit or the settings have changed."""
    next_alone: bool = False


class StartedRun(Struct, frozen=True):
    """Kept beside the job, where the job cannot change it."""

    run: Run
    digest: str
    script: scripts.ShellScript


class RunsStep(BaseStep):
    def begin(self, bench: Bench) -> Outcome | None:
        """Asked before the first run. An outcome ends the attempt without any."""
        return None

    @abstractmethod
    def procedure(self, bench: Bench) -> Procedure[Outcome]: ...

    def turn(self, session: Session, step: Step) -> Turn | None:
        so_far, config = runs_so_far(session, step), self.projects[session.substation].config
        most = 1 if so_far and so_far.next_alone else config.parallel_plans or sys.maxsize
        return Turn(f"plans:{session.substation}", most)

    def start(self, context: Context) -> Job | Outcome:
        bench = self.bench(context)
        answer = _or_failed(lambda: self._next(bench))
        return answer if isinstance(answer, Job) else _ended(bench, answer)

    def finish(self, context: Context, ended: Exit) -> Outcome:
        bench = self.bench(context)
        if not _note(bench).exists():
            bench.after_job("scratch")
            bench.set_strays_aside("a plan")
            return Again("It was started by an earlier release, in the worktree.")
        started = msgspec.json.decode(_note(bench).read_bytes(), type=StartedRun)
        folder = pool.held_by(context.folder.parent, context.session.id)
        checkout = CleanCheckout.inside(folder, bench.repository) if folder else None
        if checkout:
            end_job(checkout, bench.git_folder)
        if (
            ended.ending == "lost"
            and ended.code is not None
            and context.session.state.steps[context.step.name].failures
        ):
            # It spoke of a full disk before too, and the station measures room. So that is a test's own message.
            ended = replace(ended, ending="exited", reason="")
        if ended.ending != "timeout" and (interrupted := cut_short(started.run.what, ended)):
            return _ended(bench, interrupted)
        if checkout is None and not bench.worker:
            return _ended(bench, Again("The station stopped while it was in this step.", counts=False))
        outcome = _or_failed(lambda: self._take_in(bench, started, checkout, ended))
        return _ended(bench, outcome) if isinstance(outcome, Failed) else outcome

    def _next(self, bench: Bench) -> Job | Outcome:
        context, so_far = bench.context, runs_so_far(bench.session, bench.context.step)
        if so_far is None and (outcome := self.begin(bench)):
            return outcome
        run = self._replay(bench, so_far.results if so_far else {})
        if not isinstance(run, Run):
            return run
        checkout, script = None, scripts.own_script(bench.project, run)
        if not is_elsewhere(bench.label):
            folder = pool.take(context.folder.parent, bench.project.name, context.session.id)
            checkout = CleanCheckout.inside(folder, bench.repository)
            script = scripts.prepare(bench.project, checkout, run, bench.worktree.path)
        context.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        _note(bench).write_bytes(msgspec.json.encode(StartedRun(run, _digest(bench, run), script)))
        return bench.script(script, run.commit, checkout, run.base)

    def _take_in(self, bench: Bench, started: StartedRun, checkout: CleanCheckout | None, ended: Exit) -> Outcome:
        context, run = bench.context, started.run
        so_far = runs_so_far(bench.session, context.step) or RunsSoFar(bench.session.state.round)
        job = context.runner, context.job_id, ended
        if checkout is None:
            ran: Ran | None = scripts.from_a_worker(bench.project, run, *job)
        else:
            ran = scripts.collect(bench.project, checkout, run, started.script, *job)
        if ran is None:
            return Again(f"setup passed in {duration(ended.seconds)}.", facts=keeping(context.step, so_far))
        if checkout and run.alone and ran.ending == "failed" and run.commit != run.base and bench.worktree.exists:
            ran = replace(
                ran, lacked=tuple(path for path in lacked_by(checkout.path, bench.worktree) if path.isprintable())
            )
        results = so_far.results | {started.digest: ran}
        following = self._replay(bench, results)
        if not isinstance(following, Run):
            return _ended(bench, following)
        so_far = RunsSoFar(so_far.round, results, following.alone)
        then = " Trying it once more." if following.alone else ""
        return Again(f"{ran.told(run.what)}.{then}", facts=keeping(context.step, so_far))

    def _replay(self, bench: Bench, known: dict[str, Ran]) -> Run | Outcome:
        """Takes the procedure as far as the results that are known."""
        procedure = self.procedure(bench)
        try:
            run = next(procedure)
            while ran := known.get(_digest(bench, run)):
                run = procedure.send(ran)
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome
        return run


def runs_so_far(session: Session, step: Step) -> RunsSoFar | None:
    so_far = fact(session, _fact(step), RunsSoFar)
    return so_far if so_far and so_far.round == session.state.round else None


def keeping(step: Step, so_far: RunsSoFar) -> dict[str, object]:
    return {_fact(step): plain(so_far)}


def _or_failed(work: Callable[[], T]) -> T | Wait | Failed:
    """As an outcome, trouble in git starts the step over, and so nothing that it remembers can keep it failing."""
    try:
        return or_wait(work)
    except GitError as error:
        stop_if_disk_is_full(error)
        return Failed(error.problem, "workspace")


def _ended(bench: Bench, outcome: Outcome) -> Outcome:
    """The next attempt starts from `begin`, unless the outcome itself says where it stands."""
    pool.give_back(bench.context.folder.parent, bench.session.id)
    return replace(outcome, facts={_fact(bench.context.step): None} | outcome.facts)


def _fact(step: Step) -> str:
    return f"runs.{step.name}"


def _note(bench: Bench) -> Path:
    return bench.context.folder / f"run-{bench.attempt}.json"


def _digest(bench: Bench, run: Run) -> str:
    return hashlib.sha256(msgspec.json.encode([run, bench.project.record.settings("")])).hexdigest()[:16]
