"""What people do to a repository while a station depends on it."""

import os
import subprocess

import pytest

from gridstation.git import git
from gridstation.git.git import Git, GitError


@pytest.mark.long
def test_run_notices_earlier_merges_and_says_what_its_builder_will_not_see(make_site):
    site = make_site(remote=False, app={"delivery": "branch"}, station={"max_in_review": 2})
    merged, closed = site.bead(), site.bead()
    site.drain()
    site.git("merge", "-q", f"grid/{merged}")
    site.git("merge", "-q", "--squash", f"grid/{closed}")
    site.git("commit", "-qm", "Squashed")

    told = site.grid("bead", "close", closed).out
    assert "Its change is on main already" in told and "did not land" not in told
    assert site.refs("refs/grid") == [] and site.refs(f"refs/heads/grid/{closed}") == []

    site.git("switch", "-qc", "feature")
    site.commit({"paging.py": ""})
    (site.repo / "README.md").write_text("edited\n")
    site.configure(station={"max_in_review": 1})
    done = site.run("run", "Add a file", "--plan", "true", "--circuit", "quick", "--blocked-by", merged)
    assert "starts from main, without the 1 commit and the uncommitted edits in your checkout" in done.err
    assert site.state(merged) == "landed"


def test_a_lost_grid_toml_is_missed_and_can_be_put_back(site):
    site.git("rm", "-q", "--cached", "grid.toml")
    site.git("commit", "-qm", "Keep the settings private")
    bead, before = site.bead(), (site.repo / "grid.toml").read_text()
    site.git("clean", "-xdf")
    refusal = site.grid("up", "--until-idle", code=1).err
    assert "grid.toml is missing" in refusal
    subprocess.run(refusal.splitlines()[1].partition("with: ")[2], shell=True, check=True)
    assert (site.repo / "grid.toml").read_text() == before and site.state(bead) == "queued"


def test_a_linked_worktree_without_a_grid_toml_means_the_original(site):
    site.git("worktree", "add", "-q", "--detach", str(site.root / "linked"))
    (site.root / "linked/grid.toml").unlink()
    site.configure(budget={"day_usd": 2})
    assert site.json("status", cwd=site.root / "linked")["limits"]["day_usd"] == 2


def test_a_home_without_a_grid_toml_keeps_its_backlog_when_renamed(site):
    (site.repo / "grid.toml").unlink()
    (site.repo / ".git/grid").mkdir()
    bead = site.bead()
    site.repo = site.repo.rename(site.root / "renamed")
    assert site.state(bead) == "queued"
    site.grid("init")
    assert site.state(bead) == "queued"


def test_only_the_stations_own_locks_from_before_a_reboot_are_dropped(site, monkeypatch):
    monkeypatch.setattr(git, "LOCK_PATIENCE_SECONDS", 0.3)
    folder = site.root / "worktree"
    site.git("worktree", "add", "-q", "-b", "grid/one", str(folder))
    admin = site.repo / ".git/worktrees/worktree"
    ours = Git(folder, {"GIT_DIR": str(admin), "GIT_WORK_TREE": str(folder)})
    own, users = [admin / "index.lock", site.repo / ".git/refs/heads/grid/one.lock"], site.repo / ".git/index.lock"
    for lock in (*own, users):
        lock.touch()
    with pytest.raises(GitError, match=r"worktree/index\.lock.*delete that file"):
        ours("reset", "--hard")

    for lock in (*own, users):
        os.utime(lock, (0, 0))
    with pytest.raises(GitError, match=r"\.git/index\.lock.*delete that file"):
        Git(site.repo)("reset", "--hard")
    monkeypatch.undo()
    ours("reset", "--hard")
    assert [lock.exists() for lock in (*own, users)] == [False, False, True]


def test_a_delivered_branch_is_the_users_to_try_add_to_or_destroy(make_site):
    site = make_site(remote=False, app={"delivery": "branch", "base": "develop"})
    site.configure(app={"base": None})
    site.git("commit", "-qam", "Leave the base to be found")
    added_to, destroyed = site.bead(), site.bead()
    site.drain()

    site.git("worktree", "remove", "--force", "--force", str(site.worktree(destroyed)))
    site.git("branch", "-D", f"grid/{destroyed}")
    site.git("prune", "--expire=now")
    assert "could not be ended" not in site.grid("bead", "close", destroyed).out

    site.commit({"moved": ""})
    site.git("switch", "-q", f"grid/{added_to}")
    site.commit({"mine": "mine"})
    site.configure(app={"delivery": "merge"})
    site.drain()
    assert [gate["kind"] for gate in site.gates()] == ["checkout"]

    site.git("switch", "-q", "develop")
    site.grid("gate", "resolve", added_to)
    site.drain()
    assert (site.state(added_to), site.landed()) == ("in_review", {"moved"})
    assert site.git("diff", "--name-only", f"develop..grid/{added_to}").split() == [f"{added_to}.txt", "mine"]


def test_a_branch_named_grid_is_refused_before_anything_starts(site):
    site.git("branch", "grid")
    assert "git branch -m grid" in site.grid("up", "--until-idle", code=1).err


def test_run_refuses_a_beads_id_for_a_title(site):
    bead = site.bead(approve=False)
    assert f"grid approve {bead}" in site.grid("run", bead, "--plan", "true", code=1).err
    assert len(site.json("bead", "list")) == 1
