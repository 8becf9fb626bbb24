"""A station composed in Python, with nothing running."""

import json
import os
import re
from pathlib import Path
from unittest import mock

import click
import pytest
from click.testing import CliRunner

import gridstation
from gridstation import (
    Advance,
    Circuit,
    Environment,
    GridError,
    Pack,
    Role,
    Run,
    Skill,
    SourceControl,
    Station,
    Step,
    Substation,
    pass_station,
)

GOVERNOR = Path(gridstation.__file__).parent / "skills/vended/roles/governor.md"


def passes(work):
    return Advance()


def after(step, base="reviewed", capability="mine.check", name="mine", then=(), **params):
    steps = [Step(name=name, capability=capability, after=step, params=params), *then]
    circuit = Circuit(name="mine", extends=base, steps=steps)
    return {"capabilities": {"mine.check": passes}, "circuits": [circuit]}


def station(home, *, settings=None, circuit=None, command="space", **parts):
    substations = [Substation(name="app", root=".", circuit=circuit)]
    return Station(
        home=home, substations=substations, packs=[Pack(name="mine", **parts)], settings=settings, command=command
    )


def call(program, *words, code=0):
    done = CliRunner().invoke(program, words, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout) if "--json" in words else done.output


@pytest.fixture(autouse=True)
def scratch_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)


def test_a_station_is_composed_from_single_parts_and_chosen_verbs(site):
    handed = []

    class Memo(gridstation.Delivery):
        def deliver(self, work, target):
            handed.append((work.changed_files, target.branch))
            return gridstation.Review(summary="Noted.")

    (site.repo / "grid.toml").unlink()
    tidy = Circuit(name="tidy", extends="quick", steps=[Step(name="look", capability="look", after="build")])
    composed = Station(
        home=site.repo,
        command="space",
        substations=[Substation(name="app", root=".", circuit=tidy, delivery=Memo())],
        packs=[Pack(name="mine", capabilities={"look": passes})],
        settings={key: site.config[key] for key in ("station", "agents")},
    )
    program = click.Group("space", [composed.command(name) for name in ("run", "bead", "show", "prime")])
    with mock.patch.dict(os.environ, site.env, clear=True):
        bead = call(program, "run", "Add a file", "--plan", "true", "--json")["id"]
        report = call(program, "bead", "round", bead, "--json")
        assert (report["circuit"], report["reason"], handed) == ("tidy", "Noted.", [((f"{bead}.txt",), "main")])
        assert "app-none" in call(program, "show", "app-none", code=1)
        primer = call(program, "prime")
    assert "Print one bead" in primer and "Start the station" not in primer
    with pytest.raises(GridError, match='Did you mean "status"'):
        composed.command("statis")


def test_the_roster_and_the_registry_are_read_without_writing_anything(tmp_path):
    composed = station(tmp_path, capabilities={"mine.check": passes})
    assert composed.home == tmp_path and composed.roster == {"app": tmp_path}
    assert composed.capabilities["agent.build"] == "gridstation" and composed.capabilities["mine.check"] == "mine"
    assert not list(tmp_path.iterdir())


def test_a_bead_leads_to_the_source_control_of_the_substation_that_holds_it(make_site, tmp_path):
    app, lib = make_site("one"), make_site("two", remote=False, app={"base": "trunk"})
    substations = [Substation(name="app", root=app.repo, delivery="merge"), Substation(name="lib", root="two/app")]
    composed = Station(home=tmp_path, substations=substations)
    (tmp_path / "beads.jsonl").write_text('{"id": "app-moved", "title": "Its prefix misleads"}\n')
    call(composed.commands(), "bead", "import", str(tmp_path / "beads.jsonl"), "--substation", "lib")
    assert composed.source_control_of("app-moved") == SourceControl(
        substation="lib", root=lib.repo, base="trunk", remote=None, delivery="branch", branch="grid/app-moved"
    )
    with pytest.raises(GridError, match="No bead has the id app-none"):
        composed.source_control_of("app-none")


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        (
            {"capabilities": {"check.plan": passes}},
            "capability check.plan of the pack mine is already in the pack grid",
        ),
        ({"circuits": [Circuit(name="quick", extends="quick", steps=[])]}, "circuit quick of the pack mine is already"),
        ({"environments": [Environment(name="claude", command=["x"])]}, "environment claude of the pack mine is"),
        ({"assets": [Role(path=GOVERNOR)]}, "asset governor of the pack mine is already"),
        ({"assets": [Role(path="nobody.md")]}, "nobody.md is no role"),
        (after("validation", capability="git.deliver"), "the step mine cannot use git.deliver"),
        (after("validation", capability="agent.critic", lane="x"), "gives a grade that nothing reads"),
        (after("validation", capability="agent.critic"), "names no rubric"),
        (after("build", capability="agent.critic", lane="x"), "has not passed its plan"),
        (after("validation", capability="route.code"), "has no grade to read"),
        (after("build", name="describe"), 'no step can be named "describe"'),
        (after("build", name="budget"), 'no step can be named "budget"'),
        ({"settings": {"agents": {"environment": passes}}}, "a setting cannot be <function passes"),
        ({"settings": ["budget"]}, "Give a dict"),
        ({"command": ["space"]}, "Give one string"),
        ({"commands": [click.Command("up")]}, "command up of the pack mine is already"),
        ({"commands": [click.Command("go")] * 2}, "command go of the pack mine is already in the pack mine"),
        ({"circuits": [Circuit(name="auto", extends="quick", steps=[])]}, 'No circuit can be named "auto"'),
        (after("build", base="quik"), 'Did you mean "quick"?'),
        (after("build", capability="mine.chek"), 'Did you mean "mine.check"?'),
        (after("build", name="validation"), "more than one step named validation"),
        (after("biuld", "quick"), "Put it after one of: workspace, build, validation"),
        (after("test-coverage"), 'cannot come after "test-coverage"'),
        (after("readiness", "full"), 'cannot come after "readiness"'),
        (after("intake", "full"), 'cannot come after "intake"'),
        (after("land.validation"), 'cannot come after "land.validation"'),
        ({"assets": [Skill(path="nowhere")]}, "nowhere is no skill"),
        ({"environments": [Environment(name="x", command="my-agent -q")]}, "In the pack mine, agents.environments.x."),
        ({"settings": {"budget": {"day_us": 1}}}, "In the station's settings, budget.day_us is not a setting."),
        ({"settings": {"substations": {}}}, "Give each as a Substation."),
        ({"circuit": "quik"}, 'substations.app.circuit cannot be "quik"'),
        ({"capabilities": [passes]}, "Give a dict"),
        ({"capabilities": {"mine.check": 7}}, "mine.check of the pack mine cannot be used: It is no function"),
    ],
)
def test_a_collision_or_a_mistake_is_refused_at_composition(tmp_path, parts, said):
    with pytest.raises(GridError, match=re.escape(said)):
        station(tmp_path, **parts)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Run(command="make lint"), "Give a list"),
        (lambda: Skill(path="a", if_paths="CHANGELOG.md"), "Give a list"),
        (lambda: Advance(summary=None), "The summary of Advance cannot be None"),
        (lambda: Pack(name=""), "The name of a pack"),
        (lambda: Step(name="land.mine", capability="a", after="b"), "The name of a step"),
        (lambda: Step(name="a", capability=passes, after="b"), "the name that it has in a pack's capabilities"),
        (lambda: Step(name="a", capability="a", after="b", params={"most": 3}), "A param of the step a cannot be 3"),
        (lambda: Circuit(name="a", extends=Circuit(name="b", extends="c", steps=[]), steps=[]), "a circuit's name"),
        (lambda: Substation(name="a", root=".", settings={"delivery": "pr"}), "Give it as an argument: delivery="),
        (lambda: Environment(name="a", settings={"model": "m"}), "Give it as an argument: model="),
    ],
)
def test_a_wrong_kind_of_argument_is_refused_where_it_is_written(make, said):
    with pytest.raises(GridError, match=said):
        make()


def test_a_skill_that_no_agent_would_be_offered_fails_the_doctor(site, tmp_path):
    (tmp_path / "brief").mkdir()
    (tmp_path / "brief/SKILL.md").write_text("Be brief.")
    program = station(site.repo, assets=[Skill(path=tmp_path / "brief")]).commands()
    assert "has no description" in call(program, "doctor", code=1)


def test_a_verb_outside_the_stations_group_refuses_without_a_traceback(tmp_path):
    verb = click.command("mine")(pass_station(lambda station: None))
    assert "has no grid.toml" in call(verb, "--home", str(tmp_path), code=1)


def test_a_step_goes_between_the_one_it_follows_and_all_that_followed_that(tmp_path):
    second = Step(name="second", capability="mine.check", after="proof")
    program = station(tmp_path, settings={"station": {"max_rounds": 7}}, **after("proof", then=[second])).commands()
    [drawn] = call(program, "circuit", "show", "mine", "--json")["circuits"]
    waits = {step["path"]: step["depends_on"] for step in drawn["steps"]}
    assert waits["mine"] == ["proof"] and waits["second"] == ["mine"]
    assert waits["evidence.untested"] == ["second"]
    assert {"name": "rebuild", "to": "build", "limit": 6} in drawn["rewindings"]


def test_the_settings_have_the_last_word_on_each_key_of_a_packs_environment(tmp_path):
    mine = Environment(name="mine", command=["my-agent"], model="small", settings={"env": {"A": "1", "B": "1"}})
    own = {"environment": "mine", "environments": {"mine": {"model": "large", "env": {"B": "2"}}}}
    agent = station(tmp_path, environments=[mine], settings={"agents": own})._grid.agents.environments["mine"]
    assert (agent.command, agent.models["mid"], agent.env) == (("my-agent",), "large", {"A": "1", "B": "2"})


def test_a_resolver_that_breaks_refuses_only_beads_that_name_no_circuit(site):
    program = station(site.repo, circuit=lambda bead: {}[bead.type]).commands()
    lost, own = site.bead(approve=False), site.bead("--set", "grid.circuit=quick", approve=False)
    assert f"resolver broke on {lost}: KeyError: 'task' ({__file__}, line" in call(program, "approve", lost, code=1)
    call(program, "approve", own)
    assert "app uses what its resolver chooses" in call(program, "circuit", "show")


def test_the_verbs_mount_in_ones_own_program_and_stay_with_their_station(site, tmp_path, monkeypatch):
    monkeypatch.setenv("GRID_HOME", str(site.repo))
    verbs = station(tmp_path, command='"my tool" work').commands()
    verbs.add_command(click.Command("launch", help="Launch a probe."))
    program = click.Group("tool", [verbs])
    primed = call(program, "work", "prime", "--json")
    names = {verb["name"] for verb in primed["verbs"]}
    assert (primed["home"], primed["command"]) == (str(tmp_path), '"my tool" work')
    assert {"launch", "up"} <= names and "init" not in names
    hook = json.loads(call(program, "work", "assets", "show", "prime-hook"))["hooks"]["SessionStart"][0]["hooks"][0]
    assert hook["command"] == '"my tool" work prime --hook-json'
    assert "only on the station at" in call(program, "work", "status", "--home", str(site.repo), code=1)
    assert "composed in Python" in call(program, "work", "substation", "add", str(site.repo), code=1)
    with pytest.raises(GridError, match="already has a command named up"):
        verbs.add_command(click.Command("up"))


def test_grid_does_not_drive_the_beads_of_a_station_in_python_on_default_settings(site):
    site.bead()
    (site.repo / "grid.toml").unlink()
    call(station(site.repo).commands(), "status")
    assert "In place of grid, run: space" in site.grid("up", "--until-idle", code=1).err
    site.grid("init")
    assert len(site.json("bead", "list")) == 1
