"""Parts by name: the built-in ones, and what happens when a pack's part is wrong."""

import subprocess
import sys
from dataclasses import dataclass

import pytest
from support.packs import offer
from support.site import result

from gridstation import AgentStep, Circuit, GridError, Pack, Station, Step, Substation
from gridstation.base.home import home_at
from gridstation.compose import compose
from gridstation.config import Config
from gridstation.engine.circuit import StepGraph, StepNode
from gridstation.steps.code_step import check_reads

NAMES = """
import sys
from pathlib import Path
from gridstation.base.home import home_at
from gridstation.built_in import BUILT_IN
from gridstation.compose import compose
from gridstation.config.reading import parse_config

grid = compose(home_at(Path("/home")), parse_config('[substations.app]\\nroot = "."'))
project = grid.projects["app"]
tables = grid.steps, grid.agents.harnesses, project.deliveries, project.forges, grid.filing_checks
assert all(name in table for table in tables for name in table)
named = [*BUILT_IN.capabilities.values(), *BUILT_IN.harnesses.values(), *BUILT_IN.deliveries.values()]
named += [*BUILT_IN.forges.values(), *BUILT_IN.filing_checks.values()]
modules = {reference.partition(":")[0] for reference in named}
print(*sorted(modules & sys.modules.keys()))
assert all(table[name] for table in tables for name in table) and modules <= sys.modules.keys()
"""


@dataclass
class Said:
    words: str


def agent_step(**members):
    usual = {"prompt": "Say it.", "result": Said, "conclude": lambda self, work, result: None}
    return type("Mine", (AgentStep,), usual | members)


def test_listing_the_parts_imports_only_the_harness_in_use_and_every_one_loads():
    done = subprocess.run([sys.executable, "-c", NAMES], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("gridstation.agents.claude\n", "")


def test_a_step_that_reads_what_nothing_has_written_is_refused_with_the_step_that_would(tmp_path):
    steps = compose(home_at(tmp_path), Config()).steps
    unchecked = [
        StepNode("workspace", "git.workspace"),
        StepNode("build", "agent.build", ["workspace"]),
        StepNode("beside", "check.plan", ["build"]),
        StepNode("deliver", "git.deliver", ["build"]),
    ]
    with pytest.raises(GridError, match=r'step deliver needs "passed".*\nPut it after a step of check.plan.'):
        check_reads(StepGraph("hasty", unchecked), steps)


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"capabilities": {"x": "no_such_module:x"}}, "The capability x of the pack mine cannot be used: ModuleNot"),
        ({"capabilities": {"x": "json:nothing"}}, "has no attribute 'nothing'"),
        ({"capabilities": {"x": agent_step(tier="best")}}, "Its tier cannot be 'best'"),
        ({"capabilities": {"x": agent_step(result=dict)}}, "Give a dataclass"),
        ({"capabilities": {"x": agent_step(prompt=None)}}, "Its prompt cannot be None"),
        ({"capabilities": {"x": agent_step(teir="cheap")}}, 'It has "teir". Did you mean "tier"?'),
        ({"capabilities": {"x": agent_step(skipp=lambda self, work: None)}}, 'Did you mean "skip"?'),
        ({"capabilities": {"x": AgentStep}}, "abstract"),
        ({"capabilities": {"build": agent_step()}}, "the role build"),
        ({"harnesses": {"claude": "a:b"}}, "The environment claude of the pack mine is already in the pack grid"),
        ({"deliveries": {"merge": "a:b"}}, "The delivery merge of the pack mine is already in the pack gridstation"),
        ({"forges": {"github": "a:b"}}, "The forge github of the pack mine is already"),
        ({"filing_checks": {"dependencies": "a:b"}}, "The filing check dependencies of the pack mine is already"),
        ({"deliveries": {"two words": "a:b"}}, "The name of one of the deliveries of the pack mine"),
        (
            {"circuits": [Circuit(name="c", extends="quick", steps=[Step(name="s", capability="y", after="build")])]},
            '"y"',
        ),
    ],
)
def test_a_wrong_part_is_refused_by_name_when_the_station_is_composed(tmp_path, parts, said):
    with pytest.raises(GridError) as refusal:
        Station(home=tmp_path, substations=[Substation(name="app", root=".")], packs=[Pack(name="mine", **parts)])
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "settings", "said"),
    [
        ("harnesses", {}, "It is no gridstation.Harness"),
        ("deliveries", {"delivery": "odd"}, "It is no gridstation.Delivery"),
        ("forges", {"delivery": "pr", "pr": {"forge": "odd"}}, "It is no subclass of gridstation.Forge"),
        ("filing_checks", {}, "It is no function"),
    ],
)
def test_a_part_of_the_wrong_type_stops_a_station_before_any_bead_starts(site, kind, settings, said):
    bead = site.bead()
    offer(site, "odd", f"import gridstation\nPACK = gridstation.Pack(name='odd', {kind}={{'odd': 'math:pi'}})")
    site.configure(station={"packs": ["odd"]}, app=settings)
    assert f"odd of the pack odd cannot be used: {said}" in site.drain(code=1).err
    assert said in site.grid("doctor", code=1).out
    site.configure(station={"packs": None}, app={"delivery": "merge", "pr": None})
    assert site.round(bead)["session"] is None


@pytest.mark.parametrize(
    ("setting", "said"), [({"delivery": "merg"}, '"merge"'), ({"pr": {"forge": "gitub"}}, '"github"')]
)
def test_a_setting_that_names_no_part_gets_the_nearest(site, setting, said):
    site.configure(app=setting)
    assert f"Did you mean {said}?" in site.grid("status", code=1).err


BREAKS = """
    from dataclasses import dataclass
    from gridstation import *

    @dataclass
    class Said:
        count: int

    def in_bead(work, name, answer):
        if work.bead.id == f"app-{name}":
            raise ValueError(name)
        return answer

    class Ask(AgentStep):
        prompt, result = "Count.", Said
        def skip(self, work): return in_bead(work, "skip", work.bead.id == "app-true")
        def material(self, work): return in_bead(work, "material", {})
        def conclude(self, work, result):
            if work.bead.id == "app-down":
                raise GridError("The server is down.")
            return in_bead(work, "conclude", Advance())

    class Lies(Delivery):
        def deliver(self, work, target):
            return in_bead(work, "deliver", Advance() if work.bead.id == "app-lies" else Review(summary="Sent."))
        def look(self, work, target):
            if work.bead.id == "app-reviewed" and work.read("round.txt") == "1\\n":
                return Rewind(summary="A reviewer objects.")

    def check(bead):
        return 1 / 0 if bead.id == "app-check" else bead.id == "app-yes" or None

    steps = [Step(name="ask", capability="ask", after="validation")]
    PACK = Pack(name="breaks", capabilities={"ask": Ask}, deliveries={"lies": Lies}, filing_checks={"check": check},
                circuits=[Circuit(name="asked", extends="quick", steps=steps)])
"""


def test_a_packs_code_that_breaks_gates_one_bead_pays_no_second_call_and_lands_nothing(site):
    offer(site, "breaks", BREAKS)
    site.configure(station={"packs": ["breaks"], "circuit": "asked"}, app={"delivery": "lies"})
    site.role("build", 'echo "$GRID_ROUND" > round.txt')
    site.role("ask", result({"count": 1}))
    names = ("skip", "material", "conclude", "down", "deliver", "lies", "true", "reviewed")
    site.load(*({"id": f"app-{name}"} for name in (*names, "check", "yes")))
    assert "The check itself broke: ZeroDivisionError" in site.grid("filing", "app-check", code=1).out
    assert "broke: TypeError: it answered True" in site.grid("filing", "app-yes", code=1).out
    site.grid("approve", *(f"app-{name}" for name in names))
    site.drain()

    gates = {gate["bead"].removeprefix("app-"): gate for gate in site.gates()}
    assert gates.keys() == set(names) - {"reviewed"}
    for name in ("skip", "material", "conclude", "deliver"):
        assert (
            f"ValueError('{name}')" in gates[name]["reason"] and "pack_breaks.py" in gates[name]["evidence"][0]["text"]
        )
    assert "The server is down." in gates["down"]["reason"] and "no Review or Escalate" in gates["lies"]["reason"]
    assert "The delivery lies answered" in gates["lies"]["reason"] and "answered True" in gates["true"]["reason"]
    paid = sorted(call.bead.removeprefix("app-") for call in site.calls("ask"))
    assert paid == ["conclude", "deliver", "down", "lies", "reviewed", "reviewed"]
    assert "A reviewer objects." in site.calls("build", "app-reviewed")[1].brief
    assert site.state("app-reviewed") == "in_review" and site.landed() == set()
