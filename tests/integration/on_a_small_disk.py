"""A real, small file system that fills. `test_full_disk.py` runs these in a mount namespace of their own."""

import json
import subprocess
from contextlib import suppress

import pytest
from support.site import OWN_FILE, is_alive, result, until, wait_for


class Disk:
    """20 MB, under the ledger or under the worktrees."""

    def __init__(self, site, under):
        self.folder = {"ledger": site.repo / ".git/grid", "worktrees": site.root / "user/.local"}[under]
        self.folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m,nr_inodes=2000", "small", self.folder], check=True)
        self.ballast = self.folder / "ballast"
        self.ballast.mkdir()
        self.fills = f"cat /dev/zero > '{self.ballast}/zeros' 2>/dev/null\n"
        (site.root / "events").touch()
        site.configure(station={"on_event": ["sh", "-c", f"cat >> '{site.root}/events'"]})
        self._site = site

    def fill(self, what="bytes"):
        if what == "bytes":
            subprocess.run(["sh", "-c", self.fills])
            return
        with suppress(OSError):
            for number in range(2000):
                (self.ballast / str(number)).touch()

    def free(self):
        for path in self.ballast.iterdir():
            path.unlink()

    def told(self):
        return [json.loads(line)["kind"] for line in (self._site.root / "events").read_text().splitlines()]


@pytest.mark.parametrize(("under", "what"), [("ledger", "bytes"), ("worktrees", "bytes"), ("worktrees", "files")])
def test_a_build_that_ends_on_a_full_disk_is_told_of_and_lands_once_there_is_room(site, under, what):
    disk = Disk(site, under)
    site.role("build", OWN_FILE + result({}) + 'touch "$SITE/built"\n' + wait_for("full") + "seq 10000")
    bead = site.bead()
    station = site.up()
    until((site.root / "built").exists)
    disk.fill(what)
    site.signal("full")
    until(lambda: disk.told() == ["disk"] and not is_alive(site.calls()[0].pid))
    assert "A disk is full" in site.grid("status").out and str(disk.folder) in site.json("status")["why_idle"]["reason"]
    assert "A disk is full" in (site.root / "station.log").read_text()

    disk.free()
    until(lambda: sorted(disk.told()) == ["disk", "landed", "room"])
    assert (site.state(bead), len(site.calls()), station.poll()) == ("landed", 1, None)
    assert site.grid("logs", bead, "--step", "build").out.split()[-10000:] == [str(n) for n in range(1, 10001)]


def test_a_plan_that_fails_while_the_disk_is_full_for_a_moment_costs_no_rebuild(site):
    disk = Disk(site, "worktrees")
    first_time = (
        f"touch \"$HOME/once\"; {disk.fills} seq 9999 > made; failed=$?; rm '{disk.ballast}/zeros'; exit $failed"
    )
    bead = site.bead(plan=f'if [ ! -e "$HOME/once" ]; then {first_time}; fi')
    site.drain()
    assert (site.state(bead), len(site.calls()), (site.root / "user/once").exists()) == ("landed", 1, True)


@pytest.mark.parametrize("under", ["ledger", "worktrees"])
def test_on_a_disk_that_stays_full_the_station_can_be_stopped_and_a_later_one_goes_on(site, under):
    disk = Disk(site, under)
    site.role("build", wait_for("later") + OWN_FILE)
    bead = site.bead()
    station = site.up()
    [call] = until(site.calls)
    disk.fill()
    until(disk.told)
    if under == "worktrees":
        site.grid("pause", bead)
        assert not is_alive(call.pid)
        site.grid("resume", bead)
    site.grid("down")
    assert station.wait(30) == 0
    until(lambda: not is_alive(call.pid))
    assert "is full" in "".join(site.run("status", code=None)[1:])
    refused = site.run("up", "--until-idle", "--max-wait", "0", code=None)
    assert refused.code in (1, 75) and "Free some space" in refused.err

    disk.free()
    site.signal("later")
    site.drain()
    assert (site.state(bead), site.gates()) == ("landed", [])
    assert (site.repo / ".git/grid/control/last-grid.toml").read_text() == (site.repo / "grid.toml").read_text()
