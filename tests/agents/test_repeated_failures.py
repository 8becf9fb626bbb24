"""An error that nobody foresaw holds the agent if it meets bead after bead, and gates only beads that are to blame."""

import json
import sqlite3
import time
from contextlib import closing

import pytest
from support.scenes import approved
from support.site import OWN_FILE

from gridstation.agents.harness import ExitOutput
from gridstation.agents.troubles import symptom
from gridstation.engine import repeated_failures, transitions
from gridstation.engine.outcomes import Failed
from gridstation.engine.repeated_failures import Failure, History, after_failure, after_success
from gridstation.engine.snapshot import HEAD_START_SECONDS
from gridstation.runtime.jobs import Exit

BROKEN = 'echo "Error: region closed for $GRID_BEAD_ID in $PWD (request req_$$)"; exit 3\n'
BEADS = [f"app-{letter}" for letter in "abcdef"]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transitions, "FIRST_RETRY_SECONDS", 0.01)


def let_the_hold_end(site, *, for_all=False):
    """Moves its end to the moment past, in place of waiting for it."""
    with closing(sqlite3.connect(next((site.repo / ".git").rglob("ledger.db")))) as ledger, ledger:
        [(hold,)] = ledger.execute("SELECT hold FROM holds")
        until = time.time() - (HEAD_START_SECONDS if for_all else 0)
        ledger.execute("UPDATE holds SET hold = ?", (json.dumps(json.loads(hold) | {"until": until, "since": 0}),))


def drain(site, code=75):
    site.drain("--max-wait", "5s", code=code)


@pytest.mark.long
def test_an_agent_that_fails_every_bead_is_held_across_restarts_with_no_gate_and_comes_back(site):
    site.configure(station={"max_sessions": 1})
    site.role("build", BROKEN)
    approved(site, *BEADS)

    drain(site)
    drain(site)

    status = site.grid("status").out
    assert status.count("The agent script is held, for it failed in the same way on 3 beads") == 1, status
    assert "grid logs app-c" in status and "region closed" in site.grid("logs", "app-c").out
    assert (site.gates(), len(site.calls())) == ([], 3 + 3 + 1)

    let_the_hold_end(site, for_all=True)
    drain(site)
    assert (site.gates(), len(site.calls())) == ([], 8)
    assert site.round("app-f")["until"] == pytest.approx(time.time() + 600, abs=60)

    site.role("build", OWN_FILE)
    let_the_hold_end(site)
    drain(site, code=0)
    assert {(site.state(bead), site.round(bead)["round"]) for bead in BEADS} == {("landed", 1)}


@pytest.mark.long
def test_several_bad_beads_starve_no_good_one_and_are_gated_once_it_has_shown_the_agent_to_work(site):
    site.configure(station={"max_sessions": 1})
    site.role("build", f'[ "$GRID_BEAD_ID" = app-d ] || {{ {BROKEN} }}\n{OWN_FILE}')
    approved(site, *BEADS[:4])
    drain(site)
    let_the_hold_end(site)

    drain(site, code=0)

    assert [site.state(bead) for bead in BEADS[:4]] == ["gated", "gated", "gated", "landed"]
    assert site.json("status")["holds"] == []


def alike_after(*steps):
    """Each step is a bead's failure with a symptom, or its success with some work."""
    history, alike = History(), []
    for bead, said, work in steps:
        if said:
            history, alike = after_failure(history, Failure(bead, bead, "build", 1, said, work))
        else:
            history = after_success(history, bead, "build", work)
    return [one.bead for one in alike]


def test_only_the_same_failure_on_other_beads_with_no_success_at_the_same_work_between_counts():
    a, b, c = ((bead, "closed", "build opus") for bead in "abc")
    assert alike_after(a, a, a) == ["a"]
    assert alike_after(a, ("b", "too long", "build opus"), c) == ["a", "c"]
    assert alike_after(a, b, ("d", "", "build opus"), c) == ["c"]
    assert alike_after(a, b, ("d", "", "build opus"), c, a) == []
    assert alike_after(a, b, ("d", "", "readiness haiku"), c) == ["a", "b", "c"]


def test_a_symptom_leaves_out_what_differs_between_calls_and_a_timeout_has_none():
    def of(bead, last_line, ended=Exit("exited", 1)):  # noqa: B008 - it is frozen
        return symptom(Failed("The agent failed."), ExitOutput(ended, last_line=last_line), bead)

    assert of("app-a", "No app-a in /one, req_1") == of("app-b", "No app-b in /two, req_2") != of("app-a", "Too long")
    assert of("app-a", "", Exit("timeout")) == of("app-a", "", Exit("lost")) == ""


@pytest.mark.long
def test_beads_that_fail_alike_for_good_are_not_paid_for_without_end(site):
    site.role("build", BROKEN)
    approved(site, *BEADS[:3])
    for _ in range(repeated_failures.MOST_HOLDS):
        drain(site)
        let_the_hold_end(site, for_all=True)
    drain(site, code=0)
    story = site.round("app-a")
    assert story["needs_person"] and story["until"] > time.time() + 24 * 3600 and "grid resume" in story["remedy"]
