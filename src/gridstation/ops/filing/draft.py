"""A cheap agent proposes the acceptance criteria that a bead lacks. Only a person puts them on it."""

import secrets
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from shlex import quote
from threading import Event
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gridstation.agents.environments import DRAFT_ROLE, DRAFT_TIER
from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.beads.edits import Edit
from gridstation.beads.model import Bead
from gridstation.engine.outcomes import Usage
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.git.git import Git
from gridstation.git.working_copy import remove_tree
from gridstation.ops.filing import editing
from gridstation.ops.filing.requirements import update_command
from gridstation.ops.outside_agent import AgentAnswer, Errand, ask_agent, choose_agent
from gridstation.packs.grid import Grid
from gridstation.steps.invocation import Question
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.prose import criteria

LONGEST_SECONDS = 300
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
        self._limited: dict[str, str] = {}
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
        order = substation.order_for(bead)
        environment, _ = choose_agent(self._grid, order, DRAFT_ROLE, DRAFT_TIER)
        if environment.name in self._limited:
            raise GridError(self._limited[environment.name], "It was not asked about this bead.")
        folder.mkdir(parents=True, mode=0o700)
        Git(folder)("init", "--quiet", "--template=", _WORKDIR)
        material = {"order": order, "plan": order.terms[PLAN_TERM], "notes": ()}
        question = Question(DRAFT_ROLE, DRAFT_ROLE, material, DraftResult)
        errand = Errand(substation.name, order, question, DRAFT_TIER, folder, folder / _WORKDIR, LONGEST_SECONDS)
        answer = ask_agent(self._grid, errand, self.abandoned.is_set)
        if answer.is_limited:
            self._limited[environment.name] = answer.problem
        return _draft_from(bead, answer)


def _draft_from(bead: Bead, answer: AgentAnswer) -> Draft:
    drafted = partial(Draft, bead.id, bead.title, usage=answer.usage)
    retry = f"Ask again with: grid bead draft {quote(bead.id)}"
    if answer.problem:
        return drafted(problem=answer.problem, remedy=retry)
    try:
        proposal = msgspec.convert(answer.result, DraftResult)
    except msgspec.ValidationError as error:
        return drafted(problem=f"The agent's answer is missing or malformed: {error}.", remedy=retry)
    lines = (one_line(criterion, 2000).removeprefix("- ") for criterion in proposal.acceptance)
    if text := "\n".join(f"- {line}" for line in lines if line):
        return drafted(acceptance=text, remedy=f"{update_command(bead.id)} --acceptance {quote(text)}")
    if question := one_line(proposal.question, 1000):
        return drafted(question=question, remedy=f"Answer that with: {update_command(bead.id)} --description '...'")
    return drafted(problem="The agent proposed nothing.", remedy=retry)
