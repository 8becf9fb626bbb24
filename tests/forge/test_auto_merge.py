"""Auto-merge and the merge queue: off while a bead is held back, on again afterwards, and never stuck."""

import pytest
from support.github_server import files_at, in_review, lift_holds
from support.scenes import approved
from support.site import ROUND_FILE, until, wait_for

pytestmark = pytest.mark.long


@pytest.fixture
def site(make_site):
    return make_site(app={"delivery": "pr", "pr": {"auto_merge": "squash"}})


@pytest.fixture(autouse=True)
def merges_wait(hub):
    hub.requires_checks = True


def pass_checks(hub):
    """CI passes each commit that it has not seen, and GitHub merges or queues what is then ready."""
    for pull in hub.pulls:
        if pull.state == "OPEN" and hub.follow(pull) not in hub.checks:
            hub.check(pull, "SUCCESS")
    hub.merge_what_is_ready()


def test_a_pause_a_blocker_and_a_rework_each_turn_it_off_with_the_station_down(site, hub):
    pull = in_review(site, hub)
    site.load({"id": "app-2"})
    holds = {
        "paused": (("pause", "app-1"), ("resume", "app-1")),
        "app-2": (("bead", "dep", "add", "app-1", "app-2"), ("bead", "close", "app-2")),
        "reopened": (("bead", "reopen", "app-2"), ("bead", "dep", "remove", "app-1", "app-2")),
    }
    for cause, (hold, release) in holds.items():
        site.grid(*hold)
        assert pull.auto_merge is None, cause
        site.drain()
        assert pull.auto_merge is None and "Auto-merge is off" in site.round("app-1")["reason"], cause
        site.grid(*release)
        site.drain()
        assert pull.auto_merge == "SQUASH" and "Auto-merge" not in site.round("app-1")["reason"], cause

    site.grid("rework", "app-1", "--note", "Count again")
    assert pull.auto_merge is None
    site.drain()
    assert (pull.auto_merge, files_at(site, pull.branch)) == ("SQUASH", {"round.txt": "2"})


def test_it_stays_off_while_any_cause_is_left_and_what_became_ready_meanwhile_then_merges(site, hub):
    pull = in_review(site, hub)
    site.load({"id": "app-2"})
    site.grid("pause", "app-1")
    site.grid("bead", "dep", "add", "app-1", "app-2")
    site.grid("resume", "app-1")
    site.drain()
    pass_checks(hub)
    assert pull.state == "OPEN" and "cannot land before app-2" in site.round("app-1")["reason"]

    site.grid("bead", "close", "app-2")
    site.drain()
    assert site.state("app-1") == "landed"


def test_a_running_station_keeps_it_off_during_a_rework_and_after_one_that_changed_nothing(site, hub):
    pull = in_review(site, hub, "touch same")
    site.role("build", wait_for("go"))
    site.up()
    site.grid("rework", "app-1", "--note", "This loses data")
    assert pull.auto_merge is None
    site.signal("go")
    site.reaches("app-1", "in_review")
    assert pull.auto_merge is None and "nothing was pushed" in site.round("app-1")["reason"]

    site.role("build", ROUND_FILE)
    site.grid("rework", "app-1", "--note", "It really does")
    assert until(lambda: pull.auto_merge) == "SQUASH"


def test_what_a_person_turned_on_comes_back_wherever_the_verb_died_and_what_they_turned_off_does_not(site, hub):
    site.configure(app={"pr": {"auto_merge": "off"}})
    pull = in_review(site, hub)
    pull.auto_merge = "REBASE"
    for place in ("before gh DisablePullRequestAutoMerge", "after gh DisablePullRequestAutoMerge"):
        site.run("pause", "app-1", env={"GRID_CRASH_AT": place}, code=-9)
        if pull.auto_merge:
            site.drain()
        assert pull.auto_merge is None
        site.grid("resume", "app-1")
        site.drain()
        assert pull.auto_merge == "REBASE"

    site.configure(app={"pr": {"auto_merge": "squash"}})
    pull.auto_merge = None
    for verb in ("pause", "resume"):
        site.grid(verb, "app-1")
    site.drain()
    assert pull.auto_merge is None


def test_a_pause_says_so_when_github_is_down_and_finds_a_pull_request_that_was_never_recorded(site, hub):
    approved(site, "app-1")
    site.drain(env={"GRID_CRASH_AT": "after gh EnablePullRequestAutoMerge"}, code=-9)
    pull = hub.pull_of("app-1")
    hub.faults["*"] = 502, "Bad gateway"

    said = site.grid("pause", "app-1").out
    assert "Auto-merge may still be on" in said and "HTTP 502" in said and site.state("app-1") == "paused"
    hub.faults.clear()
    site.drain()
    assert pull.auto_merge is None and "may still be on" not in site.round("app-1")["reason"]

    site.configure(app={"pr": {"auto_merge": "off"}})
    site.grid("resume", "app-1")
    lift_holds(site)
    site.drain()
    assert (site.state("app-1"), pull.auto_merge) == ("in_review", None)


def test_a_queued_pull_request_leaves_the_queue_for_a_pause_or_a_rebuild_and_returns(site, hub):
    hub.has_queue = True
    pull = in_review(site, hub)
    pass_checks(hub)
    site.grid("pause", "app-1")
    assert not pull.queued
    site.grid("resume", "app-1")
    site.drain()
    assert pull.queued

    hub.check(pull, name="optional")
    site.drain()
    assert (site.gates(), pull.queued, files_at(site, pull.branch)) == ([], False, {"round.txt": "2"})
    pass_checks(hub)
    assert pull.queued


def test_an_ejection_from_the_queue_is_rebuilt_with_the_queues_log_or_else_told(site, hub):
    hub.has_queue = True
    pull = in_review(site, hub)
    pass_checks(hub)
    hub.dequeue(pull, "failed_checks", log="test_both FAILED")
    site.drain()
    site.drain()
    [_, rebuild] = site.calls("build")
    assert "test_both FAILED" in rebuild.brief and "merge queue" in rebuild.brief and pull.auto_merge == "SQUASH"

    pass_checks(hub)
    hub.dequeue(pull, "checks_timed_out")
    site.drain()
    story = site.round("app-1")
    assert "merge queue: checks timed out" in story["reason"] and (story["round"], pull.queued) == (2, False)


def test_branches_that_must_be_up_to_date_are_updated_one_at_a_time_and_all_merge(site, hub):
    hub.requires_up_to_date = True
    beads = [f"app-{number}" for number in range(1, 5)]
    site.configure(station={"max_sessions": 1})
    approved(site, *beads)
    site.drain()
    unreviewed = hub.pulls[0]
    unreviewed.review_decision, first_head = "REVIEW_REQUIRED", unreviewed.head

    for merged in (1, 2, 3):
        pass_checks(hub)
        assert sum(pull.state == "MERGED" for pull in hub.pulls) == merged
        site.drain()
        site.drain()

    assert [site.state(bead) for bead in beads] == ["in_review", "landed", "landed", "landed"]
    # Four first commits, and one update each for the two that fell behind. No agent was paid for that.
    assert (len(hub.checks), len(site.calls("build")), hub.follow(unreviewed)) == (6, 4, first_head)
    assert "is behind" in site.round("app-1")["reason"]


@pytest.mark.parametrize("cause", ["the plan is edited", "the base is rewound"])
def test_it_is_off_while_a_waiting_change_is_checked_again(site, hub, cause):
    waits = f'SITE="{site.root}"; [ -e "$SITE/slow" ] || exit 0; touch "$SITE/checking"\n{wait_for("go")}'
    site.configure(app={"validation_plan": waits})
    site.commit({"secret": ""}, push=True)
    pull = in_review(site, hub)
    site.signal("slow")
    if cause == "the plan is edited":
        site.configure(app={"validation_plan": waits + "true"})
    else:
        site.on_base("update-ref", "refs/heads/main", "main~")
    station = site.spawn("up", "--until-idle")
    until(lambda: (site.root / "checking").exists() and pull.auto_merge is None)
    site.signal("go")
    assert (station.wait(60), pull.auto_merge) == (0, "SQUASH")


def test_a_restore_that_pauses_a_bead_turns_it_off(site, hub):
    pull = in_review(site, hub)
    next((site.repo / ".git").rglob("ledger.db")).write_bytes(b"")
    site.run("restore")
    assert (site.state("app-1"), pull.auto_merge) == ("paused", None)


def test_a_restart_leaves_a_suspension_alone_until_it_has_read_the_store(site, hub):
    in_review(site, hub).state = "CLOSED"
    site.drain()
    site.load({"id": "app-2"})
    site.grid("bead", "dep", "add", "app-1", "app-2")
    site.drain()
    asked = hub.count("Find")
    site.drain()
    assert asked and hub.count("Find") == asked
