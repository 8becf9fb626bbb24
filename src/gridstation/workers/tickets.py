"""The values that pass through Temporal, which hold only ids, names and token counts.

A station and a worker may be of different versions, so the fields of `Ticket`, `Grant` and `Heartbeat` never change.
"""

from dataclasses import dataclass

from msgspec import Struct

from gridstation.engine.outcomes import Usage

PROTOCOL = "grid.v1"
"""Starts every queue's name, so that a station and a worker that would misread each other never meet."""


@dataclass(frozen=True)
class Ticket:
    """A request for a lease: the input of the workflow and of each activity."""

    job: str
    substation: str
    parcel: str
    """The commit that holds the job's recipe and files."""
    expiry: float
    """The seconds of silence after which the station gives up on the worker."""


@dataclass(frozen=True)
class Grant:
    """A worker's acceptance of a lease."""

    worker: str
    queue: str
    """The task queue that this worker alone listens to."""


class Heartbeat(Struct, frozen=True, omit_defaults=True):
    """What a heartbeat carries. Temporal may keep one in a history, so it holds none of the job's text."""

    replies: int = 0
    """How many replies the worker has pushed. The station fetches when this changes."""
    used: Usage | None = None
    cut_off: bool = False
    """The worker cannot reach the git remote."""


class LeaseStatus(Struct, frozen=True):
    """What Temporal reports of one job's workflow."""

    running: bool
    worker: str = ""
    beat: object = None
    """The time of the last heartbeat. It is only compared with the one before, so clocks need not agree."""
    heartbeat: Heartbeat = Heartbeat()


def queue_for(substation: str, label: str, kind: str) -> str:
    return f"{PROTOCOL}/{substation}/{label}/{kind}"
