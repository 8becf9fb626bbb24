"""What the steps declare is true of a real session, and a session's target is where its change goes."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.github_server import PULL_REQUESTS, github
from support.screening import backlog

from gridstation.base.home import find_home
from gridstation.compose import load


def test_every_step_of_the_full_circuit_leaves_what_it_declares_and_says_what_it_does(make_site):
    site = make_site(station={"circuit": "full"}, app={"hooks": True})
    backlog(site, one={})
    site.drain()

    grid = load(find_home(site.repo))
    session = grid.station.ledger.latest_session("one")
    assert session.state.ending.result == "landed"
    declared = [write for step in session.circuit.steps.values() for write in grid.steps[step.capability].writes]
    assert len(declared) >= 9 and [write.name for write in declared if write.of(session) is None] == []
    assert [name for name, step in grid.steps.items() if step.does == name] == []


def aimed_at_a_branch(site):
    """Return a bead whose session has the target `below`, a branch that is one commit ahead of main."""
    site.git("switch", "-qc", "below")
    (site.repo / "below.txt").write_text("x")
    site.git("add", "below.txt")
    site.git("commit", "-qm", "Below")
    site.git("push", "-q", "origin", "below")
    site.git("switch", "-q", "main")
    # A base that cannot be fetched holds the session at its first step.
    site.origin.rename(site.root / "away")
    bead = site.bead(plan="ls below.txt")
    site.drain("--max-wait", "0s", code=None)
    (site.root / "away").rename(site.origin)
    with closing(sqlite3.connect(site.repo / ".git/grid/control/ledger.db")) as ledger, ledger:
        facts = json.dumps({"target": "below"})
        assert ledger.execute("UPDATE session_states SET state = json_set(state, '$.facts', json(?))", [facts]).rowcount
    site.grid("resume", bead)
    site.drain()
    return bead


@pytest.mark.parametrize("delivery", ["branch", "merge"])
def test_a_change_is_built_on_its_target_and_its_bead_closes_only_on_the_base(make_site, delivery):
    site = make_site(app={"delivery": delivery})
    bead = aimed_at_a_branch(site)
    assert "waits to be merged into origin/below" in site.round(bead)["reason"] and site.landed() == set()
    assert site.git("diff", "--name-only", "below", f"grid/{bead}") == f"{bead}.txt"

    site.git("push", "-q", "origin", f"grid/{bead}:below")
    site.drain()
    assert site.state(bead) == "in_review"
    site.git("push", "-q", "origin", f"grid/{bead}:main")
    site.drain()
    assert site.state(bead) == "landed"


def test_a_pull_request_is_opened_against_the_target(make_site):
    site = make_site(**PULL_REQUESTS)
    with github(site) as hub:
        bead = aimed_at_a_branch(site)
        assert (hub.pull_of(bead).base, site.state(bead)) == ("below", "in_review")
