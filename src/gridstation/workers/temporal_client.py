"""The station's few questions to Temporal, as blocking calls that any thread may make."""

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
from gridstation.workers.workflow import BRIEF, DISPATCH, STOP, LeaseWorkflow

T = TypeVar("T")
PATIENCE_SECONDS = 15
# A poll lasts a minute, and the server lists a poller for five after its last.
POLLER_SECONDS = 90
ROLL_CALL_SECONDS = 2


class TemporalClient:
    def __init__(self, config: ComputeConfig, home: Path) -> None:
        self._config = config
        self._home = home
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._listening: dict[str, tuple[float, bool]] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=_run_until_stopped, args=(self._loop,), daemon=True).start()
        # Each reload makes a new one.
        weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop).atexit = False

    def start(self, ticket: Ticket, queue: str) -> None:
        once = WorkflowIDReusePolicy.REJECT_DUPLICATE
        with suppress(WorkflowAlreadyStartedError):
            self._ask(
                lambda client: client.start_workflow(
                    LeaseWorkflow.run, ticket, id=ticket.job, task_queue=queue, id_reuse_policy=once, task_timeout=BRIEF
                )
            )

    def lease_status(self, job_id: str, within: float = 0) -> LeaseStatus | None:
        """None if the server knows no such job. It waits `within` so many seconds for the job to end."""

        async def look(client: Client) -> LeaseStatus:
            handle = client.get_workflow_handle(job_id)
            if within:
                with suppress(TimeoutError, WorkflowFailureError):
                    await asyncio.wait_for(handle.result(), within)
            described = await handle.describe(rpc_timeout=timedelta(seconds=5))
            running = described.status == WorkflowExecutionStatus.RUNNING
            for one in described.raw_description.pending_activities:
                if one.activity_type.name == DISPATCH:
                    heartbeats = [_heartbeat(payload.data) for payload in one.heartbeat_details.payloads[:1]]
                    beat = one.last_heartbeat_time.ToNanoseconds()
                    return LeaseStatus(running, one.activity_id.partition(":")[2], beat, *heartbeats)
            return LeaseStatus(running)

        return self._ask(look, within)

    def stop(self, job_id: str) -> None:
        self._ask(lambda client: client.get_workflow_handle(job_id).signal(STOP))

    def terminate(self, job_id: str, reason: str) -> None:
        self._ask(lambda client: client.get_workflow_handle(job_id).terminate(reason=reason))

    def is_served(self, queue: str) -> bool:
        """Whether some worker, busy or not, has lately asked for work from it."""
        asked_at, served = self._listening.get(queue, (-ROLL_CALL_SECONDS, False))
        if time.monotonic() - asked_at >= ROLL_CALL_SECONDS:
            request = DescribeTaskQueueRequest(
                namespace=self._config.namespace,
                task_queue=TaskQueue(name=queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            )
            answer = self._ask(lambda client: client.workflow_service.describe_task_queue(request))
            pollers = answer.pollers if answer else ()
            served = any(one.last_access_time.seconds > time.time() - POLLER_SECONDS for one in pollers)
            self._listening[queue] = time.monotonic(), served
        return served

    def _ask(self, question: Callable[[Client], Awaitable[T]], longer: float = 0) -> T | None:
        async def asked() -> Any:
            async with self._connecting:
                self._client = self._client or await connect(self._config, self._home, "grid station")
            return await question(self._client)

        try:
            timed = asyncio.wait_for(asked(), PATIENCE_SECONDS + longer)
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


def _heartbeat(data: bytes) -> Heartbeat:
    try:
        return msgspec.json.decode(data, type=Heartbeat)
    except msgspec.DecodeError:
        return Heartbeat()
