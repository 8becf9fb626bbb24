"""A real station that is killed, cannot write, or finds that the clock has jumped."""

import os
import shutil

import pytest
from support.site import OWN_FILE, is_alive, result, until, wait_for

from gridstation.base.home import home_at
from gridstation.engine.ledger import Ledger

YEAR = 365 * 24 * 3600
GIT_ON_A_FULL_DISK = """#!/bin/sh
case " $* " in *" worktree add "* | *" commit-tree "*)
    [ -e "{flag}" ] && echo "fatal: {words}" >&2 && exit 128
esac
exec "{git}" "$@"
"""
SHIFTED_CLOCK = """
import os, time
true_time, shift = time.time, os.path.join(os.path.dirname(__file__), "shift")
time.time = lambda: true_time() + float(os.readlink(shift))
"""


@pytest.fixture
def ledger(site):
    ledger = Ledger(home_at(site.repo).control / "ledger.db")
    yield ledger
    ledger.database.close()


def attempts(site, bead):
    return {step["path"]: step["attempts"] for step in site.round(bead)["steps"]}


@pytest.mark.long
def test_the_caps_on_rounds_and_on_attempts_hold_across_a_restart(site):
    second_call = '[ "$(grep -c "^$GRID_BEAD_ID|" "$SITE/calls")" = 2 ]'
    site.role(
        "build", f'if {second_call}; then {wait_for("restarted")} fi; echo $$ > pid; [ "$GRID_BEAD_ID" = app-wrong ]'
    )
    site.load({"id": "app-wrong", "metadata": {"validation_plan": "exit 1"}}, {"id": "app-crashes"})
    site.grid("approve", "app-wrong", "app-crashes")
    station = site.up()
    until(lambda: len(site.calls()) == 4)
    station.kill()
    station.wait()
    site.signal("restarted")
    site.drain()

    assert [call.round for call in site.calls(bead="app-wrong")] == [1, 2, 3]
    assert [call.round for call in site.calls(bead="app-crashes")] == [1, 1, 1]
    assert {gate["bead"]: gate["kind"] for gate in site.gates()} == {"app-wrong": "cap", "app-crashes": "failed"}
    assert site.landed() == set()


def test_a_ledger_write_that_fails_stops_the_station_loudly_and_no_agent_runs_unrecorded_or_twice(site, ledger):
    def refuse(kind):
        with ledger.atomically("test") as connection:
            connection.execute("DROP TRIGGER IF EXISTS full")
            connection.execute(
                f"CREATE TRIGGER full BEFORE INSERT ON events WHEN new.kind = '{kind}' AND new.step = 'build'"
                " BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END"
            )

    bead = site.bead()
    for kind, calls in (("started", 0), ("advance", 1)):
        refuse(kind)
        said = site.drain(code=1).err
        assert "ledger.db could not be written: database or disk is full" in said and "free space" in said
        assert len(site.calls()) == attempts(site, bead)["build"] == calls

    refuse("nothing")
    site.drain()
    assert (site.landed(), len(site.calls())) == ({f"{bead}.txt"}, 1)


@pytest.mark.long
def test_a_full_disk_that_only_git_sees_blames_no_bead_and_loses_no_work(site):
    words = "unable to write new index file"
    script = GIT_ON_A_FULL_DISK.format(flag=site.root / "full", git=shutil.which("git"), words=words)
    (site.root / "bin").mkdir()
    (site.root / "bin/git").write_text(script)
    (site.root / "bin/git").chmod(0o755)
    env = {"PATH": f"{site.root / 'bin'}{os.pathsep}{site.env['PATH']}"}
    site.role("build", OWN_FILE + 'touch "$SITE/full"')
    bead = site.bead()
    site.signal("full")

    # Once as the worktree is made, with a station that may not wait.
    said = site.drain("--max-wait", "0", env=env, code=75).err
    assert "A disk is full" in said and "grid up" in said
    assert (site.calls(), site.gates()) == ([], [])
    (site.root / "full").unlink()

    # And once as the agent's work is committed, with one that does.
    site.up(env=env)
    until(site.calls)
    until(lambda: (site.root / "station.log").read_text().count("A disk is full"))
    assert words in until(lambda: site.json("status")["holds"])[0]["reason"]
    (site.root / "full").unlink()
    site.reaches(bead, "landed")
    assert (len(site.calls()), site.json("status")["holds"]) == (1, [])


def test_a_clock_that_jumps_times_no_agent_out_and_stretches_no_wait(site, ledger):
    def shift_clock(seconds):
        (site.root / "clock/new").symlink_to(str(seconds))
        (site.root / "clock/new").replace(site.root / "clock/shift")

    def holds():
        return sum(event.kind == "held" for event in ledger.events())

    (site.root / "clock").mkdir()
    (site.root / "clock/sitecustomize.py").write_text(SHIFTED_CLOCK)
    shift_clock(0)
    limited = result({"retry_after_s": 3600}) + "exit 75"
    site.role("build", f'if [ "$GRID_BEAD_ID" = app-limited ]; then {limited}; fi\n{wait_for("go")}{OWN_FILE}')
    site.load({"id": "app-slow"}, {"id": "app-limited"})
    site.grid("approve", "app-slow")
    site.up(env={"PYTHONPATH": str(site.root / "clock")})
    (slow,) = until(site.calls)
    site.grid("approve", "app-limited")

    for count, jump in enumerate((YEAR, -YEAR), start=1):
        until(lambda count=count: holds() == count)
        shift_clock(jump)
        site.bead(approve=False)  # Wakes the station, which would else look at the clock within half a minute.
        until(lambda count=count: len(site.calls(bead="app-limited")) == count + 1)
    assert is_alive(slow.pid)

    site.signal("go")
    site.reaches("app-slow", "landed")
    assert attempts(site, "app-slow")["build"] == 1
