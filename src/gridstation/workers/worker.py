"""`grid worker`: grants leases on this machine's slots, and carries out their jobs."""

import asyncio
import fcntl
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from functools import partial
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
from gridstation.base.text import counted, dollars, duration, listed
from gridstation.config import ComputeConfig
from gridstation.engine.lease import write_whole
from gridstation.engine.slots import has_capacity
from gridstation.packs.grid import Grid
from gridstation.steps.compute.placement import ANY
from gridstation.steps.compute.recipes import JobReply
from gridstation.workers.connection import connect
from gridstation.workers.offer import Offer
from gridstation.workers.tickets import PROTOCOL, Grant, Ticket, queue_for
from gridstation.workers.worker_job import PREFIX, WorkerJob
from gridstation.workers.workflow import ACQUIRE, BRIEF, DISPATCH, STOP, LeaseWorkflow

BEAT_SECONDS = 0.5
LEAVING_SECONDS = 30
Tell = Callable[[str], None]


@dataclass
class HeldLease:
    ticket: Ticket
    worker_job: WorkerJob
    running: asyncio.Task[JobReply | None] | None = None
    """None while the slot is only set aside."""
    heard_at: float = field(default_factory=time.monotonic)

    @property
    def takes_a_slot(self) -> bool:
        return not (self.running and self.running.done())


class WorkerActivities:
    def __init__(self, grid: Grid, offer: Offer, queue: str, tell: Tell) -> None:
        self._grid, self._offer, self._tell = grid, offer, tell
        self.grant = Grant(offer.name, queue)
        self.tenancies: dict[str, HeldLease] = {}
        self.leaving = False
        self._freed = asyncio.Event()

    @property
    def has_room(self) -> bool:
        taken = sum(one.takes_a_slot for one in self.tenancies.values())
        return has_capacity(taken, self._offer.slots) and not self.leaving

    async def room(self) -> None:
        while not self.has_room:
            self._freed.clear()
            await self._freed.wait()

    async def adopt(self, client: Client) -> None:
        """Jobs outlive a worker as they do a station. One that was given up meanwhile must not start now."""
        for path in self._grid.station.work_folder.glob(f"{PREFIX}*/ticket"):
            if (ticket := msgspec.json.decode(path.read_bytes(), type=Ticket)).substation in self._grid.projects:
                held = self._let(ticket)
                if await _status(client, ticket.job) != WorkflowExecutionStatus.RUNNING:
                    held.worker_job.stop()
                self._begin(held)

    @activity.defn(name=ACQUIRE)
    async def acquire(self, ticket: Ticket) -> Grant | None:
        """None if it has filled up since it asked. After an error, the server would wait a second to ask another."""
        if ticket.job not in self.tenancies and not self.has_room:
            return None
        self._let(ticket)
        return self.grant

    @activity.defn(name=DISPATCH)
    async def dispatch(self, ticket: Ticket) -> None:
        """Temporal cancels and repeats this after an outage. The job knows nothing of that."""
        while ticket.job not in self.tenancies and not self.has_room:
            activity.heartbeat()
            await asyncio.sleep(BEAT_SECONDS)
        held = self._let(ticket)
        running = held.running or self._begin(held)
        while not running.done():
            held.heard_at = time.monotonic()
            activity.heartbeat(msgspec.to_builtins(held.worker_job.heartbeat))
            await asyncio.wait([running], timeout=BEAT_SECONDS)

    @activity.defn(name=STOP)
    async def stop(self, ticket: Ticket) -> None:
        if ticket.job not in self.tenancies:
            raise ApplicationError("It has no slot here.", category=ApplicationErrorCategory.BENIGN)
        self.tenancies[ticket.job].worker_job.stop()

    async def sweep(self, client: Client) -> None:
        """Releases each lease that the server says has ended. While it says nothing, nothing is given up."""
        for job, held in list(self.tenancies.items()):
            silence = time.monotonic() - held.heard_at
            if held.running is None and silence > min(held.ticket.expiry, 2 * BRIEF.seconds):
                del self.tenancies[job]
                self._freed.set()
            elif held.running and (held.running.done() or silence > 2 * BEAT_SECONDS):
                if (status := await _status(client, job)) == WorkflowExecutionStatus.RUNNING:
                    continue
                replied = held.running.done() and held.running.result()
                held.worker_job.abandoned = not (replied and status == WorkflowExecutionStatus.COMPLETED)
                if not held.running.done():
                    held.worker_job.stop()
                    continue
                if held.worker_job.abandoned and replied and replied.used and (cost := replied.used.cost_usd):
                    self._tell_of(job, f"It cost {dollars(cost)} in all, which the station may not have heard.")
                try:
                    await asyncio.to_thread(held.worker_job.clear)
                except (GridError, OSError) as error:
                    self._tell(f"{job}: {held.worker_job.folder} could not be cleared. {error}")
                del self.tenancies[job]

    def _let(self, ticket: Ticket) -> HeldLease:
        if ticket.job not in self.tenancies:
            tell = partial(self._tell_of, ticket.job)
            worker_job = WorkerJob(self._grid, self._offer, ticket.job, ticket.substation, ticket.parcel, tell)
            self.tenancies[ticket.job] = HeldLease(ticket, worker_job)
        return self.tenancies[ticket.job]

    def _begin(self, held: HeldLease) -> asyncio.Task[JobReply | None]:
        held.worker_job.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_whole(held.worker_job.folder / "ticket", msgspec.json.encode(asdict(held.ticket)))
        if self.leaving:
            held.worker_job.stop()
        held.running = asyncio.create_task(asyncio.to_thread(self._carry_out, held))
        held.running.add_done_callback(lambda _: self._freed.set())
        return held.running

    def _carry_out(self, held: HeldLease) -> JobReply | None:
        job = held.ticket.job
        try:
            reply = held.worker_job.carry_out()
        except Exception as error:
            # It is told here and not raised, for an error's text would go into the workflow's history.
            self._tell_of(job, f"No reply could be sent. {error}")
            return None
        assert reply.ended
        how = f"exit {reply.ended.code}" if reply.ended.ending == "exited" else reply.ended.ending
        self._tell_of(job, reply.ended.reason or f"{how} after {duration(reply.ended.seconds)}")
        return reply

    def _tell_of(self, job: str, news: str) -> None:
        self._tell(f"{job}: {news}")


async def _status(client: Client, job: str) -> WorkflowExecutionStatus | None:
    try:
        return (await client.get_workflow_handle(job).describe(rpc_timeout=BRIEF)).status
    except RPCError as error:
        return None if error.status == RPCStatusCode.NOT_FOUND else WorkflowExecutionStatus.RUNNING


class FreeSlotSupplier(CustomSlotSupplier):
    """Asks a queue for one lease at a time, and for none while the machine is full.

    A slot is not set aside for the asking, or one quiet queue would starve the others. If two answer for the last
    slot, `acquire` hands one lease back.
    """

    def __init__(self, host: WorkerActivities) -> None:
        self._host = host
        self._turn = asyncio.Semaphore()
        self._loop = asyncio.get_running_loop()

    async def reserve_slot(self, ctx: object) -> SlotPermit:
        await self._turn.acquire()
        await self._host.room()
        return SlotPermit()

    def try_reserve_slot(self, ctx: object) -> None:
        return None

    def mark_slot_used(self, ctx: object) -> None:
        pass

    def release_slot(self, ctx: object) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._turn.release)


def serve(grid: Grid, config: ComputeConfig, offer: Offer, tell: Tell) -> None:
    """Until SIGINT or SIGTERM, when it stops its jobs and hands their work back."""
    with _sole_worker(grid.station.work_folder) as identity:
        asyncio.run(_serve(grid, config, offer, f"{PROTOCOL}/worker/{identity}", tell))


@contextmanager
def _sole_worker(folder: Path) -> Iterator[str]:
    """Yields a name that outlasts a restart, by which this worker's leases find it again."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (folder / "worker").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GridError("A worker is already running in this clone.", "Stop it, or raise its --slots.") from None
        file.seek(0)
        if not (identity := file.read()):
            print(identity := secrets.token_hex(8), end="", file=file, flush=True)
        yield identity


async def _serve(grid: Grid, config: ComputeConfig, offer: Offer, queue: str, tell: Tell) -> None:
    client = await connect(config, grid.station.home.path, offer.name)
    host, loop, leave = WorkerActivities(grid, offer, queue, tell), asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(2 * offer.slots + 16))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, leave.set)
    await host.adopt(client)
    workers = _workers(client, host, grid, offer)
    polling = [asyncio.create_task(worker.run()) for worker in workers]
    tell(f"{offer.name} is ready, with {counted(offer.slots, 'slot')} for {listed(list(grid.projects))}. {offer.terms}")
    while not (leave.is_set() or any(task.done() for task in polling)):
        await host.sweep(client)
        with suppress(TimeoutError):
            await asyncio.wait_for(leave.wait(), BEAT_SECONDS)

    host.leaving, deadline = True, time.monotonic() + LEAVING_SECONDS
    for held in host.tenancies.values():
        if held.running:
            held.worker_job.stop()
    while host.tenancies and time.monotonic() < deadline:
        await host.sweep(client)
        await asyncio.sleep(0.1)
    for held in host.tenancies.values():
        held.worker_job.leaving = True
    await asyncio.wait([asyncio.create_task(worker.shutdown()) for worker in workers], timeout=BRIEF.seconds)
    for error in (task.exception() for task in polling if task.done()):
        if error:
            problem = f"Temporal turned this worker away: {error.__cause__ or error}"
            raise GridError(problem, "Check the namespace and the key under [compute] in grid.toml.")


def _workers(client: Client, host: WorkerActivities, grid: Grid, offer: Offer) -> list[Worker]:
    few, labels = FixedSizeSlotSupplier(4), dict.fromkeys((ANY, *offer.labels))
    shared = [
        Worker(
            client,
            task_queue=queue_for(substation, label, kind),
            workflows=[LeaseWorkflow],
            activities=[host.acquire],
            # A cached workflow would wait for this worker after it has died.
            max_cached_workflows=0,
            disable_eager_activity_execution=True,
            tuner=WorkerTuner.create_composite(
                workflow_supplier=few,
                activity_supplier=FreeSlotSupplier(host),
                local_activity_supplier=few,
                nexus_supplier=few,
            ),
        )
        for substation in grid.projects
        for label in labels
        for kind in offer.kinds
    ]
    own = Worker(
        client,
        task_queue=host.grant.queue,
        activities=[host.dispatch, host.stop],
        max_concurrent_activities=4 * offer.slots + 16,
        max_heartbeat_throttle_interval=timedelta(seconds=1),
    )
    return [*shared, own]
