"""Takes one `ScriptRun` through a clean checkout: `setup` first if that is needed, then the script itself."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import printable
from gridstation.engine.lease import lease_in
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.git import nul_split
from gridstation.git.siblings import place_siblings
from gridstation.runtime.jobs import Exit, Runner
from gridstation.runtime.logs import excerpt
from gridstation.steps.compute.recipes import SETUP_FAILED
from gridstation.steps.plans import setup_record
from gridstation.steps.plans.causes import FailedRun, likely_cause
from gridstation.steps.plans.model import ScriptResult, ScriptRun
from gridstation.steps.project import Project

OUTPUT_BYTES = 16_000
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
    return ShellScript(run.kind, run.script, project.config.validation_timeout.seconds, network)


def prepare(project: Project, checkout: CleanCheckout, run: ScriptRun, worktree: Path | None = None) -> ShellScript:
    """Leaves nothing in the checkout but the commit, the `copy` files and what `setup` made. Answers what to run."""
    checkout.move_to(run.commit, run.base)
    siblings = place_siblings(checkout)
    kept = setup_record.still_good(project, checkout, run.commit) if project.config.setup else None
    if kept is None:
        setup_record.forget(checkout)
        for sibling in siblings:
            sibling.delete(sibling.not_tracked())
    left = set(checkout.not_tracked()) - set(kept or ())
    checkout.delete([inner for path in left for inner in _less_cargos_cache(checkout.path, path)])
    checkout.copy_in(project.config.copy)
    if kept is None and project.config.setup:
        for one in (checkout, *siblings):
            setup_record.outdate_builds(one)
        return setup_script(project)
    if run.borrowed and worktree:
        setup_record.forget(checkout)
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
    """None if it was `setup` that passed, and the run goes on."""
    if script.kind == "setup" and ended.succeeded:
        setup_record.note(project, checkout, run.commit)
        return None
    ran = result_of(project, script, runner, job_id, ended, checkout.path)
    if script.kind != "setup" and (ran.passed or script.kind == "hooks"):
        ran = _with_rewrites(checkout, run, ran, runner, job_id)
    if not ran.passed:
        # A second try must not pass thanks to what the first one built.
        setup_record.forget(checkout, keeping_packages=True)
    return ran


def from_a_worker(project: Project, run: ScriptRun, runner: Runner, job_id: str, ended: Exit) -> ScriptResult:
    """The worker has made a checkout of its own, and run `setup` in it."""
    lease = lease_in(runner.files(job_id).parent)
    ran = result_of(project, own_script(project, run), runner, job_id, ended, None, lease.holder if lease else "")
    if not (lease and (rewritten := lease.notes.get("rewritten"))):
        return ran
    paths = tuple(map(printable, project.repository.changed_paths(run.commit, rewritten)))
    return replace(ran, ending="rewrote", rewritten=paths, tree=project.repository.tree_of(rewritten))


def result_of(
    project: Project,
    script: ShellScript,
    runner: Runner,
    job_id: str,
    ended: Exit,
    folder: Path | None,
    worker: str = "",
) -> ScriptResult:
    output = "\n".join(filter(None, [excerpt(runner, job_id, OUTPUT_BYTES), ended.reason])) or "(It printed nothing.)"
    if ended.succeeded:
        return ScriptResult("passed", 0, ended.seconds, output)
    ending: Literal["timeout", "failed"] = "timeout" if ended.ending == "timeout" else "failed"
    ran = ScriptResult(
        ending,
        ended.code,
        ended.seconds,
        output,
        in_setup=script.kind == "setup" or ended.reason.startswith(SETUP_FAILED),
    )
    named = "" if script.kind == "hooks" else script.text
    return replace(ran, cause=likely_cause(FailedRun(project, named, ran, folder, worker)))


def _with_rewrites(
    checkout: CleanCheckout, run: ScriptRun, ran: ScriptResult, runner: Runner, job_id: str
) -> ScriptResult:
    status = checkout.status()
    paths = status.edited
    if run.kind == "hooks":
        message, staged = (runner.output(job_id, name, _LONGEST_FILE) or b"" for name in ("message", "staged"))
        ran = replace(ran, message=message.decode(errors="replace"))
        # As in a person's commit, what a hook does to files that are not staged stays out.
        wanted = {*nul_split(os.fsdecode(staged)), *checkout.repository.changed_paths(run.base, run.commit)}
        paths = [path for path in (*status.edited, *status.untracked) if path in wanted]
    if not paths:
        return ran
    ending = "rewrote" if ran.passed else ran.ending
    return replace(ran, ending=ending, rewritten=tuple(map(printable, paths)), tree=checkout.tree_with(paths))


def _less_cargos_cache(root: Path, path: str) -> list[str]:
    """Cargo's takes minutes to fill, and Cargo checks it against the sources. The programs that it made do go."""
    folder = root / path
    if folder.name != "target" or folder.is_symlink() or not (folder / "CACHEDIR.TAG").is_file():
        return [path]
    made = (found for pattern in ("*/*", "*/examples/*", "*/*/*.wasm") for found in folder.glob(pattern))
    return [str(found.relative_to(root)) for found in made if found.is_file() and folder in found.resolve().parents]
