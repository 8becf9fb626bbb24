"""Jobs that take too much. Each is bounded and ends by itself, so a fault here cannot harm the machine."""

import os
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support.jobs import Bench, as_on_macos, forking, holding
from support.site import OWN_FILE, until

from gridstation.runtime import local
from gridstation.runtime.jobs import JobLimits
from gridstation.runtime.wrapper import NICENESS

LIMITS = JobLimits(memory_mb=100, processes=40)
# Each process starts two more, down to a depth of six: 127 in all.
TREE = "grow() { if [ $1 -gt 0 ]; then grow $(($1 - 1)) & grow $(($1 - 1)) & fi; exec sleep 30; }; grow 6"
GREEDY = {
    "one large process": (holding(150), "limits.memory_mb"),
    "many small ones": (forking(4, holding(40)), "limits.memory_mb"),
    "a row of processes": (forking(80), "limits.processes"),
    "a tree that ignores SIGTERM": (f"trap '' TERM; {TREE}", "limits.processes"),
    "orphans in sessions of their own": (forking(80, "setsid -f sleep 30") + "; sleep 30", "limits.processes"),
}
AS_NOBODY = """
import ctypes, os, runpy
main = runpy.run_path({wrapper!r})["main"]
os.setgid(65534); os.setuid(65534)
"""


@pytest.fixture(params=["linux", pytest.param("macos", marks=pytest.mark.long)])
def bench(request, tmp_path, monkeypatch):
    if request.param == "macos":
        as_on_macos(tmp_path, monkeypatch)
    with Bench(tmp_path, LIMITS) as bench:
        yield bench


def survivors(folder):
    return [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(folder)]


@pytest.mark.long
@pytest.mark.parametrize("name", GREEDY)
def test_a_job_over_a_limit_is_stopped_whole_with_the_name_of_the_setting(bench, name):
    script, setting = GREEDY[name]
    ended = bench.run(script)
    assert (ended.ending, setting in ended.reason, setting.encode() in bench.log()) == ("limit", True, True)
    assert ended.seconds < 20
    assert until(lambda: not survivors(bench.work), 2)


@pytest.mark.long
def test_memory_that_forked_processes_share_counts_once(tmp_path):
    share = 'import os, time; held = b"x" * 60_000_000; os.fork(); os.fork(); time.sleep(0.8)'
    with Bench(tmp_path, LIMITS) as bench:
        assert bench.run(f"{sys.executable} -IS -c '{share}'").succeeded


@pytest.mark.long
def test_a_jobs_own_limits_come_before_the_runners_and_zero_is_none(tmp_path):
    with Bench(tmp_path, LIMITS) as bench:
        assert bench.run(f"{holding(150, 0.7)} & {forking(60, 'sleep 0.7')}", limits=JobLimits(0, 0)).succeeded


def test_a_job_gives_way_to_the_station_for_the_processor_and_for_memory(tmp_path):
    with Bench(tmp_path) as bench:
        bench.submit("echo $$ > pid; exec sleep 30")
        job = psutil.Process(int(bench.written("pid")))
        until(lambda: job.nice() == min(os.nice(0) + NICENESS, 19), 10)
        scores = [Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in (job.pid, bench.wrapper(), "self")]
        assert scores[:2] == ["1000\n", scores[2]]
        assert "GRID_WRAPPER_SETTINGS" not in job.environ()


@pytest.mark.long
@pytest.mark.parametrize(
    ("script", "setting"),
    [(forking(80), "limits.processes"), ("head -c 150000000 /dev/zero | sort | sleep 30", "limits.memory_mb")],
    ids=["processes", "memory"],
)
def test_the_limits_hold_for_a_user_who_is_not_root(monkeypatch, script, setting):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if os.geteuid() == 0:
            (folder / "wrapper.py").write_text(AS_NOBODY.format(wrapper=str(local._WRAPPER)))
            monkeypatch.setattr(local, "_WRAPPER", folder / "wrapper.py")
            (folder / "attempts/job").mkdir(parents=True)
            for path in (folder, folder / "attempts/job"):
                os.chown(path, 65534, 65534)
        with Bench(folder, LIMITS) as bench:
            ended = bench.run(f"id -u; {script}", env={"PATH": os.defpath})
            assert (setting in ended.reason, bench.log().startswith(b"0\n")) == (True, False)


@pytest.mark.long
@pytest.mark.parametrize("how", ["plain", "in a slot", "on macos"])
def test_the_station_and_the_other_beads_live_and_no_rebuild_is_paid_for(make_site, tmp_path, monkeypatch, how):
    monkeypatch.setattr("gridstation.engine.transitions.ATTEMPTS_PER_STEP", 1)
    if how == "on macos":
        as_on_macos(tmp_path, monkeypatch)
    steps = {"validation": "local"} if how == "in a slot" else {}
    site = make_site(limits={"memory_mb": 100, "processes": 40}, compute={"steps": steps})
    site.role("build", f'[ "$GRID_BEAD_ID" = app-forks ] && {{ {forking(80)}; }}\n{OWN_FILE}')
    site.load({"id": "app-forks"}, {"id": "app-eats", "metadata": {"validation_plan": holding(150)}}, {"id": "app-ok"})
    site.grid("approve", "app-forks", "app-eats", "app-ok")
    site.drain()
    gates = {gate["bead"]: gate["reason"] for gate in site.gates()}
    assert "more than 40 processes" in gates["app-forks"] and "limits.processes" in gates["app-forks"]
    assert "more than 100 MB" in gates["app-eats"] and "limits.memory_mb" in gates["app-eats"]
    assert (site.landed(), len(site.calls(bead="app-eats"))) == ({"app-ok.txt"}, 1)
