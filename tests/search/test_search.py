"""grid search, as it is used."""

import json
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest
from support.files import contents
from support.scripted_bd import ScriptedBd

from gridstation.base.database import Database, DatabaseError
from gridstation.beads.embedded import EmbeddedStore

RECORD = "# No ORM\n\n## Status\n\nAccepted\n\nWe write the basket queries by hand.\n"


@pytest.fixture
def shop(make_site):
    """Two stores and a register that all speak of baskets, and a store that was never written."""
    others = {"lib": {"root": "../lib"}, "new": {"root": "../new"}}
    site = make_site(remote=False, files={"docs/adr/0007-no-orm.md": RECORD}, substations=others)
    load(site, "app", {"id": "app-1", "title": "Basket is slow", "issue_type": "bug"})
    load(site, "app", {"id": "app-2", "title": "One basket a user", "issue_type": "decision", "status": "closed"})
    load(site, "lib", {"id": "lib-1", "title": "Add totals", "description": "For the basket.", "status": "closed"})
    return site


def load(site, substation, *records):
    site.grid("bead", "import", "-", "--substation", substation, stdin="\n".join(map(json.dumps, records)))


def store_file(site, name):
    return site.repo / ".git/grid/stores" / f"{name}.db"


def found(site, *arguments):
    return [hit["id"] for hit in site.json("search", *arguments)["hits"]]


def outcomes(answer, kind="stores"):
    return {one["substation"]: one["outcome"] for one in answer[kind]}


def test_every_store_and_register_answers_in_one_list(shop):
    answer = shop.json("search", "baskets")
    assert {hit["id"]: hit["store"] for hit in answer["hits"]} == {
        "app-1": "app",
        "app-2": "app",
        "lib-1": "lib",
        "app#0007-no-orm": "app",
    }
    assert outcomes(answer) == {"app": "searched", "lib": "searched", "new": "absent"}
    assert outcomes(answer, "registers") == {"app": "searched", "lib": "absent", "new": "absent"}
    assert shop.grid("search", "by", "hand", "totals").out.splitlines() == [
        "lib-1  Add totals  (task, closed, lib)",
        "app#0007-no-orm  No ORM  (decision, accepted, app, docs/adr/0007-no-orm.md)",
        "  text: ## Status Accepted We write the basket queries by hand.",
    ]


def test_a_bd_store_ranks_among_the_others_and_is_only_read(shop):
    shop.configure(substations={"new": {"store": "bd"}})
    assert outcomes(shop.json("search", "basket"))["new"] == "absent"
    beads = {"id": "new-1", "title": "Slow basket totals"}, {"id": "new-2", "title": "Other", "notes": "A basket."}
    bd = ScriptedBd(shop.root / "new", shop.root / "bin", *beads)
    shop.env["PATH"] = bd.path
    ranked = found(shop, "slow basket totals")
    assert ranked[0] == "new-1"
    assert ranked.index("app-1") < ranked.index("new-2")
    assert [(call["argv"][0], "--readonly" in call["argv"]) for call in bd.calls()] == [("list", True)]


def test_filters_narrow_the_hits_before_the_limit_does(shop):
    assert found(shop, "basket", "--substation", "lib", "-n", "1") == ["lib-1"]
    assert found(shop, "basket", "--status", "closed", "--type", "task", "-n", "1") == ["lib-1"]
    assert set(found(shop, "basket", "--status", "Open,accepted")) == {"app-1", "app#0007-no-orm"}
    assert set(found(shop, "basket", "--type", "decision")) == {"app-2", "app#0007-no-orm"}
    assert found(shop, "app-1", "--status", "closed") == []
    assert 'Did you mean "lib"' in shop.grid("search", "basket", "--substation", "lob", code=1).err
    assert 'Did you mean "closed"' in shop.grid("search", "basket", "--status", "closd").err
    assert shop.grid("search", "basket", "--type", "decision", "--status", "draft", "--substation", "lib").err == ""


def test_a_records_snippet_is_its_prose_and_its_front_matter_is_still_searched(shop):
    (shop.repo / "docs/adr/0008-cents.md").write_text("---\ndeciders: Ada\n---\n# Whole cents\n\nNo floats.\n")
    assert [shop.json("search", word)["hits"][0]["snippet"] for word in ("floats", "Ada")] == [
        "No floats.",
        "deciders: Ada",
    ]


def test_a_citation_finds_its_record_first_and_records_that_share_a_slug_are_both_found(shop):
    for citation in ("ADR-0007", "app#no-orm", "app#0007-no-orm"):
        assert found(shop, citation)[0] == "app#0007-no-orm"
    for day in ("01", "02"):
        (shop.repo / f"docs/adr/2024-01-{day}-utc.md").write_text("# Zulu time")
    assert len(set(found(shop, "zulu"))) == 2


def test_an_edit_is_found_at_once_and_the_old_words_are_not(shop):
    shop.grid("bead", "update", "app-1", "--title", "Trolley is slow")
    shop.grid("bead", "close", "app-1")
    assert found(shop, "trolley", "--status", "closed") == ["app-1"]
    assert "app-1" not in found(shop, "basket")


@pytest.mark.parametrize("damage", ["the whole file", "its words"])
def test_an_unreadable_store_is_named_and_the_others_answer(make_site, shop, damage):
    file = store_file(shop, "lib")
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.executescript("DROP TABLE words; PRAGMA wal_checkpoint(TRUNCATE)")
    if damage == "the whole file":
        for part in file.parent.glob("lib.db*"):
            part.unlink()
        file.write_text("This is no database." * 100)
    done = shop.grid("search", "basket", "--json")
    assert outcomes(json.loads(done.out)) == {"app": "searched", "lib": "failed", "new": "absent"}
    assert len(json.loads(done.out)["hits"]) == 3
    assert str(file) in done.err
    assert shop.grid("search", "totals", code=1).out == "Nothing matches in what could be read.\n"


@pytest.mark.parametrize(
    "arguments", [(), ("",), (" \n",), ("x", "--like", "app-1"), ("x", "--limit", "0"), ("x", "--semantc")]
)
def test_wrong_usage_is_refused(site, arguments):
    assert "Usage: grid search" in site.grid("search", *arguments, code=2).err


@pytest.mark.parametrize("query", [["--no-verify"], ["-the hook"], ["-hook"], ["--json is lost"], ["--", "--json"]])
def test_a_query_may_start_with_a_hyphen(site, query):
    site.load({"id": "app-1", "title": "The hook ignores --no-verify and --json"})
    answer = site.json("search", "-n5", "--status=open", *query)
    assert (answer["query"], answer["hits"][0]["id"]) == (query[-1], "app-1")


def test_long_output_is_cut_by_whole_hits_and_names_the_command_for_all(site):
    site.load(*({"id": f"app-{at}", "title": "Basket", "description": "basket \x1b[2J é " * 40} for at in range(60)))
    assert len(site.grid("search", "-n", "60", "--", "-basket").out.encode()) <= 8000
    assert "\x1b" not in site.grid("search", "basket").out
    cut = site.grid("search", "--json", "-n", "60", "--", "-basket").out
    assert len(cut.encode()) <= 8000
    whole = json.loads(site.grid(*shlex.split(json.loads(cut)["withheld"]["command"])[1:]).out)
    assert len(whole["hits"]) == 60
    assert whole["hits"][:10] == json.loads(cut)["hits"][:10]
    long = site.grid("search", "--json", "basket " * 5000).out
    assert len(long.encode()) <= 8000
    assert len(json.loads(long)["hits"]) == 10


@pytest.mark.parametrize("writer", ["has left", "was killed"])
def test_searching_changes_no_byte_and_makes_no_file(make_site, shop, writer):
    # A copy, so that no connection of this process is open on it.
    site = make_site("copy", remote=False, files={"docs/adr/0007-no-orm.md": RECORD})
    store_file(site, "app").parent.mkdir(parents=True)
    with closing(sqlite3.connect(store_file(shop, "app"), isolation_level=None)) as connection:
        connection.execute("UPDATE documents SET status = 'in_the_log'")
        if writer == "has left":
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        for name in ["app.db"] if writer == "has left" else ["app.db", "app.db-wal", "app.db-shm"]:
            store_file(site, "app").with_name(name).write_bytes(store_file(shop, "app").with_name(name).read_bytes())
    before = contents(site.root)
    assert len(found(site, "basket", "--status", "in_the_log,accepted")) == 3
    assert found(site, "basket", "--semantic")
    assert found(site, "--like", "app-1")
    assert contents(site.root) == before


def test_the_connection_that_search_gets_cannot_write_and_sees_one_moment(tmp_path):
    store = EmbeddedStore(tmp_path / "app.db", "app")
    store.import_records([{"id": "app-1", "title": "Basket"}])
    with store.full_text() as texts:
        store.import_records([{"id": "app-2", "title": "Basket"}])
        assert texts.count('"basket"') == 1
    with Database(tmp_path / "app.db", [""], label="store").reading() as query, pytest.raises(DatabaseError):
        query("DELETE FROM beads")


def test_without_the_extra_the_words_still_answer_and_the_remedy_is_named(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "apsw", None)
    for arguments in (("basket", "--semantic"), ("--like", "app-1")):
        done = shop.grid("search", *arguments)
        assert "app-2  One basket a user  (decision, closed, app, by words)" in done.out
        assert "pip install '.[semantic]'" in done.err
    assert "pip install '.[semantic]'" in shop.grid("index", code=1).err
    assert not (shop.repo / ".grid").exists()
    assert "No bead or decision has the id app-9" in shop.grid("search", "--like", "app-9", code=1).err


def test_filing_a_bead_shows_its_likely_duplicates(site):
    site.load(
        {"id": "app-1", "title": "Basket totals are rounded wrongly", "status": "closed"},
        {"id": "app-2", "title": "Basket page needs a footer"},
    )
    lines = site.grid("bead", "create", "The basket total rounds wrongly").out.splitlines()
    assert lines[1:-1] == ["It may duplicate:", "  app-1  closed  Basket totals are rounded wrongly"]
    assert "duplicate" not in site.grid("bead", "create", "Empty the basket").out
