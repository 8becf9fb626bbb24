"""Records on their way into bd, and what bd did not keep of them."""

import re
from collections.abc import Mapping

from gridstation.beads.model import Edge, Record, epoch, to_bead
from gridstation.beads.ready import EXTERNAL, edge_options

_NOT_STORED = frozenset({"_type", "wisp", "parent", "revision", "dependency_count", "dependent_count", "comment_count"})
_TIME = re.compile(r".*_at|defer_until")


def for_bd(record: Record) -> Record:
    """Return the record as bd can import it.

    bd keeps whole seconds, and some versions refuse the numeric ids that older ones gave to comments.
    """
    times = {key: re.sub(r"\.\d+", "", value) for key, value in record.items() if _is_time(key, value)}
    comments = [
        comment | {"id": f"{record['id']}-{comment['id']}"} if _is_numbered(comment) else comment
        for comment in _comments(record)
    ]
    return record | times | ({"comments": comments} if comments else {})


def lost_fields(record: Record, held: Record) -> list[str]:
    """Return the fields of `record` that are missing or different in `held`, which is bd's listing of it."""
    return [key for key, value in record.items() if value and key not in _NOT_STORED and not _kept(key, record, held)]


def missing_edges(record: Record, held: Mapping[str, Record]) -> list[Edge]:
    """Return the record's edges that bd lacks and could hold."""
    lacking = _edges(record).keys() - _edges(held.get(record["id"], {})).keys()
    return [Edge(target, kind) for target, kind in sorted(lacking) if target in held or target.startswith(EXTERNAL)]


def _kept(key: str, record: Record, held: Record) -> bool:
    value = record[key]
    if key == "dependencies":
        return _edges(record).items() <= _edges(held).items()
    if key == "labels":
        return set(value) <= set(held.get(key, ()))
    if key == "comments":
        return bool(len(_comments(record)) <= held.get("comment_count", 0))
    if _is_time(key, value):
        return max(epoch(value), 0) == max(epoch(held.get(key, "")), 0)
    return bool(value == held.get(key))


def _edges(record: Record) -> dict[tuple[str, str], object]:
    edges = to_bead(record).dependencies if record else ()
    return {(edge.depends_on_id, edge.type): edge_options(edge) for edge in edges}


def _comments(record: Record) -> list[Record]:
    comments = record.get("comments")
    return comments if isinstance(comments, list) else []


def _is_numbered(comment: object) -> bool:
    return isinstance(comment, dict) and isinstance(comment.get("id"), int)


def _is_time(key: str, value: object) -> bool:
    return isinstance(value, str) and _TIME.fullmatch(key) is not None
