"""Takes one `ScriptRun` through a clean checkout: `setup` first if that is needed, then the script itself."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import printable
from gridstation.engine.lease import lease_in
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.comparing import changed_paths
from gridstation.git.git import nul_split
from gridstation.git.siblings import place_siblings
from gridstation.runtime.jobs import Exit, Runner
from gridstation.runtime.logs import excerpt
from gridstation.steps.compute.recipes import SETUP_FAILED
from gridstation.steps.plans import setup_record
from gridstation.steps.plans.causes import FailedRun, likely_cause
from gridstation.steps.plans.model import ScriptResult, ScriptRun
from gridstation.steps.plans.tally import tally
from gridstation.steps.project import Project

OUTPUT_BYTES = 16_000
_TALLIED_BYTES = 500_000
NOTHING = ":"
"""The script of a run that only tries `setup`."""
_LONGEST_FILE = 1_000_000


class ShellScript(Struct, frozen=True):
    kind: Literal["setup", "plan", "hooks"]
    text: str
    timeout: float
    network: bool

    @property
    def file(self) -> str:
        return f"{self.kind}.sh"


def setup_script(project: Project) -> ShellScript:
    return ShellScript("setup", project.config.setup, project.config.setup_timeout.seconds, network=True)


def own_script(project: Project, run: ScriptRun) -> ShellScript:
    # Hook managers fetch their tools on first use.
    network = project.sandbox.plan_network or run.kind == "hooks"
    limit = project.config.validation_timeout.seconds
    return ShellScript(run.kind, run.script, min(run.timeout or limit, limit), network)


def prepare(project: Project, checkout: CleanCheckout, run: ScriptRun, worktree: Path | None = None) -> ShellScript:
    """Clean the checkout for the run, and return the script to start: `setup` if that is due, else the run's own.

    Nothing stays in the checkout but the commit, the `copy` files and what `setup` made.
    """
    checkout.move_to(run.commit, run.base)
    siblings = place_siblings(checkout)
    kept = setup_record.still_good(project, checkout, run.commit) if project.config.setup else None
    if kept is None:
        setup_record.forget(checkout)
        for sibling in siblings:
            sibling.delete(sibling.not_tracked())
    leftovers = set(checkout.not_tracked()) - set(kept or ())
    checkout.delete([inner for path in leftovers for inner in _paths_to_delete(checkout.path, path)])
    checkout.copy_in(project.config.copy)
    if kept is None and project.config.setup:
        for copy in (checkout, *siblings):
            setup_record.outdate_builds(copy)
        return setup_script(project)
    if run.borrowed or run.throwaway:
        setup_record.forget(checkout)
    if run.borrowed and worktree:
        checkout.delete([path for path in run.borrowed if checkout.path in (checkout.path / path).resolve().parents])
        checkout.copy_from(worktree, run.borrowed)
    return own_script(project, run)


def collect(
    project: Project,
    checkout: CleanCheckout,
    run: ScriptRun,
    script: ShellScript,
    runner: Runner,
    job_id: str,
    ended: Exit,
) -> ScriptResult | None:
    """Return the result of a job on a local checkout, or None if it was `setup` that passed and the run goes on."""
    if script.kind == "setup" and ended.succeeded:
        setup_record.note(project, checkout, run.commit)
        return None
    result = result_of(project, script, runner, job_id, ended, checkout.path)
    if script.kind != "setup" and (result.passed or script.kind == "hooks"):
        result = _with_rewrites(checkout, run, result, runner, job_id)
    if not result.passed:
        # A second try must not pass thanks to what the first one built.
        setup_record.forget(checkout, keeping_packages=True)
    return result


def collect_from_worker(project: Project, run: ScriptRun, runner: Runner, job_id: str, ended: Exit) -> ScriptResult:
    """Return the result of a job on a worker, which made a checkout of its own and ran `setup` in it."""
    lease = lease_in(runner.files(job_id).parent)
    result = result_of(project, own_script(project, run), runner, job_id, ended, None, lease.holder if lease else "")
    rewritten = lease.notes.get("rewritten") if lease else None
    if not rewritten:
        return result
    paths = tuple(map(printable, changed_paths(project.repository, run.commit, rewritten)))
    return replace(result, ending="rewrote", rewritten=paths, tree=project.repository.tree_of(rewritten))


def result_of(
    project: Project,
    script: ShellScript,
    runner: Runner,
    job_id: str,
    ended: Exit,
    folder: Path | None,
    worker: str = "",
) -> ScriptResult:
    """Return how a job ended, with the likely cause if it failed. `folder` is None if it ran on a worker."""
    output = "\n".join(filter(None, [excerpt(runner, job_id, OUTPUT_BYTES), ended.reason])) or "(It printed nothing.)"
    tests = tally(excerpt(runner, job_id, _TALLIED_BYTES))
    if ended.succeeded:
        return ScriptResult("passed", 0, ended.seconds, output, tally=tests)
    ending: Literal["timeout", "failed"] = "timeout" if ended.ending == "timeout" else "failed"
    in_setup = script.kind == "setup" or ended.reason.startswith(SETUP_FAILED)
    result = ScriptResult(ending, ended.code, ended.seconds, output, in_setup, tally=tests)
    script_text = "" if script.kind == "hooks" else script.text
    return replace(result, cause=likely_cause(FailedRun(project, script_text, result, folder, worker)))


def _with_rewrites(
    checkout: CleanCheckout, run: ScriptRun, result: ScriptResult, runner: Runner, job_id: str
) -> ScriptResult:
    """Add to the result the files that the script changed, and the commit message that hooks left."""
    status = checkout.status()
    paths = status.edited
    if run.kind == "hooks":
        message, staged = (runner.output(job_id, name, _LONGEST_FILE) or b"" for name in ("message", "staged"))
        result = replace(result, message=message.decode(errors="replace"))
        # As in a person's commit, what a hook does to files that are not staged stays out.
        wanted = {*nul_split(os.fsdecode(staged)), *changed_paths(checkout.repository, run.base, run.commit)}
        paths = [path for path in (*status.edited, *status.untracked) if path in wanted]
    if not paths:
        return result
    ending = "rewrote" if result.passed else result.ending
    return replace(result, ending=ending, rewritten=tuple(map(printable, paths)), tree=checkout.tree_with(paths))


def _paths_to_delete(root: Path, path: str) -> list[str]:
    """Return what to delete of an untracked path: all of it, unless it is Cargo's `target` folder.

    Of that, only the built programs go. Its cache takes minutes to fill, and Cargo checks it against the sources.
    """
    folder = root / path
    if folder.name != "target" or folder.is_symlink() or not (folder / "CACHEDIR.TAG").is_file():
        return [path]
    made = (found for pattern in ("*/*", "*/examples/*", "*/*/*.wasm") for found in folder.glob(pattern))
    return [str(found.relative_to(root)) for found in made if found.is_file() and folder in found.resolve().parents]
