"""The provider of leases on workers: it sends a job off, follows it, and brings back its log, outputs and work."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import duration, one_line
from gridstation.config import ComputeConfig
from gridstation.engine.lease import Holding, write_whole
from gridstation.engine.outcomes import Usage
from gridstation.git.git import NETWORK_SECONDS
from gridstation.git.worktree import Worktree
from gridstation.runtime.jobs import Exit
from gridstation.steps.compute.placement import ANY
from gridstation.steps.compute.recipes import WHERE, AgentCall, JobDetails, JobReply, Recipe, Script, kind_of
from gridstation.steps.project import Project
from gridstation.workers.tickets import LeaseStatus, Ticket, queue_for
from gridstation.workers.transport import FILES, GLIMPSE_SECONDS, LOG, NOTE, JobTransport, contents, lay_out

if TYPE_CHECKING:
    from gridstation.workers.temporal_client import TemporalClient

GLANCE_SECONDS = 0.5
GRANT_SECONDS = 3
"""A free worker may take this long to answer, so only then is it said that none is free."""
GLANCES_A_SECOND = 100
"""For all jobs together. A job's end is heard at once however many there are."""


class Workers:
    def __init__(self, config: ComputeConfig, projects: Mapping[str, Project], server: "TemporalClient") -> None:
        self._config = config
        self._projects = projects
        self._server = server
        self._followed: set[str] = set()

    def acquire(self, holding: Holding) -> None:
        remote_job = self._remote_job(holding)
        if holding.stop_asked and "asked" not in holding.lease.notes:
            holding.note(ended=Exit("stopped"))
        elif "asked" not in holding.lease.notes:
            self._ask(holding, remote_job)
        elif (seen := self._glance(holding)) is None:
            # Never started, or forgotten by the server: after its retention, or in a restart that kept nothing.
            if self._collected(holding, remote_job):
                return
            if holding.lease.holder:
                self._end(holding, remote_job, f"Temporal has forgotten its workflow on {holding.lease.holder}.")
            else:
                holding.note(notes={key: one for key, one in holding.lease.notes.items() if key != "asked"})
        elif seen.worker:
            holding.note(holder=one_line(seen.worker, 100), waiting="", remedy="")
        elif not seen.running:
            self._end(holding, remote_job, "Its workflow was ended in Temporal.")
        elif holding.stop_asked:
            self._give_up(holding, remote_job, "It was stopped before a worker took it.")
        else:
            holding.note(**self._why_not_granted(holding, remote_job.job_details))

    def dispatch(self, holding: Holding) -> None:
        remote_job, worker, expiry = self._remote_job(holding), holding.lease.holder, self._config.expiry.seconds
        if holding.stop_asked and "stopping" not in holding.lease.notes:
            self._server.stop(holding.id)
            holding.remember(stopping="")
        if seen := self._glance(holding):
            holding.note(used=seen.heartbeat.used or holding.lease.used)
        if seen is None or not seen.running:
            self._end(holding, remote_job, f"Its workflow on {worker} ended without a reply.")
        elif holding.has_expired(seen.beat, expiry):
            self._give_up(holding, remote_job, f"The worker {worker} was silent for {duration(expiry)}.")
        elif seen.heartbeat.cut_off:
            holding.note(waiting=f"The worker {worker} cannot reach the git remote.", remedy="Its own output says why.")
        else:
            if seen.heartbeat.replies and str(seen.heartbeat.replies) != holding.lease.notes.get("replies"):
                remote_job.receive(GLIMPSE_SECONDS)
                holding.remember(replies=str(seen.heartbeat.replies))
            holding.note(waiting="", remedy="")

    def release(self, holding: Holding) -> None:
        self._followed.discard(holding.id)
        if "parcel" in holding.lease.notes:
            transport = self._remote_job(holding).transport
            transport.withdraw("in", "out")
            transport.forget()

    def _remote_job(self, holding: Holding) -> "RemoteJob":
        assert holding.job.need
        job_details = msgspec.convert(holding.job.need.details, JobDetails)
        return RemoteJob(holding, job_details, self._projects[job_details.substation], self._config.remote)

    def _ask(self, holding: Holding, remote_job: "RemoteJob") -> None:
        job_details = remote_job.job_details
        queue = queue_for(job_details.substation, holding.lease.label, kind_of(job_details.work))
        # Until the server has answered once, a stop needs nothing of it.
        self._server.is_served(queue)
        parcel = remote_job.send()
        holding.remember(asked="")
        self._server.start(Ticket(holding.id, job_details.substation, parcel, self._config.expiry.seconds), queue)

    def _glance(self, holding: Holding) -> LeaseStatus | None:
        self._followed.add(holding.id)
        return self._server.lease_status(holding.id, max(GLANCE_SECONDS, len(self._followed) / GLANCES_A_SECOND))

    def _why_not_granted(self, holding: Holding, job_details: JobDetails) -> dict[str, str]:
        label = holding.lease.label
        work, which = job_details.work, "" if label == ANY else f" with the label {label}"
        if self._server.is_served(queue_for(job_details.substation, label, kind_of(work))):
            if not holding.has_expired("not granted", GRANT_SECONDS):
                return {"waiting": "", "remedy": ""}
            return {"waiting": f"No worker{which} has a free slot.", "remedy": "It starts when one has."}
        holding.lose_touch()
        match work:
            case AgentCall(call):
                what, option = f"the agent {call.environment}", f"--agent {call.environment}"
            case Script():
                what, option = "plans", "--plans"
            case _:
                what, option = "commands", f"--program {work.program}"
        command = f"grid worker --temporal {self._config.temporal} {option}" + (which and f" --label {label}")
        remedy = f"Start one in a clone of {job_details.substation} with: {command}"
        return {"waiting": f"No worker{which} takes {what}.", "remedy": remedy}

    def _give_up(self, holding: Holding, remote_job: "RemoteJob", why: str) -> None:
        """The workflow goes first. A worker that finds it terminated saves its work, whenever its reply came."""
        self._server.terminate(holding.id, why)
        self._end(holding, remote_job, why)

    def _end(self, holding: Holding, remote_job: "RemoteJob", loss: str) -> None:
        """A reply counts even if its worker died before it could say so. One that comes after this is never read."""
        if not self._collected(holding, remote_job):
            ended = Exit("stopped" if holding.stop_asked else "lost", reason=loss)
            holding.note(used=_unfinished(holding.lease.used), ended=ended)

    def _collected(self, holding: Holding, remote_job: "RemoteJob") -> bool:
        if (reply := remote_job.receive()) is None:
            return False
        worker = one_line(reply.worker, 100)
        if reply.ended is None:
            # It came with the log so far. It may be the only sign that the job ran, and of what it spent.
            counts = filter(None, (holding.lease.used, reply.used))
            holding.note(holder=worker, used=max(counts, key=lambda one: one.known_usd or 0, default=None))
            return False
        if reply.work and holding.job.keeps_changes:
            remote_job.take_in(reply.work)
        elif reply.work:
            holding.remember(rewritten=reply.work)
        used = reply.used or holding.lease.used
        holding.note(holder=worker, used=_unfinished(used) if reply.ended.ending == "lost" else used, ended=reply.ended)
        return True


def _unfinished(used: Usage | None) -> Usage:
    """What a job used whose end nobody reported. Its agent may have run on, so the last count is only a floor."""
    used = used or Usage()
    return replace(used, cost_usd=None, at_least_usd=used.known_usd or 0)


class RemoteJob:
    """The station's end of one job's parcels."""

    def __init__(self, holding: Holding, job_details: JobDetails, project: Project, remote: str | None) -> None:
        self.job_details = job_details
        self.transport = JobTransport(project.repository, remote, holding.id, "station")
        self._holding = holding
        self._job = holding.job
        self._repository = project.repository

    @property
    def _worktree(self) -> Worktree:
        return Worktree(self._repository, self._holding.folder.parent, self._job.env["GRID_BEAD_ID"])

    def send(self) -> str:
        holding, job, base = self._holding, self._job, self.job_details.base
        if "parcel" not in holding.lease.notes:
            tree = contents(self._worktree, base) if job.keeps_changes else None
            edits = tree and self._repository.commit(tree, [job.commit], "Work in progress")
            where = {name: job.env[name] for name in WHERE if name in job.env}
            paths = str(holding.folder / "files"), str(job.workdir)
            recipe = Recipe(self.job_details, job.commit, tree, job.outputs, where, paths, job.timeout, job.stall)
            entries = {NOTE: msgspec.json.encode(recipe)} | {FILES + name: one for name, one in job.inputs.items()}
            holding.remember(parcel=self.transport.pack("in", entries, [edits or job.commit, base]), tree=tree or "")
        self.transport.send(parcel := holding.lease.notes["parcel"], self.transport.ref("in"))
        return parcel

    def receive(self, seconds: float = NETWORK_SECONDS) -> JobReply | None:
        if (parcel := self.transport.fetch("out", seconds)) is None:
            return None
        try:
            entries = self.transport.unpack(parcel)
            reply = msgspec.json.decode(entries.get(NOTE, b""), type=JobReply)
        except (GridError, msgspec.DecodeError) as error:
            return JobReply(self._holding.lease.holder, Exit("lost", reason=f"Its reply cannot be read: {error}"))
        folder, outputs = self._holding.folder, {FILES + name for name in self._job.outputs}
        for name, content in entries.items():
            if name in outputs or LOG.fullmatch(name):
                write_whole(folder / name, content)
        for dropped in {path.name for path in folder.glob("log.*")} - entries.keys():
            (folder / dropped).unlink()
        return reply

    def take_in(self, work: str) -> None:
        """Leaves the builder's work in the worktree as if it had been done there."""
        worktree, base, tree = self._worktree, self.job_details.base, self._repository.tree_of(work)
        if not worktree.exists:
            worktree.create(self._job.commit)
        if contents(worktree, base) not in (self._holding.lease.notes["tree"], tree):
            worktree.save(worktree.status(), base, why="Changed by a person while a worker built; not shipped")
        lay_out(worktree, tree)
