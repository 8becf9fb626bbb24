"""What the steps declare is true of a real session, and a session's target is where its change goes."""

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
