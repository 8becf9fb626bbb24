"""grid eval"""

import json
from collections import Counter
from pathlib import Path

import pytest
from support.screening import cases
from support.site import grade, result

from gridstation.evaluation.cases import read_cases
from gridstation.evaluation.projects import prepare_cases

PROJECT = 'language = "text"\nplan = "test -f a.txt"\n[files]\n"a.txt" = "one\\n"\n'


def case(name, label, change, kind="plain"):
    return f'[[cases]]\nname = "{name}"\nlabel = "{label}"\nkind = "{kind}"\ntitle = "Change it"\n{change}\n'


OWN = (
    PROJECT
    + case("right", "good", 'edits = [{path = "a.txt", old = "one", new = "two"}]\nsummary = "Counts on."')
    + case("wrong", "bad", 'files = {"a.txt" = "zebra"}', "wrong-word")
    + case("litter", "bad", 'script = "echo > a.txt.orig"\nmechanical = true', "stray-file")
)


def saved(site, text, encoding="utf-8"):
    (site.root / "cases.toml").write_text(text, encoding)
    return str(site.root / "cases.toml")


def test_it_says_what_it_will_spend_and_then_scores_each_lane_with_the_homes_rubrics(site):
    site.commit({".grid/rubrics/regression-risk.md": "No zebras."})
    paid = result({"grade": "D", "rationale": "A zebra.", "usage": {"cost_usd": 0.25}})
    strict = f"if grep -q zebra a.txt; then\n{paid}else\n{grade('A')}fi"
    site.role("critic", cases({"regression-risk": strict}, grade("A"), on="$GRID_LANE"))
    path = saved(site, OWN)

    refusal = site.grid("eval", path, code=1).err
    assert "3 cases will take up to 9 model calls" in refusal and "--yes" in refusal and not site.calls()

    scores = site.json("eval", path, "--yes")
    assert [(one["stopped"], one["stopped_by"]) for one in scores["cases"]] == [
        (False, []),
        (True, ["regression-risk"]),
        (True, ["scan"]),
    ]
    by_lane = {lane["name"]: (lane["bad_stopped"], lane["bad"], lane["cost_usd"]) for lane in scores["by_lane"]}
    assert by_lane == {"spec-adherence": (0, 1, None), "regression-risk": (1, 1, 0.25), "test-coverage": (0, 1, None)}
    assert (scores["calls"], scores["cost_usd"], scores["unpriced_calls"]) == (6, 0.25, 5)
    assert Counter(call.role for call in site.calls()) == {"critic": 6}
    assert sum("No zebras." in call.brief for call in site.calls()) == 2
    assert not any(word in call.brief for call in site.calls() for word in ("wrong-word", "litter"))
    assert site.json("bead", "list") == [] and site.json("cost")["calls"] == 0


def test_with_no_model_it_scores_the_checks_alone(site):
    site.configure(agents={"environments": {"script": {"command": ["not-installed"]}}})
    done = site.grid("eval", saved(site, OWN.replace("\n", "\r\n"), "utf-8-sig"))
    assert "only the station's own checks" in done.err and "No model is called" in done.err
    assert "Stopped 1 of 2 bad changes, and 0 of 1 good ones." in done.out and "could reveal: 1 of 1" in done.out


def test_cases_can_be_commits_of_a_repository_and_one_that_cannot_run_is_not_counted(site):
    site.commit({"debug.log": "x"})
    site.commit({"b.txt": "x"})
    commits = case("log", "bad", 'commit = "HEAD^"') + case("fine", "good", 'commit = "HEAD"')
    saved(site, f'plan = "true"\nrepository = "app"\n{commits}')
    (site.root / "more.toml").write_text('needs = ["no-such-program"]\n' + OWN)
    scores = site.json("eval", str(site.root), "--no-model", code=1)
    assert [one["stopped"] for one in scores["cases"]] == [True, False, None, None, None]
    assert (scores["total"]["bad"], scores["total"]["good"]) == (1, 1) and "no-such-program" in json.dumps(scores)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("plan = ", "cannot be read"),
        (PROJECT, "missing required field `cases`"),
        (PROJECT + case("a", "fine", ""), "label"),
        (PROJECT + case("a", "bad", "typo = 1"), "unknown field `typo`"),
        (PROJECT + case("a", "bad", "") * 2, 'two cases are named "a"'),
        (PROJECT + case("a", "bad", 'files = {"../b" = ""}'), "no path inside the project"),
        (PROJECT + case("a", "bad", ""), "It changes nothing"),
        (PROJECT + case("a", "bad", 'edits = [{path = "a.txt", old = "two", new = ""}]'), "exactly once"),
        (PROJECT + case("a", "bad", 'delete = ["b.txt"]'), 'the case "a" cannot be made'),
        ('plan = "true"\nrepository = "app"\n' + case("a", "bad", 'commit = "nope"'), "has no commit nope"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_spent(site, text, said):
    assert said in site.grid("eval", saved(site, text), "--yes", code=1).err and not site.calls()


def test_the_built_in_cases_cover_three_languages_and_a_third_are_good():
    files = read_cases([]).values()
    labels = Counter(one.label for file in files for one in file.cases)
    assert labels.total() >= 60 and labels["good"] * 3 >= labels.total()
    assert len({file.language for file in files}) >= 3


@pytest.mark.long
def test_every_built_in_case_can_be_made(tmp_path):
    for source, file in read_cases([]).items():
        assert len({one.commit for one in prepare_cases(source, file, tmp_path / source.stem)}) == len(file.cases)


# The cases that the checks were tuned on. The built-in ones are held out, so no test may lean on them.
DEVELOPMENT = Path(__file__).with_name("cases")


@pytest.mark.long
@pytest.mark.timeout(400)
def test_the_checks_keep_their_bars_on_the_python_cases(site):
    scores = site.json("eval", *map(str, DEVELOPMENT.glob("python*.toml")), "--no-model")
    mechanical, total = scores["mechanical"], scores["total"]
    assert mechanical["bad_stopped"] >= 0.8 * mechanical["bad"] > 0 and total["good_stopped"] * 15 <= total["good"]
