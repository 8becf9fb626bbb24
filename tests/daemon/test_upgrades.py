"""A station whose code is replaced while it runs. It runs on a copy of the package, which the tests then change."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.dashboard import Dashboard
from support.site import OWN_FILE, until, wait_for

import gridstation

WARNING = "runs older code than is installed"
REMEDY = "grid down --keep-agents && grid up"


@pytest.fixture
def code(site):
    return shutil.copytree(Path(gridstation.__file__).parent, site.root / "code/gridstation")


def on(code):
    return {"env": {"PYTHONPATH": str(code.parent)}}


@pytest.mark.long
def test_verbs_say_that_the_station_runs_older_code_and_a_restart_keeps_its_agent(site, code):
    site.role("build", wait_for("go") + OWN_FILE)
    station = site.up(**on(code))
    bead = site.bead()
    until(site.calls)
    version = code / "base/version.py"
    os.utime(version)
    assert WARNING not in site.run("status", **on(code)).err, "the same code, installed again"

    version.write_text('__version__ = "99"\n')
    for verb in ("status", "doctor", "reload"):
        warning = site.run(verb, code=None, **on(code)).err
        assert WARNING in warning and REMEDY in warning, verb

    site.run("down", "--keep-agents", **on(code))
    assert station.wait() == 0
    site.up(**on(code))
    assert WARNING not in site.run("status", **on(code)).err
    site.signal("go")
    site.reaches(bead, "landed")
    assert len(site.calls()) == 1


@pytest.mark.long
def test_a_station_lands_a_bead_and_serves_after_its_modules_were_removed_or_changed(site, code):
    site.up(**on(code))
    for number, module in enumerate(sorted(file for file in code.rglob("*") if file.is_file())):
        if module.name == "wrapper.py":  # A program of its own, which every release keeps at this path.
            continue
        if number % 2:
            module.unlink()
        else:
            module.write_text("raise ImportError('a module of another release')\n")
    shutil.rmtree(code / "exploration")

    bead = site.bead("--set", "grid.circuit=reviewed")
    site.reaches(bead, "landed")
    assert Dashboard(site).get("api/v1/round", id=bead).json["state"] == "landed"
    assert site.json("attach", "invoke", "stats")["ok"]
    site.grid("reload")
    assert "Traceback" not in (site.root / "station.log").read_text()


@pytest.mark.long
def test_a_station_that_does_not_name_its_code_is_older_and_a_job_is_not_told(site):
    site.up()
    assert WARNING not in site.grid("status").err
    path = site.repo / ".git/grid/control/holder.json"
    note = json.loads(path.read_text())
    del note["code"]
    path.write_text(json.dumps(note))
    done = site.grid("status", "--json")
    assert WARNING in done.err and json.loads(done.out)["running"]
    assert WARNING not in site.grid("status", env={"GRID_SESSION_ID": "session-1"}).err
