"""Turns a design into an epic of unapproved beads. The planner gets one repair, and all is filed or nothing."""

import secrets
import time
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.agents.environments import PLAN_ROLE
from gridstation.base.errors import GridError
from gridstation.base.text import cost, counted, dollars, one_line, printable
from gridstation.beads.model import Record, to_bead
from gridstation.beads.ready import urgency
from gridstation.engine import control, outside_calls
from gridstation.engine.outcomes import Failed, Usage
from gridstation.engine.session import Order
from gridstation.engine.station import SubstationParts
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.working_copy import remove_tree
from gridstation.ops.calls import Arguments, Caller, Name
from gridstation.ops.filing.evidence import Evidence
from gridstation.ops.filing.planned import MOST_BEADS, PlannerResult, faults_in, records_of
from gridstation.ops.filing.requirements import examine
from gridstation.ops.outside_agent import Errand, ask_agent, choose_agent
from gridstation.packs.grid import Grid
from gridstation.steps.answers import answer_as
from gridstation.steps.conventions import instructions
from gridstation.steps.invocation import Question
from gridstation.steps.orders import PLAN_TERM

MAX_DESIGN_BYTES = 60_000
"""The design becomes the epic's description, and bd holds no more in a field."""
MOST_BACKLOG_LINES = 200
LONGEST_SECONDS = 1800


class PlanDesign(Arguments, frozen=True):
    design: str
    substation: Name | None = None


class FiledBead(Struct, frozen=True):
    id: str
    title: str
    type: str
    after: list[str]
    acceptance: str
    plan: str


class FiledEpic(Struct, frozen=True):
    epic: str
    title: str
    beads: list[FiledBead]
    """In an order in which they can be built."""
    calls: list[Usage]


def plan(caller: Caller, arguments: PlanDesign) -> FiledEpic:
    grid, station = caller.grid, caller.grid.station
    design = checked_design(arguments.design)
    substation = station.substation(arguments.substation)
    repository = grid.projects[substation.name].repository
    repository.check()
    grid.sandbox.check()
    grid.briefs.check()
    folder = station.work_folder / f"{PLAN_ROLE}-{secrets.token_hex(4)}"
    choose_agent(grid, Order(folder.name, ""), PLAN_ROLE, "frontier")
    calls: list[Usage] = []
    try:
        folder.mkdir(parents=True, mode=0o700)
        records = _ask_planner(grid, substation, design, folder, caller.actor(), calls)
    except GridError as error:
        spent = f"It took {spending(calls)}." if calls else ""
        raise GridError(error.problem, f"{error.remedy}\nNothing was filed. {spent}".strip()) from error
    finally:
        remove_tree(folder)
    substation.store.import_records(records)
    epic, *beads = map(to_bead, records)
    outside_calls.reassign(station, folder.name, epic.id)
    control.wake(station)
    filed = [
        FiledBead(
            bead.id,
            bead.title,
            bead.issue_type,
            [edge.depends_on_id for edge in bead.dependencies if edge.depends_on_id != epic.id],
            bead.acceptance_criteria,
            substation.order_for(bead).terms[PLAN_TERM],
        )
        for bead in beads
    ]
    return FiledEpic(epic.id, epic.title, filed, calls)


def checked_design(text: str) -> str:
    """Return the design as it will be kept, or refuse it."""
    if "\0" in text:
        raise GridError("The design is not text.", "Save it as plain text or Markdown.")
    design = printable(text.replace("\r\n", "\n").replace("\r", "\n").strip())
    if len(design.encode(errors="replace")) > MAX_DESIGN_BYTES:
        raise GridError(f"The design is larger than {MAX_DESIGN_BYTES:,} bytes.", "Split it, and plan each part.")
    if not design:
        raise GridError("The design is empty.", "Write down what you want, as prose or as a list.")
    return design


def spending(calls: list[Usage]) -> str:
    """Return how many calls those are and what they cost, in words."""
    costs = [usage.cost_usd for usage in calls]
    spent = cost(sum(filter(None, costs)), len(costs), costs.count(None))
    return f"{counted(len(costs), 'call')} (cost: {spent})"


def _ask_planner(
    grid: Grid, substation: SubstationParts, design: str, folder: Path, actor: str, calls: list[Usage]
) -> list[Record]:
    """Return the records of a plan that passes every check. What each call used is added to `calls`."""
    project = grid.projects[substation.name]
    base = project.repository.latest_base()
    checkout = CleanCheckout.inside(folder, project.repository)
    material: dict[str, Any] = {
        "design": design,
        "backlog": _backlog(substation),
        "instructions": instructions(project.repository, base),
        "plan": project.config.validation_plan,
        "most_beads": MOST_BEADS,
        "faults": [],
        "draft": "",
    }
    readable = [project.repository.git_dir, checkout.admin]
    for _ in ("first try", "repair"):
        # The budget's own refusal would speak of a bead to rearm, and there is none yet.
        if sum(usage.cost_usd or 0 for usage in calls) >= (most := grid.station.limits.bead_usd):
            problem = f"The planner has no budget left: a design may cost {dollars(most)}, as a bead may."
            raise GridError(problem, "Raise budget.bead_usd in grid.toml, or split the design.")
        checkout.move_to(base)
        question = Question(PLAN_ROLE, PLAN_ROLE, material, PlannerResult, brief_bytes=150_000)
        order = Order(folder.name, "")
        errand = Errand(substation.name, order, question, "frontier", folder, checkout.path, LONGEST_SECONDS, readable)
        answer = ask_agent(grid, errand)
        calls.append(answer.usage)
        if answer.problem:
            raise GridError(f"The planner failed. {answer.problem}", "Run this again once that is mended.")
        records, faults = _examined(grid, substation, answer.result, design, actor)
        if not faults:
            return records
        material = material | {"faults": faults, "draft": msgspec.json.encode(answer.result).decode()}
    listing = "".join(f"\n  {fault}" for fault in faults[:20])
    raise GridError(
        f"The planner's beads are unfit, even after one repair:{listing}", "Reword the design, or try again."
    )


def _examined(
    grid: Grid, substation: SubstationParts, result: Any, design: str, actor: str
) -> tuple[list[Record], list[str]]:
    """Return the records that the planner's result makes, and what is wrong with them."""
    planned = answer_as(PlannerResult, result, "plan")
    if isinstance(planned, Failed):
        return [], [planned.summary]
    if planned.question and not planned.beads:
        raise GridError(f"The planner asks: {one_line(planned.question, 2000)}", "Answer that in the design.")
    if faults := faults_in(planned):
        return [], faults
    records = records_of(planned, _unused_id(substation), design, actor, time.time())
    evidence = Evidence(grid)
    for bead in map(to_bead, records[1:]):
        # Its edges are sound, and lead to beads that do not exist yet.
        rows = examine(evidence, substation, replace(bead, dependencies=())).having("failed")
        faults += [f'The bead "{bead.title}": {row.detail}' for row in rows]
    return records, faults


def _backlog(substation: SubstationParts) -> list[str]:
    open_beads = sorted((bead for bead in substation.store.snapshot().beads.values() if not bead.closed), key=urgency)
    lines = [f"{bead.id} ({bead.issue_type}, {bead.status}): {one_line(bead.title, 120)}" for bead in open_beads]
    more = len(lines) - MOST_BACKLOG_LINES
    return lines[:MOST_BACKLOG_LINES] + ([f"and {more:,} less urgent ones"] if more > 0 else [])


def _unused_id(substation: SubstationParts) -> str:
    while True:
        # It starts with a digit, as the store's own ids do, so that it never reads as a word.
        epic = f"{substation.prefix}-{secrets.randbelow(10)}{secrets.token_hex(2)[:3]}"
        if substation.store.record(epic) is None:
            return epic
