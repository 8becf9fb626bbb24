"""No test here reaches the machine's own service manager: stand-ins come first on the PATH, and HOME is scratch."""

import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gridstation.base.home import Home
from gridstation.daemon import service
from gridstation.daemon.background import StartCommand

STAND_IN = """#!/bin/sh
here=$(dirname "$0")
echo "$(basename "$0") $*" >> "$here/asked"
for word in "$@"; do
    [ ! -e "$here/on-$word" ] || . "$here/on-$word"
done
"""
FAIL = "echo Failed to connect to bus >&2; exit 1"


@pytest.fixture
def site(make_site, monkeypatch):
    site = make_site("a 100%h $HOME site")
    (site.root / "bin").mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        (site.root / "bin" / name).write_text(STAND_IN)
        (site.root / "bin" / name).chmod(0o755)
    site.env["PATH"] = f"{site.root / 'bin'}{os.pathsep}{site.env['PATH']}"
    monkeypatch.setattr(service, "START_SECONDS", 0)
    return site


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about systemd")


def when(site, word, script):
    (site.root / "bin" / f"on-{word}").write_text(script)


def asked(site):
    return (site.root / "bin/asked").read_text().splitlines()


def units(site):
    return list(site.root.glob("user/.config/systemd/user/*"))


@on_linux
def test_install_enables_the_unit_and_uninstall_removes_it_even_with_a_broken_config(site):
    printed = site.grid("service", "install", "--print").out
    assert units(site) == [] and not (site.root / "bin/asked").exists()
    done = site.grid("service", "install")
    [unit] = units(site)
    assert unit.read_text() == printed
    assert "has not come up" in done.err and "journalctl" in done.err and "started" not in done.out
    verbs = ["daemon-reload", f"enable {unit.name}", f"restart {unit.name}"]
    assert asked(site) == [*(f"systemctl --user {verb}" for verb in verbs), "loginctl enable-linger"]
    (site.repo / "grid.toml").write_text("[broken")
    assert "Removed" in site.grid("service", "uninstall").out and units(site) == []
    assert f"systemctl --user disable --now {unit.name}" in asked(site)
    assert "no service" in site.grid("service", "uninstall").out


@on_linux
def test_a_unit_that_cannot_be_started_is_taken_back(site):
    when(site, "restart", FAIL)
    assert "Failed to connect" in site.grid("service", "install", code=1).err
    assert units(site) == [] and "disable" in asked(site)[-2]
    when(site, "restart", "")
    when(site, "enable-linger", FAIL)
    assert "stop when you log out" in site.grid("service", "install").err
    earlier = units(site)[0].read_text()
    when(site, "restart", FAIL)
    site.grid("service", "install", env={"TZ": "UTC"}, code=1)
    assert units(site)[0].read_text() == earlier


@on_linux
def test_the_unit_keeps_the_toolchains_and_no_secret_and_what_it_lacks_is_named(site):
    site.configure(station={"notify": ["env:PAGER_URL"]})
    secrets = {"ANTHROPIC_API_KEY": "hunter2", "HTTPS_PROXY": "http://a:hunter2@127.0.0.1:1", "GH_TOKEN": "hunter2"}
    env = secrets | {"PAGER_URL": "json://127.0.0.1:1/hunter2", "GOPATH": "/opt/go"}
    done = site.grid("service", "install", env=env)
    text = units(site)[0].read_text()
    assert 'Environment="GOPATH=/opt/go"' in text and "hunter2" not in text + done.out + done.err
    assert "secrets: ANTHROPIC_API_KEY, GH_TOKEN, HTTPS_PROXY, PAGER_URL." in done.err
    (site.repo / ".git/grid/control/service.env").write_text("".join(f"{name}=x\n" for name in env))
    assert "lacks" not in site.grid("service", "install", env=env).err


@on_linux
@pytest.mark.long
def test_install_returns_once_the_station_serves_and_refuses_beside_one_started_by_hand(site, monkeypatch):
    by_hand = site.up()
    assert "running already" in site.grid("service", "install", code=1).err and units(site) == []
    site.grid("down")
    by_hand.wait(30)
    monkeypatch.setattr(service, "START_SECONDS", 30)
    when(site, "restart", f"'{sys.executable}' -m gridstation up --detach --home '{site.repo}'")
    assert "Installed and started" in site.grid("service", "install").out
    assert site.json("status")["running"]


@pytest.mark.may_skip
@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
@pytest.mark.parametrize("name", ["plain", "a b 100%h é", '$HOME ${X} it\'s "so" [1]* ;\\'])
def test_systemd_reads_the_unit_as_it_was_meant(tmp_path, monkeypatch, name):
    folder = tmp_path / name
    folder.mkdir()
    (folder / "python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(folder / "python"))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    defined = service.definition(Home(folder, folder / "state"), StartCommand(["--home", str(folder)], folder), "linux")
    (tmp_path / defined.name).write_text(defined.text)
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "LANG": "C.UTF-8"}

    def verify(**more):
        command = ["systemd-analyze", "--user", "verify", tmp_path / defined.name]
        return subprocess.run(command, env=env | more, capture_output=True, text=True)

    done = verify()
    assert (done.returncode, done.stderr) == (0, "")
    understood = [line.strip() for line in verify(SYSTEMD_LOG_LEVEL="debug").stdout.splitlines()]
    assert f"WorkingDirectory: {folder}" in understood and f"Environment: PATH={os.environ['PATH']}" in understood


def test_a_launch_agent_holds_the_command_as_it_is():
    folder = Path("/Users/ada/a & b")
    defined = service.definition(Home(folder, folder / "state"), StartCommand(["up", str(folder)], folder), "darwin")
    agent = plistlib.loads(defined.text.encode())
    assert (agent["Label"], agent["ProgramArguments"]) == (defined.name, [sys.executable, "up", str(folder)])
    assert agent["EnvironmentVariables"]["PATH"] == os.environ["PATH"]
