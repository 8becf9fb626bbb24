"""Budgets and `grid cost`, on a real station."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import date, timedelta

import pytest
from support.site import OWN_FILE, ROUND_FILE, is_alive, result, until, wait_for

from gridstation.engine.budget import start_of_day


def costing(dollars, **more):
    return result({"usage": {"cost_usd": dollars, **more}})


def move_to_yesterday(site, bead):
    [path] = site.repo.glob(".git/**/ledger.db")
    with closing(sqlite3.connect(path)) as ledger, ledger:
        ledger.execute("UPDATE attempts SET started_at = ? WHERE bead = ?", (start_of_day(time.time()) - 1, bead))


@pytest.mark.long
def test_a_spent_bead_budget_is_a_gate_that_neither_a_restart_nor_a_retry_opens_but_rearm_does(site):
    site.configure(budget={"bead_usd": 1})
    site.role("build", ROUND_FILE + costing(0.6))
    bead = site.bead(plan="grep -q 3 round.txt")

    site.drain()
    [gate] = site.gates()
    site.grid("gate", "resolve", gate["id"])
    site.drain()

    [gate] = site.gates()
    assert (gate["kind"], gate["reason"]) == ("budget", "The bead has cost $1.20, and its budget is $1.00.")
    assert len(site.calls()) == 2 and gate["reason"] in site.grid("status").out

    site.grid("bead", "rearm", bead)
    site.drain()

    assert (site.state(bead), site.round(bead)["cost_usd"]) == ("landed", 1.8)


@pytest.mark.long
def test_the_days_dollars_and_calls_hold_across_restarts_until_the_next_day(site):
    site.configure(station={"max_sessions": 1}, budget={"day_usd": 1, "day_calls": 2})
    site.role("build", OWN_FILE + costing(1.5))
    beads = [site.bead() for _ in range(5)]

    site.drain(code=None)
    site.drain(code=None)

    assert [site.state(bead) for bead in beads] == ["landed", *["queued"] * 4]
    assert "The day's budget of $1.00 is spent" in site.grid("status").out

    move_to_yesterday(site, beads[0])
    site.configure(station={"max_sessions": 4})
    site.role("build", OWN_FILE)
    site.drain(code=None)

    assert len(site.calls()) == 3 and len(site.landed()) == 3 and site.gates() == []
    status = site.grid("status").out
    assert "The day's budget of 2 calls is spent" in status and "unknown" in status and "$0.00" not in status


def test_an_agent_that_streams_usage_is_stopped_at_the_budget_even_by_the_station_that_adopts_it(site):
    site.configure(budget={"bead_usd": 1})
    spends = [f"echo '{json.dumps({'usage': {'cost_usd': dollars}})}'\n" for dollars in (0.5, 1.25)]
    site.role("build", OWN_FILE + spends[0] + wait_for("go") + spends[1] + wait_for("never"))
    bead = site.bead()
    station = site.up()
    until(lambda: site.round(bead)["cost_usd"] == 0.5)
    station.kill()
    station.wait()
    site.signal("go")

    site.drain()

    [call] = site.calls()
    assert not is_alive(call.pid) and (site.worktree(bead) / f"{bead}.txt").exists()
    assert ([gate["kind"] for gate in site.gates()], site.round(bead)["cost_usd"]) == (["budget"], 1.25)


def test_cost_is_reported_by_bead_day_tier_and_model_with_unpriced_calls_apart(site):
    assert site.json("cost")["calls"] == 0
    site.configure(agents={"prices": {"listed-*": {"input": 2, "output": 10}}})
    by_bead = {
        "app-stated": costing(1.5, model="big"),
        "app-listed": costing(None, model="listed-1", input_tokens=100_000, output_tokens=5000),
    }
    site.role(
        "build",
        OWN_FILE + "".join(f'if [ "$GRID_BEAD_ID" = {bead} ]; then\n{says}fi\n' for bead, says in by_bead.items()),
    )
    reviewed = {"validation_plan": "true", "grid.circuit": "reviewed"}
    site.load({"id": "app-stated", "metadata": reviewed}, {"id": "app-listed"}, {"id": "app-silent"})
    site.grid("approve", *by_bead, "app-silent")
    site.drain()
    move_to_yesterday(site, "app-listed")

    spent = site.json("cost")

    def lines(name):
        return [(line["name"], line["cost_usd"], line["calls"], line["unpriced_calls"]) for line in spent[name]]

    assert (spent["cost_usd"], spent["calls"], spent["unpriced_calls"], spent["estimated_calls"]) == (1.75, 6, 4, 1)
    assert lines("by_bead") == [("app-stated", 1.5, 4, 3), ("app-listed", 0.25, 1, 0), ("app-silent", None, 1, 1)]
    assert lines("by_day") == [(str(date.today() - timedelta(1)), 0.25, 1, 0), (str(date.today()), 1.5, 5, 4)]
    assert lines("by_tier") == [("frontier", 1.75, 3, 1), ("mid", None, 3, 3)]
    assert lines("by_model") == [
        ("big", 1.5, 1, 0),
        ("listed-1", 0.25, 1, 0),
        ("opus (asked for)", None, 1, 1),
        ("sonnet (asked for)", None, 3, 3),
    ]
    assert site.json("cost", "--days", "1")["cost_usd"] == 1.5
    told = site.grid("cost").out
    assert "$1.75 + 4 unpriced calls" in told and "unknown" in told and "$0.00" not in told
