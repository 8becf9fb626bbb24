import os
import signal
import subprocess

import pytest
from support.files import contents
from support.front_door import PARK, assert_parked, blocked, follow, get_stuck
from support.scenes import approved, saved
from support.site import OWN_FILE, is_alive, until, wait_for


@pytest.fixture
def stuck(make_site):
    return get_stuck(make_site(station={"max_rounds": 1}))


def test_park_saves_all_work_and_unpark_starts_over(stuck):
    stuck.grid("approve", "app-1")  # A second approval, given during the session, must not outlive the park either.
    told = stuck.grid(*PARK).out
    assert_parked(stuck, told)
    assert "gate-1" in told and "Its worktree last changed" in told
    assert stuck.json("bead", "ready") == []
    stuck.signal("mended")
    follow(stuck, blocked(stuck, "app-1")["defer_state"]["remedy"])
    stuck.drain()
    assert (stuck.state("app-1"), stuck.landed(), len(saved(stuck))) == ("landed", {"app-1.txt"}, 1)
    assert "is not parked" in stuck.grid("unpark", "app-1", code=1).err


def test_park_and_unpark_killed_half_way_are_finished_by_a_rerun(stuck):
    def killed_at(point, verb):
        stuck.run(*verb, env={"GRID_CRASH_AT": point}, code=-signal.SIGKILL)

    killed_at("after store defer", verb=PARK)
    assert "Finish parking it" in stuck.grid("unpark", "app-1", code=1).err
    killed_at("after worktree remove", verb=PARK)
    assert_parked(stuck, stuck.grid(*PARK).out)
    assert_parked(stuck, stuck.grid(*PARK).out)
    killed_at("after store undefer", verb=("unpark", "app-1"))
    stuck.grid("unpark", "app-1")
    assert stuck.state("app-1") == "queued"


def test_a_date_brings_it_back_unapproved_and_an_unpark_that_filing_refuses_writes_nothing(stuck):
    assert "already past" in stuck.grid(*PARK, "--until", "2001-01-01", code=1).err
    stuck.grid(*PARK, "--until", "someday", code=2)
    for date in ("2998-01-01", "2999-01-01"):
        assert stuck.json(*PARK, "--until", date)["until"].startswith(date)
    assert (stuck.state("app-1"), stuck.json("show", "app-1")["status"]) == ("parked", "open")
    stuck.grid("bead", "update", "app-1", "--plan", "echo 'a")
    before = contents(stuck.root)
    assert "does not parse" in stuck.grid("unpark", "app-1", code=1).err
    assert contents(stuck.root) == before
    stuck.grid("bead", "update", "app-1", "--defer", "2001-01-01")
    assert stuck.state("app-1") == "unapproved"


@pytest.mark.long
def test_a_process_without_a_leader_refuses_it_until_overridden(stuck):
    env = stuck.env | {"GRID_SESSION_ID": stuck.round("app-1")["session"]}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=env, start_new_session=True) as survivor:
        before = contents(stuck.root)
        refusal = stuck.grid(*PARK, code=1).err
        assert f"cat (pid {survivor.pid})" in refusal and "Its worktree last changed" in refusal
        assert contents(stuck.root) == before
        told = follow(stuck, refusal.splitlines()[-1]).out
    assert f"These were still alive: cat (pid {survivor.pid})" in told
    assert_parked(stuck, told)


def test_only_a_gate_or_a_pause_admits_however_stale_the_worktree_is(site):
    site.role("build", OWN_FILE + 'touch "$SITE/drafted"\n' + wait_for("never"))
    approved(site, "app-1")
    assert "never had a session" in site.grid(*PARK, code=1).err
    site.up()
    until((site.root / "drafted").exists)
    for path in (worktree := site.worktree("app-1"), *worktree.iterdir()):
        os.utime(path, (0, 0))
    refusal = site.grid(*PARK, "--override-live", code=1).err
    assert "no open gate and no paused session. Its worktree last changed" in refusal
    assert site.state("app-1") == "running"
    follow(site, refusal)
    parked = site.json(*PARK)
    assert (parked["marker"], parked["waived"]) == ("its pause", [])
    assert site.git("show", f"{parked['saved_ref']}:app-1.txt") == "app-1"
    assert site.state("app-1") == "parked" and not is_alive(site.calls()[0].pid)
    assert "job" in site.grid("unpark", "app-1", env={"GRID_SESSION_ID": "session-1"}, code=1).err
