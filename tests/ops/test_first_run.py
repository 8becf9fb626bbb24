"""From nothing to a checked branch: init, doctor, run and the demo."""

import json
import os
import pty
import signal

import pytest
from support.site import OWN_FILE, is_alive, wait_for

from gridstation.base.home import home_at
from gridstation.compose import load
from gridstation.ops.operations import OPERATIONS, verb_names


def test_init_finds_the_base_and_the_test_command_in_tracked_files(make_site):
    files = {"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": "{}"}
    site = make_site(files=files, app={"base": "trunk"}, remote=False)
    (site.repo / "grid.toml").unlink()
    (site.repo / "Cargo.toml").touch()
    found = site.json("init")
    assert (found["base"], found["plan"], found["setup"]) == ("trunk", "npm test", "npm ci")
    assert (found["python_path"], found["siblings"], found["hooks"]) == ("", [], False)
    assert site.json("bead", "list") == []


def test_siblings_are_always_found_and_hooks_only_where_they_are_written_down(make_site):
    site = make_site(files={"go.mod": "replace a => ../library\n", ".husky/pre-commit": ""}, remote=False)
    site.git("clone", "-q", ".", "../library")
    (site.repo / "grid.toml").unlink()

    def settings(name):
        config = load(home_at(site.repo)).projects[name].config
        return config.siblings, config.hooks

    assert settings("app") == (("../library",), False)
    found = site.json("init")
    assert (found["siblings"], found["hooks"]) == (["../library"], True)
    site.grid("substation", "add", "../library")
    assert (settings("app"), settings("library")) == ((("../library",), True), ((), True))


def test_init_keeps_an_existing_file(site):
    before = (site.repo / "grid.toml").read_text()
    assert "already exists" in site.grid("init", code=1).err
    assert (site.repo / "grid.toml").read_text() == before


def test_doctor_passes_a_sound_home_and_gives_each_finding_a_remedy(site):
    site.configure(app={"validation_plan": "true"})
    site.grid("check")
    assert {check["status"] for check in site.json("doctor")["checks"]} == {"ok"}

    site.configure(app={"validation_plan": None, "copy": [".env"]})
    site.git("remote", "set-url", "origin", str(site.root / "gone.git"))
    findings = {one["check"]: one for one in site.json("doctor", code=1)["checks"] if one["status"] != "ok"}
    assert {name: one["status"] for name, one in findings.items()} == {
        "app repository": "warning",
        "app plan": "warning",
        "app delivery": "failed",
    }
    assert all(one["remedy"] for one in findings.values())


def test_run_drives_its_own_bead_alone_through_the_critics_to_a_branch(make_site):
    site = make_site(remote=False, app={"delivery": "branch"})
    other = site.bead()
    story = json.loads(site.run("run", "Add a file", "--plan", "ls *.txt", "--json").out)
    assert (story["state"], story["circuit"]) == ("in_review", "reviewed")
    assert site.git("show", f"grid/{story['id']}:{story['id']}.txt") == story["id"]
    assert site.json("show", story["id"])["acceptance_criteria"] == "Add a file"
    assert site.calls(bead=other) == [] and not site.json("status")["running"]


def test_run_goes_through_a_running_station_and_ends_with_the_gate(site):
    site.configure(station={"max_rounds": 1})
    station = site.up()
    told = site.run("run", "Add a file", "--plan", "echo not yet; false", "--circuit", "quick", code=1).out
    assert "not yet" in told and "grid rework" in told
    assert site.json("status")["pid"] == station.pid


def test_run_shows_its_steps_live_in_a_terminal_and_ctrl_c_pauses_it(site):
    site.role("build", "echo Reading the pager\n" + wait_for("never") + OWN_FILE)
    screen, terminal = pty.openpty()
    process = site.spawn("run", "Add a file", "--plan", "true", stdout=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as reader:
        seen = b""
        while b"Reading the pager" not in seen or b"land.deliver" not in seen:
            seen += reader.read(4096)
        process.send_signal(signal.SIGINT)
        while b"grid resume" not in seen:
            seen += reader.read(4096)
        assert process.wait(60) == 1
    [call] = site.calls()
    assert site.state(call.bead) == "paused" and not is_alive(call.pid)


@pytest.mark.long
def test_the_demo_needs_no_identity_and_shows_a_failed_plan_a_finding_two_holds_and_the_history(site):
    (site.root / "user/.gitconfig").unlink()
    (site.root / "scratch").mkdir()
    told = site.run("demo", cwd=site.root, env={"TMPDIR": str(site.root / "scratch")}).out
    for words in ("Only the model is replaced", "AssertionError", "The critics sent it back", "Cy pays Ada 33.33"):
        assert words in told
    verbs = [line.split()[2] for line in told.splitlines() if line.startswith("$ grid ")]
    assert verbs == ["plan", "approve", "up", "report", "merge"]
    assert "tally-1 is still held" in told and "Which output" in told
    assert "tally-2 is still held, after 4 calls" in told and '"Amounts are stored and passed as whole cents' in told
    assert told.count("Refs: tally-") == 5
    assert list((site.root / "scratch").iterdir()) == []


def test_help_names_every_verb_on_one_screen_and_the_long_form_explains_each(site):
    short, long = (site.run(flag, env={"COLUMNS": "80"}).out for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) < 24 and max(map(len, short.splitlines())) <= 80
    for name in verb_names():
        assert name in short.replace(",", " ").split() and f"{name} {OPERATIONS[name].help}" in " ".join(long.split())


@pytest.mark.long
def test_init_in_a_terminal_offers_to_check_what_it_found(make_site):
    site = make_site(files={"Makefile": "test:\n\ttrue\n"})
    (site.repo / "grid.toml").unlink()
    screen, terminal = pty.openpty()
    process = site.spawn("init", stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    with os.fdopen(screen, "r+b", buffering=0) as keyboard:
        keyboard.write(b"y\n")
        seen = b""
        while b"grid run" not in seen:
            seen += keyboard.read(4096)
        assert process.wait(60) == 0
    assert b"It calls no model." in seen and b"The plan passed" in seen
