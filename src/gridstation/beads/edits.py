"""A change to one bead as a value, and what it does to the record."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.beads.graph import Graph, blocking_path
from gridstation.beads.model import BLOCKING_EDGES, MAX_TITLE_BYTES, Edge, Record, encode_checked
from gridstation.beads.ready import EXTERNAL


class Edit(Struct, frozen=True):
    """A change to one bead."""

    fields: dict[str, Any] = {}
    """New values by bd's field names. An empty one removes the field."""
    metadata: dict[str, Any] = {}
    """Keys to set. None removes a key."""
    add_labels: tuple[str, ...] = ()
    remove_labels: tuple[str, ...] = ()
    add_edges: tuple[Edge, ...] = ()
    remove_edges: tuple[str, ...] = ()
    append_note: str = ""
    """A line to add below the notes."""


def edited(record: Record, edit: Edit, *, actor: str, at: str) -> Record:
    """Return the record with the edit applied, as `actor` made it at the time `at`."""
    changes = {**edit.fields, "updated_at": at}
    status = edit.fields.get("status")
    if status == "closed":
        changes["closed_at"] = record.get("closed_at") or at
    elif status:
        changes |= {"closed_at": None, "close_reason": None}
    if edit.append_note:
        changes["notes"] = with_note(changes.get("notes", record.get("notes")), edit.append_note)
    if edit.metadata:
        changes["metadata"] = _merged_metadata(record, edit.metadata)
    if edit.add_labels or edit.remove_labels:
        labels = dict.fromkeys([*record.get("labels", ()), *edit.add_labels])
        changes["labels"] = [label for label in labels if label not in edit.remove_labels]
    if edit.add_edges or edit.remove_edges:
        edges = [edge for edge in record.get("dependencies", ()) if edge["depends_on_id"] not in edit.remove_edges]
        for edge in edit.add_edges:
            if all(other["depends_on_id"] != edge.depends_on_id for other in edges):
                ends = {"issue_id": record["id"], "depends_on_id": edge.depends_on_id}
                edges.append(ends | {"type": edge.type, "created_at": at, "created_by": actor})
        # bd computes the other two from the edges, so imported values would now be wrong.
        changes |= {"dependencies": edges, "parent": None, "dependency_count": None}
    return {key: value for key, value in (record | changes).items() if key not in changes or not _is_empty(value)}


def with_note(notes: str | None, note: str) -> str:
    return f"{notes}\n{note}" if notes else note


def check_new(graph: Graph, edit: Edit) -> None:
    """Refuse a new bead that `check_edit` would refuse, or that has no title or is too large."""
    check_edit(graph, "the new bead", replace(edit, fields={"title": "", **edit.fields}))
    encode_checked(edited({"id": ""}, edit, actor="", at=""))


def check_edit(graph: Graph, bead_id: str, edit: Edit) -> None:
    """Refuse what bd refuses: a bad title or priority, an edge to nowhere, two edges on one pair, and a cycle."""
    title = edit.fields.get("title")
    if title is not None and not (title.strip() and len(title.encode(errors="replace")) <= MAX_TITLE_BYTES):
        raise GridError(f"A title needs 1 to {MAX_TITLE_BYTES} bytes.", "Put longer text in --description.")
    if edit.fields.get("priority", 0) not in range(5):
        raise GridError("A priority runs from 0 (most urgent) to 4.", "Choose one in that range.")
    bead = graph.get(bead_id)
    types = {edge.depends_on_id: edge.type for edge in bead.dependencies} if bead else {}
    for target in edit.remove_edges:
        if types.pop(target, None) is None:
            raise GridError(f"{bead_id} does not depend on {target}.", f"See its edges with: grid show {bead_id}")
    for edge in edit.add_edges:
        target = edge.depends_on_id
        _check_target(graph, target)
        if types.setdefault(target, edge.type) != edge.type:
            raise GridError(
                f"{bead_id} already has a {types[target]} edge to {target}, and a pair takes one.",
                f"Remove it first with: grid bead dep remove {bead_id} {target}",
            )
        if edge.type not in BLOCKING_EDGES:
            continue
        if path := blocking_path(graph, target, bead_id):
            raise GridError(
                f"{bead_id} cannot depend on {target}: that would close a cycle through {listed(path, 8)}.",
                "Remove one of those edges first with: grid bead dep remove ID BLOCKER",
            )


def _check_target(graph: Graph, target: str) -> None:
    if target.startswith(EXTERNAL):
        if not all(target.removeprefix(EXTERNAL).partition(":")):
            raise GridError(f"{target} is not a whole external blocker.", "Write external:<substation>:<export>.")
    elif graph.get(target) is None:
        raise GridError(f"No bead in this store has the id {target}.", "See the ids with: grid bead list --all")


def _merged_metadata(record: Record, changes: dict[str, Any]) -> dict[str, Any]:
    present = record.get("metadata") or {}
    if not isinstance(present, dict):
        present = {"value": present}
    return {key: value for key, value in (present | changes).items() if key not in changes or value is not None}


def _is_empty(value: object) -> bool:
    return value is None or value in ("", [], {})
