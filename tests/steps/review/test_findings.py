"""Critics' findings, their checks, and what a person rules."""

import pytest
from support.screening import backlog, cases, gates_by_bead
from support.site import OWN_FILE, grade, result

ROUND = "$GRID_ROUND"


def finding(check, letter="D", *more):
    own = {"path": "note.txt", "line": 1, "claim": "It must say zebra.", "check": check}
    return result({"grade": letter, "rationale": "The note is wrong.", "findings": [own, *more]})


def once(script):
    """Script for critics, of which only regression-risk objects, and only in the first round."""
    return cases({"regression-risk/1": script}, grade("A"), on="$GRID_LANE/$GRID_ROUND")


@pytest.fixture
def site(make_site):
    return make_site(station={"circuit": "reviewed"})


def test_only_a_verdict_whose_every_finding_is_refuted_costs_no_rebuild(make_site):
    site = make_site(station={"circuit": "reviewed", "max_rounds": 1}, app={"delivery": "branch"})
    holds = "grep -q zebra note.txt && echo vandal > note.txt"
    verdicts = {
        "refuted": finding(holds),
        "partly": finding(holds, "D", {"claim": "It is ugly."}),
        "malformed": finding(holds, "D", {"line": "many"}),
        "grave": finding(holds, "F"),
        "passing": finding("grep -q horse note.txt", "B"),
        "broken": finding("no-such-program note.txt"),
        "comment": finding("# No program could decide this."),
        "misspelt": finding("! no-such-program note.txt"),
        "broken-and-passing": finding("if then", "B"),
    }
    site.role("build", "echo zebra > note.txt")
    site.role("critic", once(cases(verdicts, ":")))
    backlog(site, *verdicts)
    site.drain()

    gates = gates_by_bead(site)
    kinds = {
        "partly": "cap",
        "malformed": "cap",
        "grave": "rejected",
        "passing": "cap",
        "broken": "cap",
        "comment": "cap",
        "misspelt": "cap",
    }
    assert {bead: gate["kind"] for bead, gate in gates.items()} == kinds
    assert "regression-risk B (confirmed)" in gates["passing"]["reason"]
    assert "Its check is broken" in str(gates["broken"]["evidence"]) and "must exit 0" not in str(gates["broken"])
    assert site.git("show", "grid/refuted:note.txt") == "zebra"
    assert "Refuted by its own check: note.txt:1: It must say zebra." in site.grid("bead", "round", "refuted").out


def test_a_confirmed_finding_binds_later_rounds_before_any_critic_is_paid(site):
    site.role("build", cases({"3": "echo zebra"}, 'echo "horse $GRID_ROUND"', on=ROUND) + " > note.txt")
    site.role("critic", once(finding("grep zebra note.txt || { cat note.txt; exit 1; }")))
    site.bead()
    site.drain()
    assert site.on_base("show", "main:note.txt") == "zebra"
    _, second, third = (call.brief for call in site.calls("build"))
    assert "$ grep zebra note.txt" in second and "horse 1" in second and "horse 2" in third
    assert [(call.round, call.lane) for call in site.calls("critic")][3:] == [(3, "regression-risk")]


def test_a_check_that_nothing_can_pass_goes_to_a_person_who_can_lift_it(make_site):
    site = make_site(station={"circuit": "reviewed", "max_rounds": 9})
    site.role("build", 'echo "$GRID_ROUND" > note.txt')
    site.role(
        "critic",
        cases(
            {"regression-risk/1": finding("false"), "regression-risk/*": finding("false", "B")},
            grade("A"),
            on="$GRID_LANE/$GRID_ROUND",
        ),
    )
    bead = site.bead()
    site.drain()
    [gate] = site.gates()
    assert (gate["kind"], len(site.calls("build"))) == ("finding", 3) and "--grade findings=A" in gate["remedy"]
    site.grid("gate", "resolve", bead, "--grade", "findings=A", "--rationale", "The check is wrong.")
    site.drain()
    assert (site.state(bead), len(site.calls("build"))) == ("landed", 3)


def test_passing_a_lane_by_a_ruling_lifts_its_checks(make_site):
    site = make_site(station={"circuit": "reviewed", "max_rounds": 1})
    site.role("critic", once(finding("false")))
    bead = site.bead()
    site.drain()
    site.grid("gate", "resolve", bead, "--grade", "regression-risk=A", "--rationale", "It is fine.")
    site.drain()
    assert site.state(bead) == "landed"


def test_nothing_that_a_check_does_to_installed_packages_reaches_a_later_plan(make_site):
    app = {"setup": "mkdir -p deps; echo good > deps/a", "validation_plan": "grep -q good deps/a"}
    site = make_site(station={"circuit": "reviewed"}, files={".gitignore": "deps\n"}, app=app)
    spoils = {"claim": "Another.", "check": "grep -q good deps/a && echo bad > deps/a"}
    site.role("critic", once(finding("echo bad > deps/a", "D", spoils)))
    bead = site.bead()
    site.drain()
    assert (site.state(bead), len(site.calls("build"))) == ("landed", 1)


def test_a_ruling_reaches_later_rounds_as_a_persons_words(site):
    site.role("build", 'echo "$GRID_ROUND" > note.txt')
    site.role("critic", once(grade("F", "It drops the table.")))
    bead = site.bead()
    site.drain()
    site.grid(
        "gate", "resolve", bead, "--grade", "regression-risk=D", "--rationale", "Drop it, but log.", "--actor", "Ada"
    )
    site.drain()

    assert site.state(bead) == "landed"
    rebuild, critic = (call.brief for call in site.calls() if call.round == 2)
    assert "From Ada, a person who ruled on regression-risk (grade D)" in rebuild
    assert "Ada, a person, overruled the reviewer regression-risk" in critic and "Drop it, but log." in critic
    assert "What this lane said" not in critic
    assert site.round(bead)["setbacks"][-1]["summary"] == "A ruling sent it back: regression-risk D (ruled by Ada)."


def test_the_critics_read_the_summary_and_a_corrected_one_becomes_the_message(site):
    summaries = cases({"1": result({"summary": "Adds tests."})}, result({"summary": "Adds one file."}), on=ROUND)
    site.role("build", OWN_FILE + summaries)
    site.role("critic", once(grade("D", "It adds no test.")))
    site.bead()
    site.drain()
    assert all("Is it true?" in call.brief for call in site.calls("critic"))
    assert ["Adds tests." in call.brief for call in site.calls("critic")] == [True, True, True, False]
    assert site.on_base("log", "-1", "--format=%b").startswith("Adds one file.")
