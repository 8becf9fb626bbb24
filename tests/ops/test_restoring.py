"""A ledger or a store is lost, and `grid restore` is the way back."""

import gc
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.damage import DAMAGES
from support.front_door import follow
from support.site import OWN_FILE, is_alive, until, wait_for

LEDGER, STORE = "control/ledger.db", "stores/app.db"


def state(site, name=""):
    return site.repo / ".git/grid" / name


def damage(site, name, how="cut in half"):
    gc.collect()  # Closes the connections that earlier verbs left in this process.
    DAMAGES[how](state(site, name))


def freeze_backups(site):
    """Answers with a function that undoes every backup that is taken from now on."""
    shutil.copytree(state(site, "backups"), site.root / "backups")

    def undo():
        shutil.rmtree(state(site, "backups"))
        shutil.copytree(site.root / "backups", state(site, "backups"))

    return undo


@pytest.mark.parametrize("how", ["cut in half", "emptied", "deleted"])
def test_a_lost_store_is_no_empty_backlog_and_the_named_command_brings_it_back_on_its_first_day(site, how):
    beads = {site.bead(approve=False), site.bead(approve=False)}
    damage(site, STORE, how)
    left = state(site, STORE).read_bytes() if how != "deleted" else None
    for verb in (("bead", "list"), ("bead", "export"), ("bead", "create", "Another")):
        assert "grid restore" in site.grid(*verb, code=1).err
    [trouble] = site.json("status")["unreadable"]
    assert "Whatever came after that is lost" in follow(site, trouble["remedy"]).out
    assert {bead["id"] for bead in site.json("bead", "list")} == beads
    assert [path.read_bytes() for path in state(site).glob("backups/*~aside-*/app.db")] == [left] * (left is not None)
    assert "nothing was restored" in site.grid("restore").out


def test_a_damaged_backup_gives_way_to_the_one_before_and_with_none_a_person_must_say_so(site):
    first = site.bead(approve=False)
    [older] = state(site).glob("backups/store-app/*")
    older.rename(older.with_name("20200101T000000Z-1.db"))
    site.bead(approve=False)
    DAMAGES["zeroed in the middle"](max(state(site).glob("backups/store-app/*")))
    damage(site, STORE)
    site.grid("restore")
    assert [bead["id"] for bead in site.json("bead", "list")] == [first]

    damage(site, STORE)
    for backup in state(site).glob("backups/store-app/*"):
        DAMAGES["emptied"](backup)
    follow(site, site.grid("restore", code=1).err)
    assert site.json("bead", "list") == []


@pytest.mark.parametrize("what", ["the file", "its folder"])
def test_a_deleted_ledger_is_a_warning_on_every_verb_until_a_person_decides(site, what):
    old, new = site.bead(), site.bead(approve=False)
    damage(site, LEDGER, "deleted")
    if what == "its folder":
        shutil.rmtree(state(site, "control"))
    for verb in (("status",), ("approve", new), ("bead", "list")):
        assert "was deleted" in (said := site.grid(*verb).err) and "grid restore" in said
    if what == "the file":
        assert site.json("restore")["unapproved"] == [old]
    else:
        site.grid("restore", "--without-backup")
    assert site.grid("status").err == ""
    assert (site.state(old), site.state(new)) == ("unapproved", "unapproved" if what == "the file" else "queued")


def test_doctor_reads_the_whole_file_and_warns_of_a_network_file_system(site, monkeypatch):
    def row(name):
        return next(one for one in site.json("doctor", code=None)["checks"] if one["check"] == name)

    site.bead(approve=False)
    assert (row("backups")["status"], row("disk")["status"]) == ("ok", "ok")
    mount = SimpleNamespace(mountpoint=str(site.repo), fstype="smbfs")
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    assert "network file system (smbfs)" in row("disk")["detail"]
    assert "network file system (smbfs)" in site.grid("reload", code=1).err  # As `up` and `run` do.
    damage(site, STORE, "zeroed in the middle")
    assert "grid restore" in row("backups")["remedy"]


@pytest.mark.long
def test_a_ledger_from_before_the_nights_work_spends_nothing_and_lands_nothing_until_it_is_asked(make_site):
    site = make_site(station={"max_rounds": 1})
    gated, reworked = (site.bead(plan='test -e "$HOME/mended"') for _ in range(2))
    site.drain()
    landed, paused = site.bead(), site.bead()
    undo = freeze_backups(site)
    site.grid("pause", paused)
    site.grid("rework", reworked, "--note", "Again.")
    site.drain()
    damage(site, LEDGER)
    undo()
    calls, tip = site.calls(), site.on_base("rev-parse", "main")

    done = site.json("restore")
    assert (done["paused"], done["unapproved"]) == ([gated], sorted([paused, reworked]))
    (site.root / "user/mended").touch()
    site.drain()
    assert (site.calls(), site.on_base("rev-parse", "main")) == (calls, tip)
    assert len(site.refs(f"refs/grid/saved/{reworked}")) == 1

    site.grid("resume", gated)
    site.grid("gate", "resolve", gated)
    site.grid("approve", paused)
    site.drain()
    assert site.landed() == {f"{bead}.txt" for bead in (gated, landed, paused)}
    assert len(site.calls(bead=gated)) == len(site.calls(bead=landed)) == 1


@pytest.mark.long
def test_a_store_from_before_a_landing_closes_that_bead_and_names_the_one_that_it_lacks(site):
    landed = site.bead()
    blocked = site.bead(approve=False)
    undo = freeze_backups(site)
    site.drain()
    blocker = site.bead()
    site.grid("bead", "dep", "add", blocked, blocker)
    site.grid("approve", blocked)
    damage(site, STORE)
    undo()
    done = site.json("restore")
    assert (done["closed"], done["missing"], done["unapproved"]) == ([landed], [blocker], [blocked])
    site.drain()
    assert (site.state(landed), len(site.calls())) == ("landed", 1)


@pytest.mark.long
@pytest.mark.parametrize(("name", "how"), [(LEDGER, "deleted"), (STORE, "emptied")])
def test_a_file_that_is_lost_under_a_running_station_is_restored_with_one_command(site, name, how):
    site.role("build", wait_for("restored") + OWN_FILE)
    bead = site.bead()
    station = site.up()
    [call] = until(site.calls)
    for path in state(site).glob(f"{name}-*"):
        path.unlink()
    damage(site, name, how)
    done = site.json("restore")
    assert station.wait(30) in (0, 1) and not is_alive(call.pid)
    assert done["paused"] + done["unapproved"] == [bead]
    assert all(Path(folder).is_dir() for folder in done["forgotten"])


@pytest.mark.long
def test_a_station_with_a_new_ledger_stops_the_agents_of_the_old_one(site):
    site.role("build", wait_for("never"))
    site.bead()
    site.up()
    [call] = until(site.calls)
    site.grid("down", "--keep-agents")
    damage(site, LEDGER, "deleted")
    assert "grid restore" in site.drain().err
    assert not is_alive(call.pid)


@pytest.mark.long
@pytest.mark.parametrize("name", [LEDGER, STORE])
def test_a_restore_that_is_killed_at_any_point_leaves_nothing_approved_and_can_be_repeated(site, name):
    bead = site.bead()
    damage(site, name)
    shutil.copytree(state(site), site.root / "damaged")
    site.grid("restore", env={"GRID_CRASH_TRACE": str(site.root / "points")})
    points = list(dict.fromkeys((site.root / "points").read_text().splitlines()))
    assert "before restore replace" in points
    # Nothing happens between the end of one effect and the start of the next.
    for point in (one for one in points if one.startswith("after")):
        gc.collect()
        shutil.rmtree(state(site))
        shutil.copytree(site.root / "damaged", state(site))
        site.run("restore", env={"GRID_CRASH_AT": point}, code=-signal.SIGKILL)
        assert '"queued"' not in site.grid("bead", "round", bead, "--json", code=None).out, point
        site.grid("restore")
        assert (site.state(bead), site.grid("status").err) == ("unapproved", ""), point


@pytest.mark.long
def test_the_commits_and_the_stash_of_a_builder_that_the_backup_does_not_know_are_saved(make_site):
    site = make_site()
    site.configure(app={"setup": f'SITE="{site.root}"; touch "$SITE/in-setup"; {wait_for("on")}'})
    drafts = 'touch drafted; git add -A; git commit -qm Draft; touch stashed; git stash -u; touch "$SITE/built"\n'
    site.role("build", drafts + wait_for("never"))
    site.bead()
    for flag in ("in-setup", "built"):
        station = site.up()
        until((site.root / flag).exists)
        station.kill()
        station.wait()
        site.signal("on")
    for path in (site.repo / ".git/grid/control").glob("ledger.db*"):
        path.write_bytes(b"")
    site.run("restore")
    site.drain()
    assert {"drafted", "stashed"} <= set(site.git("log", "--format=", "--name-only", "--glob=refs/grid/saved").split())
