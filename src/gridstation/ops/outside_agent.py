"""One call to an agent that only reads, made by a verb outside any session. It counts against the usual budgets."""

import os
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from gridstation.agents.environments import AgentEnvironment
from gridstation.agents.harness import MAX_RESULT_BYTES, RESULT_FILE, Call, CallReport, ExitOutput, read_into
from gridstation.agents.results import result_of, result_schema
from gridstation.base.errors import GridError
from gridstation.base.text import dollars, local_time, one_line
from gridstation.config import Tier
from gridstation.engine import outside_calls
from gridstation.engine.capability import Demand
from gridstation.engine.outcomes import Usage, Wait
from gridstation.engine.session import Order
from gridstation.packs.grid import Grid
from gridstation.runtime.jobs import Exit, Job, Mount, Runner
from gridstation.runtime.logs import LogReader, excerpt
from gridstation.steps.briefs import BRIEF_FILE
from gridstation.steps.invocation import Question, invocation

_POLL_SECONDS = 0.05
_USAGE_SECONDS = 0.5


class Errand(Struct, frozen=True):
    """What is asked, of whom, and where the agent works."""

    substation: str
    order: Order
    """The bead whose agent is chosen, and against whose budget the call counts."""
    question: Question
    tier: Tier
    folder: Path
    """The call's own, in the station's work folder. The caller makes and removes it."""
    workdir: Path
    seconds: float
    also_readable: Sequence[Path] = ()


class AgentAnswer(Struct, frozen=True):
    result: Any
    usage: Usage
    problem: str = ""
    """Why there is no result, if the agent failed."""
    is_limited: bool = False


def choose_agent(grid: Grid, order: Order, role: str, tier: Tier) -> tuple[AgentEnvironment, str]:
    """Return the environment and the model. Refuse one that is not installed, or is limited for now."""
    environment, model = grid.agents.choose(order, role, "", tier)
    environment.check_installed()
    hold, _ = grid.station.ledger.holds().get(f"agent:{environment.name}", (None, 0))
    # A hold for a login is tried at once, as a new station would: the person has probably just fixed it.
    if hold and hold.until and hold.until > time.time() and not hold.needs_person:
        raise GridError(hold.reason, f"Try again after {local_time(hold.until)}.")
    return environment, model


def ask_agent(grid: Grid, errand: Errand, is_abandoned: Callable[[], bool] = lambda: False) -> AgentAnswer:
    """Make the call and record what it used. It is stopped if it is abandoned, or crosses what the budgets allow."""
    station, role = grid.station, errand.question.role
    environment, model = choose_agent(grid, errand.order, role, errand.tier)
    job_id = f"{errand.folder.name}/{secrets.token_hex(2)}-{role}"
    demand = Demand(f"agent:{environment.name}", errand.tier, model)
    number, allowance = outside_calls.begin(station, errand.order.id, role, demand, time.time())
    call = Call(
        environment.name,
        model,
        str(station.runner.files(job_id)),
        time.time(),
        read_only=True,
        confined=not grid.sandbox.missing,
        schema=result_schema(errand.question.result),
        allowance_usd=allowance,
        worktree=str(errand.workdir),
    )
    job = _job(grid, errand, environment, call)
    transcript = environment.harness.transcript(call, grid.agents.config.prices, {**os.environ, **job.env})
    log = LogReader(station.runner, job_id)
    next_look = 0.0
    is_overspent = False

    def must_stop() -> bool:
        nonlocal next_look, is_overspent
        if time.monotonic() >= next_look:
            next_look = time.monotonic() + _USAGE_SECONDS
            read_into(transcript, log.blocks(final=False))
            is_overspent = (transcript.usage(None).cost_usd or 0) > allowance
        return is_overspent or is_abandoned()

    station.runner.submit(job_id, job)
    try:
        ended = _await_exit(station.runner, job_id, must_stop)
    except KeyboardInterrupt:
        _await_exit(station.runner, job_id, lambda: True)
        raise
    finally:
        read_into(transcript, log.blocks(final=True))
        result_file = station.runner.output(job_id, RESULT_FILE, MAX_RESULT_BYTES + 1)
        usage = transcript.usage(result_file)
        outside_calls.end(station, number, usage, time.time())
    last_line = excerpt(station.runner, job_id, 4000).rpartition("\n")[2]
    report = transcript.report(ExitOutput(ended, result_file, last_line))
    if is_overspent and report.trouble:
        problem = f"It was stopped, for it spent more than the {dollars(allowance)} that [budget] in grid.toml left it."
        return AgentAnswer(None, usage, problem)
    return _answer(report, call, usage, last_line)


def _job(grid: Grid, errand: Errand, environment: AgentEnvironment, call: Call) -> Job:
    invoked = invocation(grid.briefs, environment, call, errand.question)
    identity = {
        "GRID_HOME": str(grid.station.home.path),
        "GRID_BEAD_ID": errand.order.id,
        "GRID_SESSION_ID": errand.folder.name,
        "GRID_STEP_PATH": errand.question.role,
        "GRID_ROUND": "1",
    }
    env = grid.projects[errand.substation].config.env | invoked.env | identity
    confinement = None
    if call.confined:
        mounts = [Mount("read", path) for path in (*errand.also_readable, errand.workdir)]
        confinement = grid.sandbox.confinement(mounts, errand.folder.parent, environment.harness, env, network=True)
    return Job(
        command=invoked.command,
        workdir=errand.workdir,
        commit="",
        inputs=invoked.inputs,
        stdin=BRIEF_FILE,
        outputs=(RESULT_FILE,),
        env=env,
        inherit=grid.sandbox.inherited(environment.harness),
        timeout=min(errand.seconds, grid.agents.config.timeout.seconds),
        confinement=confinement,
    )


def _await_exit(runner: Runner, job_id: str, is_abandoned: Callable[[], bool]) -> Exit:
    while not isinstance(ended := runner.find(job_id), Exit):
        if is_abandoned():
            runner.stop(job_id)
        time.sleep(_POLL_SECONDS)
    return ended


def _answer(report: CallReport, call: Call, usage: Usage, last_line: str) -> AgentAnswer:
    if not report.trouble:
        return AgentAnswer(result_of(report, call.schema), usage)
    last_words = "" if last_line.startswith("{") else one_line(last_line)  # A JSON event would explain nothing.
    problem = f"{report.trouble.summary} {last_words}".strip()
    return AgentAnswer(None, usage, problem, is_limited=isinstance(report.trouble, Wait))
