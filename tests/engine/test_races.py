"""Exact orders of events that a real station meets too seldom to test, played by hand in the simulated world."""

import pytest
from simulation.run import Run

from gridstation.beads.edits import Edit
from gridstation.engine.outcomes import Wait
from gridstation.engine.station import Limits


@pytest.fixture
def run(tmp_path):
    run = Run(0, tmp_path, Limits(max_sessions=2, max_in_review=10, bead_usd=100, day_usd=100, day_calls=100))
    run.world.trouble, run.world.repositories["app"].delivery = 0, "merge"
    run.start(scope=None)
    yield run
    run.close()


def approved(run):
    bead = run.person.file("app", "quick", priority=2)
    run.person.approve("app", bead)
    run.audit.glance()
    return bead


def set_status_with_another_tool(run, bead, status):
    run.world.stores["app"].edit(bead.id, Edit({"status": status}))
    run.audit.glance()


def work_off(run):
    while run.threads.waiting:
        run.threads.run(0)


def until_it_starts(run, step):
    while not any(event.kind == "started" and event.step == step for event in run.station.ledger.events()):
        work_off(run)
        run.pass_time(until=run.world.now() + 2)
        run.world.runner.end_due()
        run.tick()


def told(run, step=None):
    return [event.kind for event in run.station.ledger.events() if event.step == step]


def test_an_approval_given_just_after_reopening_is_not_revoked_on_a_reading_from_before(run):
    bead = run.person.file("app", "quick", priority=2)
    set_status_with_another_tool(run, bead, "closed")
    run.tick()
    work_off(run)
    set_status_with_another_tool(run, bead, "open")
    run.person.approve("app", bead)
    run.audit.glance()
    run.come_to_rest()
    assert told(run) == ["approved", "admitted", "claimed", "landed"]


def test_a_bead_that_was_closed_while_it_ran_starts_nothing_when_reopened_though_it_was_approved_twice(run):
    bead = approved(run)
    until_it_starts(run, "build")
    run.person.approve("app", bead)
    run.world.stores["app"].edit(bead.id, Edit({"status": "closed", "assignee": "pat"}))
    run.audit.glance()
    run.come_to_rest()
    set_status_with_another_tool(run, bead, "open")
    run.come_to_rest()
    assert told(run).count("admitted") == 1


def test_a_review_that_rework_overtook_is_not_announced(run):
    run.world.repositories["app"].delivery = "branch"
    bead = approved(run)
    until_it_starts(run, "land.deliver")
    run.person.rework("app", bead)
    run.tick()
    run.come_to_rest()
    assert told(run, "land.deliver") == ["started", "again", "suspending", "suspended", "started", "review"]


def test_only_resuming_a_bead_that_waits_on_a_limit_lifts_it(run):
    run.loop.cache.hold("agent:frontier", Wait("Limited.", "Wait."))
    unapproved, paused = run.person.file("app", "quick", priority=2), approved(run)
    run.person.pause("app", paused)
    for bead, lifted in ((unapproved, False), (paused, False), (paused, True)):
        run.person.resume("app", bead)
        run.tick()
        assert (run.station.ledger.holds() == {}) == lifted


def test_a_store_that_answers_once_between_two_outages_is_not_taken_to_be_unchanged(run):
    store = run.world.stores["app"]
    approved(run)
    store.down = True
    run.tick()
    store.down = False
    work_off(run)
    run.audit.glance()
    store.down = True
    for _ in range(3):
        run.tick()
        work_off(run)
    assert "app" in run.loop.snapshot().troubles


def test_a_bead_that_is_paused_while_its_claim_fails_is_shown_as_paused(run):
    bead = approved(run)
    while "admitted" not in told(run):
        work_off(run)
        run.tick()
    run.person.pause("app", bead)
    run.world.stores["app"].down = True
    work_off(run)
    run.world.stores["app"].down = False
    run.come_to_rest()
    assert "stuck" in told(run)
    assert [standing.state for *_, standing in run.audit.statuses()] == ["paused"]


def test_a_claim_that_was_made_before_a_crash_counts_though_the_bead_was_parked_since(run):
    bead = approved(run)
    while run.world.stores["app"].truth.get(bead.id).status == "open":
        run.tick()
        work_off(run)
    run.stop("killed")
    run.start(scope=None)
    for _ in range(2):
        work_off(run)
        run.tick()
    run.person.park("app", bead)
    work_off(run)
    run.come_to_rest()
    assert [standing.state for *_, standing in run.audit.statuses()] == ["parked"]


def test_a_session_whose_store_hangs_keeps_no_free_slot_from_another_substation(tmp_path):
    run = Run(1, tmp_path, Limits(max_sessions=1, max_in_review=10, bead_usd=100, day_usd=100, day_calls=100))
    run.world.trouble = 0
    run.start(scope=None)
    waiting = approved(run)
    until_it_starts(run, "build")
    run.person.pause("app", waiting)
    run.come_to_rest()
    run.person.resume("app", waiting)
    run.person.file("app", "quick", priority=2)
    run.tick()
    run.threads.slow, run.threads.waiting = run.threads.waiting, []
    run.person.approve("lib", other := run.person.file("lib", "quick", priority=2))
    run.audit.glance()
    for _ in range(2):
        run.tick()
        work_off(run)
    assert other.id in run.loop.cache.sessions
    run.close()
