"""A lease as a Temporal workflow. Workers of other versions run it too, so its names and its steps never change."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from gridstation.workers.tickets import Grant, Ticket

ACQUIRE = "acquire"
DISPATCH = "dispatch"
STOP = "stop"
SHORT_TIMEOUT = timedelta(seconds=5)
_QUICK_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=1))
_GRANT_OR_NONE: Any = Grant | None


@workflow.defn(name="GridLease", sandboxed=False)
class LeaseWorkflow:
    """The workflow of one lease. Any worker that fits may grant it, and from then on only that worker is asked.

    So after an outage the job is found again where it runs, and never starts twice. To give up on a silent worker and
    pay for another attempt is the station's decision, which it takes by terminating the workflow.
    """

    def __init__(self) -> None:
        self._stopping = False

    @workflow.signal(name=STOP)
    def stop(self) -> None:
        self._stopping = True

    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        grant: Grant | None = None
        while grant is None:
            grant = await workflow.execute_activity(
                ACQUIRE,
                ticket,
                result_type=_GRANT_OR_NONE,
                start_to_close_timeout=SHORT_TIMEOUT,
                retry_policy=_QUICK_RETRIES,
            )
        dispatched = workflow.start_activity(
            DISPATCH,
            ticket,
            activity_id=f"{DISPATCH}:{grant.worker}",
            task_queue=grant.queue,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=max(ticket.expiry / 3, 2)),
            retry_policy=_QUICK_RETRIES,
        )
        await workflow.wait_condition(lambda: self._stopping or dispatched.done())
        if not dispatched.done():
            workflow.start_activity(
                STOP, ticket, task_queue=grant.queue, start_to_close_timeout=SHORT_TIMEOUT, retry_policy=_QUICK_RETRIES
            )
        await dispatched
        return grant.worker
