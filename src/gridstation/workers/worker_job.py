"""One job on a worker, from its parcel to its reply. Every part is safe to repeat, so a restarted worker goes on."""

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

from gridstation.agents.harness import MAX_RESULT_BYTES, RESULT_FILE, Transcript, messages
from gridstation.base.errors import GridError
from gridstation.base.text import listed, one_line
from gridstation.engine.lease import write_whole
from gridstation.git import private
from gridstation.git.change import Change, seal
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
from gridstation.workers.tickets import Heartbeat
from gridstation.workers.transport import FILES, GLIMPSE_SECONDS, NOTE, JobTransport, RemoteTrouble, lay_out

T = TypeVar("T")
PREFIX = "lease-"
JOB, SETUP = "job", "setup"
GLANCE_SECONDS = 0.5
LOG_SECONDS = (2, 60)
"""The log so far is sent after the first of these, and ever less often down to the second, to spare the remote."""


class WorkerJob:
    def __init__(
        self, grid: Grid, offer: Offer, job_id: str, substation: str, parcel: str, tell: Callable[[str], None]
    ) -> None:
        self.folder = grid.station.work_folder / (PREFIX + hashlib.sha256(job_id.encode()).hexdigest()[:12])
        self.heartbeat = Heartbeat()
        self.abandoned = False
        """The station no longer waits for it."""
        self.leaving = False
        """The worker is about to end, and sends the reply when it is next started."""
        self._grid, self._offer, self._parcel, self._tell = grid, offer, parcel, tell
        self._project = grid.projects[substation]
        self._transport = JobTransport(self._project.repository, grid.config.compute.remote, job_id, "worker")
        self._worktree = Worktree(self._project.repository, self.folder, self.folder.name)
        self._woken = threading.Event()
        self._runner = LocalRunner(lambda: self.folder, self._woken.set, job_limits(grid.config))
        self._log = LogReader(self._runner, JOB)
        self._sent_bytes = 0

    def stop(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (self.folder / "stop").touch()
        self._woken.set()

    def carry_out(self) -> JobReply:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not (kept := self.folder / "reply").exists():
            write_whole(kept, msgspec.json.encode(self._reply()))
        reply = msgspec.json.decode(kept.read_bytes(), type=JobReply)
        if reply.work:
            (self.folder / "unsaved").unlink(missing_ok=True)
        if not (self.abandoned or (self.folder / "sent").exists()):
            self._persist(lambda: self._send(reply), lambda: self.abandoned or self.leaving)
        return reply

    def clear(self) -> None:
        """Work that the station did not take is saved first, here and if possible on the remote."""
        kept, repository, worktree = self.folder / "reply", self._project.repository, self._worktree
        work = msgspec.json.decode(kept.read_bytes(), type=JobReply).work if kept.exists() else None
        if (
            self.abandoned
            and work
            and self._builder.recipe.tree
            and repository.tree_of(work) != self._builder.recipe.tree
        ):
            bead = repository.ref_name(self._builder.recipe.where["GRID_BEAD_ID"])
            saved = f"refs/grid/saved/{bead}/{self._transport.name}"
            repository.git("update-ref", saved, work)
            with suppress(RemoteTrouble):
                self._transport.send(work, saved)
            self._tell(f"The station gave it up. Its work is saved as {saved}.")
        if self.abandoned:
            self._transport.withdraw("out")
        if (self.folder / "unsaved").exists() or worktree.unsavable:
            (self.folder / "ticket").unlink(missing_ok=True)
            self._tell(f"What git could not carry is kept in {self.folder}.")
            return
        worktree.remove()
        self._transport.forget(worktree.branch_ref, worktree.drafts_ref)
        remove_tree(self.folder)

    @cached_property
    def _entries(self) -> dict[str, bytes]:
        if not (marker := self.folder / "fetched").exists():
            if self._persist(lambda: self._transport.fetch("in"), (self.folder / "stop").exists) != self._parcel:
                raise GridError("The job is not on its git remote. Is that the remote that the station pushes to?")
            marker.touch()
        return self._transport.unpack(self._parcel)

    @cached_property
    def _builder(self) -> JobBuilder:
        recipe = msgspec.json.decode(self._entries.get(NOTE, b""), type=Recipe)
        return JobBuilder(self._offer, self._project, self._grid.agents, self._worktree, recipe)

    def _reply(self) -> JobReply:
        name = self._offer.name
        try:
            ended = self._run()
            self._meter(final=True)
            return JobReply(name, ended, self.heartbeat.used, self._work() or self._rewritten(ended))
        except CommandRefused as refusal:
            return JobReply(name, Exit("exited", refusal.code, reason=str(refusal)))
        except Exception as error:
            reason = f"The worker {name} could not run it. {one_line(str(error), 3000)}"
            return JobReply(name, Exit("lost", reason=reason), self.heartbeat.used)

    def _run(self) -> Exit:
        builder = self._builder
        bead = builder.recipe.where.get("GRID_BEAD_ID")
        self._tell(f"started for {one_line(bead)}" if bead else "started")
        if self._runner.find(JOB) is Progress.ABSENT:
            builder.check()
            if (self.folder / "stop").exists() or not self._prepare():
                return Exit("stopped")
            inputs = {name.removeprefix(FILES): one for name, one in self._entries.items() if name.startswith(FILES)}
            job = builder.job(self._runner.files(JOB), inputs)
            if access_of(builder.work) == "write":
                (self.folder / "unsaved").touch()
            self._runner.submit(JOB, job)
        return self._await(JOB)

    def _prepare(self) -> bool:
        """Checks out the job's commit and runs `setup` on it, as at the station. False if it was stopped."""
        builder, worktree, recipe = self._builder, self._worktree, self._builder.recipe
        is_plan = isinstance(builder.work, Script)
        if self._runner.find(SETUP) is Progress.ABSENT:
            # Only the base says which submodules are fetched. A builder's setup runs there, as it may have to mend it.
            worktree.create(recipe.job_details.base)
            if is_plan:
                worktree.force_to(recipe.commit)
            self._copy_support_files()
            if builder.needs_setup:
                self._runner.submit(SETUP, builder.setup(self._runner.files(SETUP)))
        if builder.needs_setup:
            if (ended := self._await(SETUP)).ending == "stopped":
                return False
            if not ended.succeeded:
                problem = f"{SETUP_FAILED}: {excerpt(self._runner, SETUP, 2000)}"
                raise CommandRefused(ended.code or 1, problem) if is_plan else GridError(problem)
            worktree.exclude(worktree.status().untracked)
        worktree.force_to(recipe.commit)
        if recipe.tree:
            lay_out(worktree, recipe.tree)
        return True

    def _copy_support_files(self) -> None:
        # A listed program could print the owner's files, which plans and agents are trusted with.
        if not isinstance(self._builder.work, DispatchCommand):
            self._worktree.copy_in(self._project.config.copy)
            sibling_bases(self._project.repository, fetch=True)
            place_siblings(self._worktree)
        if isinstance(self._builder.work, AgentCall):
            place_skills(self._worktree, self._project.assets, self._builder.recipe.job_details.base)

    def _await(self, name: str) -> Exit:
        began = time.monotonic()
        send_at = began + LOG_SECONDS[0]
        while not isinstance(ended := self._runner.find(name), Exit):
            if (self.folder / "stop").exists():
                self._runner.stop(name)
            self._woken.wait(GLANCE_SECONDS)
            self._woken.clear()
            # Nothing here may end the watch over a job that still runs.
            with suppress(GridError, OSError):
                self._meter(final=False)
                if self._has_overspent:
                    self._runner.stop(name)
                if (now := time.monotonic()) >= send_at and not self.abandoned:
                    send_at = now + min(LOG_SECONDS[0] + (now - began) / 4, LOG_SECONDS[1])
                    if any(self._runner.log(JOB, self._sent_bytes)):
                        self._send(JobReply(self._offer.name, used=self.heartbeat.used), GLIMPSE_SECONDS)
        return ended

    @cached_property
    def _transcript(self) -> Transcript | None:
        if not isinstance(work := self._builder.work, AgentCall):
            return None
        environment = self._grid.agents.environments[work.call.environment]
        env = {**os.environ, **self._project.config.env, **environment.env}
        return environment.harness.transcript(work.call, work.prices, env)

    def _meter(self, *, final: bool) -> None:
        """Only here can the agent's own record of its conversation be read."""
        if transcript := self._transcript:
            for lines in self._log.blocks(final=final):
                for message in messages(lines):
                    transcript.read_message(message)
            used = transcript.usage(self._runner.output(JOB, RESULT_FILE, MAX_RESULT_BYTES + 1))
            self.heartbeat = replace(self.heartbeat, used=used)

    @property
    def _has_overspent(self) -> bool:
        """The station would stop it too, but the station or the server may be down."""
        work, cost = self._builder.work, self.heartbeat.used and self.heartbeat.used.cost_usd
        allowance = work.call.allowance_usd if isinstance(work, AgentCall) else None
        return bool(cost and allowance is not None and cost >= allowance)

    def _work(self) -> str | None:
        """One commit of whatever a builder left, however it ended."""
        if not (self.folder / "unsaved").exists():
            return None
        worktree, recipe = self._worktree, self._builder.recipe
        private.take_in(worktree, self._builder.git_folder)
        end_job(worktree, self._builder.git_folder)
        if edited := worktree.edited_submodules(base := recipe.job_details.base):
            raise GridError(f"Its work inside the submodule {listed(edited)} cannot travel. It is in {worktree.path}.")
        sealed = seal(worktree, Change(base, recipe.commit), lambda _: "A builder's work\n", self.folder / "gathered")
        return sealed.head

    def _rewritten(self, ended: Exit) -> str | None:
        """A commit of the tracked files, if a plan passed and changed any."""
        if not (isinstance(self._builder.work, Script) and ended.succeeded):
            return None
        if not (edited := self._worktree.status().edited):
            return None
        return self._project.repository.commit(
            self._worktree.tree_with(edited), [self._builder.recipe.commit], "Rewritten"
        )

    def _send(self, reply: JobReply, seconds: float = NETWORK_SECONDS) -> None:
        entries = {NOTE: msgspec.json.encode(reply)}
        for path in (self.folder / JOB).glob("log.*"):
            with suppress(FileNotFoundError):
                entries[path.name] = path.read_bytes()
        size = max((int(name[4:]) + len(one) for name, one in entries.items() if name != NOTE), default=0)
        for name in self._builder.recipe.outputs if reply.ended and not reply.ended.reason else ():
            if (content := self._runner.output(JOB, name, MAX_RESULT_BYTES + 1)) is not None:
                entries[FILES + name] = content
        self._transport.send(self._transport.pack("out", entries, [reply.work]), self._transport.ref("out"), seconds)
        if reply.ended:
            (self.folder / "sent").touch()
        self._sent_bytes, self.heartbeat = size, replace(self.heartbeat, replies=self.heartbeat.replies + 1)

    def _persist(self, exchange: Callable[[], T], give_up: Callable[[], bool]) -> T | None:
        pause = 0.5
        while True:
            try:
                answer = exchange()
            except RemoteTrouble as trouble:
                if not self.heartbeat.cut_off:
                    self._tell(trouble.problem)
                self.heartbeat = replace(self.heartbeat, cut_off=True)
                if give_up():
                    return None
                self._woken.wait(pause := min(pause * 2, 10))
                self._woken.clear()
            else:
                self.heartbeat = replace(self.heartbeat, cut_off=False)
                return answer
