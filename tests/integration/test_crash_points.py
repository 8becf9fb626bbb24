"""Kills the real station at the crash points of each scenario. It must end as it does when it is left alone."""

import os

import pytest
from support.crashes import SCENARIOS, player

KILLS_PER_SITE = 12
STRIDE = int(os.environ.get("GRID_CRASH_STRIDE", "5"))
"""Every how many places it is killed. An odd number takes "before" and "after" by turns. `make soak` sets it to 1."""


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_station_killed_at_any_point_finishes_the_bead_once(make_site, tool, name):
    for program in SCENARIOS[name].tools:
        tool(program)
    with player(make_site, SCENARIOS[name]) as play:
        clean = play()
        chosen = [place for place in clean.passed if SCENARIOS[name].is_killed_at(place)][::STRIDE]
        waiting, missed, sites = chosen, [], 1
        while waiting:
            # Far apart, so that each kill meets a station that has recovered from the last.
            places = waiting[:: -(-len(waiting) // KILLS_PER_SITE)]
            killed, sites = play(places, like=clean).killed, sites + 1
            # Recovering from one kill can skip another's place, which then waits for a later site.
            missed += [] if killed else places
            waiting = [place for place in waiting if place not in (killed or places)]
    print(
        f"{name}: killed at {len(chosen) - len(missed)} of {len(chosen)} places, on {sites} sites",
        *missed,
        sep="\n",
    )
    # A few places depend on timing, such as the reading of a running agent's spend.
    assert chosen and len(missed) <= max(len(chosen) // 10, 1), missed
