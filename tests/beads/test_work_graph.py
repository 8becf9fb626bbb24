"""Graph events, and the feed behind them."""

from concurrent.futures import Future

import msgspec
import pytest
from support.beads import FAR_OFF, record, snapshot

from gridstation.base.errors import GridError
from gridstation.beads.events import BeadCreated, ReadySetChanged, SnapshotInitialized, changes
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import epoch
from gridstation.engine import feed
from gridstation.engine.tasks import Tasks
from gridstation.engine.workgraph import WorkGraph


def test_a_difference_is_told_in_order_and_in_the_form_that_programs_read():
    same = record("same", labels=["a", "b"])
    before = [record("gone", "same"), record("closes"), record("reopens", status="closed"), record("edited", "same")]
    after = [record("closes", status="closed", title="New"), record("reopens"), record("new2", "same"), record("new1")]
    after += [record("edited", ("related", "same"), acceptance_criteria="New", due_at=FAR_OFF, labels=["x"])]

    events = changes(snapshot(same, *before), snapshot(same | {"labels": ["b", "a"]}, *after), {"a", "b"}, {"b", "c"})

    brief = {"status": "open", "issueType": "task", "priority": 2}
    assert msgspec.to_builtins(events) == [
        {"type": "beadCreated", "bead": {"id": "new1", "title": "new1", **brief}},
        {"type": "beadCreated", "bead": {"id": "new2", "title": "new2", **brief}},
        {"type": "beadClosed", "id": "closes", "status": "closed"},
        {"type": "beadReopened", "id": "reopens", "status": "open"},
        {"type": "beadUpdated", "id": "edited", "changedFields": ["acceptanceCriteria", "dueAt", "labels"]},
        {"type": "beadDeleted", "id": "gone"},
        {"type": "dependencyAdded", "issueId": "edited", "dependsOnId": "same", "depType": "related"},
        {"type": "dependencyAdded", "issueId": "new2", "dependsOnId": "same", "depType": "blocks"},
        {"type": "dependencyRemoved", "issueId": "edited", "dependsOnId": "same", "depType": "blocks"},
        {"type": "dependencyRemoved", "issueId": "gone", "dependsOnId": "same", "depType": "blocks"},
        {"type": "readySetChanged", "entered": ["c"], "exited": ["a"]},
    ]


class Store:
    touched, poll_seconds = (), 10

    def __init__(self, *records):
        self.records, self.writes, self.down = list(records), 0, False

    def add(self, one):
        self.records.append(one)
        self.writes += 1

    def version(self):
        return self.writes

    def snapshot(self):
        if self.down:
            raise GridError("It is down.")
        return snapshot(*self.records)

    def catch_up(self, held, since, around):
        return StoreSnapshot(held.beads | snapshot(self.records[-1]).beads)


class Rig:
    """A work graph whose reads begin at once and end when the test says so."""

    def __init__(self, **stores):
        self.in_flight, self.heard = [], []
        self.tasks = Tasks(self, lambda: None)
        self.graph = WorkGraph(stores, self.tasks, lambda: None)
        self.unsubscribe = self.graph.subscribe(lambda change: self.heard.append((change.substation, change.event)))

    def submit(self, work):
        self.in_flight.append((future := Future(), work()))
        return future

    def finish_one(self, now=1):
        future, answer = self.in_flight.pop(0)
        future.set_result(answer)
        self.tasks.collect()
        return self.graph.advance(now)

    def settle(self, now=1):
        self.heard.clear()
        self.graph.advance(now)
        while self.in_flight:
            self.finish_one(now)
        return list(self.heard)


@pytest.fixture(autouse=True)
def no_store_is_slow(monkeypatch):
    monkeypatch.setattr(feed, "SLOW_SECONDS", 1000)


@pytest.fixture
def store():
    return Store(record("a"), record("b", "a"))


@pytest.fixture
def rig(store):
    rig = Rig(app=store)
    assert rig.settle() == [("app", SnapshotInitialized(2, 1))]
    return rig


def test_writes_during_a_refresh_make_one_follow_up(rig, store):
    for name in "cde":
        store.add(record(name, "a"))
        assert rig.graph.advance(1) == set()
    assert len(rig.in_flight) == 1
    assert (rig.graph.stats().refreshing, rig.graph.stats().pending_follow_up) == (True, True)

    assert [event.bead.id for _, event in rig.settle() if isinstance(event, BeadCreated)] == ["c", "d", "e"]
    stats = rig.graph.stats()
    assert (stats.signal_counts, stats.refresh_count, stats.refreshing) == (
        {"manual": 1, "workspaceWatch": 2},
        3,
        False,
    )
    assert (rig.graph.view.bead_count, [bead.id for bead in rig.graph.view.ready]) == (5, ["a"])


def test_the_poll_finds_a_write_that_left_no_mark_and_holds_up_nothing(rig, store):
    store.records.append(record("c", status="closed"))
    assert (rig.settle(now=10), rig.graph.check_times) == ([], [11])
    assert rig.graph.advance(11) == {"app"}
    assert [type(event) for _, event in rig.settle(now=11)] == [BeadCreated]
    seen = rig.graph.feeds["app"].snapshot
    assert rig.settle(now=21) == []
    assert (rig.graph.feeds["app"].snapshot is seen, rig.graph.stats().signal_counts["pollTicker"]) == (True, 2)


def test_a_slow_store_is_only_caught_up_with_and_steady_writes_do_not_put_off_its_poll(rig, store, monkeypatch):
    monkeypatch.setattr(feed, "SLOW_SECONDS", 0)
    store.records.append(record("unmarked"))
    for now in (2, 10, 11):
        store.add(record(f"at {now}"))
        rig.settle(now)
        beads = rig.graph.view.snapshots["app"].beads
        assert (f"at {now}" in beads, "unmarked" in beads) == (True, now == 11)


def test_a_bead_is_confirmed_only_by_a_read_that_began_after_the_question_and_only_at_once(rig, store):
    its_feed = rig.graph.feeds["app"]
    store.add(record("c"))
    rig.graph.advance(1)
    assert not its_feed.confirms(["a"])
    rig.finish_one()
    assert not its_feed.confirms(["a"])
    assert rig.graph.advance(1) == {"app"}
    rig.finish_one()
    assert its_feed.confirms(["a"])
    rig.graph.advance(1)
    assert not its_feed.confirms(["a"])


def test_a_store_that_is_down_deletes_nothing_and_catches_up_when_it_is_back(rig, store):
    store.down = True
    store.add(record("c", status="closed"))
    assert rig.settle() == []
    assert (list(rig.graph.view.troubles), rig.graph.view.bead_count) == (["app"], 2)
    store.down = False
    assert [type(event) for _, event in rig.settle(now=6)] == [BeadCreated]
    assert rig.graph.view.troubles == {}


def test_a_requery_waits_for_a_read_that_began_after_it(rig, store):
    store.add(record("c"))
    rig.graph.advance(1)
    store.records.append(record("unmarked"))
    asked = rig.graph.requery()
    rig.graph.advance(1)
    rig.finish_one()
    assert not asked.done()
    rig.finish_one()
    assert (asked.result(0).refresh_count, rig.graph.view.bead_count) == (3, 4)


def test_a_capability_or_the_calendar_makes_a_bead_ready_with_no_write_to_its_store():
    web, app = Store(record("w", status="closed", labels=["provides:api"])), Store(record("a", "external:web:api"))
    app.records += [record("b", "external:web:ui"), record("c", defer_until=FAR_OFF)]
    web.poll_seconds = app.poll_seconds = None
    rig = Rig(app=app, web=web)
    assert dict(rig.settle()) == {"app": SnapshotInitialized(3, 1), "web": SnapshotInitialized(1, 0)}
    web.add(record("x", status="closed", labels=["provides:ui"]))
    assert ("app", ReadySetChanged(["b"], [])) in rig.settle()
    assert rig.graph.check_times == [epoch(FAR_OFF)]
    assert rig.settle(now=epoch(FAR_OFF)) == [("app", ReadySetChanged(["c"], []))]


def test_the_newest_changes_are_kept_for_those_who_were_not_listening(rig, store):
    rig.unsubscribe()
    for number in range(300):
        store.add(record(f"n{number:03}", status="closed"))
    assert rig.settle() == []
    assert [change.event.bead.id for change in rig.graph.recent(2)] == ["n298", "n299"]
    assert (len(rig.graph.recent(1000)), rig.graph.recent(0)) == (256, [])
