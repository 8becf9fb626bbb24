"""What a builder proposes is filed unapproved, linked to its source, in bounded number and never twice."""

import pytest
from support.scenes import approved, build_with
from support.site import OWN_FILE, ROUND_FILE, result


def proposing(*titles):
    return result({"follow_ups": [{"title": title, "description": "See\x1b[2J it."} for title in titles]})


def filed(site):
    return {bead["title"]: bead for bead in site.json("bead", "list", "--all") if bead["title"] != "Add a file"}


def test_follow_ups_are_unapproved_linked_and_bounded_over_all_rounds(make_site):
    site = make_site(app={"delivery": "branch"})
    site.role("build", ROUND_FILE + proposing("Mend the parser", "mend parsers", " ", "Add a file", "Drop the cache"))
    approved(site, "app-1")
    site.drain()
    site.grid("bead", "close", filed(site)["Drop the cache"]["id"])
    site.role("build", ROUND_FILE + proposing("Drop the cache", "Mend the parser", "Name the ports", "Sort the log"))
    site.grid("rework", "app-1", "--note", "Once more.")
    site.drain()
    beads = filed(site)
    assert (set(beads), len(site.calls())) == ({"Mend the parser", "Drop the cache", "Name the ports"}, 2)
    parser = beads["Mend the parser"]
    assert [(edge["depends_on_id"], edge["type"]) for edge in parser["dependencies"]] == [("app-1", "discovered-from")]
    assert site.state(parser["id"]) == "unapproved" and "\x1b" not in parser["description"]
    assert set(site.json("report")["proposed"]) == {parser["id"], beads["Name the ports"]["id"]}


def test_two_builders_file_one_thought_once_and_a_malformed_entry_voids_no_build(site):
    entries = [7, {"description": "No title."}, {"title": "Mend the parser", "description": None}]
    site.role("build", OWN_FILE + result({"follow_ups": entries}))
    approved(site, "app-1", "app-2")
    site.drain()
    assert [bead["title"] for bead in site.json("bead", "list")] == ["Mend the parser"]
    assert (site.landed(), len(site.calls())) == ({"app-1.txt", "app-2.txt"}, 2)


@pytest.mark.long
@pytest.mark.parametrize("point", ["before store follow-up", "after store follow-up"])
def test_a_restart_neither_loses_nor_repeats_one(site, point):
    build_with(site, {"app-1": OWN_FILE + proposing("Mend the parser", "Drop the cache")})
    approved(site, "app-1")
    site.drain(env={"GRID_CRASH_AT": point}, code=-9)
    site.drain()
    assert sorted(bead["title"] for bead in site.json("bead", "list")) == ["Drop the cache", "Mend the parser"]
    assert len(site.calls()) == 1
