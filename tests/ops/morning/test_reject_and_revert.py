"""`grid reject` and `grid revert` take a change away, lose nothing, and release no bead that needs it."""

import pytest
from support.scenes import approved, builders, chain, debris, merge_by_hand, saved
from support.site import OWN_FILE, until, wait_for

WHY = ("--reason", "It slows the start.")


def open_beads(site):
    return [bead["id"] for bead in site.json("bead", "list")]


def test_rejecting_the_middle_of_a_stack_holds_what_is_above_it_alone(site):
    beads = chain(site, 3)
    site.drain()
    site.grid("reject", "app-2", "--reason", " ", code=None)
    assert "app-3 cannot go on without it" in site.grid("reject", "app-2", *WHY).out
    assert "has no change to reject" in site.grid("reject", "app-2", *WHY, code=1).err
    site.grid("merge", "--all")
    site.drain()
    assert [site.state(bead) for bead in beads] == ["landed", "parked", "blocked"]
    assert (site.landed(), len(site.calls())) == ({"app-1.txt"}, 3)
    assert site.git("show", f"{saved(site)[0]}:app-2.txt") == "app-2"
    assert "+app-2" in site.grid("diff", "app-2").out
    assert "grid revert app-1" in site.grid("reject", "app-1", *WHY, code=1).err
    assert "grid reject app-3" in site.grid("revert", "app-3", *WHY, code=1).err


@pytest.mark.long
def test_a_rejected_pull_request_cannot_merge_by_itself_and_the_reason_stays_private(hub):
    site, hub.requires_checks = hub.site, True
    site.configure(app={"pr": {"auto_merge": "squash"}})
    approved(site, "app-1")
    site.drain()
    [pull] = hub.pulls
    assert pull.auto_merge
    assert pull.url in site.grid("reject", "app-1", *WHY).out
    assert (pull.auto_merge, site.state("app-1")) == (None, "parked")
    assert "slows" not in repr(vars(pull))


@pytest.mark.long
def test_a_reject_that_is_killed_keeps_its_reason(site):
    approved(site, "app-1")
    site.drain()
    site.run("reject", "app-1", *WHY, env={"GRID_CRASH_AT": "after ledger intent"}, code=-9)
    site.drain()
    site.grid("unpark", "app-1")
    site.drain()
    assert "was rejected: It slows the start." in site.calls("build")[-1].brief


def test_a_revert_lands_once_and_its_bead_can_be_built_and_reverted_again(make_site):
    site = make_site()
    approved(site, "app-1")
    site.drain()
    revert = site.json("revert", "app-1", *WHY)["id"]
    assert (site.landed(), site.state("app-1"), debris(site)) == (set(), "unapproved", [])
    assert "It slows the start." in site.on_base("log", "-1", "main")
    assert "-app-1" in site.grid("diff", revert).out
    assert site.json("report")["landed"] == [revert]
    assert "has no landed change" in site.grid("revert", "app-1", *WHY, code=1).err
    assert "grid approve app-1" in site.grid("revert", revert, *WHY, code=1).err
    site.grid("approve", "app-1")
    site.drain()
    site.grid("revert", "app-1", *WHY)
    assert (site.landed(), len(site.calls())) == (set(), 2)


@pytest.mark.long
def test_on_a_branch_a_revert_waits_as_any_change_does(site):
    approved(site, "app-1")
    site.drain()
    site.commit({"other.txt": "other\n"}, push=True)
    merge_by_hand(site, "app-1")
    site.drain()
    site.git("reflog", "expire", "--expire=now", "--all")
    site.git("gc", "-q", "--prune=now")
    assert "+app-1" in site.grid("diff", "app-1").out
    revert = site.json("revert", "app-1", *WHY)
    assert (revert["state"], site.state("app-1")) == ("in_review", "landed")
    assert revert["id"] in site.grid("revert", "app-1", *WHY, code=1).err
    site.grid("merge", revert["id"])
    assert (site.landed(), site.state("app-1"), len(site.calls())) == ({"other.txt"}, "unapproved", 1)


@pytest.mark.long
def test_with_pull_requests_a_revert_is_one(hub):
    site = hub.site
    approved(site, "app-1")
    site.drain()
    site.grid("merge", "app-1")
    calls = len(site.calls())
    revert = site.json("revert", "app-1", *WHY)["id"]
    assert hub.pulls[-1].title.startswith("Revert") and site.landed() == {"app-1.txt"}
    site.grid("merge", revert)
    assert (site.landed(), site.state("app-1"), len(site.calls())) == (set(), "unapproved", calls)


def test_a_revert_that_conflicts_is_refused_and_leaves_nothing_open(make_site):
    site = make_site()
    builders(site, {"app-1": "echo one > README.md"})
    site.drain()
    site.git("pull", "-q", "origin", "main")
    site.commit({"README.md": "two\n"}, push=True)
    assert "same lines, in README.md" in site.grid("revert", "app-1", *WHY, code=1).err
    assert (site.state("app-1"), open_beads(site), site.gates(), debris(site)) == ("landed", [], [], [])
    assert site.on_base("show", "main:README.md") == "two"


@pytest.mark.long
def test_a_plan_that_tests_only_what_is_taken_back_does_not_stop_the_revert(make_site):
    site = make_site()
    approved(site, "app-1", plan="cat app-1.txt")
    site.drain()
    site.grid("revert", "app-1", *WHY)
    assert site.landed() == set()


@pytest.mark.long
def test_with_the_station_up_a_revert_is_bound_by_the_substations_plan(make_site):
    site = make_site(app={"validation_plan": "test ! -e app-2.txt || test -e app-1.txt"})
    chain(site, 2)
    site.up()
    site.reaches("app-2", "landed")
    assert "the base is as it was" in site.grid("revert", "app-1", *WHY, code=1).err
    assert (len(site.landed()), open_beads(site), site.gates()) == (2, [], [])
    for bead in ("app-2", "app-1"):
        site.grid("revert", bead, *WHY)
    assert (site.landed(), sorted(open_beads(site)), len(site.calls())) == (set(), ["app-1", "app-2"], 2)


@pytest.mark.long
@pytest.mark.parametrize(
    "point", ["before ledger approved", "after ledger approved", "after git push", "before store reopen"]
)
def test_a_revert_that_is_killed_is_finished_by_the_same_command(make_site, point):
    site = make_site()
    approved(site, "app-1")
    site.drain()
    site.run("revert", "app-1", *WHY, env={"GRID_CRASH_AT": point}, code=-9)
    site.grid("revert", "app-1", *WHY)
    assert (site.landed(), open_beads(site), len(site.json("bead", "list", "--all"))) == (set(), ["app-1"], 2)
    site.grid("approve", "app-1")
    assert "was reverted: It slows the start." in site.grid("brief", "app-1", "build").out


@pytest.mark.long
def test_a_revert_reopens_the_epic_that_its_bead_completed(make_site):
    site = make_site()
    site.load({"id": "app-9", "issue_type": "epic", "metadata": {"grid.planned": "yes"}})
    approved(site, "app-1", dependencies=[{"issue_id": "app-1", "depends_on_id": "app-9", "type": "parent-child"}])
    site.drain()
    assert open_beads(site) == []
    site.grid("revert", "app-1", *WHY)
    assert sorted(open_beads(site)) == ["app-1", "app-9"]


@pytest.mark.parametrize(
    "how", ["waiting", *(pytest.param(how, marks=pytest.mark.long) for how in ("rejected", "reverted", "building"))]
)
def test_closing_a_bead_whose_change_is_not_on_the_base_holds_its_dependant(make_site, how):
    site = make_site(app={"delivery": "merge" if how == "reverted" else "branch"})
    chain(site, 2)
    if how == "building":
        site.role("build", f'{OWN_FILE}touch "$SITE/begun"\n{wait_for("never")}')
        site.up()
        until((site.root / "begun").exists)
        site.role("build", OWN_FILE)
        site.grid("down")
    elif how == "reverted":
        site.grid("pause", "app-2")
        site.drain()
        site.grid("revert", "app-1", *WHY)
        site.grid("resume", "app-2")
    else:
        site.drain()
    if how == "rejected":
        site.grid("reject", "app-1", *WHY)
    assert "app-2" in "".join(site.grid("bead", "close", "app-1")[1:])
    site.drain()
    assert site.calls(bead="app-2") == []
    [need] = site.json("report")["needs_you"]
    assert need["id"] == "app-2" and "did not land" in need["reason"] and "grid approve app-2" in need["remedy"]
    [skipped] = site.json("approve", "--all", code=None)["refused"]
    assert skipped["id"] == "app-2" and site.state("app-2") == "unapproved"
    assert need["reason"] == site.round("app-2")["reason"]
    site.grid("approve", "app-2")
    site.drain()
    assert len(site.calls(bead="app-2")) == 1


@pytest.mark.long
def test_closing_a_bead_that_was_merged_by_hand_releases_its_dependant(make_site):
    site = make_site(app={"delivery": "branch"})
    chain(site, 2)
    site.drain()
    merge_by_hand(site, "app-1")
    site.grid("bead", "close", "app-1")
    site.drain()
    assert site.state("app-2") == "in_review"
