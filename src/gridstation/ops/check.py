"""`grid check`: proves `setup`, the plan and the hooks on a new checkout of the base, as jobs would run them."""

import itertools
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import listed, one_line
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.siblings import sibling_bases
from gridstation.git.working_copy import remove_tree
from gridstation.ops.remotes import remote_warning
from gridstation.packs.grid import Grid
from gridstation.runtime.jobs import Job, Need
from gridstation.steps.circuits import AUTO
from gridstation.steps.compute import recipes
from gridstation.steps.compute.placement import is_elsewhere, label_of_plans
from gridstation.steps.jobs import end_job, local_job
from gridstation.steps.orders import plan_shell, script_bytes
from gridstation.steps.plans import scripts
from gridstation.steps.plans.ignored import ignored_in
from gridstation.steps.plans.model import ScriptResult, ScriptRun
from gridstation.steps.plans.setup_record import PACKAGE_FOLDERS
from gridstation.steps.plans.trial import BaseTrial, try_base
from gridstation.steps.project import Project
from gridstation.workers.running import run_to_end


class SubstationCheck(Struct, frozen=True):
    name: str
    passed: bool
    output: str
    seconds: float
    summary: str
    remedy: str = ""
    warnings: list[str] = []


class CheckReport(Struct, frozen=True):
    substations: list[SubstationCheck]


def check(grid: Grid, name: str | None, notify: Callable[[str], None]) -> CheckReport:
    """Check the named substation, or all of them. `notify` is told of each script as it starts."""
    grid.sandbox.check()
    names = [grid.station.substation(name).name] if name or not grid.projects else list(grid.projects)
    return CheckReport([_check_substation(grid, grid.projects[name], notify) for name in names])


def _check_substation(grid: Grid, project: Project, notify: Callable[[str], None]) -> SubstationCheck:
    began = time.monotonic()
    folder = grid.station.work_folder / f"check-{secrets.token_hex(4)}"
    repository, plan = project.repository, project.config.validation_plan
    try:
        repository.check()
        base = repository.latest_base()
        sibling_bases(repository, fetch=True)
        folder.mkdir(parents=True, mode=0o700)
        runner = _TrialRunner(grid, project, CleanCheckout.inside(folder, repository), notify)
        trial = runner.run_trial(base, plan if plan.strip() else "")
    except GridError as error:
        return SubstationCheck(project.name, False, "", time.monotonic() - began, error.problem, error.remedy)
    finally:
        remove_tree(folder)
    summary, remedy = _verdict(project, trial, f"{repository.base_label} at {base[:10]}")
    seconds = round(time.monotonic() - began, 3)
    return SubstationCheck(
        project.name, trial.result == "passed", trial.ran.output, seconds, summary, remedy, _warnings(project, trial)
    )


class _TrialRunner:
    """A runner of a trial's scripts in this process, one job after another."""

    def __init__(self, grid: Grid, project: Project, checkout: CleanCheckout, notify: Callable[[str], None]) -> None:
        self._grid, self._project, self._checkout, self._notify = grid, project, checkout, notify
        self._numbers = itertools.count(1)
        circuit = grid.configured_circuit(project.name)
        self._label = label_of_plans(project.compute, grid.circuits["quick" if circuit in (None, AUTO) else circuit])

    def run_trial(self, base: str, plan: str) -> BaseTrial:
        procedure = try_base(self._project, base, plan)
        try:
            run = next(procedure)
            while True:
                run = procedure.send(self._run_script(run))
        except StopIteration as end:
            trial: BaseTrial = end.value
            return trial

    def _run_script(self, run: ScriptRun) -> ScriptResult:
        project, checkout, runner = self._project, self._checkout, self._grid.station.runner
        elsewhere = is_elsewhere(self._label) and run.kind == "plan"
        ran = None
        while ran is None:
            script = scripts.own_script(project, run) if elsewhere else scripts.prepare(project, checkout, run)
            job_id = f"{checkout.folder.name}/.job-{next(self._numbers)}"
            if script.text != scripts.NOTHING:
                shown = "" if script.kind == "hooks" else f": {one_line(script.text)}"
                self._notify(f"{project.name}: {script.kind}{' once more' if run.alone else ''}{shown}")
            job = self._job(run, script, job_id, elsewhere=elsewhere)
            ended = run_to_end(runner, job_id, job, lambda place: self._notify(place.waiting))
            if ended.ending == "stopped":
                raise KeyboardInterrupt
            if elsewhere:
                return scripts.collect_from_worker(project, run, runner, job_id, ended)
            end_job(checkout, checkout.folder / ".git-of-the-job")
            ran = scripts.collect(project, checkout, run, script, runner, job_id, ended)
        return ran

    def _job(self, run: ScriptRun, script: scripts.ShellScript, job_id: str, *, elsewhere: bool) -> Job:
        project, checkout = self._project, self._checkout
        command = plan_shell(), str(self._grid.station.runner.files(job_id) / script.file)
        identity = {"GRID_BEAD_ID": "check", "GRID_SESSION_ID": checkout.folder.name, "GRID_STEP_PATH": "check"}
        env = project.config.env | identity | {"GRID_HOME": str(project.home), "GRID_ROUND": "1"}
        inputs = {script.file: script_bytes(script.text)}
        if elsewhere and self._label:
            details = recipes.JobDetails(project.name, run.base, recipes.Script(script.file), script.network)
            need = Need(self._label, msgspec.to_builtins(details))
            return Job(
                command=command,
                workdir=checkout.path,
                commit=run.commit,
                inputs=inputs,
                env=env,
                timeout=script.timeout,
                need=need,
            )
        git_folder = checkout.folder / ".git-of-the-job"
        return local_job(
            project,
            checkout,
            command,
            "scratch",
            base=run.base,
            git_folder=git_folder,
            env=env,
            network=script.network,
            commit=run.commit,
            inputs=inputs,
            timeout=script.timeout,
        )


def _verdict(project: Project, trial: BaseTrial, where: str) -> tuple[str, str]:
    """Return the summary and the remedy for a trial of the commit that `where` describes."""
    ran, config = trial.ran, project.config
    if trial.result == "passed" and not config.validation_plan.strip():
        return f"{'setup passed' if config.setup else 'There is no setup to run'} on {where}.", ""
    summary = f"{ran.describe(trial.what)} on a clean checkout of {where}."
    if trial.result == "passed":
        return summary, ""
    cause = ran.cause if trial.result == "red" else trial.cause
    if cause:
        return f"{summary} {cause.problem}", cause.remedy
    if ran.ending == "rewrote":
        return summary, "Commit what it rewrites, or have it leave tracked files alone. Else no change can land."
    remedy = f"If it fails in your checkout too, mend {project.repository.base_label}."
    with suppress(GridError):
        ignored = [path for path in ignored_in(project.repository.root) if not PACKAGE_FOLDERS.search(f"{path}/")]
        if ignored := [path for path in ignored if path not in config.copy]:
            remedy += f"\nIf not, it may need a file that git ignores, by `copy` or `setup`: {listed(ignored, 8)}"
    if not project.sandbox.missing:
        remedy += "\nIt ran in the sandbox, where your home is read-only: see `writable` under [sandbox] in grid.toml."
    return summary, remedy


def _warnings(project: Project, trial: BaseTrial) -> list[str]:
    warnings = []
    if not project.config.validation_plan.strip():
        warnings.append("There is no `validation_plan`, so each bead needs its own --plan.")
    if unusual := remote_warning(project.repository):
        warnings.append(f"{unusual.problem} {unusual.remedy}")
    if trial.ran.flaky:
        warnings.append("The plan is flaky: it failed, and then passed on the same tree.")
    if trial.result != "fault" and trial.cause:
        problem = trial.cause.problem
        warnings.append(f"The commit hooks are not installed and cannot run, so they will be left out. {problem}")
    return warnings
