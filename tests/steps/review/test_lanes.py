"""Calls follow risk."""

import pytest
from support.screening import DECISIONS, OFFENCE, backlog, cases, gates_by_bead, report, steps_of
from support.shop import write
from support.site import OWN_FILE, grade

from gridstation.steps.circuits import CODE_LANES

LONG = "seq 200 > numbers.py"


def asked(site, bead, round_number=1):
    return sorted(call.lane or call.role for call in site.calls(bead=bead) if call.round == round_number)


def test_auto_sizes_the_circuit_by_the_bead_and_the_review_by_the_diff(make_site):
    site = make_site(station={"circuit": "auto"}, app={"delivery": "branch"})
    builds = {"large": LONG, "risky": write("src/auth.py", "A = 1\n"), "tested": OWN_FILE + "seq 200 > a_test.py"}
    site.role("build", cases(builds, OWN_FILE))
    backlog(
        site,
        "small",
        *builds,
        designed={"design": "Use a file."},
        named={"metadata": {"validation_plan": "true", "grid.circuit": "reviewed"}},
    )
    site.drain()

    assert asked(site, "small") == asked(site, "tested") == ["build", "spec-adherence"]
    assert asked(site, "large") == asked(site, "risky") == asked(site, "named") == sorted(["build", *CODE_LANES])
    assert asked(site, "designed") == ["bead-readiness", "build", "explore-code", "explore-prior-art", "spec-adherence"]
    assert "nothing to read" in steps_of(site, "designed")["discovery.explore-decision"]["summary"]
    assert site.round("designed")["dossier"]["missing"] == []
    alone = {call.bead for call in site.calls("critic") if "its only reviewer" in call.brief}
    assert alone == {"small", "tested", "designed"}
    assert "is it correct?" in site.calls("critic", "small")[0].brief


def test_decisions_bind_a_small_task_within_its_three_calls(make_site):
    site = make_site(station={"circuit": "auto"}, files=DECISIONS)
    site.role("lens", cases({"offends": report(OFFENCE)}, report()))
    backlog(site, "fine", "offends")
    site.drain()
    assert asked(site, "fine") == ["build", "explore-decision", "spec-adherence"]
    assert gates_by_bead(site)["offends"]["kind"] == "offence"


@pytest.mark.long
def test_a_later_round_asks_only_the_lanes_that_need_asking(make_site):
    site = make_site(station={"circuit": "reviewed"}, app={"delivery": "branch"})
    mends = {
        "little/2": 'echo more >> "$GRID_BEAD_ID.txt"',
        "much/2": 'seq 50 > "$GRID_BEAD_ID.txt"',
        "wider/2": "touch b.py",
    }
    site.role("build", cases(mends, OWN_FILE, on="$GRID_BEAD_ID/$GRID_ROUND"))
    site.role("critic", cases({"test-coverage/1": grade("D")}, grade("B"), on="$GRID_LANE/$GRID_ROUND"))
    backlog(site, "little", "much", "wider")
    site.drain()

    assert asked(site, "little", 2) == ["build", "test-coverage"]
    assert asked(site, "much", 2) == asked(site, "wider", 2) == sorted(["build", *CODE_LANES])
    grades = site.round("little")["receipt"]["grades"]
    assert [(one["grade"], one["kept_from"]) for one in grades] == [("B", 1), ("B", 1), ("B", None)]

    site.grid("rework", "little", "--note", "Something else.")
    site.drain()
    assert asked(site, "little", 3) == sorted(["build", *CODE_LANES])


def test_circuit_show_prints_the_tables(site):
    for name in ((), ("auto",)):
        shown = site.grid("circuit", "show", *name).out
        assert "auto-small" in shown and "over 120 changed lines" in shown
    calls = {view["name"]: view["calls"] for view in site.json("circuit", "show", "auto")["circuits"]}
    assert calls == {"auto-small": 5, "screened": 8, "full": 13}


def test_lines_in_another_order_are_no_small_mend(make_site):
    site = make_site(station={"circuit": "reviewed"})
    site.role("build", cases({"1": "seq 100"}, "seq 100 -1 1", on="$GRID_ROUND") + " > steps.txt")
    site.role("critic", cases({"test-coverage/1": grade("D")}, grade("B"), on="$GRID_LANE/$GRID_ROUND"))
    bead = site.bead()
    site.drain()
    assert asked(site, bead, 2) == sorted(["build", *CODE_LANES])
