"""All that passes through Temporal: ids, names and token counts."""

from dataclasses import dataclass

from msgspec import Struct

from gridstation.engine.outcomes import Usage

PROTOCOL = "grid.v1"
"""Starts every queue's name, so that a station and a worker that would misread each other never meet."""


@dataclass(frozen=True)
class Ticket:
    job: str
    substation: str
    parcel: str
    expiry: float


@dataclass(frozen=True)
class Grant:
    worker: str
    queue: str
    """One that this worker alone listens to."""


class Heartbeat(Struct, frozen=True, omit_defaults=True):
    """What a heartbeat carries. Temporal may keep one in a history, so it holds none of the job's text."""

    replies: int = 0
    used: Usage | None = None
    cut_off: bool = False
    """The worker cannot reach the git remote."""


class LeaseStatus(Struct, frozen=True):
    running: bool
    worker: str = ""
    beat: object = None
    heartbeat: Heartbeat = Heartbeat()


def queue_for(substation: str, label: str, kind: str) -> str:
    return f"{PROTOCOL}/{substation}/{label}/{kind}"
