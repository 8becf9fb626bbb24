"""The station's requests to Temporal, as blocking calls that any thread may make."""

import asyncio
import threading
import time
import weakref
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from gridstation.base.errors import GridError
from gridstation.config import ComputeConfig
from gridstation.workers.connection import connect, unreachable
from gridstation.workers.tickets import Heartbeat, LeaseStatus, Ticket
from gridstation.workers.workflow import DISPATCH, SHORT_TIMEOUT, STOP, LeaseWorkflow

T = TypeVar("T")
CALL_SECONDS = 15
# A poll lasts a minute, and the server lists a poller for five after its last.
POLLER_SECONDS = 90
SERVED_CACHE_SECONDS = 2


class TemporalClient:
    def __init__(self, config: ComputeConfig, home: Path) -> None:
        self._config = config
        self._home = home
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._served: dict[str, tuple[float, bool]] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=_run_until_stopped, args=(self._loop,), daemon=True).start()
        # Each reload makes a new client, so the loop's thread must end when this one is dropped.
        weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop).atexit = False

    def start(self, ticket: Ticket, queue: str) -> None:
        """Start the job's workflow, unless it has been started before."""
        with suppress(WorkflowAlreadyStartedError):
            self._call(
                lambda client: client.start_workflow(
                    LeaseWorkflow.run,
                    ticket,
                    id=ticket.job,
                    task_queue=queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_timeout=SHORT_TIMEOUT,
                )
            )

    def lease_status(self, job_id: str, within: float) -> LeaseStatus | None:
        """Wait up to `within` seconds for the job to end. Return its status, or None if Temporal does not know it."""

        async def describe(client: Client) -> LeaseStatus:
            handle = client.get_workflow_handle(job_id)
            with suppress(TimeoutError, WorkflowFailureError):
                await asyncio.wait_for(handle.result(), within)
            described = await handle.describe(rpc_timeout=timedelta(seconds=5))
            running = described.status == WorkflowExecutionStatus.RUNNING
            for activity in described.raw_description.pending_activities:
                if activity.activity_type.name == DISPATCH:
                    worker = activity.activity_id.partition(":")[2]
                    payloads = activity.heartbeat_details.payloads
                    heartbeat = _decode_heartbeat(payloads[0].data) if payloads else Heartbeat()
                    return LeaseStatus(running, worker, activity.last_heartbeat_time.ToNanoseconds(), heartbeat)
            return LeaseStatus(running)

        return self._call(describe, within)

    def stop(self, job_id: str) -> None:
        self._call(lambda client: client.get_workflow_handle(job_id).signal(STOP))

    def terminate(self, job_id: str, reason: str) -> None:
        self._call(lambda client: client.get_workflow_handle(job_id).terminate(reason=reason))

    def is_served(self, queue: str) -> bool:
        """Say whether any worker, busy or not, has lately polled the queue."""
        asked_at, served = self._served.get(queue, (-SERVED_CACHE_SECONDS, False))
        if time.monotonic() - asked_at >= SERVED_CACHE_SECONDS:
            request = DescribeTaskQueueRequest(
                namespace=self._config.namespace,
                task_queue=TaskQueue(name=queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            )
            answer = self._call(lambda client: client.workflow_service.describe_task_queue(request))
            pollers = answer.pollers if answer else ()
            served = any(poller.last_access_time.seconds > time.time() - POLLER_SECONDS for poller in pollers)
            self._served[queue] = time.monotonic(), served
        return served

    def _call(self, request: Callable[[Client], Awaitable[T]], extra_seconds: float = 0) -> T | None:
        """Run a request on the client's loop and wait for it. Return None if Temporal answers "not found"."""

        async def connect_and_call() -> Any:
            async with self._connecting:
                self._client = self._client or await connect(self._config, self._home, "grid station")
            return await request(self._client)

        try:
            timed = asyncio.wait_for(connect_and_call(), CALL_SECONDS + extra_seconds)
            answer: T = asyncio.run_coroutine_threadsafe(timed, self._loop).result()
        except (RPCError, TimeoutError) as error:
            if not (isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND):
                raise unreachable(self._config, error) from error
            if error.message.lower().startswith("namespace"):
                problem = f'Temporal has no namespace "{self._config.namespace}".'
                raise GridError(problem, "Create it, or correct compute.namespace in grid.toml.") from error
            return None
        return answer


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    with closing(loop):
        loop.run_forever()


def _decode_heartbeat(data: bytes) -> Heartbeat:
    try:
        return msgspec.json.decode(data, type=Heartbeat)
    except msgspec.DecodeError:
        return Heartbeat()
