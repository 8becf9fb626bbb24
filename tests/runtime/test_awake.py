"""Keeping the machine awake, with stand-ins first on the path. The machine's own programs are never started."""

import os
from types import SimpleNamespace

import pytest
from support.site import OWN_FILE, is_alive, wait_for

from gridstation.runtime import awake

STAND_IN = '#!/bin/sh\necho "$$ $*" >> "{root}/held"\ntouch "{root}/awake"\n{then}\n'
pytestmark = pytest.mark.long


@pytest.fixture
def machine(site, monkeypatch):
    def make(platform, then="exec cat", systemd=True):
        monkeypatch.setattr(awake, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(awake, "SYSTEMD_MARK", site.root / ("bin" if systemd else "absent"))
        (site.root / "bin").mkdir()
        for name in ("caffeinate", "systemd-inhibit"):
            (site.root / "bin" / name).write_text(STAND_IN.format(root=site.root, then=then))
            (site.root / "bin" / name).chmod(0o755)
        (site.root / "held").touch()
        site.env["PATH"] = f"{site.root / 'bin'}{os.pathsep}{site.env['PATH']}"
        site.configure(station={"keep_awake": None})
        return lambda: [line.split(" ", 1) for line in (site.root / "held").read_text().splitlines()]

    return make


@pytest.mark.parametrize(
    ("platform", "begins"), [("darwin", f"-i -w {os.getpid()}"), ("linux", "--what=idle:sleep")], ids=["macos", "linux"]
)
def test_the_machine_is_kept_awake_once_while_there_is_work_and_not_when_idle(site, machine, platform, begins):
    held = machine(platform)
    site.drain()
    assert held() == []

    site.role("build", wait_for("awake") + 'kill -0 "$(cut -d" " -f1 "$SITE/held")" || exit\n' + OWN_FILE)
    second = site.bead("--blocked-by", site.bead())
    site.drain()
    [(pid, arguments)] = held()
    assert (site.state(second), arguments.startswith(begins), is_alive(pid)) == ("landed", True, False)


def test_a_refusal_is_one_warning_and_stops_nothing(site, machine):
    held = machine("linux", "echo 'Access denied' >&2; exit 1")
    site.role("build", wait_for("awake") + OWN_FILE)
    bead = site.bead()
    said = site.drain().err
    assert (said.count("systemd-inhibit failed: Access denied"), len(held()), site.state(bead)) == (1, 1, "landed")


@pytest.mark.parametrize("why", ["turned off", "no systemd"])
def test_nothing_is_started_where_it_is_not_wanted_or_cannot_work(site, machine, why):
    held = machine("linux", systemd=why != "no systemd")
    site.configure(station={"keep_awake": why != "turned off"})
    bead = site.bead()
    site.drain()
    assert (held(), site.state(bead)) == ([], "landed")
