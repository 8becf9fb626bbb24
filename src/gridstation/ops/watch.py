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

GLANCE_SECONDS = 0.05

WatchedEvent = GraphChange | Event | StoreTrouble


def watch(station: StationParts) -> Iterator[WatchedEvent]:
    """Never ends. A store is reported when it stops answering, and with the state `readable` when it is back."""
    rung, heard, changes = threading.Event(), station.ledger.last_event(), list[GraphChange]()
    with ThreadPoolExecutor(len(station.substations) or 1) as executor:
        tasks = Tasks(executor, rung.set)
        graph = WorkGraph(station.stores, tasks, rung.set)
        graph.subscribe(changes.append)
        while True:
            rung.clear()
            troubles = graph.view.troubles
            tasks.collect()
            graph.advance(time.time())
            yield from _store_news(dict(troubles), dict(graph.view.troubles))
            yield from changes
            changes.clear()
            for event in station.ledger.events(after=heard):
                heard = event.number
                yield event
            rung.wait(GLANCE_SECONDS)


def _store_news(before: dict[str, GridError], now: dict[str, GridError]) -> Iterator[StoreTrouble]:
    for name in sorted(now.keys() - before.keys()):
        yield StoreTrouble(name, now[name].problem, now[name].remedy)
    for name in sorted(before.keys() - now.keys()):
        yield StoreTrouble(name, "It answers again.", "", state="readable")
