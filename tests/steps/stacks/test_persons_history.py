"""Waiting branches that a person has amended, rebased or merged into."""

import subprocess

import pytest
from support.scenes import build_with, chain, files_of, merge_by_hand

pytestmark = pytest.mark.long
COMMIT = "echo mine > by-hand; git add -A; git commit -qm Mine"


@pytest.fixture
def site(make_site):
    site = make_site(app={"delivery": "branch", "stack": True})
    chain(site, 2)
    site.drain()
    return site


def on_branch(site, bead, script):
    folder = site.root / "theirs"
    site.git("worktree", "add", "-q", str(folder), f"grid/{bead}")
    subprocess.run(["sh", "-ec", script], cwd=folder, env=site.env, check=True)
    site.git("worktree", "remove", str(folder))


def changed(site, bead):
    return site.git("diff", "--name-only", f"main...grid/{bead}").split()


@pytest.mark.parametrize("how", ["squash", "fast-forward"])
def test_an_amended_branch_that_is_merged_has_landed(site, how):
    on_branch(site, "app-1", "echo better > app-1.txt; git commit -qa --amend --no-edit")
    merge_by_hand(site, "app-1", how)
    site.drain()
    assert (site.state("app-1"), site.git("show", "grid/app-2:app-1.txt"), len(site.calls())) == ("landed", "better", 2)


@pytest.mark.parametrize("command", ["merge --no-edit", "rebase"])
def test_what_they_brought_in_from_the_base_or_the_blocker_is_no_part_of_the_change(site, command):
    site.commit({"mistake": "Oops\n"}, push=True)
    on_branch(site, "app-2", f"git {command} -q main")
    site.git("rm", "-q", "mistake")
    site.commit({}, push=True)
    build_with(site, {"app-1": "git rm -q app-1.txt; touch anew"})
    site.grid("rework", "app-1", "--note", "Not so.")
    site.drain()
    merge_by_hand(site, "app-1")
    site.drain()
    assert (changed(site, "app-2"), site.state("app-2"), len(site.calls())) == (["app-2.txt"], "in_review", 3)


def test_a_secret_that_they_merged_in_before_it_was_taken_back_opens_a_gate_whose_remedy_works(site):
    site.commit({"secret": "hunter2hunter2\n"}, push=True)
    on_branch(site, "app-2", "git merge -q --no-edit main")
    site.drain()
    site.git("reset", "-q", "--keep", "HEAD~")
    site.commit({"other": ""})
    site.git("push", "-qf", "origin", "main")
    site.drain()
    assert "holds what was taken back" in site.round("app-2")["reason"]
    on_branch(site, "app-2", "git reset -q --hard HEAD~")
    site.grid("gate", "resolve", "app-2")
    site.drain()
    assert site.state("app-2") == "in_review" and "secret" not in files_of(site, "grid/app-2")


def test_a_dependant_that_they_lift_off_and_merge_does_not_close_its_blocker(site):
    on_branch(site, "app-2", f"git rebase -q --onto main grid/app-1; {COMMIT}")
    merge_by_hand(site, "app-2")
    site.drain()
    site.commit({"theirs": ""}, push=True)
    site.drain()
    assert (site.state("app-1"), site.state("app-2"), len(site.calls())) == ("in_review", "landed", 2)


def test_a_blocker_below_their_commit_is_not_taken_out_in_silence(site):
    on_branch(site, "app-2", COMMIT)
    site.grid("bead", "dep", "remove", "app-2", "app-1")
    site.drain()
    assert "no longer depends on app-1" in site.round("app-2")["reason"]
    on_branch(site, "app-2", "git rebase -q --onto main grid/app-1")
    site.grid("gate", "resolve", "app-2")
    site.drain()
    assert (site.state("app-2"), changed(site, "app-2")) == ("in_review", ["app-2.txt", "by-hand"])


def test_a_branch_with_their_commit_stays_theirs_when_the_station_is_told_to_merge(site):
    on_branch(site, "app-2", COMMIT)
    site.configure(app={"delivery": "merge"})
    site.drain()
    assert (site.state("app-2"), site.landed()) == ("in_review", {"app-1.txt"})
    assert "by-hand" in files_of(site, "grid/app-2")
