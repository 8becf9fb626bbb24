"""How the bd store calls bd, and what becomes of a station whose store goes wrong. bd is scripted here."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.scripted_bd import ScriptedBd
from support.site import OWN_FILE, is_alive, until, wait_for

from gridstation.base.errors import GridError
from gridstation.beads.bd import BdStore
from gridstation.beads.bd_program import Bd
from gridstation.beads.edits import Edit

CLAIM = Edit({"status": "in_progress", "assignee": "ann"})


@pytest.fixture
def bd(tmp_path, monkeypatch):
    scripted = ScriptedBd(tmp_path / "lib", tmp_path / "bin", {"id": "lib-1"})
    monkeypatch.setenv("PATH", scripted.path)
    monkeypatch.setenv("BEADS_DIR", str(tmp_path / "another store"))
    return scripted


def store_of(bd, timeout=60):
    return BdStore(Bd(bd.folder.parent, timeout), bd.folder.parent / "written", 10)


@pytest.mark.parametrize(("newer", "guard"), [(False, "--claim"), (True, "--if-status=open")])
def test_each_bd_is_given_the_flags_that_it_has_and_a_lost_claim_is_no_error(bd, newer, guard):
    bd.put({"id": "lib-2"})
    bd.act(newer=newer)
    store = store_of(bd)
    assert store.update("lib-1", CLAIM, "ann", if_status="open").assignee == "ann"
    first, update, _ = (call["argv"] for call in bd.calls())
    assert ("--include-ephemeral" in first, "--readonly" in first, guard in update) == (newer, True, True)

    bd.act(newer=newer, taken_meanwhile=True)
    assert store.update("lib-2", CLAIM, "ann", if_status="open") is None
    assert bd.beads()["lib-2"]["assignee"] == "someone else"


@pytest.mark.parametrize("newer", [False, True])
def test_notes_are_added_to_and_replaced_whether_or_not_bd_guards_them(bd, newer):
    bd.put({"id": "lib-1", "notes": "One"})
    bd.act(newer=newer)
    store = store_of(bd)
    assert store.update("lib-1", Edit({"status": "deferred"}, append_note="Two"), "ann").notes == "One\nTwo"
    assert not any("--force" in call["argv"] for call in bd.calls())
    assert store.update("lib-1", Edit({"notes": "Three"}, append_note="Four"), "ann").notes == "Three\nFour"


def test_calls_on_one_store_never_overlap(bd):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store_of(bd).snapshot(), range(4)))
    calls = sorted(bd.calls(), key=lambda call: call["from"])
    assert [one["to"] < following["from"] for one, following in itertools.pairwise(calls)] == [True] * 3


def test_a_write_that_bd_only_says_it_made_is_an_error(bd):
    bd.act(fault="forgets")
    with pytest.raises(GridError, match="did not write lib-1"):
        store_of(bd).update("lib-1", Edit({"status": "closed"}), "ann")


@pytest.mark.parametrize(("text", "words"), [("é" * 32_768, "65,535 bytes"), ("a\0b", "NUL")], ids=["long", "NUL"])
def test_text_that_bd_cannot_hold_is_refused_before_it_is_called(bd, text, words):
    with pytest.raises(GridError, match=words):
        store_of(bd).update("lib-1", Edit({"design": text}), "ann")
    assert bd.calls() == []


@pytest.mark.parametrize(
    ("fault", "words"), [("fails", "the database is locked"), ("half", "whole JSON"), ("hangs", "did not finish")]
)
def test_a_store_that_goes_wrong_is_never_empty(bd, fault, words):
    bd.act(fault=fault)
    store = store_of(bd, timeout=0.2 if fault == "hangs" else 60)
    for read in (store.snapshot, store.graph, store.export, lambda: store.get("lib-1")):
        with pytest.raises(GridError, match=words):
            read()


def test_a_missing_bd_or_folder_is_named(bd, tmp_path, monkeypatch):
    with pytest.raises(GridError, match="bd init"):
        BdStore(Bd(tmp_path, 60), tmp_path / "written", 10).snapshot()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GridError, match="bd is not installed"):
        store_of(bd).snapshot()


@pytest.fixture
def roster(make_site):
    """A site whose second substation, lib, is kept by bd."""
    site, lib = make_site(remote=False), make_site("lib", remote=False)
    bd = ScriptedBd(lib.repo, site.root / "bin", {"id": "lib-1", "priority": 0}, {"id": "lib-2"})
    site.env["PATH"] = bd.path
    site.configure(substations={"lib": {"root": str(lib.repo), "store": "bd", "delivery": "merge"}})
    return site, bd


@pytest.mark.long
def test_while_a_store_is_down_its_work_is_neither_stopped_nor_started_and_the_others_go_on(roster):
    site, bd = roster
    site.configure(station={"max_sessions": 2})
    site.role("build", f'[ "$GRID_BEAD_ID" = lib-1 ] && {wait_for("go")}{OWN_FILE}')
    site.grid("approve", "lib-1")
    bd.put({"id": "lib-2", "dependencies": [{"depends_on_id": "external:app:api"}]})
    site.grid("approve", "lib-2")
    site.up()
    [building] = until(site.calls)
    with (site.root / "watched").open("w") as output:
        bd.act(fault="half")
        bd.put()
        site.spawn("watch", "--json", stdout=output)

    other = site.bead("--substation", "app", "--label", "provides:api")
    until(lambda: site.state(other) == "landed")
    assert is_alive(building.pid)
    assert [call.bead for call in site.calls()] == ["lib-1", other]
    [unknown] = site.json("status")["unreadable"]
    assert (unknown["substation"], unknown["state"]) == ("lib", "unknown")
    until(lambda: '"state":"unknown"' in (site.root / "watched").read_text())

    bd.act()
    bd.put()
    site.signal("go")
    until(lambda: [bead["status"] for bead in bd.beads().values()] == ["closed", "closed"])
    assert [call.bead for call in site.calls()] == ["lib-1", other, "lib-2"]
    watched = until(lambda: "lib-2" in (text := (site.root / "watched").read_text()) and text.split("\n")[:-1])
    assert [one["state"] for one in map(json.loads, watched) if one["type"] == "store"] == ["unknown", "readable"]
    until(lambda: '"type":"session","kind":"landed"' in (site.root / "watched").read_text())


def test_a_bead_that_is_deleted_while_it_runs_is_stopped_and_its_work_saved(roster):
    site, bd = roster
    site.role("build", OWN_FILE + 'touch "$SITE/written"\n' + wait_for("never"))
    site.grid("approve", "lib-1")
    station = site.spawn("up", "--until-idle")
    until((site.root / "written").exists)
    bd.delete("lib-1")
    assert station.wait(60) == 0
    assert not is_alive(site.calls()[0].pid)
    assert "The bead was deleted." in (site.root / "station.log").read_text()
    [ref] = site.git("for-each-ref", "--format=%(refname)", "refs/grid/saved", cwd=bd.folder.parent).split()
    assert site.git("show", f"{ref}:lib-1.txt", cwd=bd.folder.parent) == "lib-1"


@pytest.mark.long
def test_a_blocker_that_bd_adds_without_a_mark_holds_a_landing_and_a_start(roster):
    site, bd = roster
    site.configure(station={"max_sessions": 1}, substations={"lib": {"store_poll": "1h"}})
    bd.put({"id": "lib-3"})
    site.grid("approve", "lib-1", "lib-2")
    site.role("build", wait_for("go") + OWN_FILE)
    station = site.spawn("up", "--until-idle")
    until(site.calls)
    edges = {"dependencies": [{"depends_on_id": "lib-3"}]}
    bd.put({"id": "lib-1", **edges}, {"id": "lib-2", **edges}, touch=False)
    site.signal("go")
    assert station.wait(60) == 0
    assert [call.bead for call in site.calls()] == ["lib-1"]
    assert site.round("lib-1")["reason"] == "It cannot land before lib-3."


def test_a_closing_in_the_audit_file_counts_only_once_it_has_happened(bd):
    def closing(bead, at):
        change = {"field": "status", "old_value": "open", "new_value": "closed"}
        return json.dumps({"issue_id": bead, "created_at": at, "extra": change})

    store = store_of(bd)
    assert not store.closed_since("lib-1", 0)
    lines = ['{"closed"', closing("lib-1", "1970-01-01T00:00:10.5Z"), closing("lib-2", "2999-01-01T00:00:00Z")]
    (bd.folder / "interactions.jsonl").write_text("\n".join(lines))
    assert [store.closed_since(*asked) for asked in (("lib-1", 10), ("lib-1", 11), ("lib-2", 0))] == [
        True,
        False,
        False,
    ]


def test_verbs_say_that_a_store_is_unknown_and_still_serve_the_others(roster):
    site, bd = roster
    mine = site.bead("--substation", "app", approve=False)
    bd.act(fault="fails")
    assert site.grid("bead", "board").out.startswith("unknown lib: bd list failed: the database is locked.")
    for verb in (["bead", "list"], ["bead", "ready"], ["bead", "export"], ["show", "lib-1"]):
        refused = site.grid(*verb, code=1)
        assert (refused.out, "The store of lib did not answer" in refused.err) == ("", True)
    assert [one["id"] for one in site.json("bead", "ready", "--substation", "app")] == [mine]
    assert [one["open_beads"] for one in site.json("substation", "list")] == [1, None]
    checks = {one["check"]: one["status"] for one in site.json("doctor", code=1)["checks"]}
    assert (checks["app store"], checks["lib store"]) == ("ok", "failed")

    site.configure(substations={"lib": {"store_timeout": "0.2s"}})
    bd.act(fault="hangs")
    assert "did not finish within 0.2s" in site.json("status")["unreadable"][0]["reason"]


def test_doctor_warns_of_a_backlog_that_the_station_does_not_see(site):
    def findings():
        return " ".join(one["detail"] for one in site.json("doctor", code=None)["checks"] if one["status"] != "ok")

    site.env["PATH"] = ScriptedBd(site.repo, site.root / "bin").path
    assert "It is empty, and the repository has a backlog in .beads" in findings()
    site.load({"id": "app-1", "dependencies": [{"depends_on_id": "app-1"}]})
    assert "in a cycle: app-1" in findings()
    site.configure(app={"store": "bd"})
    found = findings()
    assert "its embedded store still holds app-1" in found
    assert 'bd starts its ids with "lib"' in found


def test_init_chooses_a_bd_that_answers_and_offers_the_import_otherwise(site):
    bd = ScriptedBd(site.repo, site.root / "bin")
    (bd.folder / "issues.jsonl").write_text('{"id": "lib-1", "title": "Old"}\n')
    site.env["PATH"] = bd.path
    (site.repo / "grid.toml").unlink()
    site.grid("init")
    assert [(one["store"], one["prefix"]) for one in site.json("substation", "list")] == [("bd", "lib")]

    (site.repo / "grid.toml").unlink()
    bd.act(fault="fails")
    out = site.grid("init").out
    assert "the database is locked" in out
    site.grid(*out.partition("Import its backlog with: grid ")[2].splitlines()[0].split())
    assert [one["title"] for one in site.json("bead", "list")] == ["Old"]
