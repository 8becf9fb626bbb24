"""Files and edits beads for a person, and keeps approvals and sessions in step with that."""

import re
import time
from collections.abc import Mapping
from shlex import quote
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.beads.edits import Edit, edited
from gridstation.beads.graph import PROVIDES
from gridstation.beads.model import BLOCKS, HARD_BLOCKS, PARENT_CHILD, Bead, Edge, to_bead
from gridstation.beads.ready import EXTERNAL
from gridstation.engine import control
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.steps.orders import PLAN_TERM, STAMP_KEYS

_FIELDS = {
    "title": "title",
    "description": "description",
    "acceptance": "acceptance_criteria",
    "design": "design",
    "notes": "notes",
    "type": "issue_type",
    "priority": "priority",
    "status": "status",
    "assignee": "assignee",
    "defer": "defer_until",
}


class Edited(Struct, frozen=True):
    bead: Bead
    revoked: bool
    session_end: str
    """What became of its live session, if the edit ended one."""
    is_stuck: bool = False
    """That session could not end yet, and `session_end` says why."""
    left_unlanded: bool = False
    """It was closed, and its change has not landed."""


class Shipped(Struct, frozen=True, rename={"export": "capability"}):
    id: str
    export: str
    releases: str
    """The blocker that it satisfies."""


def edit_from(given: Mapping[str, Any]) -> Edit:
    """Return the edit that a verb's options or a tool's arguments describe. They go by the same names."""
    plan = {} if given["plan"] is None else {PLAN_TERM: given["plan"] or None}
    parents = [Edge(given["parent"], PARENT_CHILD)] if given.get("parent") else []
    return Edit(
        fields={field: given[name] for name, field in _FIELDS.items() if given.get(name) is not None},
        metadata=given.get("set", {}) | plan,
        add_labels=given.get("label", ()),
        remove_labels=given.get("remove_label", ()),
        add_edges=(*(Edge(blocker, BLOCKS) for blocker in given["blocked_by"]), *parents),
        remove_edges=given.get("not_blocked_by", ()),
    )


def substation_for(station: StationParts, name: str | None, edit: Edit) -> SubstationParts:
    """Return the substation for a new bead: the named one, or else that of the first bead that it depends on."""
    local = [edge.depends_on_id for edge in edit.add_edges if not edge.depends_on_id.startswith(EXTERNAL)]
    return station.locate(local[0])[0] if name is None and local else station.substation(name)


def preview(edit: Edit, record: dict[str, object] | None = None) -> Bead:
    """Return the bead that `edit` would make. Nothing is written."""
    return to_bead({"title": "", **edited(record or {"id": "new"}, edit, actor="", at="")})


def create(station: StationParts, substation: SubstationParts, edit: Edit, actor: str) -> Bead:
    _check_edges_stay_in_store(station, substation, edit)
    bead = substation.store.create(edit, actor)
    control.wake(station)
    if edit.add_edges:
        control.await_suspensions(station)
    return bead


def update(station: StationParts, bead_id: str, edit: Edit, actor: str) -> Edited:
    """Edit the bead. An edit that changes what was approved, or closes or reopens it, revokes its approval.

    That also ends its live session, which this waits for.
    """
    substation, before = station.locate(bead_id)
    _check_edges_stay_in_store(station, substation, edit)
    after = preview(edit, substation.store.record(bead_id))
    revokes = substation.order_for(after) != substation.order_for(before) or after.closed != before.closed
    if revokes and not after.closed and any(before.meta(key) for key in STAMP_KEYS):
        edit = replace(edit, metadata=edit.metadata | dict.fromkeys(STAMP_KEYS))
    approval = station.ledger.approval(bead_id)
    session = station.ledger.latest_session(bead_id)
    after = substation.store.update(bead_id, edit, actor) or after
    if revokes and approval:
        if after.closed:
            action = "Closed"
        elif before.closed:
            action = "Reopened"
        else:
            action = "Edited"
        station.ledger.revoke(approval, f"{action} by {actor}.", time.time())
    control.wake(station)
    session_end, is_stuck = "", False
    if revokes and session and not (session.state.ending and session.state.ending.done):
        control.await_end(station, session.id)
        state = (station.ledger.session(session.id) or session).state
        if state.lifecycle_failure:
            session_end, is_stuck = state.lifecycle_failure.trouble, True
        elif state.ending:
            session_end = state.ending.reason
    if edit.add_edges or edit.remove_labels or "status" in edit.fields:  # Each can block a bead that is in review.
        control.await_suspensions(station)
    left_unlanded = after.closed and not before.closed and station.ledger.dropped_at(bead_id) is not None
    return Edited(after, revokes and approval is not None and not after.closed, session_end, is_stuck, left_unlanded)


def dependants_of(station: StationParts, bead_id: str) -> list[str]:
    """Return the open beads that wait directly for that one."""
    beads = station.locate(bead_id)[0].store.snapshot().beads.values()
    waiting = ((bead, edge) for bead in beads if not bead.closed for edge in bead.dependencies)
    return [bead.id for bead, edge in waiting if edge.depends_on_id == bead_id and edge.type in HARD_BLOCKS]


def ship(station: StationParts, bead_id: str, export: str, actor: str) -> Shipped:
    """Label a closed bead as providing the export, which releases the beads that wait for it."""
    substation, bead = station.locate(bead_id)
    if not re.fullmatch(r"[^\s,]{1,200}", export) or not export.isprintable():
        raise GridError(f'"{one_line(export, 40)}" cannot name an export.', "Use one word, such as login-api.")
    if not bead.closed:
        raise GridError(
            f"{bead_id} cannot ship {export}: it is not closed.",
            f"To ship it when it lands: grid bead update {quote(bead_id)} --label {quote(PROVIDES + export)}",
        )
    substation.store.update(bead_id, Edit(add_labels=(PROVIDES + export,)), actor)
    control.wake(station)
    return Shipped(bead_id, export, f"{EXTERNAL}{substation.name}:{export}")


def _check_edges_stay_in_store(station: StationParts, substation: SubstationParts, edit: Edit) -> None:
    for target in (edge.depends_on_id for edge in edit.add_edges):
        if len(station.substations) > 1 and not target.startswith(EXTERNAL) and not substation.store.get(target):
            other = station.locate(target)[0].name
            raise GridError(
                f"{target} is in {other}, and an edge cannot leave the store of {substation.name}.",
                f"Wait for external:{other}:NAME instead, and give {target} the label {PROVIDES}NAME.",
            )
