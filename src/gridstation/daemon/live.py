"""The running station as its server's threads see it."""

import gc
from collections.abc import Callable

from gridstation.engine.records import Event
from gridstation.engine.workgraph import GraphChange, WorkGraph
from gridstation.packs.grid import Grid

ChangeListener = Callable[[GraphChange | Event], None]


class LiveStation:
    """It outlasts a reload, which replaces `grid` and `graph`: read them anew for each request."""

    grid: Grid
    graph: WorkGraph

    def __init__(self) -> None:
        self._hearers: list[ChangeListener] = []

    def subscribe(self, hearer: ChangeListener) -> Callable[[], None]:
        """Answers the way to unsubscribe. `hearer` runs on the station's thread, so it must not block or raise."""
        self._hearers.append(hearer)
        return lambda: self._hearers.remove(hearer)

    def follow(self, grid: Grid, graph: WorkGraph) -> None:
        if reloaded := hasattr(self, "graph"):
            graph.carry_on(self.graph)
        self.grid, self.graph = grid, graph
        graph.subscribe(self.tell)
        if reloaded:
            gc.collect()  # The old station's open files are held in cycles, which an idle process would never free.

    def tell(self, news: GraphChange | Event) -> None:
        for hearer in list(self._hearers):
            hearer(news)
