"""A cheap agent proposes the acceptance criteria that a bead lacks. Only a person puts them on it."""

import os
import secrets
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shlex import quote
from threading import Event
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gridstation.agents.environments import DRAFT_ROLE, DRAFT_TIER, AgentEnvironment
from gridstation.agents.harness import MAX_RESULT_BYTES, RESULT_FILE, Call, CallReport, ExitOutput, read_into
from gridstation.agents.results import result_of, result_schema
from gridstation.base.errors import GridError
from gridstation.base.text import local_time, one_line
from gridstation.beads.edits import Edit
from gridstation.beads.model import Bead
from gridstation.engine import outside_calls
from gridstation.engine.capability import Demand
from gridstation.engine.outcomes import Usage, Wait
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.git.git import Git
from gridstation.git.working_copy import remove_tree
from gridstation.ops.filing import editing
from gridstation.ops.filing.requirements import update_command
from gridstation.packs.grid import Grid
from gridstation.runtime.jobs import Exit, Job, Mount
from gridstation.runtime.logs import LogReader, excerpt
from gridstation.steps.briefs import BRIEF_FILE
from gridstation.steps.invocation import Question, invocation
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.prose import criteria

LONGEST_SECONDS = 300
_POLL_SECONDS = 0.05
_WORKDIR = "empty"
"""The agent is kept away from the user's checkout, in a repository because some refuse a mere folder."""


class DraftResult(Struct, frozen=True):
    acceptance: Annotated[list[Annotated[str, Meta(max_length=2000)]], Meta(max_length=20)]
    question: str = ""


class Draft(Struct, frozen=True):
    """The result of drafting for one bead: `acceptance`, or a `question` for the author, or a `problem`."""

    id: str
    title: str
    acceptance: str = ""
    question: str = ""
    problem: str = ""
    remedy: str = ""
    """For a proposal, the command that accepts it."""
    usage: Usage | None = None
    """None if no call was made."""


def draft(grid: Grid, bead_ids: Sequence[str]) -> Generator[Draft, None, None]:
    """Yield a draft for each bead, in the order given. As many calls run at once as the station has slots."""
    found = [grid.station.locate(bead_id) for bead_id in dict.fromkeys(bead_ids)]
    drafter = _Drafter(grid)
    with ThreadPoolExecutor(grid.station.limits.max_sessions) as pool:
        try:
            yield from pool.map(lambda pair: drafter.draft(*pair), found)
        finally:
            drafter.abandoned.set()


def accept(station: StationParts, proposed: Draft, actor: str) -> None:
    """Put the proposed criteria on the bead, unless it has been given some since."""
    if criteria(station.locate(proposed.id)[1]):
        raise GridError(f"{proposed.id} has been given criteria since.", f"To replace them: {proposed.remedy}")
    editing.update(station, proposed.id, Edit({"acceptance_criteria": proposed.acceptance}), actor)


class _Drafter:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._station = grid.station
        self._limited: dict[str, GridError] = {}
        self.abandoned = Event()
        grid.sandbox.check()
        grid.briefs.check()

    def draft(self, substation: SubstationParts, bead: Bead) -> Draft:
        if bead.closed or criteria(bead):
            problem = "It is closed." if bead.closed else "It has acceptance criteria already."
            return Draft(bead.id, bead.title, problem=problem, remedy=f"See it with: grid show {quote(bead.id)}")
        folder = self._station.work_folder / f"{DRAFT_ROLE}-{secrets.token_hex(4)}"
        try:
            return self._ask(substation, bead, folder)
        except GridError as error:
            return Draft(bead.id, bead.title, problem=error.problem, remedy=error.remedy)
        finally:
            remove_tree(folder)

    def _ask(self, substation: SubstationParts, bead: Bead, folder: Path) -> Draft:
        station = self._station
        job_id = f"{folder.name}/001-{DRAFT_ROLE}"
        environment, model = self._grid.agents.choose(substation.order_for(bead), DRAFT_ROLE, "", DRAFT_TIER)
        environment.check_installed()
        demand = Demand(f"agent:{environment.name}", DRAFT_TIER, model)
        self._refuse_if_limited(demand)
        folder.mkdir(parents=True, mode=0o700)
        Git(folder)("init", "--quiet", "--template=", _WORKDIR)
        number, allowance = outside_calls.begin(station, bead.id, DRAFT_ROLE, demand, time.time())
        call = Call(
            environment.name,
            model,
            str(station.runner.files(job_id)),
            time.time(),
            read_only=True,
            confined=not self._grid.sandbox.missing,
            schema=result_schema(DraftResult),
            allowance_usd=allowance,
        )
        job = self._job(substation, bead, environment, call, folder)
        station.runner.submit(job_id, job)
        ended = self._wait(job_id)
        transcript = environment.harness.transcript(call, self._grid.agents.config.prices, {**os.environ, **job.env})
        read_into(transcript, LogReader(station.runner, job_id).blocks(final=True))
        result_file = station.runner.output(job_id, RESULT_FILE, MAX_RESULT_BYTES + 1)
        usage = transcript.usage(result_file)
        outside_calls.end(station, number, usage, time.time())
        last_line = excerpt(station.runner, job_id, 4000).rpartition("\n")[2]
        report = transcript.report(ExitOutput(ended, result_file, last_line))
        if isinstance(report.trouble, Wait):
            self._limited[demand.resource] = GridError(report.trouble.summary, _retry_remedy(bead))
        return _draft_from(bead, report, call, usage, last_line)

    def _refuse_if_limited(self, demand: Demand) -> None:
        hold, _ = self._station.ledger.holds().get(demand.resource, (None, 0))
        # A hold for a login is tried at once, as a new station would: the person has probably just fixed it.
        if hold and hold.until and hold.until > time.time() and not hold.needs_person:
            raise GridError(hold.reason, f"Try again after {local_time(hold.until)}.")
        if demand.resource in self._limited:
            raise GridError(self._limited[demand.resource].problem, "It was not asked about this bead.")

    def _job(
        self, substation: SubstationParts, bead: Bead, environment: AgentEnvironment, call: Call, folder: Path
    ) -> Job:
        grid = self._grid
        order = substation.order_for(bead)
        workdir = folder / _WORKDIR
        material = {"order": order, "plan": order.terms[PLAN_TERM], "notes": ()}
        invoked = invocation(grid.briefs, environment, call, Question(DRAFT_ROLE, DRAFT_ROLE, material, DraftResult))
        identity = {
            "GRID_HOME": str(self._station.home.path),
            "GRID_BEAD_ID": bead.id,
            "GRID_SESSION_ID": folder.name,
            "GRID_STEP_PATH": DRAFT_ROLE,
            "GRID_ROUND": "1",
        }
        env = grid.projects[substation.name].config.env | invoked.env | identity
        confinement = None
        if call.confined:
            mounts = [Mount("read", workdir)]
            confinement = grid.sandbox.confinement(mounts, folder.parent, environment.harness, env, network=True)
        return Job(
            command=invoked.command,
            workdir=workdir,
            commit="",
            inputs=invoked.inputs,
            stdin=BRIEF_FILE,
            outputs=(RESULT_FILE,),
            env=env,
            inherit=grid.sandbox.inherited(environment.harness),
            timeout=min(LONGEST_SECONDS, grid.agents.config.timeout.seconds),
            confinement=confinement,
        )

    def _wait(self, job_id: str) -> Exit:
        runner = self._station.runner
        while True:
            ended = runner.find(job_id)
            if isinstance(ended, Exit):
                return ended
            if self.abandoned.is_set():
                runner.stop(job_id)
            time.sleep(_POLL_SECONDS)


def _draft_from(bead: Bead, report: CallReport, call: Call, usage: Usage, last_line: str) -> Draft:
    def failed(problem: str) -> Draft:
        return Draft(bead.id, bead.title, problem=problem, remedy=_retry_remedy(bead), usage=usage)

    if report.trouble:
        last_words = "" if last_line.startswith("{") else one_line(last_line)  # A JSON event would explain nothing.
        return failed(f"{report.trouble.summary} {last_words}".strip())
    try:
        proposal = msgspec.convert(result_of(report, call.schema), DraftResult)
    except msgspec.ValidationError as error:
        return failed(f"The agent's answer is missing or malformed: {error}.")
    lines = (one_line(criterion, 2000).removeprefix("- ") for criterion in proposal.acceptance)
    if text := "\n".join(f"- {line}" for line in lines if line):
        return Draft(
            bead.id, bead.title, text, remedy=f"{update_command(bead.id)} --acceptance {quote(text)}", usage=usage
        )
    if question := one_line(proposal.question, 1000):
        remedy = f"Answer that with: {update_command(bead.id)} --description '...'"
        return Draft(bead.id, bead.title, question=question, remedy=remedy, usage=usage)
    return failed("The agent proposed nothing.")


def _retry_remedy(bead: Bead) -> str:
    return f"Ask again with: grid bead draft {quote(bead.id)}"
