"""Runs one job on a worker, from its parcel to its reply.

Every part is safe to repeat, so a restarted worker goes on where it was. Files in the job's folder record how far it
got: `fetched`, `stop`, `unsaved` (a builder's work is not yet in a commit), `reply` and `sent`.
"""

import hashlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from gridstation.agents.harness import MAX_RESULT_BYTES, RESULT_FILE, Transcript, read_into
from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.base.text import listed, one_line
from gridstation.git import private
from gridstation.git.change import Change
from gridstation.git.changing import seal
from gridstation.git.git import NETWORK_SECONDS
from gridstation.git.siblings import place_siblings, sibling_bases
from gridstation.git.working_copy import remove_tree
from gridstation.git.worktree import Worktree
from gridstation.packs.grid import Grid, job_limits
from gridstation.runtime.jobs import Exit, Progress
from gridstation.runtime.local import LocalRunner
from gridstation.runtime.logs import LogReader, excerpt
from gridstation.skills.in_worktree import place_skills
from gridstation.steps.compute.commands import CommandRefused
from gridstation.steps.compute.recipes import SETUP_FAILED, AgentCall, DispatchCommand, JobReply, Recipe, Script
from gridstation.steps.jobs import end_job
from gridstation.workers.offer import JobBuilder, Offer, access_of
from gridstation.workers.tickets import Heartbeat, Ticket
from gridstation.workers.transport import (
    FILES,
    NOTE,
    OPTIONAL_EXCHANGE_SECONDS,
    JobTransport,
    TransportUnavailable,
    check_out_tree,
)

T = TypeVar("T")
PREFIX = "lease-"
JOB = "job"
SETUP = "setup"
POLL_SECONDS = 0.5
# The log so far is sent ever less often as a job goes on, to spare the remote.
FIRST_LOG_PAUSE_SECONDS = 2
LONGEST_LOG_PAUSE_SECONDS = 60


class WorkerJob:
    def __init__(self, grid: Grid, offer: Offer, ticket: Ticket, report: Callable[[str], None]) -> None:
        self.ticket = ticket
        self.folder = grid.station.work_folder / (PREFIX + hashlib.sha256(ticket.job.encode()).hexdigest()[:12])
        self.heartbeat = Heartbeat()
        self.abandoned = False
        """The station no longer waits for it."""
        self.leaving = False
        """The worker is about to end, and sends the reply when it is next started."""
        self._grid = grid
        self._offer = offer
        self._report = report
        self._project = grid.projects[ticket.substation]
        self._transport = JobTransport(self._project.repository, grid.config.compute.remote, ticket.job, "worker")
        self._worktree = Worktree(self._project.repository, self.folder, self.folder.name)
        self._woken = threading.Event()
        self._runner = LocalRunner(lambda: self.folder, self._woken.set, job_limits(grid.config))
        self._log = LogReader(self._runner, JOB)
        self._sent_bytes = 0

    def report(self, news: str) -> None:
        self._report(f"{self.ticket.job}: {news}")

    def stop(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (self.folder / "stop").touch()
        self._woken.set()

    def run(self) -> JobReply:
        """Run the job unless it has already ended, and push its reply unless the station has given it up."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        reply_file = self.folder / "reply"
        if not reply_file.exists():
            write_whole(reply_file, msgspec.json.encode(self._run_to_reply()), make_folders=False)
        reply = msgspec.json.decode(reply_file.read_bytes(), type=JobReply)
        if reply.work:
            (self.folder / "unsaved").unlink(missing_ok=True)
        if not (self.abandoned or (self.folder / "sent").exists()):
            self._retry(lambda: self._send(reply), lambda: self.abandoned or self.leaving)
        return reply

    def clean_up(self) -> None:
        """Remove the job's worktree, refs and folder, unless they hold work that git could not carry."""
        if self.abandoned:
            self._save_abandoned_work()
            self._transport.delete_remote_refs("out")
        if (self.folder / "unsaved").exists() or self._worktree.unsavable:
            (self.folder / "ticket").unlink(missing_ok=True)
            self.report(f"What git could not carry is kept in {self.folder}.")
            return
        self._worktree.remove()
        self._transport.delete_local_refs(self._worktree.branch_ref, self._worktree.drafts_ref)
        remove_tree(self.folder)

    def _save_abandoned_work(self) -> None:
        """Save a builder's work that the station did not take under a ref, here and if possible on the remote."""
        reply_file = self.folder / "reply"
        work = msgspec.json.decode(reply_file.read_bytes(), type=JobReply).work if reply_file.exists() else None
        if not work:
            return
        recipe = self._builder.recipe
        repository = self._project.repository
        if not recipe.tree or repository.tree_of(work) == recipe.tree:
            return
        bead = repository.ref_name(recipe.where["GRID_BEAD_ID"])
        saved = f"refs/grid/saved/{bead}/{self._transport.name}"
        repository.git("update-ref", saved, work)
        with suppress(TransportUnavailable):
            self._transport.send(work, saved)
        self.report(f"The station gave it up. Its work is saved as {saved}.")

    @cached_property
    def _entries(self) -> dict[str, bytes]:
        """Return the files of the job's parcel, which is fetched the first time."""
        marker = self.folder / "fetched"
        if not marker.exists():
            if self._retry(lambda: self._transport.fetch("in"), (self.folder / "stop").exists) != self.ticket.parcel:
                raise GridError("The job is not on its git remote. Is that the remote that the station pushes to?")
            marker.touch()
        return self._transport.unpack(self.ticket.parcel)

    @cached_property
    def _builder(self) -> JobBuilder:
        recipe = msgspec.json.decode(self._entries.get(NOTE, b""), type=Recipe)
        return JobBuilder(self._offer, self._project, self._grid.agents, self._worktree, recipe)

    def _run_to_reply(self) -> JobReply:
        name = self._offer.name
        try:
            ended = self._run_job()
            self._meter(final=True)
            return JobReply(name, ended, self.heartbeat.used, self._commit_work() or self._commit_rewrites(ended))
        except CommandRefused as refusal:
            return JobReply(name, Exit("exited", refusal.code, reason=str(refusal)))
        except Exception as error:
            reason = f"The worker {name} could not run it. {one_line(str(error), 3000)}"
            return JobReply(name, Exit("lost", reason=reason), self.heartbeat.used)

    def _run_job(self) -> Exit:
        builder = self._builder
        bead = builder.recipe.where.get("GRID_BEAD_ID")
        self.report(f"started for {one_line(bead)}" if bead else "started")
        if self._runner.find(JOB) is Progress.ABSENT:
            builder.check()
            if (self.folder / "stop").exists() or not self._prepare():
                return Exit("stopped")
            inputs = {name.removeprefix(FILES): data for name, data in self._entries.items() if name.startswith(FILES)}
            job = builder.job(self._runner.files(JOB), inputs)
            if access_of(builder.work) == "write":
                (self.folder / "unsaved").touch()
            self._runner.submit(JOB, job)
        return self._wait_for(JOB)

    def _prepare(self) -> bool:
        """Check out the job's commit and run `setup`, as the station would. Return False if it was stopped."""
        builder = self._builder
        recipe = builder.recipe
        worktree = self._worktree
        is_plan = isinstance(builder.work, Script)
        if self._runner.find(SETUP) is Progress.ABSENT:
            # Only the base says which submodules are fetched. A builder's setup runs on the base too, since the builder
            # may have been sent to fix a commit whose setup fails.
            worktree.create(recipe.job_details.base)
            if is_plan:
                worktree.force_to(recipe.commit)
            self._copy_support_files()
            if builder.needs_setup:
                self._runner.submit(SETUP, builder.setup(self._runner.files(SETUP)))
        if builder.needs_setup:
            ended = self._wait_for(SETUP)
            if ended.ending == "stopped":
                return False
            if not ended.succeeded:
                problem = f"{SETUP_FAILED}: {excerpt(self._runner, SETUP, 2000)}"
                if is_plan:
                    raise CommandRefused(ended.code or 1, problem)
                raise GridError(problem)
            worktree.exclude(worktree.status().untracked)
        worktree.force_to(recipe.commit)
        if recipe.tree:
            check_out_tree(worktree, recipe.tree)
        return True

    def _copy_support_files(self) -> None:
        # Plans and agents are trusted with the owner's files. An allowed program is not, since it could print them.
        if not isinstance(self._builder.work, DispatchCommand):
            self._worktree.copy_in(self._project.config.copy)
            sibling_bases(self._project.repository, fetch=True)
            place_siblings(self._worktree)
        if isinstance(self._builder.work, AgentCall):
            place_skills(self._worktree, self._project.assets, self._builder.recipe.job_details.base)

    def _wait_for(self, name: str) -> Exit:
        """Wait for the setup or the job to end. Meanwhile meter it, stop it if need be, and push its log."""
        began = time.monotonic()
        send_at = began + FIRST_LOG_PAUSE_SECONDS
        while True:
            state = self._runner.find(name)
            if isinstance(state, Exit):
                return state
            if (self.folder / "stop").exists():
                self._runner.stop(name)
            self._woken.wait(POLL_SECONDS)
            self._woken.clear()
            # No error here may end the watch over a job that still runs.
            with suppress(GridError, OSError):
                self._meter(final=False)
                if self._has_overspent:
                    self._runner.stop(name)
                now = time.monotonic()
                if now >= send_at and not self.abandoned:
                    send_at = now + min(FIRST_LOG_PAUSE_SECONDS + (now - began) / 4, LONGEST_LOG_PAUSE_SECONDS)
                    if any(self._runner.log(JOB, self._sent_bytes)):
                        self._send(JobReply(self._offer.name, used=self.heartbeat.used), OPTIONAL_EXCHANGE_SECONDS)

    @cached_property
    def _transcript(self) -> Transcript | None:
        work = self._builder.work
        if not isinstance(work, AgentCall):
            return None
        environment = self._grid.agents.environments[work.call.environment]
        env = {**os.environ, **self._project.config.env, **environment.env}
        return environment.harness.transcript(work.call, work.prices, env)

    def _meter(self, *, final: bool) -> None:
        """Put the agent's usage so far in the heartbeat. Only this machine can read the agent's own record of it."""
        if transcript := self._transcript:
            read_into(transcript, self._log.blocks(final=final))
            used = transcript.usage(self._runner.output(JOB, RESULT_FILE, MAX_RESULT_BYTES + 1))
            self.heartbeat = replace(self.heartbeat, used=used)

    @property
    def _has_overspent(self) -> bool:
        """Say whether the agent has spent its allowance. The station checks too, but it or the server may be down."""
        work = self._builder.work
        cost = self.heartbeat.used.cost_usd if self.heartbeat.used else None
        allowance = work.call.allowance_usd if isinstance(work, AgentCall) else None
        return bool(cost and allowance is not None and cost >= allowance)

    def _commit_work(self) -> str | None:
        """Commit whatever a builder left, however it ended. Return None if no builder ran."""
        if not (self.folder / "unsaved").exists():
            return None
        worktree = self._worktree
        recipe = self._builder.recipe
        base = recipe.job_details.base
        private.import_job_repository(worktree, self._builder.git_folder)
        end_job(worktree, self._builder.git_folder)
        if edited := worktree.edited_submodules(base):
            raise GridError(f"Its work inside the submodule {listed(edited)} cannot travel. It is in {worktree.path}.")
        sealed = seal(worktree, Change(base, recipe.commit), lambda _: "A builder's work\n", self.folder / "gathered")
        return sealed.head

    def _commit_rewrites(self, ended: Exit) -> str | None:
        """Commit the tracked files that a passing plan changed. Return None if there are none."""
        if not (isinstance(self._builder.work, Script) and ended.succeeded):
            return None
        if not (edited := self._worktree.status().edited):
            return None
        tree = self._worktree.tree_with(edited)
        return self._project.repository.commit(tree, [self._builder.recipe.commit], "Rewritten")

    def _send(self, reply: JobReply, seconds: float = NETWORK_SECONDS) -> None:
        """Push the reply with the log so far, and with the job's outputs if it has ended with a result."""
        entries = {NOTE: msgspec.json.encode(reply)}
        log_bytes = 0
        for path in (self.folder / JOB).glob("log.*"):
            with suppress(FileNotFoundError):
                entries[path.name] = path.read_bytes()
                offset = int(path.name.removeprefix("log."))
                log_bytes = max(log_bytes, offset + len(entries[path.name]))
        if reply.ended and not reply.ended.reason:
            for name in self._builder.recipe.outputs:
                content = self._runner.output(JOB, name, MAX_RESULT_BYTES + 1)
                if content is not None:
                    entries[FILES + name] = content
        parcel = self._transport.pack("out", entries, [reply.work])
        self._transport.send(parcel, self._transport.ref("out"), seconds)
        if reply.ended:
            (self.folder / "sent").touch()
        self._sent_bytes = log_bytes
        self.heartbeat = replace(self.heartbeat, replies=self.heartbeat.replies + 1)

    def _retry(self, exchange: Callable[[], T], give_up: Callable[[], bool]) -> T | None:
        """Repeat a push or fetch until the remote answers. Return None if `give_up` says so after a failure."""
        pause = 0.5
        while True:
            try:
                answer = exchange()
            except TransportUnavailable as error:
                if not self.heartbeat.cut_off:
                    self.report(error.problem)
                self.heartbeat = replace(self.heartbeat, cut_off=True)
                if give_up():
                    return None
                pause = min(pause * 2, 10)
                self._woken.wait(pause)
                self._woken.clear()
            else:
                self.heartbeat = replace(self.heartbeat, cut_off=False)
                return answer
