"""Rate limits and bad logins, on a real station."""

import json
import time
from pathlib import Path

import pytest
from support.front_door import blocked
from support.site import OWN_FILE, is_alive, result, until, wait_for

from gridstation.base.text import local_time

TRANSCRIPTS = Path(__file__).with_name("transcripts")


@pytest.fixture
def events_of(site):
    """The events that on_event was given."""
    record = site.root / "events"
    record.touch()
    site.configure(station={"on_event": ["sh", "-c", f"cat >> {record}; echo >> {record}"]})
    return lambda kind: [
        one for one in map(json.loads, filter(None, record.read_text().splitlines())) if one["kind"] == kind
    ]


def as_claude(site, name="script"):
    command = ["sh", str(site.root / "agent.sh")]
    site.configure(agents={"environments": {name: {"harness": "claude", "command": command}}})


@pytest.mark.long
def test_a_limit_that_lifts_soon_is_waited_out_and_spends_neither_a_round_nor_an_attempt(site):
    site.configure(station={"max_rounds": 1})
    limited = f'if [ "$(wc -l < "$SITE/calls")" -le 3 ]; then\n{result({"retry_after_s": 0.2})}exit 75; fi\n'
    site.role("build", 'echo "half" >> notes.txt\n' + limited + OWN_FILE)
    bead = site.bead()

    site.drain()

    assert (site.state(bead), [call.round for call in site.calls()]) == ("landed", [1] * 4)
    assert site.on_base("show", "main:notes.txt").split() == ["half"] * 4


@pytest.mark.long
def test_a_long_limit_holds_its_environment_alone_across_restarts_and_ends_a_drain_with_75(site, events_of):
    site.configure(
        agents={"environments": {"other": {"command": ["sh", str(site.root / "agent.sh")], "model": "free"}}}
    )
    site.role("build", f'[ "$GRID_MODEL" = free ] || {{\n{result({"retry_after_s": 3600})}exit 75; }}\n{OWN_FILE}')
    limited, elsewhere = site.bead(), site.bead("--set", 'grid.agent={"env": "other"}')
    before = time.time()

    first = site.drain(code=75)
    newcomer = site.bead()
    second = site.drain(code=75)

    story = site.round(limited)
    assert before + 3600 <= story["until"] <= time.time() + 3600
    for told in (first.out + first.err, second.out + second.err, site.grid("status").out):
        assert local_time(story["until"]) in told
    assert "The agent script is rate-limited" in site.round(newcomer)["reason"]
    assert local_time(story["until"]) in blocked(site, newcomer)["live_admission"]["detail"]
    assert (site.state(elsewhere), site.state(newcomer), site.gates()) == ("landed", "queued", [])
    assert sorted(call.bead for call in site.calls()) == sorted([limited, elsewhere]) and len(events_of("limit")) == 1

    site.role("build", OWN_FILE)
    site.grid("resume", limited)
    site.drain()

    assert {site.state(limited), site.state(newcomer)} == {"landed"}


def test_a_limit_without_a_reset_time_backs_off_for_minutes(site):
    site.role("build", "exit 75")
    bead = site.bead()
    before = time.time()

    site.drain(code=75)

    assert before + 300 <= site.round(bead)["until"] <= time.time() + 300 and len(site.calls()) == 1


@pytest.mark.long
def test_a_bad_login_is_one_message_and_no_gate_and_a_new_start_tries_again(site, events_of):
    as_claude(site)
    site.configure(station={"max_sessions": 2})
    site.role("build", f"cat {TRANSCRIPTS}/claude-401.jsonl; exit 1")
    beads = [site.bead() for _ in range(4)]

    site.drain()

    [event] = events_of("limit")
    status = site.grid("status").out
    assert "claude auth login" in json.dumps(event) and site.gates() == [] and len(site.calls()) <= 2
    assert status.count("is not logged in") == status.count("claude auth login") == 1, status

    site.role("build", f"{OWN_FILE}cat {TRANSCRIPTS}/claude-success.jsonl")
    site.drain()

    assert {(site.state(bead), site.round(bead)["round"]) for bead in beads} == {("landed", 1)}


@pytest.mark.long
def test_a_running_agent_is_read_as_what_it_is_after_the_settings_name_another(site):
    as_claude(site, "first")
    site.configure(agents={"environment": "first"})
    ends = f'[ "$GRID_BEAD_ID" = app-done ] && cat {TRANSCRIPTS}/claude-success.jsonl && exit\n'
    site.role("build", wait_for("go") + OWN_FILE + ends + f"cat {TRANSCRIPTS}/claude-429.jsonl; exit 1")
    site.load({"id": "app-done"}, {"id": "app-limited"})
    site.grid("approve", "app-done", "app-limited")
    station = site.up()
    until(lambda: len(site.calls()) == 2)
    site.grid("down", "--keep-agents")
    station.wait()
    site.configure(agents={"environment": "script", "environments": {"first": None}})
    site.signal("go")
    until(lambda: not any(is_alive(call.pid) for call in site.calls()))
    site.role("build", OWN_FILE)

    site.drain()

    done = site.round("app-done")
    assert (done["state"], done["calls"], done["cost_usd"]) == ("landed", 1, 0.00756)
    assert (site.state("app-limited"), len(site.calls(bead="app-limited"))) == ("landed", 2)
