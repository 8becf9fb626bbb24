"""What a station asks of a worker, and what comes back.

A recipe holds no command line for an agent, no variable's value and no sandbox rule. The worker makes those from its
own grid.toml, so no key leaves the station and no job can widen what the worker's owner allowed.
"""

from typing import Annotated

from msgspec import Meta, Struct

from gridstation.agents.harness import Call
from gridstation.config import Price
from gridstation.engine.outcomes import Usage
from gridstation.runtime.jobs import Exit

Commit = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
FileName = Annotated[str, Meta(pattern=r"^\w[\w.-]{0,200}\Z")]
SETUP_FAILED = "Its setup failed"
"""How a job's reason begins when its plan never started because `setup` failed."""
STEP_VARIABLES = ("GRID_BEAD_ID", "GRID_SESSION_ID", "GRID_STEP_PATH", "GRID_ROUND")
"""The variables that tell a job which bead, session, step and round it belongs to."""


class Script(Struct, frozen=True, tag="plan"):
    """Shell code to run. `name` is the job's input file that holds it."""

    name: FileName


class AgentCall(Struct, frozen=True, tag="agent"):
    call: Call
    role: str
    lane: str
    prices: dict[str, Price] = {}


class DispatchCommand(Struct, frozen=True, tag="command"):
    """One program, run without a shell in a `folder` of the checkout."""

    program: str
    arguments: tuple[str, ...] = ()
    folder: str = "."


JobWork = Script | AgentCall | DispatchCommand


class JobDetails(Struct, frozen=True):
    """What a job is to run, and for which substation. It travels as the details of the job's `Need`."""

    substation: str
    base: Commit
    work: JobWork
    network: bool = True


class Recipe(Struct, frozen=True, rename={"job_details": "particulars"}):
    """All that a worker is told of one job. Workers of other versions read it, so its keys never change."""

    job_details: JobDetails
    commit: Commit
    tree: Commit | None
    """What the worktree holds, if a builder is to go on from there."""
    outputs: tuple[FileName, ...]
    where: dict[str, str]
    paths: tuple[str, str]
    """The job's files and its worktree, as a brief names them."""
    timeout: float
    stall: float | None


class JobReply(Struct, frozen=True):
    """A worker's report on a job. `ended` is None while the job still runs."""

    worker: str
    ended: Exit | None = None
    used: Usage | None = None
    work: Commit | None = None


def kind_of(work: JobWork) -> str:
    """Return the name under which a worker's owner allows this kind of work."""
    match work:
        case AgentCall(call):
            return f"agent:{call.environment}"
        case Script():
            return "plan"
    return "command"
