"""`grid compute run`: one bounded command on a scratch checkout, outside any session."""

import secrets
import time
from collections.abc import Callable

import msgspec

from gridstation.engine.slots import HOLDER
from gridstation.git.git import Git
from gridstation.git.working_copy import remove_tree
from gridstation.git.worktree import Worktree
from gridstation.packs.grid import Grid
from gridstation.runtime.interrupt import Interrupt
from gridstation.runtime.jobs import Exit, Job, Need, Place, Runner
from gridstation.steps.compute.commands import CommandRefused, CommandResult, command_line, result_of
from gridstation.steps.compute.placement import is_elsewhere
from gridstation.steps.compute.recipes import DispatchCommand, JobDetails, Recipe
from gridstation.steps.compute.step import LOCAL_REMEDY
from gridstation.workers.offer import JobBuilder, Offer
from gridstation.workers.providers import check_workers

POLL_SECONDS = 0.02
QUIET_SECONDS = 1
"""How long a job may wait before the reason is reported."""


def run_command(
    grid: Grid,
    substation: str | None,
    command: DispatchCommand,
    label: str,
    timeout: float | None,
    waiting: Callable[[Place], None],
) -> CommandResult:
    """Run the command on HEAD with the edits to tracked files. `waiting` is called with why it has not started."""
    project = grid.projects[grid.station.substation(substation).name]
    config = grid.config.compute
    repository = project.repository
    repository.check()
    name = f"run-{secrets.token_hex(4)}"
    worktree = Worktree(repository, grid.station.work_folder / name, name)
    with_edits = Git(repository.root, settings=repository.identity)("stash", "create")
    commit = with_edits or repository.git("rev-parse", "HEAD")
    job_details = JobDetails(project.name, commit, command)
    seconds = timeout or config.timeout.seconds
    try:
        if is_elsewhere(label):
            check_workers(config, project.home, [project])
            job = Job(command=(command.program,), workdir=worktree.path, commit=commit, timeout=seconds)
        else:
            # This refuses before any checkout is made.
            command_line(command, config.allow, project.config.env.get("PATH"), LOCAL_REMEDY)
            worktree.create(commit)
            offer = Offer(HOLDER, programs=config.allow, max_seconds=seconds)
            recipe = Recipe(job_details, commit, None, (), {}, ("", ""), seconds, None)
            job = JobBuilder(offer, project, grid.agents, worktree, recipe).job(worktree.folder, {})
        need = Need(label, msgspec.to_builtins(job_details))
        runner = grid.station.runner
        job_id = f"{name}/command"
        ended = run_to_end(runner, job_id, msgspec.structs.replace(job, need=need), waiting)
        return result_of(runner, job_id, ended, (runner.place(job_id) or Place()).holder)
    except CommandRefused as refusal:
        return refusal.result(HOLDER)
    finally:
        if worktree.admin.exists():
            worktree.remove()
            repository.git("update-ref", "-d", worktree.branch_ref)
        remove_tree(worktree.folder)


def run_to_end(runner: Runner, job_id: str, job: Job, waiting: Callable[[Place], None]) -> Exit:
    """Run a job to its end. A signal stops the job first, since nobody would collect one that outlived this process."""
    reported = ""
    quiet_until = time.monotonic() + QUIET_SECONDS
    stopped = False
    with Interrupt().armed() as interrupt:
        runner.submit(job_id, job)
        while True:
            state = runner.find(job_id)
            if isinstance(state, Exit):
                return state
            if interrupt.seen and not stopped:
                stopped = True
                runner.stop(job_id)
            place = runner.place(job_id) or Place()
            if place.waiting not in ("", reported) and time.monotonic() > quiet_until:
                reported = place.waiting
                waiting(place)
            time.sleep(POLL_SECONDS)
