"""A planner's answer, what can be wrong with it, and the records that it becomes."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from msgspec import Meta, Struct

from gridstation.base.text import one_line
from gridstation.beads.model import BLOCKS, DRIVEABLE_TYPES, PARENT_CHILD, Record, timestamp
from gridstation.steps.backlog_edits import PLANNED
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.screening.description import fault_of

MOST_BEADS = 40
Title = Annotated[str, Meta(max_length=120)]
_LONGEST_TEXT = 10_000
LongText = Annotated[str, Meta(max_length=_LONGEST_TEXT)]


class PlannedBead(Struct, frozen=True):
    key: Title
    title: Title
    description: LongText = ""
    acceptance: LongText | list[LongText] = ""
    type: Annotated[str, Meta(extra_json_schema={"enum": list(DRIVEABLE_TYPES)})] = "task"
    plan: LongText = ""
    after: list[str] = []


class PlannerResult(Struct, frozen=True):
    title: Title = ""
    beads: list[PlannedBead] = []
    question: LongText = ""
    """Why it cannot plan, if it gives no bead."""


def faults_in(planned: PlannerResult) -> list[str]:
    """Return what is wrong with the plan as a graph, in sentences for its planner."""
    keys = Counter(bead.key for bead in planned.beads)
    faults = [f'More than one bead has the key "{one_line(key)}".' for key, count in keys.items() if count > 1]
    if not 0 < len(planned.beads) <= MOST_BEADS:
        faults.append(f"It has {len(planned.beads):,} beads, and may have from 1 to {MOST_BEADS}.")
    if not planned.title:
        faults.append("It has no title.")
    for bead in planned.beads:
        name = f'The bead "{one_line(bead.key)}"'
        faults += [f'{name} comes after "{one_line(key)}", which is no key.' for key in bead.after if key not in keys]
        if not bead.title:
            faults.append(f"{name} has no title.")
        if len(_criteria(bead)) > _LONGEST_TEXT:
            faults.append(f"{name} has more than {_LONGEST_TEXT:,} characters of acceptance criteria.")
        if fault := fault_of(bead.description):
            faults.append(f"{name}: {fault}")
    try:
        _in_order(planned)
    except CycleError as error:
        faults.append(f"These beads wait for each other in a cycle: {one_line(', '.join(error.args[1]))}.")
    return faults


def records_of(planned: PlannerResult, epic: str, design: str, actor: str, now: float) -> list[Record]:
    """Return the records to file, the epic's first and then each bead's after those that it waits for."""
    beads = {bead.key: bead for bead in planned.beads}
    ids = {key: f"{epic}.{number}" for number, key in enumerate(_in_order(planned), 1)}
    common = {"status": "open", "priority": 2, "created_by": actor, "created_at": timestamp(now)}
    common["updated_at"] = common["created_at"]
    own = {"id": epic, "title": one_line(planned.title), "description": design, "issue_type": "epic"}
    records = [{**own, **common, "metadata": {PLANNED: True}}]
    for key, bead_id in ids.items():
        bead = beads[key]
        edges = [(epic, PARENT_CHILD), *((ids[earlier], BLOCKS) for earlier in dict.fromkeys(bead.after))]
        record = {
            "id": bead_id,
            "title": one_line(bead.title),
            "description": bead.description,
            "acceptance_criteria": _criteria(bead),
            "issue_type": bead.type,
            **common,
            "dependencies": [{"issue_id": bead_id, "depends_on_id": other, "type": kind} for other, kind in edges],
            **({"metadata": {PLAN_TERM: bead.plan}} if bead.plan else {}),
        }
        records.append(record)
    return records


def _criteria(bead: PlannedBead) -> str:
    if isinstance(bead.acceptance, str):
        return bead.acceptance
    return "\n".join(f"- {one.removeprefix('- ')}" for one in bead.acceptance if one)


def _in_order(planned: PlannerResult) -> list[str]:
    return list(TopologicalSorter({bead.key: bead.after for bead in planned.beads}).static_order())
