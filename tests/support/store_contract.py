"""What every work store must do. A subclass gives the fixture `store`, which is empty and has the prefix `t`."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.fulltext import Filter
from gridstation.beads.model import Edge
from gridstation.beads.ready import ready_beads
from support.beads import FAR_OFF, LONG_AGO, record, under

CLAIM = Edit({"status": "in_progress", "assignee": "ann"})
AWKWARD = "-x $(touch no) `id` \"q\" 'é' \\n, {{ a }} <b>"


def edges(bead):
    return {(edge.type, edge.depends_on_id) for edge in bead.dependencies}


def ready(store):
    return {bead.id for bead in ready_beads(store.snapshot(), {}, 2e9)}


class StoreContract:
    def test_a_new_bead_reads_back_exactly_as_it_was_given(self, store):
        store.import_records([record("t-blocker"), record("t-parent")])
        fields = {"title": AWKWARD, "description": "-", "design": f" {AWKWARD}\n", "acceptance_criteria": "a\r\nb"}
        fields |= {"notes": "n", "priority": 0, "issue_type": "bug", "assignee": "ann"}
        metadata = {"validation_plan": "5", "n": 5, "grid.agent": {"env": "x"}, "odd key": [True]}
        wanted = {("blocks", "t-blocker"), under("t-parent"), ("blocks", "external:web:api")}
        links = tuple(Edge(target, kind) for kind, target in wanted)

        made = store.create(Edit(fields, metadata, ('a,"b', "c"), add_edges=links), "ann")

        assert made.id.startswith("t-")
        assert {name: getattr(made, name) for name in fields} == fields
        assert (made.status, made.metadata, set(made.labels), edges(made)) == ("open", metadata, {'a,"b', "c"}, wanted)
        assert store.get(made.id) == store.snapshot().get(made.id) == made

    def test_an_edit_changes_what_it_names_and_nothing_else(self, store):
        first = record("t-a", description="Old", design="Kept", notes="One", labels=["x", "y"])
        store.import_records([first | {"metadata": {"keep": 1, "drop": 2}}])
        version = store.version()
        edit = Edit(
            {"title": "New", "description": ""}, {"drop": None, "add": "true"}, ("z",), ("x",), append_note="Two"
        )

        bead = store.update("t-a", edit, "ann")

        assert (bead.title, bead.description, bead.design, bead.notes) == ("New", "", "Kept", "One\nTwo")
        assert (set(bead.labels), bead.metadata) == ({"y", "z"}, {"keep": 1, "add": "true"})
        assert store.get("t-a") == bead
        assert store.version() != version

    def test_catching_up_shows_every_write_made_through_the_store(self, store):
        store.import_records([record("t-a"), record("t-b")])
        since, held = time.time(), store.snapshot()
        store.update("t-a", Edit(add_edges=(Edge("t-b"),)), "ann")
        store.update("t-b", Edit({"title": "New"}), "ann")
        assert store.catch_up(held, since).beads == store.snapshot().beads != held.beads

    def test_ids_are_exact(self, store):
        store.import_records([record("t-abcd"), record("t-other")])
        assert [store.get(one) for one in ("t-abc", "abcd", "T-ABCD", "t-abcd,t-other", "")] == [None] * 5
        assert store.update("t-abc", Edit({"title": "Wrong"}), "ann") is None
        assert [(one["id"], one["title"]) for one in store.records(["t-abcd", "t-abc"])] == [("t-abcd", "t-abcd")]

    def test_it_lists_every_bead_of_every_kind(self, store):
        hidden = [
            record("t-done", status="closed"),
            record("t-wisp", ephemeral=True),
            record("t-tpl", is_template=True),
        ]
        records = [*(record(f"t-{number}") for number in range(60)), *hidden]
        store.import_records(records)
        assert sorted(one["id"] for one in store.records()) == sorted(one["id"] for one in records)

    def test_of_two_claims_one_wins(self, store):
        store.import_records([record("t-a")])

        def claim(who):
            return store.update("t-a", Edit({"status": "in_progress", "assignee": who}), who, if_status="open")

        with ThreadPoolExecutor() as pool:
            [winner] = filter(None, pool.map(claim, ["ann", "bob"]))
        assert (store.get("t-a").status, store.get("t-a").assignee) == ("in_progress", winner.assignee)

    def test_an_assigned_bead_can_be_claimed_and_given_back(self, store):
        store.import_records([record("t-a", assignee="bob")])
        assert store.update("t-a", CLAIM, "ann", if_status="open").assignee == "ann"
        released = store.update("t-a", Edit({"status": "open", "assignee": ""}), "ann", if_status="in_progress")
        assert (released.status, released.assignee) == ("open", "")

    def test_writes_at_the_same_time_lose_nothing(self, store):
        store.import_records([record("t-a")])
        edits = [Edit(metadata={f"k{number}": number}, append_note=str(number)) for number in range(6)]
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda edit: store.update("t-a", edit, "ann"), edits))
        bead = store.get("t-a")
        assert (len(bead.metadata), sorted(bead.notes.split())) == (6, list("012345"))

    def test_closing_and_reopening_move_the_ready_set(self, store):
        store.import_records([record("t-a"), record("t-b", "t-a"), record("t-c", "t-b")])
        closed = store.update("t-b", Edit({"status": "closed", "close_reason": "-r done"}), "ann")
        assert (closed.close_reason, bool(closed.closed_at), ready(store)) == ("-r done", True, {"t-a", "t-c"})
        reopened = store.update("t-b", Edit({"status": "open"}), "ann")
        assert (reopened.close_reason, reopened.closed_at, ready(store)) == ("", None, {"t-a"})

    def test_a_deferral_holds_until_it_is_lifted(self, store):
        store.import_records([record("t-dated"), record("t-dateless")])
        assert store.update("t-dated", Edit({"defer_until": FAR_OFF}), "ann").status == "open"
        store.update("t-dateless", Edit({"status": "deferred"}), "ann")
        assert ready(store) == set()
        for bead_id in ("t-dated", "t-dateless"):
            store.update(bead_id, Edit({"status": "open", "defer_until": ""}), "ann")
        assert ready(store) == {"t-dated", "t-dateless"}

    def test_a_graph_answers_as_the_snapshot_does(self, store):
        chain = [record(f"t-{number}", f"t-{number + 1}") for number in range(8)]
        shipped = record("t-8", under("t-top"), status="closed", labels=["provides:api"])
        store.import_records([*chain, shipped, record("t-top", labels=["provides:ui"])])
        graph, whole = store.graph(), store.snapshot()
        assert [graph.get(f"t-{number}") for number in range(10)] == [whole.get(f"t-{number}") for number in range(10)]
        assert [bead.id for bead in graph.children("t-top")] == ["t-8"]
        assert [graph.provides(name) for name in ("api", "ui", "none")] == [True, False, False]

    def test_edges_are_added_once_and_removed(self, store):
        store.import_records([record("t-a", under("t-b")), record("t-b"), record("t-c")])
        move = Edit(add_edges=(Edge("t-c", "parent-child"),), remove_edges=("t-b",))
        assert edges(store.update("t-a", move, "ann")) == {under("t-c")}
        assert len(store.update("t-a", Edit(add_edges=move.add_edges), "ann").dependencies) == 1

    def test_a_refused_write_changes_nothing(self, store):
        store.import_records([record("t-a"), record("t-b", "t-a"), record("t-c", under("t-b"))])
        before = store.export()
        refusals = [
            ("t-a", Edit({"title": "New"}, add_edges=(Edge("t-c"),)), "cycle"),
            ("t-a", Edit(add_edges=(Edge("t-a"),)), "cycle"),
            ("t-a", Edit(add_edges=(Edge("t-none"),)), "t-none"),
            ("t-a", Edit(add_edges=(Edge("external:web"),)), "external:<substation>"),
            ("t-b", Edit(add_edges=(Edge("t-a", "related"),)), "already has a blocks edge"),
            ("t-a", Edit(remove_edges=("t-b",)), "does not depend"),
            ("t-a", Edit({"title": "é" * 251}), "500 bytes"),
            ("t-a", Edit({"description": "x" * 4_000_001}), "bytes"),
        ]
        for bead_id, edit, words in refusals:
            with pytest.raises(GridError, match=words):
                store.update(bead_id, edit, "ann")
        for edit in (Edit(), Edit({"title": " "}), Edit({"title": "New"}, add_edges=(Edge("t-none"),))):
            with pytest.raises(GridError):
                store.create(edit, "ann")
        assert store.export() == before

    def test_an_import_is_repeatable_and_keeps_what_is_newer(self, store):
        comment = {"id": 1, "issue_id": "far-x", "author": "ann", "text": "Hello", "created_at": LONG_AGO}
        foreign = record("far-x", "external:web:api", labels=["l"], comments=[comment])
        records = [foreign | {"updated_at": "2020-01-01T01:00:00.987654321+01:00"}, record("t-a"), record("t-b")]
        first = store.import_records(records)
        assert (first.added, first.not_kept) == (["far-x", "t-a", "t-b"], {})
        store.update("t-a", Edit({"title": "Edited here"}), "ann")

        again = store.import_records(
            [*records[:2], record("t-b", title="Edited there", updated_at="2021-01-01T00:00:00Z")]
        )

        assert (again.added, again.unchanged, again.kept_newer, again.updated) == ([], ["far-x"], ["t-a"], ["t-b"])
        held = {one["id"]: one for one in store.export()}
        assert (held["t-a"]["title"], held["t-b"]["title"]) == ("Edited here", "Edited there")
        assert [one["text"] for one in held["far-x"]["comments"]] == ["Hello"]
        assert edges(store.get("far-x")) == {("blocks", "external:web:api")}

    def test_its_words_can_be_searched_in_any_status_and_follow_an_edit(self, store):
        store.import_records([record("t-a", title="Baskets", status="closed"), record("t-b", title="Basket")])
        store.update("t-b", Edit({"title": "Trolley", "notes": "See loadTotals"}), "ann")

        with store.full_text() as texts:
            assert [one for one, _ in texts.best({'"basket"': 1}, Filter(), 10)] == ["t-a"]
            assert [one for one, _ in texts.best({'"total"': 1}, Filter(("open",)), 10)] == ["t-b"]
            assert texts.document("t-b").fields == {"title": "Trolley", "notes": "See loadTotals"}

    def test_an_epic_is_not_counted_as_open_work(self, store):
        store.import_records([record("t-epic", issue_type="epic")])
        assert store.open_beads(set(), 5).ids == []

    def test_open_beads_are_counted_without_those_that_are_left_out(self, store):
        store.import_records([record("t-a"), record("t-b"), record("t-c"), record("t-d", status="closed")])
        found = store.open_beads({"t-a"}, 1)
        assert (found.total, found.exact, found.ids in (["t-b"], ["t-c"])) == (2, True, True)
