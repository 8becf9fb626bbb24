"""A station holds only the beads that it needs of a large store, until someone looks at the rest."""

from concurrent.futures import Executor, Future

import pytest
from support.beads import record
from support.scenes import stacked

from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.events import SnapshotInitialized
from gridstation.engine import feed
from gridstation.engine.tasks import Tasks
from gridstation.engine.workgraph import WorkGraph


class AtOnce(Executor):
    def submit(self, work):
        future = Future()
        future.set_result(work())
        return future


@pytest.fixture(autouse=True)
def two_beads_are_many(monkeypatch):
    monkeypatch.setattr(feed, "MOST_HELD_UNASKED", 2)


def test_a_feed_is_never_current_without_a_needed_bead_and_holds_all_once_someone_looks(tmp_path):
    def advance(*needed):
        tasks.collect()
        return graph.advance(1, set(needed)), set(getattr(graph.feeds["t"].snapshot, "beads", ()))

    store = EmbeddedStore(tmp_path / "t.db", "t")
    store.import_records([record("a"), record("b", "a"), record("c"), record("d")])
    tasks = Tasks(AtOnce(), lambda: None)
    graph = WorkGraph({"t": store}, tasks, lambda: None)
    advance("b")
    assert advance("b", "c") == (set(), {"a", "b"})
    assert advance("b", "c") == ({"t"}, {"a", "b", "c"}) and graph.view.bead_count == 0

    shown = graph.look_at_all()
    for _ in range(3):
        advance("b")

    assert shown.done() and [bead.id for bead in graph.view.ready] == ["a", "c", "d"]
    assert [change.event for change in graph.recent()] == [SnapshotInitialized(4, 3)]


def test_a_chain_lands_in_order_among_beads_that_are_not_held(site):
    site.load(*({"id": f"app-{name}"} for name in ("other", "blocker")))
    stacked(site, {"app-1": [], "app-2": ["app-1"], "app-3": ["app-blocker"]})
    site.drain()
    assert site.landed() == {"app-1.txt", "app-2.txt"} and site.state("app-3") == "blocked"
