import pytest
from support.github_server import in_review
from support.scenes import saved
from support.site import ROUND_FILE, result

LOG = "2026-01-01T00:00:00.1Z \x1b[31mtest_sum FAILED\x1b[0m\n2026-01-01T00:00:01.1Z ##[error]Exit 1.\nCleaning up\n"


@pytest.mark.long
def test_checks_and_writers_remarks_make_one_reviewed_rebuild_and_nothing_else_does(site, hub):
    site.configure(station={"circuit": "reviewed"})
    pull = in_review(site, hub, ROUND_FILE + result({"summary": "Did as @wanda said."}))
    for author in ("stranger", "reed", "wanda[bot]", None):
        hub.comment(pull, author, "/grid IGNORED")
        hub.review(pull, author, "CHANGES_REQUESTED", "IGNORED")
    hub.comment(pull, "wanda", "Thanks! IGNORED")
    hub.comment(pull, "wanda", "/grid IGNORED", isMinimized=True)
    hub.comment_on_line(pull, "wanda", "IGNORED", resolved=True)
    hub.comment_on_line(pull, "owner", "IGNORED", state="PENDING")
    for state in ("CHANGES_REQUESTED", "APPROVED", "DISMISSED"):
        hub.review(pull, "wanda", state, "IGNORED")
    hub.check(pull, "CANCELLED", name="IGNORED")
    hub.check(pull, "FAILURE", name="IGNORED flaky")
    hub.check(pull, "SUCCESS", name="IGNORED flaky")
    site.drain()
    assert (site.state("app-1"), len(site.calls("build"))) == ("in_review", 1)

    for number in range(100):
        hub.check(pull, "SUCCESS", name=f"IGNORED {number}")
        hub.comment(pull, "stranger", "IGNORED")
    hub.check(pull, log=LOG)
    hub.check(pull, name="expired")
    hub.status(pull, "ERROR", "Lint found 3 faults")
    hub.review(pull, "wanda", "CHANGES_REQUESTED", "Name it better")
    hub.comment_on_line(pull, "wanda", "Off by one")
    hub.comment(pull, "owner", "/grid Add a docstring")
    pull.title, pull.body = "A person's title", f"Before\n{pull.body}\nAfter"
    site.drain()
    site.drain()
    [_, rebuild], critics = site.calls("build"), site.calls("critic")
    asked = ["Name it better", "At app.txt:1", "Off by one", "\nAdd a docstring"]
    assert all(text in rebuild.brief for text in (*asked, "\ntest_sum FAILED\n", "3 faults", "log could not be read"))
    assert "IGNORED" not in rebuild.brief and "Cleaning up" not in rebuild.brief
    assert len(critics) == 6 and all(text in critics[-1].brief for text in asked)
    assert site.on_base("rev-list", "--count", "main..grid/app-1") == "1" and len(site.calls("describe")) == 1
    assert pull.title == "A person's title" and pull.body.startswith("Before\n<") and pull.body.endswith(">\nAfter")
    assert pull.body.count("### Effort") == 1 and "2 rounds" in pull.body
    assert f"Round 2 pushed {hub.tip('grid/app-1')[:10]}.\n\nDid as @\u200bwanda" in pull.comments[-1]["body"]
    assert hub.count("AddComment") == 1


@pytest.mark.long
def test_a_check_that_stays_red_is_tried_once_and_rebuilds_end_at_the_cap(site, hub):
    site.configure(station={"max_rounds": 2})
    pull = in_review(site, hub, "touch same")
    hub.check(pull)
    site.drain()
    story = site.round("app-1")
    assert (story["state"], story["round"]) == ("in_review", 2) and "CI / test failed" in story["reason"]
    assert "Round 2 changed nothing" in pull.comments[-1]["body"]

    hub.comment_on_line(pull, "wanda", "Off by one")
    site.drain()
    [gate] = site.gates()
    assert (gate["kind"], len(site.calls("build"))) == ("cap", 2)
    site.configure(budget={"day_calls": 3})
    site.grid("bead", "rearm", "app-1")
    site.grid("up", "--until-idle", code=75)
    assert (site.state("app-1"), len(site.calls("build"))) == ("queued", 2)
    site.configure(budget={"day_calls": 9})
    site.drain()
    assert "Off by one" in site.calls("build")[2].brief

    hub.comment(pull, "wanda", "/grid Still wrong")
    for _ in range(2):
        site.drain()
        assert ([gate["kind"] for gate in site.gates()], len(site.calls("build"))) == (["cap"], 3)
    hub.push(pull.branch, {"mended": "by hand"})
    hub.merge(pull)
    site.drain()
    assert (site.state("app-1"), site.gates(), saved(site)) == ("landed", [], [])
