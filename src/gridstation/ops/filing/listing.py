"""Lists beads in bulk, as bd's records. In each function, `name` narrows the list to one substation."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from gridstation.base.errors import GridError
from gridstation.beads.graph import Graph
from gridstation.beads.model import Record, to_bead
from gridstation.beads.ready import ready_beads, urgency
from gridstation.beads.store import WorkReader
from gridstation.engine.station import StationParts, unanswered

T = TypeVar("T")


def all_records(station: StationParts, name: str | None) -> list[Record]:
    return [record for records in ask_each(station, name, lambda store: store.export()).values() for record in records]


def listed_records(station: StationParts, name: str | None, *, closed_too: bool) -> list[Record]:
    held = (record for records in ask_each(station, name, lambda store: store.records()).values() for record in records)
    wanted = [record for record in held if closed_too or record["status"] != "closed"]
    return sorted(wanted, key=lambda record: urgency(to_bead(record)))


def ready_records(station: StationParts, name: str | None, now: float) -> list[Record]:
    """Return the records of the beads that are ready to start, most urgent first."""
    snapshots = ask_each(station, name, lambda store: store.snapshot())
    projects: dict[str, Graph] = dict(snapshots)
    for other in station.substations.keys() - snapshots.keys():
        # As for the station, a store that does not answer releases no external blocker.
        with suppress(GridError):
            projects[other] = station.stores[other].graph()
    ranked = []
    for substation, snapshot in snapshots.items():
        ranks = {bead.id: urgency(bead) for bead in ready_beads(snapshot, projects, now)}
        ranked += [(ranks[record["id"]], record) for record in station.stores[substation].records(ranks)]
    return [record for _, record in sorted(ranked, key=lambda pair: pair[0])]


def ask_each(station: StationParts, name: str | None, ask: Callable[[WorkReader], T]) -> dict[str, T]:
    """Return each store's answer, by substation. Raise if any store fails, since a partial list would look complete."""
    answers = {}
    for substation in [station.substation(name)] if name else station.substations.values():
        try:
            answers[substation.name] = ask(substation.store)
        except GridError as error:
            raise unanswered(substation.name, error) from error
    return answers
