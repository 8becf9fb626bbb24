"""A person's reason for turning a change down reaches later beads about the same files, and no others."""

import pytest
from support.scenes import approved, builders

WHY = "Prices are whole cents."
FILES = "mkdir -p shop bin; date +%N > shop/price.py; echo x > bin/build"


@pytest.mark.parametrize(
    "verb", ["reject", *(pytest.param(verb, marks=pytest.mark.long) for verb in ("revert", "rework"))]
)
def test_the_reason_reaches_a_bead_that_names_one_of_the_files(make_site, verb):
    site = make_site(app={"delivery": "merge" if verb == "revert" else "branch"})
    builders(site, {"app-1": FILES})
    site.drain()
    site.grid(verb, "app-1", "--note" if verb == "rework" else "--reason", WHY)
    is_told = {
        "Round the totals in shop/price.py.": True,
        "Change `price.py`, at line 3.": True,
        "Make ./bin/build quiet.": True,
        "Round the totals in admin/price.py.": False,
        "Rename old_price.py.": False,
        "Make the build quiet.": False,
    }
    site.load(*({"id": f"app-{number}", "description": text} for number, text in enumerate(is_told, 2)))
    briefs = {text: site.grid("brief", f"app-{number}", "build").out for number, text in enumerate(is_told, 2)}
    assert {text: WHY in brief for text, brief in briefs.items()} == is_told


@pytest.mark.long
def test_it_reaches_the_critics_of_a_change_that_turns_out_to_touch_them(make_site):
    site = make_site(app={"delivery": "branch"}, station={"circuit": "reviewed"})
    builders(site, {"app-1": FILES})
    site.drain()
    site.grid("reject", "app-1", "--reason", WHY)
    builders(site, {"app-2": FILES})
    approved(site, "app-3")
    site.drain()
    assert {WHY in call.brief for call in site.calls("critic", "app-2")} == {True}
    assert {WHY in call.brief for call in site.calls(bead="app-3")} == {False}
