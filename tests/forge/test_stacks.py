"""Stacks of pull requests."""

import pytest
from support.scenes import build_with, chain, debris, stacked
from support.site import OWN_FILE, ROUND_FILE, until

HOLD = """if [ -e "$HOME/hold-$GRID_BEAD_ID" ]; then
  touch "$HOME/held"; for _ in $(seq 1200); do [ -e "$HOME/hold-$GRID_BEAD_ID" ] || break; sleep 0.05; done
fi"""


@pytest.fixture(autouse=True)
def _stacking(site):
    site.configure(app={"stack": True})


def shown(site, pull):
    """The files in the pull request's diff."""
    return site.on_base("diff", "--name-only", f"{pull.base}...{pull.branch}").split()


@pytest.mark.long
def test_five_deep_through_a_review_comment_a_squash_of_each_and_a_kill(site, hub):
    build_with(site, {"app-2": 'echo "$GRID_ROUND" > app-2.txt'})
    beads = chain(site, 5, plan=HOLD)
    site.drain()
    pulls = [hub.pull_of(bead) for bead in beads]
    assert [pull.base for pull in pulls] == ["main", *(f"grid/{bead}" for bead in beads[:-1])]
    assert all(lower.url in pulls[4].body for lower in pulls[:4]) and "### Stack" not in pulls[0].body

    hub.comment_on_line(pulls[1], "wanda", "Count again.")
    (hold := site.root / "user/hold-app-4").touch()
    station = site.up()
    until((site.root / "user/held").exists)
    station.kill()
    station.wait()
    hold.unlink()
    site.drain()
    assert site.on_base("show", "grid/app-5:app-2.txt") == "2"
    for number, pull in enumerate(pulls):
        assert pull.base == "main" and "### Stack" not in pull.body
        assert [shown(site, one) for one in pulls[number:]] == [[f"{bead}.txt"] for bead in beads[number:]]
        hub.merge(pull)
        site.drain()
        hub.delete_branch(pull.branch)
    assert [site.state(bead) for bead in beads] == ["landed"] * 5 and hub.pulls == pulls
    assert site.on_base("rev-list", "--count", "main") == "6", "five commits, after the first"
    assert (len(site.calls("build")), site.on_base("show", "main:app-2.txt"), debris(site)) == (6, "2", [])


def test_auto_merge_is_on_only_for_a_pull_request_that_targets_the_base(site, hub):
    site.configure(app={"pr": {"auto_merge": "squash"}})
    hub.requires_checks = True
    chain(site, 2)
    site.drain()
    first, second = hub.pulls
    assert (first.auto_merge, second.auto_merge) == ("SQUASH", None)
    second.auto_merge = "MERGE"
    site.drain()
    assert second.auto_merge is None
    hub.merge(first)
    site.drain()
    assert (second.base, second.auto_merge, second.state) == ("main", "SQUASH", "OPEN")


@pytest.mark.long
def test_a_paused_dependant_is_retargeted_as_soon_as_its_blocker_has_merged(site, hub):
    chain(site, 2)
    site.drain()
    site.grid("pause", "app-2")
    hub.merge(hub.pulls[0])
    site.drain()
    assert hub.pulls[1].base == "main"


@pytest.mark.long
def test_one_that_was_closed_by_the_deletion_of_its_target_is_opened_anew(site, hub):
    chain(site, 2)
    site.drain()
    hub.merge(hub.pulls[0])
    hub.delete_branch("grid/app-1")
    site.drain()
    assert [(pull.state, pull.base) for pull in hub.pulls[1:]] == [("CLOSED", "grid/app-1"), ("OPEN", "main")]
    assert (site.state("app-2"), len(site.calls("build"))) == ("in_review", 2)


@pytest.mark.long
def test_with_two_blockers_it_shows_its_own_change_against_a_branch_that_is_then_deleted(site, hub):
    stacked(site, {"app-l": [], "app-r": [], "app-top": ["app-l", "app-r"]})
    site.drain()
    top = hub.pull_of("app-top")
    for blocker in ("app-l", "app-r"):
        assert (top.base, shown(site, top)) == ("grid-base/app-top", ["app-top.txt"])
        hub.merge(hub.pull_of(blocker))
        site.drain()
    assert (top.base, shown(site, top), hub.tip("grid-base/app-top")) == ("main", ["app-top.txt"], None)


@pytest.mark.long
@pytest.mark.parametrize("method", ["squash", "rebase", "merge"])
def test_a_commit_that_a_person_pushed_survives_the_restack(site, hub, method):
    build_with(site, {"app-1": ROUND_FILE})
    chain(site, 2)
    site.drain()
    first, second = hub.pulls
    theirs = hub.push(second.branch, {"by-hand": ""})
    site.grid("rework", "app-1", "--note", "Again.")
    site.drain()
    assert shown(site, second) == ["app-2.txt", "by-hand"]
    hub.merge(first, method)
    site.drain()
    assert (second.base, shown(site, second)) == ("main", ["app-2.txt", "by-hand"])
    assert theirs in site.on_base("rev-list", second.branch) and len(site.calls("build")) == 3


@pytest.mark.long
def test_a_move_of_the_base_pushes_only_to_the_pull_request_that_it_breaks(site, hub):
    site.configure(app={"pr": {"auto_merge": "squash"}})
    hub.requires_checks = True
    build_with(site, {"app-broken": "cp README.md copy", "app-fine": OWN_FILE})
    stacked(site, {"app-fine": [], "app-broken": []}, plan="test ! -f copy || cmp README.md copy")
    site.drain()
    fine = hub.tip("grid/app-fine")
    hub.push("main", {"README.md": "new\n"})
    site.drain()
    assert hub.tip("grid/app-fine") == fine and site.on_base("show", "grid/app-broken:copy") == "new"
    assert hub.count("DisablePullRequestAutoMerge") == 1 and all(pull.auto_merge for pull in hub.pulls)


@pytest.mark.long
def test_one_that_was_merged_into_a_merged_branch_while_the_station_was_down_is_opened_anew(site, hub):
    beads = chain(site, 3)
    site.drain()
    for pull in hub.pulls[:2]:
        hub.merge(pull)
    site.drain()
    anew = hub.pulls[3]
    assert (anew.base, shown(site, anew), shown(site, hub.pulls[2])) == ("main", ["app-2.txt"], ["app-3.txt"])
    hub.merge(anew)
    site.drain()
    assert [site.state(bead) for bead in beads] == ["landed", "landed", "in_review"] and len(site.calls("build")) == 3


@pytest.mark.long
@pytest.mark.parametrize("order", ["the top into the base", "from the top down"])
def test_a_stack_that_is_merged_as_one_lands_whole_with_no_call(site, hub, order):
    site.role("build", 'echo "$GRID_BEAD_ID" > shared.txt')
    beads = chain(site, 3)
    site.drain()
    if order == "the top into the base":
        hub.pulls[2].base = "main"
    for pull in hub.pulls[:1:-1] if order == "the top into the base" else hub.pulls[::-1]:
        hub.merge(pull)
        site.drain()
    assert [site.state(bead) for bead in beads] == ["landed"] * 3
    assert (len(site.calls("build")), len(hub.pulls), site.on_base("show", "main:shared.txt")) == (3, 3, "app-3")


@pytest.mark.long
def test_what_a_person_merged_in_from_the_base_is_no_part_of_the_change(site, hub):
    chain(site, 2)
    site.drain()
    site.commit({"mistake": "Oops\n"}, push=True)
    theirs = site.root / "theirs"
    site.git("clone", "-qb", "grid/app-2", str(site.origin), str(theirs))
    site.git("merge", "-q", "--no-edit", "origin/main", cwd=theirs)
    site.git("push", "-q", cwd=theirs)
    site.git("rm", "-q", "mistake")
    site.commit({}, push=True)
    hub.merge(hub.pulls[0])
    site.drain()
    assert shown(site, hub.pulls[1]) == ["app-2.txt"]
