"""Work that did not land is under a ref that the output names, and `grid gc` frees only what is safe."""

import shutil

import pytest
from support.scenes import DRAFTS, approved, builders, colleague, debris, saved
from support.site import GRID, OWN_FILE, until, wait_for

CLOSES_AFTER_REBASE = f'if [ -e theirs ]; then {GRID} bead close "$GRID_BEAD_ID"; sleep 60; fi'


def assert_holds_the_drafts(site, ref):
    assert [site.git("show", f"{ref}:{name}") for name in ("committed.txt", "README.md", "loose.txt")] == [
        "one",
        "app\ntwo",
        "three",
    ]
    assert "Draft" in site.git("log", "--format=%s", ref).splitlines()


@pytest.fixture
def gated(make_site):
    site = make_site(station={"max_rounds": 1})
    builders(site, {"app-1": DRAFTS}, plan="echo some output; false")
    site.drain()
    return site


@pytest.mark.long
def test_a_bead_that_is_closed_or_edited_while_it_runs_has_its_work_saved_and_lands_nothing(site):
    working = DRAFTS + 'touch "$SITE/$GRID_BEAD_ID"\n' + wait_for("never")
    builders(site, {"app-closed": working, "app-edited": working})
    station = site.spawn("up", "--until-idle")
    until(lambda: (site.root / "app-closed").exists() and (site.root / "app-edited").exists())
    site.grid("bead", "close", "app-closed")
    site.grid("bead", "update", "app-edited", "--description", "Something else.")
    assert station.wait(60) == 0
    for bead, ref, reason in zip(("app-closed", "app-edited"), saved(site), ("was closed", "was edited"), strict=True):
        assert_holds_the_drafts(site, ref)
        story = site.grid("bead", "round", bead).out
        assert ref in story and reason in story and ref in (site.root / "station.log").read_text()
    assert (site.landed(), debris(site)) == (set(), saved(site))
    assert site.json("show", "app-edited")["status"] == "open"
    site.grid("bead", "close", "app-edited", "--reason", "Not wanted.")
    assert site.round("app-edited")["reason"] == "Not wanted."


def test_a_builder_that_leaves_its_branch_and_closes_its_own_bead_lands_nothing(site):
    builders(site, {"app-1": "git switch -q --detach\n" + DRAFTS + f'{GRID} bead close "$GRID_BEAD_ID"'})
    site.drain()
    [ref] = debris(site)
    assert_holds_the_drafts(site, ref)
    assert (site.landed(), site.state("app-1")) == (set(), "closed")


def test_a_voided_session_keeps_earlier_rounds_and_hand_edits_and_gc_frees_only_its_logs(gated):
    worktree = gated.worktree("app-1")
    (worktree / "by-hand").write_text("mine\n")
    assert [one["bead"] for one in gated.json("gc")["kept"]] == ["app-1"]
    assert "some output" in gated.grid("logs", "app-1").out
    gated.grid("bead", "close", "app-1")
    gated.drain()
    assert gated.json("gc", "--keep-days", "1")["freed"] == []
    assert "Would free" in gated.grid("gc", "--dry-run").out and worktree.parent.exists()
    [freed] = gated.json("gc")["freed"]
    assert freed["bytes"] > 0 and not worktree.parent.exists()
    gated.git("gc", "-q", "--prune=now")
    [ref] = debris(gated)
    assert_holds_the_drafts(gated, ref)
    assert gated.git("show", f"{ref}:by-hand") == "mine"
    assert ref in gated.grid("bead", "round", "app-1").out


def test_commits_are_saved_when_the_worktree_was_deleted(gated):
    shutil.rmtree(gated.worktree("app-1"))
    gated.grid("bead", "close", "app-1")
    gated.drain()
    [ref] = debris(gated)
    assert_holds_the_drafts(gated, ref)


@pytest.mark.parametrize("verb", [("bead", "close", "app-1"), ("gate", "resolve", "--kind", "cap")])
@pytest.mark.long
def test_a_worktree_that_git_has_forgotten_is_kept_and_named(gated, verb):
    folder = gated.worktree("app-1").parent
    (gated.worktree("app-1") / "by-hand").touch()
    shutil.rmtree(gated.repo / ".git/worktrees")
    gated.grid(*verb)
    gated.drain()
    gated.grid("bead", "close", "app-1", code=None)
    gated.drain()
    assert gated.json("gc")["freed"] == []
    [kept] = folder.glob("*/by-hand")
    assert str(kept.parent) in gated.grid("bead", "round", "app-1").out


def test_a_branch_of_the_same_name_is_saved_before_it_is_reused(site):
    site.git("switch", "-qc", "grid/app-1")
    site.commit({"earlier": "work\n"})
    site.git("switch", "-q", "main")
    approved(site, "app-1")
    site.drain()
    [ref] = saved(site)
    assert (site.git("show", f"{ref}:earlier"), site.landed()) == ("work", {"app-1.txt"})
    assert ref in site.grid("bead", "round", "app-1").out


def test_a_delivered_branch_stays_when_its_bead_is_closed_by_hand(make_site):
    site = make_site(app={"delivery": "branch"})
    approved(site, "app-1")
    site.drain()
    site.grid("bead", "close", "app-1")
    site.drain()
    assert site.git("show", "grid/app-1:app-1.txt") == "app-1"


def test_clean_up_removes_read_only_folders_follows_no_link_and_leaves_unknown_folders(make_site):
    site = make_site(files={".gitignore": "cache\n"})
    builders(site, {"app-1": OWN_FILE + 'mkdir -p cache/a; ln -s "$SITE/app" cache/a/link; chmod -R a-w cache'})
    site.drain()
    assert debris(site) == []
    [work_folder] = (site.root / "user/.local/state/gridstation").iterdir()
    (work_folder / "session-unknown").mkdir()
    site.grid("gc")
    assert [path.name for path in work_folder.glob("session-*")] == ["session-unknown"]
    assert (site.repo / "README.md").exists()


def test_a_bead_that_is_closed_while_its_landing_is_checked_does_not_land(site):
    builders(site, {"app-1": DRAFTS + colleague(site, "touch theirs")}, plan=CLOSES_AFTER_REBASE)
    site.drain()
    [ref] = debris(site)
    assert_holds_the_drafts(site, ref)
    assert site.landed() == {"theirs"}
