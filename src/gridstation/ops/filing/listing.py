"""Lists beads in bulk, as bd's records. In each function, `name` narrows the list to one substation."""

import heapq
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import methodcaller
from typing import TypeVar

from gridstation.base.errors import GridError
from gridstation.beads.graph import Graph
from gridstation.beads.model import Bead, Record, to_bead
from gridstation.beads.ready import ready_beads, urgency
from gridstation.beads.store import WorkReader
from gridstation.engine.station import StationParts, unanswered

T = TypeVar("T")
_READ_AT_ONCE = 2000


def all_records(station: StationParts, name: str | None) -> list[Record]:
    return [record for records in ask_each(station, name, lambda store: store.export()).values() for record in records]


def listed_records(station: StationParts, name: str | None, *, closed_too: bool) -> list[Record]:
    held = (record for records in ask_each(station, name, lambda store: store.records()).values() for record in records)
    wanted = [record for record in held if closed_too or record["status"] != "closed"]
    return sorted(wanted, key=lambda record: urgency(to_bead(record)))


def ready_by_urgency(station: StationParts, name: str | None, now: float) -> list[Bead]:
    """Return the beads that are ready to start, most urgent first."""
    snapshots = ask_each(station, name, lambda store: store.snapshot_around((), unclosed_too=True))
    projects: dict[str, Graph] = dict(snapshots)
    for other in station.substations.keys() - snapshots.keys():
        # As for the station, a store that does not answer releases no external blocker.
        with suppress(GridError):
            projects[other] = station.stores[other].graph()
    return list(heapq.merge(*(ready_beads(snapshot, projects, now) for snapshot in snapshots.values()), key=urgency))


def records_of(station: StationParts, name: str | None, beads: list[Bead]) -> Iterator[Record]:
    """Yield the beads' whole records, in the same order."""
    for start in range(0, len(beads), _READ_AT_ONCE):
        ids = [bead.id for bead in beads[start : start + _READ_AT_ONCE]]
        answers = ask_each(station, name, methodcaller("records", ids))
        by_id = {record["id"]: record for records in answers.values() for record in records}
        yield from (by_id[bead_id] for bead_id in ids if bead_id in by_id)


def ask_each(station: StationParts, name: str | None, ask: Callable[[WorkReader], T]) -> dict[str, T]:
    """Return each store's answer, by substation. Raise if any store fails, since a partial list would look complete."""
    answers = {}
    for substation in [station.substation(name)] if name else station.substations.values():
        try:
            answers[substation.name] = ask(substation.store)
        except GridError as error:
            raise unanswered(substation.name, error) from error
    return answers
