"""For tests of filing, approve, mount and park."""

import gc
import os
import re
import shlex
import subprocess
from unittest import mock

from gridstation.base.home import find_home
from gridstation.compose import load
from support.scenes import DRAFTS, approved, debris, saved

PARK = ("park", "app-1", "--reason", "Waits for a fix")


def composed(site):
    with mock.patch.dict(os.environ, site.env, clear=True):
        return load(find_home(site.repo))


def break_store(site, name):
    gc.collect()  # Closes the connections that earlier verbs left in this process.
    for path in (site.repo / ".git/grid/stores").glob(f"{name}.db*"):
        path.write_text("This is no database.\n" * 50)


def follow(site, remedy, filled="true"):
    """Runs the first command that a remedy names, with `filled` where it leaves a blank."""
    command = re.search(r": grid (.*)", remedy)[1]
    return site.grid(*(word.replace("...", filled) for word in shlex.split(command)))


def preconditions(site, bead, code=None):
    return {row["precondition"]: row for row in site.json("mount", bead, code=code)["preconditions"]}


def blocked(site, bead):
    return {name: row for name, row in preconditions(site, bead).items() if row["outcome"] == "BLOCKED"}


def get_stuck(site):
    """app-1 is gated, with a commit, an edit and an untracked file in its worktree."""
    approved(site, "app-1", plan=f"test -e '{site.root}/mended'", notes="An earlier note.")
    site.drain()
    subprocess.run(["sh", "-ec", DRAFTS], cwd=site.worktree("app-1"), env=site.env, check=True)
    return site


def assert_parked(site, told):
    [ref] = saved(site)
    assert ref in told and debris(site) == [ref]
    assert site.git("diff", "--name-only", "main", ref).split() == [
        "README.md",
        "app-1.txt",
        "committed.txt",
        "loose.txt",
    ]
    assert "Draft" in site.git("log", "--format=%s", ref)
    bead = site.json("show", "app-1")
    assert (site.state("app-1"), site.gates(), bead["approval"], bead["assignee"]) == ("parked", [], None, "")
    assert list(bead["metadata"]) == ["validation_plan"]
    assert bead["notes"].startswith("An earlier note.\n") and bead["notes"].count("Waits for a fix") == 1
