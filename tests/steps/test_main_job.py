"""An approved bead becomes a verified, landed change."""

from collections import Counter

import pytest
from support.site import OWN_FILE, ROUND_FILE, grade, result, until, wait_for

from gridstation.steps.circuits import CODE_LANES


def by_lane(otherwise=None, **scripts):
    cases = "".join(f"{lane.replace('_', '-')}) {script}\n;;\n" for lane, script in scripts.items())
    return f'case "$GRID_LANE" in\n{cases}*) {otherwise or grade("A")}\n;;\nesac\n'


@pytest.fixture
def reviewed(make_site):
    return make_site(station={"circuit": "reviewed"})


def test_approved_beads_land_in_dependency_order_and_an_unapproved_one_starts_nothing(site):
    first = site.bead()
    second = site.bead("--blocked-by", first, plan=f"test -e {first}.txt")
    waiting = site.bead(approve=False)
    assert [site.state(bead) for bead in (first, second, waiting)] == ["queued", "blocked", "unapproved"]

    told = site.drain().out

    assert site.landed() == {f"{first}.txt", f"{second}.txt"}
    assert [call.bead for call in site.calls()] == [first, second]
    assert [site.json("show", bead)["status"] for bead in (first, second, waiting)] == ["closed", "closed", "open"]
    assert f"{second} " in told and "landed" in told
    assert f"grid approve {waiting}" in site.round(waiting)["remedy"]


def test_a_failed_plan_goes_back_to_the_builder_with_its_output_until_the_cap(site):
    site.role("build", 'echo "$GRID_ROUND" > "$GRID_BEAD_ID.txt"')
    mended = site.bead(plan='grep -qx 2 "$GRID_BEAD_ID.txt" || { echo "wanted" 2; exit 1; }')
    hopeless = site.bead(plan='echo "no" good; exit 7')
    site.drain()

    assert [("wanted 2" in call.brief, call.round) for call in site.calls(bead=mended)] == [(False, 1), (True, 2)]
    assert site.landed() == {f"{mended}.txt"}
    assert len(site.calls(bead=hopeless)) == 3
    [gate] = site.gates()
    assert (gate["bead"], gate["step"]) == (hopeless, "validation")
    assert "exit 7" in gate["reason"] and f"grid rework {hopeless}" in gate["remedy"]
    assert "no good" in site.grid("gate", "ls").out
    assert "no good" in site.grid("logs", hopeless, "--step", "validation").out

    refusal = site.grid("gate", "resolve", gate["id"], "--grade", "validation=A", "--rationale", "Fine", code=1)
    assert "only a critic or a check's objection can be overruled" in refusal.err

    site.grid("rework", hopeless, "--note", "Try the other parser.")
    site.drain()
    again = site.calls(bead=hopeless)[3:]
    assert [call.round for call in again] == [4, 5, 6]
    assert all("Try the other parser." in call.brief for call in again)


def test_a_critics_finding_is_mended_and_the_receipt_tells_it(reviewed):
    site = reviewed
    usage = {"model": "big-7", "cost_usd": 0.25}
    site.role("build", ROUND_FILE + result({"summary": "Wrote the round.", "usage": usage}))
    strict = f'if [ "$GRID_ROUND" = 1 ]; then {grade("D", "Off by one in paging.")} else {grade("B", "Mended.")} fi'
    site.role("critic", by_lane(regression_risk=strict))
    bead = site.bead()
    site.drain()

    assert site.on_base("show", "main:round.txt") == "2"
    assert "Off by one in paging." in site.calls("build")[1].brief
    for call in site.calls("critic"):
        assert call.model == "sonnet" and f"+{call.round}" in call.brief
        assert ("Off by one" in call.brief) == ((call.lane, call.round) == ("regression-risk", 2))
        assert [lane for lane in CODE_LANES if lane in call.brief] == [call.lane]
    story = site.round(bead)
    assert (story["state"], story["round"], story["cost_usd"], story["unpriced_calls"]) == ("landed", 2, 0.5, 4)
    assert story["result"] == {"grid.result.build.model": "big-7"}
    receipt = story["receipt"]
    assert receipt["passed_on"] == site.on_base("rev-parse", "main")
    assert [one["grade"] for one in receipt["grades"]] == ["A", "B", "A"]
    shown = site.grid("bead", "round", bead).out
    for words in ("Wrote the round.", "round.txt  +1 -0", "ls *.txt", "big-7 (asked for opus)", "$0.50 + 4 unpriced"):
        assert words in shown


def test_an_f_stops_for_a_person_whose_ruling_is_on_record(reviewed):
    site = reviewed
    site.role("critic", by_lane(test_coverage=grade("F", "It deletes the suite.")))
    bead = site.bead()
    site.drain()
    [gate] = site.gates()
    assert (gate["kind"], site.landed()) == ("rejected", set())
    assert "It deletes the suite." in site.grid("gate", "ls").out

    site.grid("gate", "resolve", gate["id"], "--grade", "test-coverage=A", code=2)
    misspelt = site.grid("gate", "resolve", gate["id"], "--grade", "test-covrage=A", "--rationale", "Meant", code=1)
    assert 'Did you mean "test-coverage"?' in misspelt.err
    site.grid("gate", "resolve", gate["id"], "--grade", "test-coverage=B", "--rationale", "Meant", "--actor", "Ada")
    site.drain()

    assert len(site.calls()) == 4
    assert "B  test-coverage, ruled by Ada: Meant" in site.grid("bead", "round", bead).out
    assert (site.state(bead), site.gates()) == ("landed", [])


@pytest.mark.long
def test_a_missing_or_malformed_verdict_retries_its_lane_alone_and_is_never_a_grade(reviewed):
    site = reviewed
    site.role("critic", by_lane(regression_risk=grade("A+"), test_coverage="echo Looks fine to me."))
    bead = site.bead()
    site.drain()

    calls = Counter(call.lane or call.role for call in site.calls())
    assert calls == {"build": 1, "spec-adherence": 1, "regression-risk": 3, "test-coverage": 3}
    assert {(gate["kind"], gate["step"]) for gate in site.gates()} == {
        ("no-verdict", "regression-risk"),
        ("no-verdict", "test-coverage"),
    }

    site.role("critic", grade("A"))
    site.grid("gate", "resolve", "--kind", "no-verdict")
    site.drain()
    assert (site.state(bead), site.round(bead)["round"], len(site.calls())) == ("landed", 1, 10)


def test_what_a_critic_changes_never_ships_and_is_reported(reviewed):
    site = reviewed
    site.role("critic", 'echo meddled >> README.md; touch "$GRID_LANE.txt"\n' + grade("A"))
    bead = site.bead()
    site.drain()
    assert site.landed() == {f"{bead}.txt"}
    assert site.on_base("show", "main:README.md") == "app"
    assert "changed by a critic" in site.grid("bead", "round", bead).out


@pytest.mark.long
def test_a_huge_bead_and_a_huge_diff_reach_their_agents_with_the_cut_declared(reviewed):
    site = reviewed
    # Each agent opens the file that its brief points to.
    read_whole = r"""sed -n 's/.*Read the whole in \(.*\)]$/\1/p' "$SITE/briefs/$$" | while read -r file; do
        cat "$file" >> "$SITE/whole-$GRID_ROLE$GRID_LANE"
    done
    """
    site.role("build", read_whole + "seq 300000 > big.txt")
    site.role("critic", read_whole + grade("A"))
    bead = site.bead("--description", "Long. " * 50_000 + "The last word.")
    site.drain()

    assert site.state(bead) == "landed"
    assert max(len(call.brief) for call in site.calls()) < 100_000
    assert (site.root / "whole-build").read_text().endswith("The last word.")
    assert "+300000" in (site.root / "whole-critictest-coverage").read_text()


def test_a_home_overrides_a_rubric_or_a_prompt_by_file_and_a_broken_one_is_refused(reviewed):
    site = reviewed
    site.commit({".grid/rubrics/test-coverage.md": "Count the asserts.", ".grid/prompts/build.md": "{% if %}"})
    site.bead()
    assert "The prompt build.md is broken" in site.grid("up", "--until-idle", code=1).err
    site.commit({".grid/prompts/build.md": "Kindly do {{ order.title }}."})
    site.drain()
    assert site.calls("build")[0].brief == "Kindly do Add a file.\n"
    assert [call.lane for call in site.calls() if "Count the asserts." in call.brief] == ["test-coverage"]


def test_a_resident_station_starts_a_bead_on_approval_and_logs_can_follow_it(site):
    site.role("build", "echo first half\n" + wait_for("go") + "echo second half\n" + OWN_FILE)
    site.up()
    bead = site.bead()
    until(site.calls)
    assert bead in site.grid("status").out
    with (site.root / "followed").open("w") as followed:
        follower = site.spawn("logs", bead, "-f", stdout=followed)
    until(lambda: "first half" in (site.root / "followed").read_text())
    site.signal("go")
    assert follower.wait(60) == 0
    assert "first half\nsecond half\n" in (site.root / "followed").read_text()
    site.reaches(bead, "landed")
