"""The running station as its server's threads see it."""

import gc
from collections.abc import Callable

from gridstation.engine.records import Event
from gridstation.engine.workgraph import GraphChange, WorkGraph
from gridstation.packs.grid import Grid

ChangeListener = Callable[[GraphChange | Event], None]


class LiveStation:
    """The running station. A reload replaces its `grid` and `graph`, so read them anew for each request."""

    grid: Grid
    graph: WorkGraph

    def __init__(self) -> None:
        self._listeners: list[ChangeListener] = []

    def subscribe(self, listener: ChangeListener) -> Callable[[], None]:
        """Add a listener, and return the function that removes it.

        The listener runs on the station's thread, so it must not block or raise.
        """
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def follow(self, grid: Grid, graph: WorkGraph) -> None:
        """Switch to the grid and the graph of a new loop."""
        reloaded = hasattr(self, "graph")
        if reloaded:
            graph.take_over(self.graph)
        self.grid = grid
        self.graph = graph
        graph.subscribe(self.publish)
        if reloaded:
            gc.collect()  # The old station's open files are held in cycles, which an idle process would never free.

    def publish(self, news: GraphChange | Event) -> None:
        for listener in list(self._listeners):
            listener(news)
