"""The local runner and its wrapper, on real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support.jobs import Bench, as_on_macos
from support.site import is_alive

from gridstation.runtime import wrapper
from gridstation.runtime.jobs import Progress
from gridstation.runtime.logs import MAX_LINE_BYTES, LogReader, excerpt
from gridstation.runtime.wrapper import SEGMENT_BYTES

# Leaves the process group, drops the job's variables, ignores SIGTERM and keeps the job's output open.
STUBBORN_CHILD = f"""
env -i {sys.executable} -IS -c '
import os, signal, time
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open("child.new", "w").write(str(os.getpid()))
os.rename("child.new", "child")
time.sleep(100)' &
until [ -e child ]; do sleep 0.02; done
"""


on_both_systems = pytest.mark.parametrize(
    "bench", ["linux", pytest.param("macos", marks=pytest.mark.long)], indirect=True
)


@pytest.fixture
def bench(request, tmp_path, monkeypatch):
    if getattr(request, "param", "") == "macos":
        as_on_macos(tmp_path, monkeypatch)
    with Bench(tmp_path) as bench:
        yield bench


@on_both_systems
def test_a_job_gets_its_inputs_and_gives_its_status_log_and_outputs(bench):
    answer = bench.runner.files("job") / "answer"
    ended = bench.run(f"cat; echo oops >&2; echo 42 > '{answer}'; exit 3", inputs={"brief": b"hi\n"}, stdin="brief")
    assert (ended.ending, ended.code) == ("exited", 3)
    assert bench.log() == b"hi\noops\n"
    assert bench.runner.output("job", "answer", 100) == b"42\n"
    assert bench.runner.output("job", "other", 100) is None


def test_a_job_inherits_only_the_variables_it_names(bench, monkeypatch):
    for name in ("APP_MODE", "APP_TOKEN", "UNRELATED"):
        monkeypatch.setenv(name, "set")
    bench.run('echo "$APP_MODE,$APP_TOKEN,$UNRELATED,$OWN"', inherit=("PATH", "APP_*", "!*_TOKEN"), env={"OWN": "1"})
    assert bench.log() == b"set,,,1\n"


@on_both_systems
def test_a_missing_program_is_exit_127_with_its_name(bench):
    assert bench.run("", command=("no-such-program",)).code == 127
    assert b"no-such-program" in bench.log()


def test_a_job_that_reads_input_it_was_not_given_does_not_wait(bench):
    assert bench.run("read line").code == 1


@on_both_systems
def test_a_new_runner_adopts_a_live_job_and_never_starts_it_again(bench):
    script = "echo once >> runs; until [ -e go ]; do sleep 0.02; done"
    assert bench.runner.find("job") is Progress.ABSENT
    bench.submit(script)
    second = bench.restarted()
    bench.submit(script, second)
    assert second.find("job") is Progress.RUNNING
    (bench.work / "go").touch()
    assert bench.ended(second).succeeded
    third = bench.restarted()
    bench.submit(script, third)
    assert bench.ended(third).succeeded
    assert (bench.work / "runs").read_text() == "once\n"


@pytest.mark.parametrize("ending", ["exited", "stopped", "timeout"])
@pytest.mark.long
def test_no_descendant_survives_a_job_and_a_namesake_is_untouched(bench, ending):
    with subprocess.Popen([sys.executable, "-IS", "-c", "input()"], stdin=subprocess.PIPE) as namesake:
        bench.submit(STUBBORN_CHILD + "sleep 100" * (ending != "exited"), timeout=4 if ending == "timeout" else 60)
        child = bench.written("child")
        if ending == "stopped":
            bench.runner.stop("job")
        assert bench.ended().ending == ending
        assert not is_alive(child)
        assert namesake.poll() is None
        namesake.kill()


@pytest.mark.long
@pytest.mark.parametrize("bench", ["macos"], indirect=True)
@pytest.mark.parametrize(
    "script",
    [
        # As agents run their shell commands: in a session of their own, which ends at once.
        "setsid sh -c 'sleep 41 & echo $! > child'",
        "env -i sleep 41 & echo $! > child",
        "setsid env -i sh -c 'echo $$ > child; exec sleep 41' & until [ -e go ]; do sleep 0.02; done",
    ],
    ids=["by its token", "by its group", "by its parent"],
)
def test_on_macos_a_process_that_left_the_job_is_found_and_a_namesake_is_untouched(bench, script):
    with subprocess.Popen(["sleep", "41"]) as namesake:
        bench.submit(script)
        child = bench.written("child")
        if "until" in script:
            bench.runner.stop("job")
        bench.ended()
        assert (is_alive(child), namesake.poll()) == (False, None)
        namesake.kill()


@on_both_systems
def test_a_process_whose_name_is_cut_in_mid_character_fails_no_job(bench, tmp_path):
    (program := tmp_path / ("é" * 20)).symlink_to(shutil.which("sh"))
    with subprocess.Popen([program, "-c", "read line"], stdin=subprocess.PIPE):
        assert bench.run(f"'{program}' -c 'sleep 41; true' & echo $! > child").succeeded
    assert not is_alive(bench.written("child"))


def test_a_station_from_before_an_upgrade_can_still_start_the_wrapper(tmp_path):
    command = [sys.executable, "-I", "-S", wrapper.__file__, tmp_path, "token", "60", "0", "sh", "-c", "exit 3"]
    subprocess.run(command, check=True, cwd=tmp_path)
    assert json.loads((tmp_path / "exit").read_text())["code"] == 3


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("echo 'cp: No space left on device'; exit 1", "lost"),
        ("echo 'Error: ENOSPC: no space left on device, write'; exit 1", "lost"),
        ("echo 'cp: No space left on device'", "exited"),
        ("echo 'cp: No space left on device'; seq 1000; exit 1", "exited"),
    ],
)
def test_a_job_that_fails_with_a_full_disk_in_its_last_words_says_nothing_of_the_work(bench, script, ending):
    assert bench.run(script).ending == ending


def test_stopping_an_ended_job_spares_the_process_that_now_has_its_pid(bench):
    bench.run("true")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as newcomer:
        (bench.folder / "attempts/job/identity").write_text(json.dumps({"pid": newcomer.pid, "token": "old"}))
        bench.restarted().stop("job")
    assert newcomer.returncode == 0


@on_both_systems
def test_a_job_whose_wrapper_dies_is_lost_and_its_processes_are_ended(bench):
    bench.submit("echo $$ > pid; exec sleep 100")
    job = bench.written("pid")
    os.kill(bench.wrapper(), signal.SIGKILL)
    assert bench.ended().ending == "lost"
    assert not is_alive(job)


@on_both_systems
def test_a_silent_job_stalls(bench):
    assert bench.run("sleep 100", stall=0.3).ending == "stalled"


@pytest.mark.parametrize("sign_of_life", ["echo working", "echo $n > progress"])
@pytest.mark.long
def test_output_or_a_changed_file_keeps_a_job_from_stalling(bench, sign_of_life):
    assert bench.run(f"for n in $(seq 30); do {sign_of_life}; sleep 0.1; done", stall=2).succeeded


def test_time_in_which_the_wrapper_was_frozen_does_not_count(bench):
    # The job itself freezes its wrapper for longer than the time limit, as a sleeping machine would.
    assert bench.run("kill -STOP $PPID; sleep 3; kill -CONT $PPID; sleep 0.1", timeout=2.5, stall=2).succeeded


def test_a_flood_of_output_leaves_a_bounded_log_with_its_start_its_end_and_the_cut_declared(bench):
    bench.run(r"echo first; head -c 50000000 /dev/zero | tr '\0' '\377'; echo; echo last")
    assert sum(path.stat().st_size for path in bench.folder.glob("attempts/job/log.*")) < 3.1 * SEGMENT_BYTES
    assert max(map(len, LogReader(bench.runner, "job").blocks(final=True))) < 2 * MAX_LINE_BYTES
    short = excerpt(bench.runner, "job", 100)
    assert short.startswith("first") and short.endswith("last") and "[49,999,912 bytes of output left out]" in short


@pytest.mark.parametrize("plant", ["ln -s /etc/passwd", "mkfifo", "mkdir"])
def test_an_output_that_is_no_plain_file_is_no_output(bench, plant):
    assert bench.run(f"{plant} '{bench.runner.files('job')}/result'").succeeded
    assert bench.runner.output("job", "result", 100) is None
