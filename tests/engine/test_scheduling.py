"""Which beads a real station starts, and in what order."""

import pytest
from support.site import OWN_FILE, until, wait_for

WAITS_FOR_ITS_FLAG = wait_for("$GRID_BEAD_ID") + OWN_FILE


def started(site, count):
    until(lambda: len(site.calls()) >= count)
    return [call.bead for call in site.calls()]


@pytest.mark.long
def test_slots_are_filled_by_priority_then_age_and_a_paused_bead_holds_none(make_site):
    site = make_site(station={"max_sessions": 2})
    site.role("build", WAITS_FOR_ITS_FLAG)
    filed = {"app-a": (3, 2020), "app-b": (2, 2024), "app-c": (2, 2022), "app-d": (0, 2025), "app-e": (2, 2021)}
    site.load(
        *({"id": bead, "priority": p, "created_at": f"{year}-01-01T00:00:00Z"} for bead, (p, year) in filed.items())
    )
    site.grid("approve", *filed)
    site.up()
    assert set(started(site, 2)) == {"app-d", "app-e"}
    waiting = site.round("app-c")
    assert waiting["state"] == "queued" and "max_sessions = 2" in waiting["reason"]

    site.signal("app-d")
    assert started(site, 3)[2:] == ["app-c"]
    site.grid("pause", "app-e")
    assert started(site, 4)[3:] == ["app-b"]
    assert site.state("app-a") == "queued"


@pytest.mark.long
def test_one_bead_is_not_starved_by_five_hundred_older_ones_in_another_substation(make_site):
    site, small = make_site(station={"max_sessions": 1}), make_site("small")
    site.role("build", WAITS_FOR_ITS_FLAG)
    many = [f"app-{number:03}" for number in range(500)]
    site.load(*({"id": bead} for bead in many))
    site.grid("approve", *many)
    site.configure(substations={"lib": {"root": str(small.repo), "base": "main", "delivery": "merge"}})
    site.up()
    assert started(site, 1) == ["app-000"]

    lone = site.bead("--substation", "lib")
    site.signal("app-000")
    site.signal(lone)
    assert started(site, 3) == ["app-000", lone, "app-001"]


@pytest.mark.long
def test_no_bead_starts_while_max_in_review_changes_wait_and_a_merge_lets_the_next_go(make_site):
    site = make_site(station={"max_sessions": 1, "max_in_review": 1}, app={"delivery": "branch"})
    first, second = site.bead(), site.bead()
    site.drain()
    waiting = site.round(second)
    assert (site.state(first), waiting["state"], len(site.calls())) == ("in_review", "queued", 1)
    assert "max_in_review" in waiting["reason"] and "Merge" in waiting["remedy"]

    site.git("push", "-q", "origin", f"grid/{first}:main")
    site.drain()
    assert (site.state(first), site.state(second)) == ("landed", "in_review")
