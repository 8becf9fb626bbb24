"""The bd store against the real bd program."""

import json
import os
import random
import subprocess
import time
from unittest import mock

import pytest
from support.beads import FAR_OFF, LONG_AGO, record
from support.github_server import github
from support.real_bd import BdServer
from support.site import until
from support.store_contract import StoreContract

from gridstation.base.errors import GridError
from gridstation.beads.bd import BdStore
from gridstation.beads.bd_program import Bd
from gridstation.beads.edits import Edit
from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.jsonl import write_backlog
from gridstation.beads.model import Edge
from gridstation.beads.ready import ready_beads

ANY_CHILD = '{"gate":"any-children"}'


@pytest.fixture(scope="module")
def server(tool, tmp_path_factory):
    server = BdServer(tmp_path_factory.mktemp("mysql"), tool("bd"))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def shared(server, tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q", "--template="], cwd=root, check=True)
    return server.init(root, "t")


@pytest.fixture
def bd(shared):
    shared.empty()
    with mock.patch.dict(os.environ, shared.server.env, clear=True):
        yield shared


@pytest.fixture
def store(bd, tmp_path):
    return BdStore(Bd(bd.root, 60), tmp_path / "written", 10)


class TestBdStore(StoreContract):
    pass


def test_reads_touch_no_file(store, bd):
    store.import_records([record("t-a"), record("t-b")])
    for bead in ("t-a", "t-b"):
        bd("comments", "add", bead, "Hello")

    def files():
        return {path: path.stat().st_mtime_ns for path in bd.root.rglob("*")}

    before = files()
    assert store.get("t-a") == store.snapshot().get("t-a")
    assert not store.graph().provides("api")
    assert store.prefix() == "t"
    assert [one["comments"][0]["text"] for one in store.export()] == ["Hello", "Hello"]
    assert files() == before


def test_catching_up_shows_what_bd_marked_and_lists_nothing_else(store, bd, tmp_path):
    (tmp_path / "beads.jsonl").write_bytes(write_backlog(record(f"t-{name}") for name in "abcd"))
    bd("import", str(tmp_path / "beads.jsonl"))
    since, held = time.time(), store.snapshot()
    bd("close", "t-a")
    made = bd.json("create", "New", "--deps", "t-b")["id"]
    store.update("t-c", Edit(metadata={"grid.approved_by": "ann"}), "ann")
    bd("update", "t-b", "--add-label", "x")
    caught_up = store.catch_up(held, since)
    assert caught_up.beads == store.snapshot().beads
    assert {key for key, bead in caught_up.beads.items() if bead is not held.get(key)} == {"t-a", "t-b", "t-c", made}


def test_catching_up_around_a_bead_shows_what_bd_did_not_mark(store, bd, tmp_path):
    records = [record("t-a", ("parent-child", "t-parent")), *map(record, ("t-parent", "t-blocker", "t-gone"))]
    (tmp_path / "beads.jsonl").write_bytes(write_backlog(records))
    bd("import", str(tmp_path / "beads.jsonl"))
    since, held = time.time(), store.snapshot()
    bd("dep", "add", "t-parent", "t-blocker")
    bd("delete", "--force", "t-gone")
    assert store.catch_up(held, since, ["t-a", "t-gone"]).beads == store.snapshot().beads


def test_closing_and_reopening_with_bd_revokes_an_approval_though_no_station_saw_it(bd, site):
    site.env |= {"PATH": bd.server.env["PATH"], "BEADS_DOLT_AUTO_START": "0"}
    site.configure(app={"root": str(bd.root), "store": "bd", "prefix": "t"})
    bead = site.bead()
    bd("close", bead)
    bd("reopen", bead)
    assert (site.state(bead), site.json("show", bead)["approval"]) == ("unapproved", None)
    site.grid("approve", bead)
    assert site.state(bead) == "queued"


def test_a_write_that_bd_refuses_half_way_is_undone(store):
    store.import_records(
        [record("t-a", "t-old"), record("t-old"), record("t-new"), record("t-epic", issue_type="epic")]
    )
    before = store.snapshot()
    with pytest.raises(GridError, match="epic"):
        store.create(Edit({"title": "New"}, add_edges=(Edge("t-new"), Edge("t-epic"))), "ann")
    with pytest.raises(GridError, match="spike"):
        store.update("t-a", Edit({"issue_type": "spike"}, add_edges=(Edge("t-new"),), remove_edges=("t-old",)), "ann")
    assert store.snapshot().beads == before.beads


def test_an_import_names_what_bd_dropped_and_is_refused_whole(store):
    records = [record("t-a", "t-absent", invented="x"), record("t-b")]
    assert store.import_records(records).not_kept == {"dependencies": ["t-a"], "invented": ["t-a"]}
    assert store.import_records(records).updated == []
    with pytest.raises(GridError, match="unheard-of"):
        store.import_records([record("t-c"), record("t-d", issue_type="unheard-of")])
    assert store.snapshot().beads.keys() == {"t-a", "t-b"}


def random_graph(chance, size):
    """Edges point to earlier beads only, so there is no cycle."""
    records = []
    for number in range(size):
        fields = {
            "status": chance.choices(
                ["open", "closed", "in_progress", "blocked", "deferred", "pinned"], [12, 5, 1, 1, 1, 1]
            )[0]
        }
        fields["issue_type"] = chance.choices(["task", "epic", "message", "molecule"], [20, 2, 1, 1])[0]
        rare = [{}, {"defer_until": FAR_OFF}, {"defer_until": LONG_AGO}, {"pinned": True}, {"assignee": "ann"}]
        fields |= chance.choices(rare, [16, 1, 1, 1, 1])[0]
        kinds = [
            ("blocks",),
            ("parent-child",),
            ("conditional-blocks",),
            ("related",),
            ("waits-for",),
            ("waits-for", ANY_CHILD),
        ]
        targets = chance.sample(records[-15:], min(number, chance.choice([0, 1, 1, 2])))
        chosen = chance.choices(kinds, [5, 8, 1, 1, 2, 2], k=len(targets))
        edges = [(kind, target["id"], *options) for target, (kind, *options) in zip(targets, chosen, strict=True)]
        records.append(record(f"t-{number}", *edges, **fields))
    return records


def held_back_by_the_newer_rule(graph, blocked_in_bd, bead_id):
    """Whether it has a parent deferred with no date, or a blocker that it inherits over two generations or more."""

    def parents(one):
        return [graph.get(edge.depends_on_id) for edge in one.dependencies if edge.type == "parent-child"]

    def live(beads):
        return [one for one in beads if one.status not in ("closed", "pinned")]

    direct = parents(graph.get(bead_id))
    if any(one.status == "deferred" and not one.defer_until for one in direct):
        return True
    ancestors = live(one for parent in live(direct) for one in parents(parent))
    for ancestor in ancestors:
        ancestors += live(parents(ancestor))
    return any(one.id in blocked_in_bd for one in ancestors)


@pytest.mark.parametrize("seed", range(8))
def test_bd_and_the_embedded_store_agree_on_what_is_ready(store, bd, tmp_path, seed):
    records, embedded = random_graph(random.Random(seed), 120), EmbeddedStore(tmp_path / "t.db", "t")
    embedded.import_records(records)
    edges = [edge for one in records for edge in one.get("dependencies", ())]
    gated = [(edge["issue_id"], edge["depends_on_id"]) for edge in edges if "metadata" in edge]
    # bd's import drops an edge's metadata, and none of its verbs can put that back.
    assert store.import_records(records).not_kept == {"dependencies": list(dict(gated))}
    rows = f"(issue_id, depends_on_id) IN ({str(gated)[1:-1]})"
    bd.server.sql(f"UPDATE {bd.database}.dependencies SET metadata = '{ANY_CHILD}' WHERE {rows}")

    graph = embedded.snapshot()
    ours = [bead.id for bead in ready_beads(graph, {}, time.time())]
    theirs = {one["id"] for one in bd.json("ready", "--limit", "0")}

    assert [bead.id for bead in ready_beads(store.snapshot(), {}, time.time())] == ours
    assert len(ours) > 15
    blocked = {one["id"] for one in bd.json("blocked")}
    assert set(ours) == {one for one in theirs if not held_back_by_the_newer_rule(graph, blocked, one)}


def test_a_station_lands_a_bd_bead_and_then_the_embedded_bead_that_waited_for_it(server, make_site):
    site, lib = make_site(), make_site("lib", remote=False)
    lib.git("rm", "-q", "grid.toml")
    lib.git("commit", "-qm", "This repository is no home")
    bd = server.init(lib.repo, "lib")
    site.env |= {"PATH": server.env["PATH"], "BEADS_DOLT_AUTO_START": "0"}
    added = site.json("substation", "add", str(lib.repo), "--name", "core")
    assert (added["store"], added["prefix"]) == ("bd", "lib")
    core = {"root": str(lib.repo), "store": "bd", "prefix": "lib", "delivery": "merge", "store_poll": "1h"}
    site.configure(substations={"core": core})
    waiter = site.bead("--substation", "app", "--blocked-by", "external:core:api")
    site.up()
    with (site.root / "watched").open("w") as output:
        site.spawn("watch", "--json", stdout=output)

    def watched():
        return [json.loads(line) for line in (site.root / "watched").read_text().split("\n")[:-1]]

    until(lambda: len(watched()) >= 2)
    plan = json.dumps({"validation_plan": "ls lib-*.txt"})
    made = bd.json("create", "Add the API", "-d", "Add a file.", "--acceptance", "It exists.", "--metadata", plan)["id"]
    until(lambda: any(one["type"] == "beadCreated" and one["bead"]["id"] == made for one in watched()))
    site.grid("approve", made)
    until(lambda: any(one["type"] == "beadClosed" for one in watched()))

    assert bd.json("show", made)[0]["status"] == "closed"
    assert f"{made}.txt" in lib.landed()
    assert (site.state(waiter), site.calls(bead=waiter)) == ("blocked", [])

    # Nothing but bd's touch of its folder tells the station of this.
    bd("update", made, "--add-label", "provides:api")
    until(lambda: site.landed() == {f"{waiter}.txt"})
    checks = {one["check"]: one for one in site.json("doctor", code=None)["checks"]}
    assert checks["core store"]["detail"] == "bd answers, with 1 bead."


def test_github_issues_are_imported_into_bd_once_and_their_edits_followed(bd, site, tool):
    site.env |= {"PATH": bd.server.env["PATH"], "BEADS_DOLT_AUTO_START": "0"}
    site.configure(app={"root": str(bd.root), "store": "bd", "prefix": "t"})
    importing = ("bead", "import", "--github", "acme/demo")
    with github(site, tool("gh")) as hub:
        edited = hub.issue("--force", "Line one\r\n$(line two) 🎉 ", ["bug", "good first issue", "a, b"])
        hub.issue("字" * 256, "é<" * 32_768)
        hub.issue("No body")
        added = site.json(*importing)["added"]
        assert added == site.json(*importing)["unchanged"] == ["t-gh1", "t-gh2", "t-gh3"]
        edited["body"] = "Edited."
        assert site.json(*importing)["updated"] == ["t-gh1"]
    site.grid("bead", "update", "t-gh2", "--acceptance", "It is shorter.")
    assert bd.json("show", "t-gh2")[0]["description"].endswith("was cut here.]")
    [shown] = bd.json("show", "t-gh1")
    assert (shown["title"], shown["description"], shown["issue_type"]) == ("--force", "Edited.", "bug")
    assert sorted(shown["labels"]) == ["a, b", "bug", "good first issue"]
    assert shown["metadata"]["grid.issue"] == edited["url"] and site.state("t-gh1") == "unapproved"
