"""`grid worker`: grants leases on this machine's slots, and runs their jobs."""

import asyncio
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import msgspec
from temporalio import activity
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import (
    CustomSlotSupplier,
    FixedSizeSlotSupplier,
    SlotPermit,
    Worker,
    WorkerTuner,
)

from gridstation.base.errors import GridError
from gridstation.base.files import lock_if_free, write_whole
from gridstation.base.text import counted, dollars, duration, listed
from gridstation.config import ComputeConfig
from gridstation.packs.grid import Grid
from gridstation.steps.compute.placement import ANY
from gridstation.steps.compute.recipes import JobReply
from gridstation.workers.connection import connect
from gridstation.workers.offer import Offer
from gridstation.workers.tickets import PROTOCOL, Grant, Ticket, queue_for
from gridstation.workers.worker_job import PREFIX, WorkerJob
from gridstation.workers.workflow import ACQUIRE, DISPATCH, SHORT_TIMEOUT, STOP, LeaseWorkflow

HEARTBEAT_SECONDS = 0.5
SHUTDOWN_SECONDS = 30
Report = Callable[[str], None]


@dataclass
class HeldLease:
    """A lease that this worker has granted."""

    worker_job: WorkerJob
    running: asyncio.Task[JobReply | None] | None = None
    """The task that runs the job. None while the slot is only reserved."""
    heard_at: float = field(default_factory=time.monotonic)
    """When the lease was granted, or its `dispatch` activity last ran."""

    @property
    def takes_a_slot(self) -> bool:
        return not (self.running and self.running.done())


class WorkerActivities:
    """The leases that this worker holds, and the Temporal activities that act on them."""

    def __init__(self, grid: Grid, offer: Offer, queue: str, report: Report) -> None:
        self._grid = grid
        self._offer = offer
        self._report = report
        self.grant = Grant(offer.name, queue)
        self._leases: dict[str, HeldLease] = {}
        self._leaving = False
        self._freed = asyncio.Event()

    @property
    def has_free_slot(self) -> bool:
        taken = sum(held.takes_a_slot for held in self._leases.values())
        return taken < self._offer.slots and not self._leaving

    async def wait_for_free_slot(self) -> None:
        while not self.has_free_slot:
            self._freed.clear()
            await self._freed.wait()

    async def adopt(self, client: Client) -> None:
        """Take up the jobs that an earlier run of this worker left. Any that the station has given up is stopped."""
        for path in self._grid.station.work_folder.glob(f"{PREFIX}*/ticket"):
            ticket = msgspec.json.decode(path.read_bytes(), type=Ticket)
            if ticket.substation in self._grid.projects:
                held = self._hold(ticket)
                if await _status(client, ticket.job) != WorkflowExecutionStatus.RUNNING:
                    held.worker_job.stop()
                self._start(held)

    @activity.defn(name=ACQUIRE)
    async def acquire(self, ticket: Ticket) -> Grant | None:
        """Reserve a slot for the job, or return None if the worker has filled up since it polled.

        Being full is not raised, because after an error the server would wait a second before it asked another worker.
        """
        if ticket.job not in self._leases and not self.has_free_slot:
            return None
        self._hold(ticket)
        return self.grant

    @activity.defn(name=DISPATCH)
    async def dispatch(self, ticket: Ticket) -> None:
        """Start the job unless it has started, and send heartbeats until it ends.

        Temporal cancels and repeats this activity after an outage. The job runs on undisturbed.
        """
        while ticket.job not in self._leases and not self.has_free_slot:
            activity.heartbeat()
            await asyncio.sleep(HEARTBEAT_SECONDS)
        held = self._hold(ticket)
        running = held.running or self._start(held)
        while not running.done():
            held.heard_at = time.monotonic()
            activity.heartbeat(msgspec.to_builtins(held.worker_job.heartbeat))
            await asyncio.wait([running], timeout=HEARTBEAT_SECONDS)

    @activity.defn(name=STOP)
    async def stop(self, ticket: Ticket) -> None:
        if ticket.job not in self._leases:
            raise ApplicationError("It has no slot here.", category=ApplicationErrorCategory.BENIGN)
        self._leases[ticket.job].worker_job.stop()

    async def sweep(self, client: Client) -> None:
        """Release each reservation that was never used, and each lease that the server says has ended.

        No job is given up while the server cannot be reached.
        """
        for job, held in list(self._leases.items()):
            silence = time.monotonic() - held.heard_at
            if held.running is None:
                if silence > min(held.worker_job.ticket.expiry, 2 * SHORT_TIMEOUT.seconds):
                    del self._leases[job]
                    self._freed.set()
            elif held.running.done() or silence > 2 * HEARTBEAT_SECONDS:
                status = await _status(client, job)
                if status == WorkflowExecutionStatus.RUNNING:
                    continue
                reply = held.running.result() if held.running.done() else None
                held.worker_job.abandoned = not (reply and status == WorkflowExecutionStatus.COMPLETED)
                if held.running.done():
                    await _clean_up(held.worker_job, reply)
                    del self._leases[job]
                else:
                    held.worker_job.stop()

    async def shut_down(self, client: Client) -> None:
        """Take no more leases, stop the jobs, and wait a while for their replies to reach the station."""
        self._leaving = True
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        for held in self._leases.values():
            if held.running:
                held.worker_job.stop()
        while self._leases and time.monotonic() < deadline:
            await self.sweep(client)
            await asyncio.sleep(0.1)
        for held in self._leases.values():
            held.worker_job.leaving = True

    def _hold(self, ticket: Ticket) -> HeldLease:
        """Return the ticket's lease, and reserve a slot for it if it has none."""
        if ticket.job not in self._leases:
            self._leases[ticket.job] = HeldLease(WorkerJob(self._grid, self._offer, ticket, self._report))
        return self._leases[ticket.job]

    def _start(self, held: HeldLease) -> asyncio.Task[JobReply | None]:
        worker_job = held.worker_job
        worker_job.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_whole(worker_job.folder / "ticket", msgspec.json.encode(worker_job.ticket), make_folders=False)
        if self._leaving:
            worker_job.stop()
        held.running = asyncio.create_task(asyncio.to_thread(_run, worker_job))
        held.running.add_done_callback(lambda _: self._freed.set())
        return held.running


def _run(worker_job: WorkerJob) -> JobReply | None:
    try:
        reply = worker_job.run()
    except Exception as error:
        # Reported and not raised, because an error's text would go into the workflow's history.
        worker_job.report(f"No reply could be sent. {error}")
        return None
    assert reply.ended
    how = f"exit {reply.ended.code}" if reply.ended.ending == "exited" else reply.ended.ending
    worker_job.report(reply.ended.reason or f"{how} after {duration(reply.ended.seconds)}")
    return reply


async def _clean_up(worker_job: WorkerJob, reply: JobReply | None) -> None:
    cost = reply.used.cost_usd if reply and reply.used else None
    if worker_job.abandoned and cost:
        worker_job.report(f"It cost {dollars(cost)} in all, which the station may not have heard.")
    try:
        await asyncio.to_thread(worker_job.clean_up)
    except (GridError, OSError) as error:
        worker_job.report(f"{worker_job.folder} could not be cleared. {error}")


async def _status(client: Client, job: str) -> WorkflowExecutionStatus | None:
    """Return the workflow's status, or None if it is unknown. A server that does not answer counts as RUNNING."""
    try:
        return (await client.get_workflow_handle(job).describe(rpc_timeout=SHORT_TIMEOUT)).status
    except RPCError as error:
        return None if error.status == RPCStatusCode.NOT_FOUND else WorkflowExecutionStatus.RUNNING


class FreeSlotSupplier(CustomSlotSupplier):
    """A slot supplier that polls its queue for one lease at a time, and not at all while the machine is full.

    A poll reserves no slot, or one quiet queue would starve the others. If two queues answer for the last slot,
    `acquire` hands one lease back.
    """

    def __init__(self, activities: WorkerActivities) -> None:
        self._activities = activities
        self._one_at_a_time = asyncio.Semaphore()
        self._loop = asyncio.get_running_loop()

    async def reserve_slot(self, ctx: object) -> SlotPermit:
        await self._one_at_a_time.acquire()
        await self._activities.wait_for_free_slot()
        return SlotPermit()

    def try_reserve_slot(self, ctx: object) -> None:
        return None

    def mark_slot_used(self, ctx: object) -> None:
        pass

    def release_slot(self, ctx: object) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._one_at_a_time.release)


def serve(grid: Grid, config: ComputeConfig, offer: Offer, report: Report) -> None:
    """Run the worker until SIGINT or SIGTERM, then stop its jobs and hand their work back."""
    with _sole_worker(grid.station.work_folder) as identity:
        asyncio.run(_serve(grid, config, offer, f"{PROTOCOL}/worker/{identity}", report))


@contextmanager
def _sole_worker(folder: Path) -> Iterator[str]:
    """Lock out other workers in this clone. Yield an id that outlasts a restart, so that leases find it again."""
    with lock_if_free(folder / "worker") as file:
        if file is None:
            raise GridError("A worker is already running in this clone.", "Stop it, or raise its --slots.")
        file.seek(0)
        if not (identity := file.read()):
            identity = secrets.token_hex(8)
            print(identity, end="", file=file, flush=True)
        yield identity


async def _serve(grid: Grid, config: ComputeConfig, offer: Offer, queue: str, report: Report) -> None:
    client = await connect(config, grid.station.home.path, offer.name)
    activities = WorkerActivities(grid, offer, queue, report)
    leave = asyncio.Event()
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(2 * offer.slots + 16))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, leave.set)
    await activities.adopt(client)
    workers = _workers(client, activities, grid, offer)
    polling = [asyncio.create_task(worker.run()) for worker in workers]
    slots = counted(offer.slots, "slot")
    report(f"{offer.name} is ready, with {slots} for {listed(list(grid.projects))}. {offer.description}")
    while not (leave.is_set() or any(task.done() for task in polling)):
        await activities.sweep(client)
        with suppress(TimeoutError):
            await asyncio.wait_for(leave.wait(), HEARTBEAT_SECONDS)

    await activities.shut_down(client)
    await asyncio.wait([asyncio.create_task(worker.shutdown()) for worker in workers], timeout=SHORT_TIMEOUT.seconds)
    for error in (task.exception() for task in polling if task.done()):
        if error:
            problem = f"Temporal turned this worker away: {error.__cause__ or error}"
            raise GridError(problem, "Check the namespace and the key under [compute] in grid.toml.")


def _workers(client: Client, activities: WorkerActivities, grid: Grid, offer: Offer) -> list[Worker]:
    """Return a Temporal worker for each shared queue that the offer covers, and one for this worker's own queue."""
    fixed_slots = FixedSizeSlotSupplier(4)
    labels = dict.fromkeys((ANY, *offer.labels))
    shared = [
        Worker(
            client,
            task_queue=queue_for(substation, label, kind),
            workflows=[LeaseWorkflow],
            activities=[activities.acquire],
            # A cached workflow would wait for this worker after it has died.
            max_cached_workflows=0,
            disable_eager_activity_execution=True,
            tuner=WorkerTuner.create_composite(
                workflow_supplier=fixed_slots,
                activity_supplier=FreeSlotSupplier(activities),
                local_activity_supplier=fixed_slots,
                nexus_supplier=fixed_slots,
            ),
        )
        for substation in grid.projects
        for label in labels
        for kind in offer.kinds
    ]
    own = Worker(
        client,
        task_queue=activities.grant.queue,
        activities=[activities.dispatch, activities.stop],
        max_concurrent_activities=4 * offer.slots + 16,
        max_heartbeat_throttle_interval=timedelta(seconds=1),
    )
    return [*shared, own]
