"""What an import does with each record, whichever store takes it."""

import operator
from collections.abc import Callable, Iterable

from msgspec import Struct

from gridstation.beads.model import Record, epoch


class ImportReport(Struct, frozen=True):
    """What an import did, as lists of bead ids."""

    added: list[str] = []
    updated: list[str] = []
    unchanged: list[str] = []
    kept_newer: list[str] = []
    """Beads that differ from the file and were left alone, because the store's copy is the newer one."""
    not_kept: dict[str, list[str]] = {}
    """By field, the beads whose value the store changed or dropped. Only bd does that."""
    skipped: dict[str, int] = {}
    """By kind, the lines that add no bead: tombstones, memories and duplicates."""
    cycles: list[list[str]] = []
    custom_statuses: dict[str, list[str]] = {}
    """By status, the beads with one that is not built in. It may be a slip, and they are neither ready nor closed."""


def plan_import(
    report: ImportReport,
    records: Iterable[Record],
    held: Iterable[Record],
    same: Callable[[Record, Record], bool] = operator.eq,
) -> list[Record]:
    """Return the records to write over those that the store holds, and add each record to the report."""
    by_id = {record["id"]: record for record in held}
    writes = []
    for record in records:
        present = by_id.get(record["id"])
        # `bd list` counts a bead's comments and leaves them out, which is no reason to lose them.
        if present and "comments" in present and "comments" not in record and record.get("comment_count"):
            record = record | {"comments": present["comments"]}
        if present and same(record, present):
            report.unchanged.append(record["id"])
        elif present and is_newer(present, record):
            report.kept_newer.append(record["id"])
        elif present:
            writes.append(record)
            report.updated.append(record["id"])
        else:
            writes.append(record)
            report.added.append(record["id"])
    return writes


def is_newer(record: Record, other: Record) -> bool:
    return epoch(record.get("updated_at", "")) > epoch(other.get("updated_at", ""))
