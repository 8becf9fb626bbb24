"""Follows the stores and the ledger from outside, so it works with the station up or down and writes nothing."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gridstation.base.errors import GridError
from gridstation.engine.records import Event
from gridstation.engine.station import StationParts
from gridstation.engine.tasks import Tasks
from gridstation.engine.workgraph import GraphChange, WorkGraph
from gridstation.ops.board import StoreTrouble

POLL_SECONDS = 0.05

WatchedEvent = GraphChange | Event | StoreTrouble


def watch(station: StationParts) -> Iterator[WatchedEvent]:
    """Yield each change to the stores and each event of the ledger, without end.

    A store is reported when it stops answering, and again with the state `readable` when it is back.
    """
    woken = threading.Event()
    last_event = station.ledger.last_event()
    changes: list[GraphChange] = []
    with ThreadPoolExecutor(len(station.substations) or 1) as executor:
        tasks = Tasks(executor, woken.set)
        graph = WorkGraph(station.stores, tasks, woken.set)
        graph.subscribe(changes.append)
        while True:
            woken.clear()
            troubles = graph.view.troubles
            tasks.collect()
            graph.advance(time.time())
            yield from _trouble_changes(dict(troubles), dict(graph.view.troubles))
            yield from changes
            changes.clear()
            for event in station.ledger.events(after=last_event):
                last_event = event.number
                yield event
            woken.wait(POLL_SECONDS)


def _trouble_changes(before: dict[str, GridError], after: dict[str, GridError]) -> Iterator[StoreTrouble]:
    for name in sorted(after.keys() - before.keys()):
        yield StoreTrouble(name, after[name].problem, after[name].remedy)
    for name in sorted(before.keys() - after.keys()):
        yield StoreTrouble(name, "It answers again.", "", state="readable")
