"""Clients attached to a station in another process."""

import asyncio
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support.exploration import visiting
from support.site import OWN_FILE, until, wait_for

import gridstation
from gridstation.base.home import home_at
from gridstation.compose import load
from gridstation.engine import control, intents, lock


@pytest.mark.long
def test_grid_attach_looks_inside_a_station_that_outlasts_reloads_at_one_address(site):
    assert "grid up" in site.grid("attach", code=1).err
    first = site.bead(title="Clear \x1b[2J the screen", approve=False)
    station = site.up(env={"PYTHONPROFILEIMPORTTIME": "1"})
    uri, folder = site.json("status")["vm_service_uri"], site.repo / ".git/grid/control"
    assert "aiohttp" not in (log := site.root / "station.log").read_text()

    assert site.grid("attach", "tools").out.split() == [
        f"grid.{tool}" for tool in ("requery", "snapshot", "ready", "events", "stats")
    ]
    assert site.json("attach", "invoke", "grid.requery")["value"]["refreshed"] is True
    seen = site.grid("attach").out
    assert first in seen and "1 bead, 1 ready" in seen and "app=embedded" in seen and "\x1b" not in seen
    assert json.loads(site.grid("attach", "invoke", "events", "limit=0").out) == {"count": 0, "events": []}
    assert "cannot be -1" in site.grid("attach", "invoke", "events", "limit=-1", code=1).err
    assert "NAME=VALUE" in site.grid("attach", "invoke", "events", "5", code=2).err
    assert 'Did you mean "ready"' in site.grid("attach", "invoke", "redy", code=1).err
    assert "up --dev" in site.grid("attach", "invoke", "reload", code=1).err

    follower = site.spawn("attach", "events", "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "Listening" in follower.stderr.readline()
    site.grid("reload")
    second = site.bead(approve=False)
    assert json.loads(follower.stdout.readline())["bead"]["id"] == second
    assert site.json("status")["vm_service_uri"] == uri

    token = uri.split("/")[3].encode()
    holders = [path for path in site.root.rglob("*") if path.is_file() and token in path.read_bytes()]
    assert [(path.parent, path.stat().st_mode & 0o077) for path in holders] == [(folder, 0)]

    site.grid("down")
    assert (station.wait(), follower.wait()) == (0, 0)
    assert site.json("status")["vm_service_uri"] is None
    assert "aiohttp" in log.read_text() and "Traceback" not in log.read_text()


@pytest.mark.long
def test_under_dev_a_client_reloads_and_restarts_the_station_around_a_live_agent(site):
    # The station runs on a copy of the code, which the test then edits.
    code = shutil.copytree(Path(gridstation.__file__).parent, site.root / "code/gridstation")
    site.role("build", wait_for("go") + OWN_FILE)
    pid = site.spawn("up", "--dev", env={"PYTHONPATH": str(code.parent)}).pid
    uri = until(lambda: site.json("status")["vm_service_uri"])
    run = site.spawn(
        "run", "Add a file", "--description", "Add a text file.", "--plan", "ls *.txt", "--circuit", "quick"
    )
    bead = until(site.calls)[0].bead

    def reload(*arguments, code=0):
        return site.json("attach", "invoke", "reload", *arguments, code=code)

    site.configure(station={"max_sessions": 2})
    assert reload()["value"] == {"mode": "reload", "generation": 1, "rebuiltBranches": 1}
    assert not site.json("status")["config_changed"]

    good = (config := site.repo / "grid.toml").read_text()
    config.write_text(good.replace('"max_sessions" = 2', '"max_sessions" = "two"'))
    assert "max_sessions" in reload(code=1)["error"]
    config.write_text(good.replace('"app"', '"other"'))
    assert f"{bead} has a live session" in reload(code=1)["error"]
    assert f"{bead} has a live session" in site.grid("reload", code=1).err
    config.write_text(good)
    assert run.poll() is None, "grid run follows its bead through a reload"

    source = (wire := code / "exploration/wire.py").read_text()
    wire.write_text(source + "def broken(:\n")
    assert "SyntaxError" in reload("mode=restart", code=1)["error"]
    wire.write_text(source.replace("GridControllerHost", "New code"))
    assert reload("mode=restart")["value"] == {"mode": "restart", "generation": 2, "rebuiltBranches": 1}

    async def attach():
        async with visiting(uri) as visitor:
            assert (await visitor.call("ext.exploration.core.handshake"))["bindingType"] == "New code"
            assert (await visitor.call("ext.leonard.grid.reload", mode="reload"))["value"]["generation"] == 3

    asyncio.run(attach())
    site.signal("go")
    site.reaches(bead, "landed")
    assert len(site.calls()) == 1 and site.json("status")["pid"] == pid
    until(lambda: not psutil.Process(pid).children())


def test_down_waits_for_a_station_that_is_between_two_loops(site, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(site.root))
    station, tried = load(home_at(site.repo)).station, threading.Event()
    monkeypatch.setattr(control, "try_lock", lambda station: tried.set() or lock.try_lock(station))
    with ThreadPoolExecutor() as executor, lock.try_lock(station):
        stopped = executor.submit(control.command_station, station, "down")
        assert tried.wait(60)
        with lock.announced(station, "station", {}):
            [(_, told)] = until(lambda: intents.unanswered(station.ledger))
    assert (told.order, told.pid) == ("down", stopped.result().pid)
