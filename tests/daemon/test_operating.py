"""Starting, stopping and steering a real station."""

import json
import os
import signal

import psutil
import pytest
from support.site import OWN_FILE, is_alive, until, wait_for

DRAFT = 'echo draft >> draft.txt; setsid sh -c \'trap "" TERM; echo $$ > "$SITE/child"; exec sleep 100\' &\n'
RECORD_SPAWNS = """
import pathlib, sys
def record(event, arguments):
    if event in ("subprocess.Popen", "os.posix_spawn", "os.fork", "os.system"):
        with pathlib.Path(__file__).with_name("spawns").open("a") as file:
            print(arguments[:2], file=file)
sys.addaudithook(record)
"""


def stubborn_child(site):
    return until(lambda: (site.root / "child").exists() and (site.root / "child").read_text().strip())


def test_a_second_station_is_refused_by_pid_and_a_dead_one_blocks_nothing(site):
    first = site.up()
    assert f"as pid {first.pid}" in site.grid("up", code=1).err
    first.kill()
    first.wait()
    now = site.json("status")
    assert (now["running"], now["pid"]) == (False, None)
    site.drain()


@pytest.mark.long
def test_pause_stops_every_process_and_resume_goes_on_in_the_same_worktree(site):
    site.role("build", DRAFT + wait_for("never"))
    site.up()
    bead = site.bead()
    child = stubborn_child(site)

    assert site.json("pause", bead)["state"] == "paused"
    assert not is_alive(child) and not is_alive(site.calls()[0].pid)
    assert f"grid resume {bead}" in site.grid("status").out

    site.role("build", "echo finished >> draft.txt")
    site.grid("resume", bead)
    site.reaches(bead, "landed")
    assert site.on_base("show", "main:draft.txt") == "draft\nfinished"
    assert [call.round for call in site.calls()] == [1, 1]


@pytest.mark.long
def test_down_stops_the_agents_and_their_work_goes_on_at_the_next_start(site):
    site.role("build", DRAFT + wait_for("never"))
    station = site.up()
    site.bead()
    child = stubborn_child(site)

    assert site.json("down") == {"stopped": True, "pid": station.pid, "jobs_left": 0}
    assert station.wait(60) == 0 and not is_alive(child)

    site.role("build", "echo finished >> draft.txt")
    site.drain()
    assert site.on_base("show", "main:draft.txt") == "draft\nfinished"


@pytest.mark.long
def test_a_detached_station_reloads_and_can_leave_its_agents_for_the_next(site):
    site.role("build", wait_for("go") + OWN_FILE)
    site.configure(station={"max_sessions": 1})
    first, second = site.bead(), site.bead()
    pid = json.loads(site.run("up", "--detach", "--json").out)["pid"]
    until(site.calls)
    assert site.json("status")["pid"] == pid and site.state(second) == "queued"

    site.configure(station={"max_sessions": "two"})
    assert "max_sessions" in site.grid("reload", code=1).err
    site.configure(station={"max_sessions": 2})
    assert "grid reload" in site.grid("status").out
    site.grid("reload")
    until(lambda: len(site.calls()) == 2)

    assert site.json("down", "--keep-agents")["jobs_left"] == 2
    until(lambda: not is_alive(pid))
    assert all(is_alive(call.pid) for call in site.calls())
    site.signal("go")
    site.drain()
    assert site.landed() == {f"{first}.txt", f"{second}.txt"} and len(site.calls()) == 2


def test_down_reaches_the_agents_of_a_station_that_was_killed(site):
    site.role("build", wait_for("never"))
    station = site.up()
    site.bead()
    [call] = until(site.calls)
    station.kill()
    station.wait()
    assert site.json("down") == {"stopped": False, "pid": None, "jobs_left": 0}
    assert not is_alive(call.pid)


@pytest.mark.long
def test_an_agent_that_hangs_is_stopped_and_its_work_is_kept(make_site):
    site = make_site(agents={"stall": "1s", "timeout": "3s"})
    site.role(
        "build",
        """if [ -e half.txt ]; then mv half.txt "$GRID_BEAD_ID.txt"; exit; fi
        echo half > half.txt
        if grep -q Chatty "$SITE/briefs/$$"; then while :; do echo still here; sleep 0.1; done; fi
        sleep 100""",
    )
    silent, chatty = site.bead(), site.bead(title="Chatty")
    site.drain()
    assert site.landed() == {f"{silent}.txt", f"{chatty}.txt"}
    assert "stalled" in site.grid("bead", "round", silent).out
    assert "time limit" in site.grid("bead", "round", chatty).out
    assert {call.round for call in site.calls()} == {1}


@pytest.mark.long
def test_a_flood_of_output_does_not_swell_the_station(site):
    flood = r"head -c 50000000 /dev/zero | tr '\0' '\377'; yes '{\"type\": \"noise\"}' | head -c 150000000"
    site.role("build", f'{flood}; touch "$SITE/flooded"\n' + wait_for("go") + OWN_FILE)
    process = psutil.Process(site.up().pid)
    bead, peak = site.bead(), 0

    def watch():
        nonlocal peak
        peak = max(peak, process.memory_info().rss)
        return (site.root / "flooded").exists()

    until(watch)
    assert site.json("status")["running"]
    site.signal("go")
    until(lambda: watch() and site.state(bead) == "landed")
    assert peak < 150e6
    assert "bytes of output left out" in site.grid("logs", bead, "--raw").out


def test_a_station_with_nothing_to_do_starts_no_process_however_it_is_woken(site):
    (site.root / "sitecustomize.py").write_text(RECORD_SPAWNS)
    spawns = site.root / "spawns"
    site.configure(station={"max_rounds": 1})
    gated = site.bead(plan="false")
    station = site.up(env={"PYTHONPATH": str(site.root)})
    site.reaches(gated, "gated")
    before = spawns.read_text()
    assert "git" in before

    waiting = site.bead(approve=False)
    site.grid("bead", "update", waiting, "--priority", "0")
    site.bead("--blocked-by", waiting)
    site.grid("pause", gated)
    site.grid("down")
    assert station.wait(60) == 0
    assert spawns.read_text() == before


def test_on_event_hears_of_gates_and_landings_once_and_its_failure_stops_nothing(site):
    site.configure(station={"max_rounds": 1, "on_event": ["sh", "-c", "cat >> ../events; exit 3"]})
    good, bad = site.bead(), site.bead(plan="false")
    assert "on_event failed" in site.drain().err
    site.drain()
    events = [json.loads(line) for line in (site.root / "events").read_text().splitlines()]
    assert sorted((event["kind"], event["bead"]) for event in events) == [("gate", bad), ("landed", good)]
    assert f"grid rework {bad}" in next(event["remedy"] for event in events if event["kind"] == "gate")


def test_ctrl_c_stops_a_station_and_its_agents(site):
    site.role("build", wait_for("never"))
    station = site.up()
    site.bead()
    [call] = until(site.calls)
    os.kill(station.pid, signal.SIGINT)
    assert station.wait(60) == 0 and not is_alive(call.pid)


def test_status_says_why_nothing_runs(site):
    def why():
        return " ".join(site.json("status")["why_idle"].values())

    assert "grid up" in why()
    site.up()
    blocker = site.bead(approve=False)
    assert "grid approve" in why()
    blocked = site.bead("--blocked-by", blocker)
    assert blocker in site.grid("status").out
    site.grid("pause", blocked)
    assert "grid resume" in why() and site.grid("status").out.count("grid resume") == 1
