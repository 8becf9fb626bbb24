"""What `status` says of beads that nobody has approved."""

from unittest import mock

from support.scripted_bd import ScriptedBd

from gridstation.beads.embedded import EmbeddedStore


def test_with_the_station_down_they_are_counted_and_a_few_are_named_without_reading_the_backlog(site):
    assert "unapproved" not in site.grid("status").out
    site.load(*({"id": f"app-{number}"} for number in range(9)), {"id": "app-done", "status": "closed"})
    site.grid("approve", "app-0")
    site.grid("bead", "close", "app-1")
    with mock.patch.object(EmbeddedStore, "snapshot", side_effect=AssertionError):
        told, said = site.json("status")["unapproved"], site.grid("status").out
    assert told == {"count": 7, "exact": True, "ids": [f"app-{number}" for number in range(2, 7)]}
    assert "7 unapproved beads" in said and "app-2" in said and "grid approve" in said


def test_reading_many_beads_at_once_gives_the_same_answer(site, monkeypatch):
    site.load({"id": "app-1"}, {"id": "app-2"}, {"id": "app-3", "status": "deferred"})
    site.grid("approve", "app-1")
    quick = site.json("status")["unapproved"]
    monkeypatch.setattr("gridstation.engine.snapshot._FEW_BEADS", 0)
    assert site.json("status")["unapproved"] == quick == {"count": 1, "exact": True, "ids": ["app-2"]}


def test_bd_is_asked_for_only_its_first_few(make_site):
    site = make_site(app={"store": "bd"})
    bd = ScriptedBd(site.repo, site.root / "bin", *({"id": f"app-{number}"} for number in range(30)))
    site.env["PATH"] = bd.path
    assert "At least 20 unapproved beads" in site.grid("status").out
