"""A default plan that fails on the base itself is no bead's fault."""

import pytest
from support.front_door import blocked
from support.scenes import approved, colleague, debris, saved
from support.site import OWN_FILE


@pytest.fixture
def red(make_site):
    site = make_site(station={"max_sessions": 1}, app={"validation_plan": "cat mended"})
    approved(site, "app-first", plan=None, priority=0)
    approved(site, "app-held", plan=None)
    site.drain()
    return site


def test_it_is_gated_at_once_holds_only_beads_on_that_plan_and_lifts_when_the_base_moves(red):
    [gate] = red.gates()
    assert (gate["bead"], gate["kind"]) == ("app-first", "red-base")
    assert "red-base" in red.round("app-held")["reason"]
    [(name, row)] = blocked(red, "app-held").items()
    assert (name, "same red-base gate as app-first" in row["detail"]) == ("live_admission", True)
    approved(red, "app-own-plan", plan="true")
    red.role("build", OWN_FILE + "touch mended")
    assert [call.bead for call in red.calls()] == ["app-first"]
    red.drain()
    red.drain()
    assert [call.bead for call in red.calls()] == ["app-first", "app-own-plan", "app-held"]
    assert red.landed() == {"mended", "app-first.txt", "app-held.txt", "app-own-plan.txt"}
    assert (red.gates(), debris(red)) == ([], [])


@pytest.mark.long
def test_a_running_station_notices_the_mended_base(red):
    red.up()
    red.commit({"mended": ""}, push=True)
    red.reaches("app-held", "landed")
    red.reaches("app-first", "landed")
    assert len(red.calls()) == 2


@pytest.mark.long
def test_a_base_that_moves_and_is_still_red_spends_nothing_and_resolving_lets_the_bead_mend_it(red):
    red.commit({"unrelated": ""}, push=True)
    red.drain()
    assert [gate["kind"] for gate in red.gates()] == ["red-base"]
    assert (len(red.calls(bead="app-first")), saved(red)) == (1, [])
    red.role("build", OWN_FILE + "touch mended")
    red.grid("gate", "resolve", red.gates()[0]["id"])
    red.drain()
    assert red.landed() == {"unrelated", "mended", "app-first.txt", "app-held.txt"}
    assert "mended: No such file" in red.calls(bead="app-first")[1].brief


@pytest.mark.long
def test_a_bead_that_breaks_a_green_base_is_rebuilt_with_its_own_output(make_site):
    site = make_site(app={"validation_plan": 'echo run >> "$HOME/runs"; ! cat broken'})
    site.role("build", OWN_FILE + 'echo "broken in $GRID_ROUND" > broken; [ "$GRID_ROUND" -lt 3 ] || rm broken')
    approved(site, "app-1", plan=None)
    site.drain()
    assert (site.landed(), debris(site)) == ({"app-1.txt"}, [])
    assert "broken in 1" in site.calls()[1].brief
    # On the base before any call. Twice on the change and once on the base for each failure. Once when it passes.
    assert (site.root / "user/runs").read_text().count("run") == 1 + 2 * 3 + 1


@pytest.mark.long
def test_a_whole_backlog_costs_one_build_and_one_gate_and_goes_on_when_the_base_is_mended(make_site):
    site = make_site(station={"circuit": "reviewed"}, app={"validation_plan": "test -f mended"})
    beads = [f"app-{number}" for number in range(6)]
    approved(site, *beads, plan=None)
    site.drain()
    assert (len(site.calls()), len(site.gates())) == (1, 1) and "check fails already" in site.calls()[0].brief
    site.commit({"mended": ""}, push=True)
    site.drain()
    assert ({site.state(bead) for bead in beads}, len(site.calls("build"))) == ({"landed"}, 6)


@pytest.mark.long
def test_a_change_that_mends_the_base_lands_without_a_person_and_frees_the_rest(make_site):
    site = make_site(app={"validation_plan": "ls *.txt"})
    approved(site, "app-1", "app-2", "app-3", plan=None)
    site.drain()
    assert (len(site.landed()), len(site.calls()), site.gates()) == (3, 3, [])


@pytest.mark.long
@pytest.mark.parametrize("evidence", ["it passed there before", "it turns red in the landing", "the suite is red too"])
def test_a_beads_own_plan_that_fails_for_the_bases_sake_costs_no_rebuild(make_site, evidence):
    site = make_site(app={"validation_plan": "test ! -e broken" if evidence == "the suite is red too" else None})
    plan = "ls && test ! -e broken"
    if evidence == "it passed there before":
        approved(site, "app-earlier", plan=plan)
        site.drain()
    if evidence == "it turns red in the landing":
        site.role("build", OWN_FILE + colleague(site, "touch broken"))
    else:
        site.commit({"broken": ""}, push=True)
    approved(site, "app-1", plan=plan)
    site.drain()
    assert [gate["kind"] for gate in site.gates()] == ["red-base"]
    site.git("pull", "-q", "origin", "main")
    (site.repo / "broken").unlink()
    site.commit({}, push=True)
    site.drain()
    assert (site.state("app-1"), len(site.calls(bead="app-1"))) == ("landed", 1)


@pytest.mark.long
def test_beads_whose_own_plans_hold_the_substations_cost_one_build_between_them(make_site):
    site = make_site(app={"validation_plan": "cat mended"})
    for bead in ("app-1", "app-2", "app-3"):
        approved(site, bead, plan=f"cat mended && test -f {bead}.txt")
    site.drain()
    assert (len(site.calls()), [gate["kind"] for gate in site.gates()]) == (1, ["red-base"])
    site.commit({"mended": ""}, push=True)
    site.drain()
    assert (len(site.landed()), len(site.calls())) == (4, 3)
