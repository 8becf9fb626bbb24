"""Crashes that need a scene of their own. The integration tests sweep the crash points."""

import signal

import pytest
from support.scenes import approved, debris, hook, landings, shipped
from support.site import until, wait_for


def test_a_station_killed_just_after_its_push_does_not_land_twice(site):
    approved(site, "app-1")
    trace = site.root / "trace"
    site.drain(env={"GRID_CRASH_AT": "after git push", "GRID_CRASH_TRACE": str(trace)}, code=-signal.SIGKILL)
    assert trace.read_text().splitlines()[-2:] == ["before git push", "after git push"]
    assert site.state("app-1") != "landed" and len(landings(site, "app-1")) == 1
    site.commit({"theirs": ""}, push=True)
    site.drain()
    assert (site.state("app-1"), len(landings(site, "app-1")), len(site.calls())) == ("landed", 1, 1)
    assert debris(site) == []


@pytest.mark.parametrize("slow", ["checkout", "push"])
@pytest.mark.long
def test_a_git_command_that_outlives_its_station_does_not_upset_the_next_one(make_site, slow):
    site = make_site(files={".gitattributes": "*.big filter=slow\n", "data.big": "stored\n"})
    script = f'SITE="{site.root}"; if mkdir "$SITE/began" 2>/dev/null; then {wait_for("go")} touch "$SITE/ended"; fi'
    if slow == "push":
        hook(site.origin, "pre-receive", script)
    else:
        site.git("config", "filter.slow.smudge", f"{script}; cat")
    site.role("build", f'touch "$SITE/go"; {wait_for("ended")} touch new' if slow == "checkout" else "touch new")
    approved(site, "app-1")
    station = site.spawn("up")
    until((site.root / "began").exists)
    station.kill()
    station.wait()
    site.drain()
    site.signal("go")
    until((site.root / "ended").exists)
    assert (shipped(site, "app-1"), len(site.calls()), debris(site)) == ({"new"}, 1, [])
