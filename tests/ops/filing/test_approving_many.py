import pytest
from support.site import OWN_FILE, is_alive, result, until, wait_for


def child(name, *blockers, parent="app-epic", **fields):
    edges = [(parent, "parent-child"), *((f"app-{blocker}", "blocks") for blocker in blockers)]
    links = [{"issue_id": f"app-{name}", "depends_on_id": other, "type": kind} for other, kind in edges]
    return {"id": f"app-{name}", "dependencies": links, **fields}


def ids(rows):
    return sorted(row["id"].removeprefix("app-") for row in rows)


@pytest.fixture
def epic(site):
    site.load(
        {"id": "app-epic", "issue_type": "epic"},
        child("inner", issue_type="epic"),
        child("deep", parent="app-inner"),
        child("bare", acceptance_criteria=""),
        child("next", "bare"),
        child("done", status="closed"),
        child("later", status="deferred"),
        child("theirs", status="in_progress", assignee="ada"),
        child("dated", defer_until="2999-01-01T00:00:00Z"),
        {"id": "app-apart", "status": "blocked"},
    )
    return site


def test_an_epic_covers_its_open_descendants_and_says_what_it_skips_and_what_cannot_start(epic):
    tried = epic.json("approve", "app-epic", "--dry-run")
    assert (ids(tried["approved"]), ids(tried["refused"])) == (["dated", "deep", "next"], ["bare", "later", "theirs"])
    assert epic.state("app-deep") == "unapproved"
    told = epic.grid("approve", "app-epic").out
    for words in (
        "Its status is in_progress.",
        "grid approve app-later",
        "app-next waits for app-bare, which nobody has approved.",
        "app-dated is deferred",
        "has no history",
    ):
        assert words in told
    assert (epic.state("app-deep"), epic.state("app-apart")) == ("queued", "unapproved")
    again = epic.json("approve", "app-epic", "app-later")
    assert (ids(again["approved"]), sorted(again["already"])) == (["later"], ["app-dated", "app-deep", "app-next"])


def test_all_leaves_no_open_bead_unmentioned(epic):
    done = epic.json("approve", "--all")
    assert ids(done["approved"]) == ["apart", "dated", "deep", "next"]
    assert (ids(done["refused"]), done["estimate"]) == (["bare", "later", "theirs"], None)
    assert "only one of those" in epic.grid("approve", "--all", "app-epic", code=2).err


def test_unapprove_takes_back_an_epic_or_with_an_unknown_id_nothing(epic):
    epic.grid("approve", "--all")
    epic.grid("unapprove", "app-deep", "app-gone", code=1)
    assert epic.state("app-deep") == "queued"
    withdrawn = epic.json("unapprove", "app-epic")
    assert ids(row for row in withdrawn if row["was_approved"]) == ["dated", "deep", "next"]
    assert (epic.state("app-deep"), epic.state("app-apart")) == ("unapproved", "blocked")
    assert "grid.approved_by" not in epic.json("show", "app-deep")["metadata"]


def test_the_estimate_goes_by_what_has_landed_and_that_cannot_be_unapproved(site):
    site.role("build", OWN_FILE + result({"usage": {"cost_usd": 2}}))
    site.load({"id": "app-epic", "issue_type": "epic"}, child("first"))
    site.grid("approve", "app-epic")
    site.drain()
    told = site.grid("unapprove", "app-first").out
    assert "Closed already" in told and "grid revert app-first" in told
    assert "no approval to take back" in site.grid("unapprove", "app-epic").out

    site.load(child("a"), child("b", "a"), child("c", "b"))
    one, chain = (site.json("approve", name, "--dry-run")["estimate"] for name in ("app-a", "app-epic"))
    assert (chain["calls"], chain["cost_usd"], chain["beads"]) == (3, 6, 1)
    assert chain["hours"] == pytest.approx(3 * one["hours"]) and one["hours"] > 0
    site.configure(budget={"day_usd": 5})
    told = site.grid("approve", "--all").out
    assert "Going by 1 finished bead here, expect about 3 agent calls, $6.00" in told
    assert "more than budget.day_usd, $5.00" in told


@pytest.mark.long
def test_unapprove_stops_a_builder_and_saves_its_work(site):
    site.role("build", OWN_FILE + 'touch "$SITE/wrote"\n' + wait_for("never"))
    bead = site.bead()
    site.up()
    until((site.root / "wrote").exists)
    told = site.grid("unapprove", bead).out
    [saved] = site.refs("refs/grid/saved")
    assert saved in told and site.git("show", f"{saved}:{bead}.txt") == bead
    assert (site.state(bead), is_alive(site.calls()[0].pid)) == ("unapproved", False)


@pytest.mark.long
def test_unapprove_of_a_waiting_change_saves_it_with_the_station_down(make_site):
    site = make_site(app={"delivery": "branch"})
    bead = site.bead()
    site.drain()
    assert "refs/grid/saved" in site.grid("unapprove", bead).out
    assert (site.state(bead), site.json("review")) == ("unapproved", [])
