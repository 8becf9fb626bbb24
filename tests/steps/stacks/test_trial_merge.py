"""A change that waits on its branch while the base moves."""

import pytest
from support.scenes import approved, debris, merge_by_hand, saved

from gridstation.git.working_copy import remove_tree

PLAN = 'ls >> "$HOME/seen"; test ! -f red && { test ! -f copy || cmp README.md copy; }'


@pytest.fixture
def site(make_site):
    site = make_site(app={"delivery": "branch", "validation_plan": PLAN})
    site.role("build", "cp README.md copy")
    approved(site, "app-1", plan=None)
    site.drain()
    return site


def test_it_is_tried_once_on_each_new_base_and_stays_where_it_is(site):
    head, seen = site.git("rev-parse", "grid/app-1"), site.root / "user/seen"
    site.commit({"theirs": ""}, push=True)
    seen.write_text("")
    site.drain()
    site.drain()
    assert seen.read_text().split() == ["README.md", "copy", "grid.toml", "theirs"] and not site.refs("refs/grid/")
    assert (site.state("app-1"), site.git("rev-parse", "grid/app-1"), len(site.calls())) == ("in_review", head, 1)
    merge_by_hand(site, "app-1")
    site.drain()
    assert (site.state("app-1"), debris(site)) == ("landed", [])


def test_it_is_rebuilt_on_a_base_with_which_it_merges_and_fails(site):
    site.commit({"README.md": "new\n"}, push=True)
    site.drain()
    assert (site.state("app-1"), site.git("show", "grid/app-1:copy"), len(site.calls())) == ("in_review", "new", 2)


@pytest.mark.long
def test_a_red_base_neither_moves_it_nor_costs_a_call(site):
    head = site.git("rev-parse", "grid/app-1")
    site.commit({"red": ""}, push=True)
    site.drain()
    assert (site.state("app-1"), site.git("rev-parse", "grid/app-1"), len(site.calls())) == ("in_review", head, 1)


@pytest.mark.long
def test_no_number_of_moves_of_the_base_spends_a_cap(site):
    for number in range(12):
        site.commit({f"theirs-{number}": ""}, push=True)
        site.drain()
    assert site.state("app-1") == "in_review"


@pytest.mark.long
def test_a_rework_starts_from_the_latest_base_and_is_told_of_a_conflict_in_the_same_call(site):
    site.commit({"copy": "theirs\n", "later": ""}, push=True)
    site.role("build", "test -f later && cp README.md copy")
    site.grid("rework", "app-1", "--note", "Once more.")
    site.drain()
    [_, rework] = site.calls()
    assert "The conflicts are marked in these files:\ncopy" in rework.brief and "Once more." in rework.brief
    assert (site.state("app-1"), site.git("rev-parse", "grid/app-1~")) == ("in_review", site.git("rev-parse", "main"))


@pytest.mark.long
def test_running_another_bead_leaves_it_in_review(site):
    site.commit({"theirs": ""}, push=True)
    site.role("build", "touch other")
    site.grid("run", "Add another file")
    assert (site.state("app-1"), len(site.calls("build"))) == ("in_review", 2)


@pytest.mark.long
def test_nobody_is_told_again_of_a_change_that_still_fits(site):
    site.configure(station={"on_event": ["sh", "-c", 'cat >> "$HOME/events"']})
    site.role("build", "touch other")
    approved(site, "app-2", plan=None)
    site.drain()
    told = (site.root / "user/events").read_text()
    site.commit({"theirs": ""}, push=True)
    site.drain()
    assert "app-2" in told and (site.root / "user/events").read_text() == told


@pytest.mark.long
@pytest.mark.parametrize("has_worktree", [True, False])
def test_a_trial_leaves_a_persons_commit_and_checkout_alone(make_site, has_worktree):
    site = make_site("protected", app={"delivery": "branch", "protected": ["*.txt"]})
    approved(site, "app-1")
    site.drain()
    site.grid("gate", "resolve", "app-1")
    site.drain()
    if not has_worktree:
        remove_tree(site.worktree("app-1"))
    site.commit({"theirs": ""}, push=True)
    site.git("switch", "-q", "grid/app-1")
    site.commit({"by-hand": ""})
    commit = site.git("rev-parse", "HEAD")
    assert "It still passes" in site.drain().out
    assert (site.git("rev-parse", "grid/app-1"), site.git("status", "-s"), saved(site)) == (commit, "", [])


@pytest.mark.long
def test_a_conflict_in_a_persons_commit_is_noticed_and_their_commit_stays(site):
    site.git("switch", "-q", "grid/app-1")
    site.commit({"notes": "mine\n"})
    commit = site.git("rev-parse", "HEAD")
    site.git("switch", "-q", "main")
    site.commit({"notes": "theirs\n"}, push=True)
    site.role("build", "echo both > notes")
    site.drain()
    assert (site.state("app-1"), site.git("show", "grid/app-1:notes")) == ("in_review", "both")
    assert commit in site.git("rev-list", "grid/app-1")


@pytest.mark.long
def test_a_base_that_breaks_the_beads_own_plan_leaves_it_waiting_too(make_site):
    site = make_site("own-plan", app={"delivery": "branch"})
    approved(site, "app-1", plan="test ! -f red")
    site.drain()
    head = site.git("rev-parse", "grid/app-1")
    site.commit({"red": ""}, push=True)
    site.drain()
    assert (site.state("app-1"), site.git("rev-parse", "grid/app-1")) == ("in_review", head)
