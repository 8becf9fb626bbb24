"""The station's end of a lease on a worker: it sends a job, follows it, and brings back its log, outputs and work."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.base.text import duration, one_line
from gridstation.config import ComputeConfig
from gridstation.engine.lease import OpenLease
from gridstation.engine.outcomes import Usage
from gridstation.git.git import NETWORK_SECONDS
from gridstation.git.worktree import Worktree
from gridstation.runtime.jobs import Exit
from gridstation.steps.compute.placement import ANY
from gridstation.steps.compute.recipes import STEP_VARIABLES, AgentCall, JobDetails, JobReply, Recipe, Script, kind_of
from gridstation.steps.project import Project
from gridstation.workers.tickets import LeaseStatus, Ticket, queue_for
from gridstation.workers.transport import (
    FILES,
    LOG,
    NOTE,
    OPTIONAL_EXCHANGE_SECONDS,
    JobTransport,
    check_out_tree,
    stage_all,
)

if TYPE_CHECKING:
    from gridstation.workers.temporal_client import TemporalClient

POLL_SECONDS = 0.5
GRANT_SECONDS = 3
"""How long a free worker may take to answer. Only after this does the station report that none is free."""
MAX_POLLS_PER_SECOND = 100
"""The limit for all jobs together. A poll returns as soon as its job ends, however many jobs there are."""


class Workers:
    """The `Provider` of leases on workers."""

    def __init__(self, config: ComputeConfig, projects: Mapping[str, Project], server: "TemporalClient") -> None:
        self._config = config
        self._projects = projects
        self._server = server
        self._followed: set[str] = set()

    def acquire(self, open_lease: OpenLease) -> None:
        remote_job = self._remote_job(open_lease)
        if "asked" not in open_lease.lease.notes:
            if open_lease.stop_asked:
                open_lease.note(ended=Exit("stopped"))
            else:
                self._request_lease(open_lease, remote_job)
            return
        status = self._poll(open_lease)
        if status is None:
            # Never started, or forgotten by the server: after its retention, or in a restart that kept nothing.
            if remote_job.collect_reply():
                return
            if open_lease.lease.holder:
                remote_job.end(f"Temporal has forgotten its workflow on {open_lease.lease.holder}.")
            else:
                open_lease.note(notes={key: value for key, value in open_lease.lease.notes.items() if key != "asked"})
        elif status.worker:
            open_lease.note(holder=one_line(status.worker, 100), waiting="", remedy="")
        elif not status.running:
            remote_job.end("Its workflow was ended in Temporal.")
        elif open_lease.stop_asked:
            self._give_up(open_lease, remote_job, "It was stopped before a worker took it.")
        else:
            open_lease.note(**self._why_not_granted(open_lease, remote_job.job_details))

    def dispatch(self, open_lease: OpenLease) -> None:
        remote_job = self._remote_job(open_lease)
        worker = open_lease.lease.holder
        expiry = self._config.expiry.seconds
        if open_lease.stop_asked and "stopping" not in open_lease.lease.notes:
            self._server.stop(open_lease.id)
            open_lease.remember(stopping="")
        if status := self._poll(open_lease):
            open_lease.note(used=status.heartbeat.used or open_lease.lease.used)
        if status is None or not status.running:
            remote_job.end(f"Its workflow on {worker} ended without a reply.")
        elif open_lease.has_expired(status.beat, expiry):
            self._give_up(open_lease, remote_job, f"The worker {worker} was silent for {duration(expiry)}.")
        elif status.heartbeat.cut_off:
            open_lease.note(
                waiting=f"The worker {worker} cannot reach the git remote.", remedy="Its own output says why."
            )
        else:
            if status.heartbeat.replies and str(status.heartbeat.replies) != open_lease.lease.notes.get("replies"):
                remote_job.receive(OPTIONAL_EXCHANGE_SECONDS)
                open_lease.remember(replies=str(status.heartbeat.replies))
            open_lease.note(waiting="", remedy="")

    def release(self, open_lease: OpenLease) -> None:
        self._followed.discard(open_lease.id)
        if "parcel" in open_lease.lease.notes:
            transport = self._remote_job(open_lease).transport
            transport.delete_remote_refs("in", "out")
            transport.delete_local_refs()

    def _remote_job(self, open_lease: OpenLease) -> "RemoteJob":
        assert open_lease.job.need
        job_details = msgspec.convert(open_lease.job.need.details, JobDetails)
        return RemoteJob(open_lease, job_details, self._projects[job_details.substation], self._config.remote)

    def _request_lease(self, open_lease: OpenLease, remote_job: "RemoteJob") -> None:
        job_details = remote_job.job_details
        queue = queue_for(job_details.substation, open_lease.lease.label, kind_of(job_details.work))
        # This raises if the server is down. "asked" is then not noted, so the job can be stopped without the server.
        self._server.is_served(queue)
        parcel = remote_job.send()
        open_lease.remember(asked="")
        self._server.start(Ticket(open_lease.id, job_details.substation, parcel, self._config.expiry.seconds), queue)

    def _poll(self, open_lease: OpenLease) -> LeaseStatus | None:
        """Wait a moment for the job to end, then return its status, or None if Temporal does not know it."""
        self._followed.add(open_lease.id)
        return self._server.lease_status(open_lease.id, max(POLL_SECONDS, len(self._followed) / MAX_POLLS_PER_SECOND))

    def _why_not_granted(self, open_lease: OpenLease, job_details: JobDetails) -> dict[str, str]:
        """Return the lease's `waiting` and `remedy` while no worker has taken the job."""
        label = open_lease.lease.label
        work = job_details.work
        with_label = "" if label == ANY else f" with the label {label}"
        if self._server.is_served(queue_for(job_details.substation, label, kind_of(work))):
            if not open_lease.has_expired("not granted", GRANT_SECONDS):
                return {"waiting": "", "remedy": ""}
            return {"waiting": f"No worker{with_label} has a free slot.", "remedy": "It starts when one has."}
        open_lease.restart_expiry()
        match work:
            case AgentCall(call):
                what, option = f"the agent {call.environment}", f"--agent {call.environment}"
            case Script():
                what, option = "plans", "--plans"
            case _:
                what, option = "commands", f"--program {work.program}"
        command = f"grid worker --temporal {self._config.temporal} {option}"
        if label != ANY:
            command += f" --label {label}"
        remedy = f"Start one in a clone of {job_details.substation} with: {command}"
        return {"waiting": f"No worker{with_label} takes {what}.", "remedy": remedy}

    def _give_up(self, open_lease: OpenLease, remote_job: "RemoteJob", why: str) -> None:
        """Terminate the workflow, then end the lease.

        The order matters: a worker that finds its workflow terminated saves its work, whenever its reply came.
        """
        self._server.terminate(open_lease.id, why)
        remote_job.end(why)


def _as_lower_bound(used: Usage | None) -> Usage:
    """Mark the last count of a job whose end nobody reported as a lower bound, since its agent may have run on."""
    used = used or Usage()
    return replace(used, cost_usd=None, at_least_usd=used.known_usd or 0)


class RemoteJob:
    """The station's end of one job: it sends its parcel, and notes the worker's replies in its lease."""

    def __init__(self, open_lease: OpenLease, job_details: JobDetails, project: Project, remote: str | None) -> None:
        self.job_details = job_details
        self.transport = JobTransport(project.repository, remote, open_lease.id, "station")
        self._open_lease = open_lease
        self._job = open_lease.job
        self._repository = project.repository

    @property
    def _worktree(self) -> Worktree:
        return Worktree(self._repository, self._open_lease.folder.parent, self._job.env["GRID_BEAD_ID"])

    def send(self) -> str:
        """Push the job's parcel and return its id. The parcel is packed only once, so a retry pushes the same one."""
        if "parcel" not in self._open_lease.lease.notes:
            self._pack()
        parcel = self._open_lease.lease.notes["parcel"]
        self.transport.send(parcel, self.transport.ref("in"))
        return parcel

    def _pack(self) -> None:
        job = self._job
        base = self.job_details.base
        tree = stage_all(self._worktree, base) if job.keeps_changes else None
        head = self._repository.commit(tree, [job.commit], "Work in progress") if tree else job.commit
        where = {name: job.env[name] for name in STEP_VARIABLES if name in job.env}
        paths = (str(self._open_lease.folder / "files"), str(job.workdir))
        recipe = Recipe(self.job_details, job.commit, tree, job.outputs, where, paths, job.timeout, job.stall)
        entries = {NOTE: msgspec.json.encode(recipe)} | {FILES + name: content for name, content in job.inputs.items()}
        self._open_lease.remember(parcel=self.transport.pack("in", entries, [head, base]), tree=tree or "")

    def receive(self, seconds: float = NETWORK_SECONDS) -> JobReply | None:
        """Fetch the worker's latest reply, if there is one, and write its log and outputs to the job's folder."""
        parcel = self.transport.fetch("out", seconds)
        if parcel is None:
            return None
        try:
            entries = self.transport.unpack(parcel)
            reply = msgspec.json.decode(entries.get(NOTE, b""), type=JobReply)
        except (GridError, msgspec.DecodeError) as error:
            return JobReply(self._open_lease.lease.holder, Exit("lost", reason=f"Its reply cannot be read: {error}"))
        folder = self._open_lease.folder
        outputs = {FILES + name for name in self._job.outputs}
        for name, content in entries.items():
            if name in outputs or LOG.fullmatch(name):
                write_whole(folder / name, content, make_folders=False)
        for dropped in {path.name for path in folder.glob("log.*")} - entries.keys():
            (folder / dropped).unlink()
        return reply

    def end(self, why: str) -> None:
        """End the lease with the worker's final reply, or else as stopped or lost.

        A reply counts even if its worker died before it could tell Temporal. One that comes after this is never read.
        """
        open_lease = self._open_lease
        if not self.collect_reply():
            ended = Exit("stopped" if open_lease.stop_asked else "lost", reason=why)
            open_lease.note(used=_as_lower_bound(open_lease.lease.used), ended=ended)

    def collect_reply(self) -> bool:
        """Fetch the worker's latest reply and note it in the lease. Return whether it ended the job."""
        open_lease = self._open_lease
        reply = self.receive()
        if reply is None:
            return False
        worker = one_line(reply.worker, 100)
        if reply.ended is None:
            # An interim reply may be the only sign that the job ran, and of what it spent.
            counts = filter(None, (open_lease.lease.used, reply.used))
            open_lease.note(holder=worker, used=max(counts, key=lambda usage: usage.known_usd or 0, default=None))
            return False
        if reply.work and self._job.keeps_changes:
            self._apply_work(reply.work)
        elif reply.work:
            open_lease.remember(rewritten=reply.work)
        used = reply.used or open_lease.lease.used
        if reply.ended.ending == "lost":
            used = _as_lower_bound(used)
        open_lease.note(holder=worker, used=used, ended=reply.ended)
        return True

    def _apply_work(self, work: str) -> None:
        """Put the builder's work in the worktree as if it had been done there. A person's edits are saved first."""
        worktree = self._worktree
        base = self.job_details.base
        tree = self._repository.tree_of(work)
        if not worktree.exists:
            worktree.create(self._job.commit)
        if stage_all(worktree, base) not in (self._open_lease.lease.notes["tree"], tree):
            worktree.save(worktree.status(), base, why="Changed by a person while a worker built; not shipped")
        check_out_tree(worktree, tree)
