"""`grid merge` lands what waits through the landing's checks, calls no model, and does nothing by halves."""

import pytest
from support.scenes import approved, build_with, builders, chain, debris, landings, merge_by_hand
from support.site import until, wait_for

ONE_FILE = 'echo "$GRID_BEAD_ID" > shared.txt'


def states(site, *arguments, code=0):
    return {change["id"]: change["state"] for change in site.json("merge", *arguments, code=code)["changes"]}


def test_it_lands_the_named_changes_and_no_other_and_starts_no_bead(site):
    approved(site, "app-1", "app-2", "app-3")
    site.drain()
    approved(site, "app-4")
    assert states(site, "app-3", "app-1", "app-1") == {"app-1": "landed", "app-3": "landed"}
    assert site.landed() == {"app-1.txt", "app-3.txt"}
    assert (site.state("app-2"), site.state("app-4"), len(site.calls())) == ("in_review", "queued", 3)
    assert "it is landed" in site.grid("merge", "app-1", code=1).err


def test_one_change_that_cannot_be_asked_for_keeps_the_others_waiting(site):
    chain(site, 2)
    approved(site, "app-3")
    site.drain()
    assert "grid merge app-1 app-2" in site.grid("merge", "app-3", "app-2", code=1).err
    assert "app-9" in site.grid("merge", "app-3", "app-9", code=1).err
    site.git("switch", "-q", "grid/app-1")
    assert "is checked out" in site.grid("merge", "app-3", "app-1", code=1).err
    site.git("switch", "-q", "main")
    for wrong in ((), ("app-3", "--all")):
        assert site.grid("merge", *wrong, code=None).code
    site.drain()
    assert site.landed() == set()


@pytest.mark.long
@pytest.mark.parametrize("is_up", [False, True])
def test_a_stack_lands_in_order_on_a_base_that_has_moved(site, is_up):
    site.role("build", ONE_FILE)
    beads = chain(site, 3)
    site.drain()
    site.commit({"other.txt": "other\n"}, push=True)
    if is_up:
        site.up()
    assert states(site, "--all") == dict.fromkeys(beads, "landed")
    assert site.on_base("log", "-3", "--format=%(trailers:key=Refs,valueonly)", "main").split() == beads[::-1]
    assert (site.on_base("show", "main:shared.txt"), len(site.calls()), debris(site)) == ("app-3", 3, [])


@pytest.mark.long
def test_a_change_does_not_conflict_with_the_one_beneath_it_once_that_has_landed(site):
    site.role("build", ONE_FILE)
    chain(site, 3)
    site.drain()
    site.commit({"other.txt": "other\n"}, push=True)
    site.grid("merge", "app-1")
    assert [change["obstacle"] for change in site.json("review")] == ["", ""]
    site.grid("merge", "app-2", "app-3")
    assert (site.on_base("show", "main:shared.txt"), len(site.calls())) == ("app-3", 3)


def test_a_conflict_with_the_base_is_refused_and_all_passes_over_it(site):
    approved(site, "app-1", "app-2")
    site.drain()
    site.commit({"app-1.txt": "mine\n"}, push=True)
    assert "conflicts with origin/main, in app-1.txt" in site.grid("merge", "app-1", "app-2", code=1).err
    assert site.landed() == {"app-1.txt"}
    assert states(site, "--all", code=1) == {"app-1": "in_review", "app-2": "landed"}
    assert (site.on_base("show", "main:app-1.txt"), len(site.calls())) == ("mine", 2)


@pytest.mark.long
def test_of_two_that_conflict_one_lands_and_the_other_waits_again_after_its_rebuild(site):
    builders(site, {"app-1": ONE_FILE, "app-2": ONE_FILE})
    site.drain()
    found = states(site, "--all", code=1)
    assert (sorted(found.values()), len(site.calls())) == (["landed", "sent_back"], 2)
    site.drain()
    assert [change["id"] for change in site.json("review")] == [bead for bead in found if found[bead] == "sent_back"]


@pytest.mark.long
@pytest.mark.parametrize("is_up", [False, True])
def test_a_failed_plan_lands_nothing_above_it_then_or_later(site, is_up):
    build_with(site, {"app-1": f'[ "$GRID_ROUND" = 1 ] || {wait_for("mend")}echo "$GRID_ROUND" > round.txt'})
    chain(site, 2, plan="test ! -e poison || ! grep -qs 1 round.txt || { echo Poisoned; exit 1; }")
    site.drain()
    if is_up:
        site.up()
    site.git("clone", "-q", str(site.origin), str(site.root / "theirs"))
    for command in ("mv README.md poison", "commit -qm Poison", "push -q"):
        site.git(*command.split(), cwd=site.root / "theirs")
    told = site.grid("merge", "--all", code=1)
    assert "app-1 has not landed" in told.err and "app-2 has not landed" in told.err
    assert is_up or ("Poisoned" in told.out + told.err and len(site.calls()) == 2)
    site.signal("mend")
    if is_up:
        site.reaches("app-1", "in_review")
    else:
        site.drain()
    site.grid("merge", "app-1")
    if not is_up:
        site.drain()
    until(lambda: site.state("app-2") in ("in_review", "landed"))
    assert site.landed() == {"poison", "round.txt"}


@pytest.mark.long
def test_a_change_that_was_merged_by_hand_lands_once(site):
    approved(site, "app-1")
    site.drain()
    merge_by_hand(site, "app-1")
    assert "grid merge app-1" in site.grid("reject", "app-1", "--reason", "No.", code=1).err
    assert (states(site, "app-1"), len(landings(site, "app-1"))) == ({"app-1": "landed"}, 1)


@pytest.mark.long
def test_a_persons_commit_on_the_branch_is_shown_and_lands_with_it(site):
    approved(site, "app-1")
    site.drain()
    site.git("switch", "-q", "grid/app-1")
    site.commit({"mine.txt": "mine\n"})
    site.git("switch", "-q", "main")
    assert "+mine" in site.grid("diff", "app-1").out
    site.grid("merge", "app-1")
    assert site.landed() == {"app-1.txt", "mine.txt"}


@pytest.mark.long
def test_without_a_remote_it_moves_the_checkout_and_spares_what_is_in_the_way(make_site):
    site = make_site(remote=False, app={"delivery": "branch"})
    approved(site, "app-1")
    site.drain()
    (site.repo / "app-1.txt").write_text("a draft\n")
    assert states(site, "app-1", code=1) == {"app-1": "gated"}
    assert (site.repo / "app-1.txt").read_text() == "a draft\n"
    (site.repo / "app-1.txt").unlink()
    site.grid("gate", "resolve", site.gates()[0]["id"])
    site.grid("merge", "app-1")
    assert (site.repo / "app-1.txt").read_text() == "app-1\n"


@pytest.mark.long
@pytest.mark.parametrize("point", ["after git push", "before store close"])
def test_a_merge_that_is_killed_is_finished_by_the_same_command(site, point):
    approved(site, "app-1")
    site.drain()
    site.commit({"other.txt": "other\n"}, push=True)
    site.run("merge", "app-1", env={"GRID_CRASH_AT": point}, code=-9)
    site.grid("merge", "app-1")
    assert (site.state("app-1"), len(landings(site, "app-1")), len(site.calls())) == ("landed", 1, 1)


@pytest.mark.long
def test_a_stack_of_pull_requests_is_merged_by_the_forge(hub):
    site = hub.site
    beads = chain(site, 2)
    site.drain()
    calls = len(site.calls())
    assert "app-1.txt" not in site.grid("diff", "app-2").out
    assert states(site, "--all") == dict.fromkeys(beads, "landed")
    assert [pull.state for pull in hub.pulls] == ["MERGED", "MERGED"]
    assert (site.landed(), len(site.calls())) == ({"app-1.txt", "app-2.txt"}, calls)
    assert "+app-2" in site.grid("diff", "app-2").out


@pytest.mark.long
def test_a_pull_request_is_not_merged_past_its_plan_or_the_forges_rules(hub):
    site = hub.site
    approved(site, "app-1", plan="test ! -e poison || test ! -e app-1.txt")
    approved(site, "app-2")
    site.drain()
    calls = len(site.calls())
    site.commit({"poison": ""}, push=True)
    assert states(site, "app-1", code=1) == {"app-1": "sent_back"}
    hub.requires_checks = True
    assert "merges by itself once" in site.grid("merge", "app-2", code=1).err
    assert ([pull.state for pull in hub.pulls], len(site.calls())) == (["OPEN", "OPEN"], calls)


@pytest.mark.long
def test_a_pull_request_is_not_merged_onto_a_base_that_fails_its_plan(hub):
    site = hub.site
    approved(site, "app-1", plan="! grep -qs bad poison")
    site.drain()
    site.commit({"poison": "bad"}, push=True)
    assert "the plan failed with origin/main" in site.grid("merge", "app-1", code=1).err
    site.commit({"poison": "mended"}, push=True)
    assert states(site, "app-1") == {"app-1": "landed"}


@pytest.mark.long
def test_a_merge_that_gets_no_slot_with_the_station_down_is_no_success(site):
    site.configure(station={"max_sessions": 1})
    approved(site, "app-1")
    site.drain()
    builders(site, {"app-2": wait_for("go")})
    site.up()
    until(lambda: site.calls(bead="app-2"))
    site.grid("down", "--keep-agents")
    told = site.grid("merge", "app-1", code=None)
    site.signal("go")
    assert (told.code, site.landed()) == (1, set()) and "grid up" in told.err


@pytest.mark.long
def test_a_merge_onto_a_red_base_goes_on_when_that_is_mended(site):
    site.configure(app={"validation_plan": "! grep -qs bad poison"})
    approved(site, "app-1", plan="")
    site.drain()
    site.commit({"poison": "bad"}, push=True)
    assert (states(site, "app-1", code=1), site.gates()[0]["kind"]) == ({"app-1": "gated"}, "red-base")
    site.commit({"poison": "mended"}, push=True)
    site.drain()
    assert (site.state("app-1"), len(site.calls())) == ("landed", 1)
