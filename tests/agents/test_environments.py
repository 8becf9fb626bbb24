"""Which agent and which model a step gets."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.site import toml

from gridstation.base.errors import GridError
from gridstation.base.home import home_at
from gridstation.compose import compose
from gridstation.config.reading import parse_config

MINE = {"mine": {"command": ["my-agent"]}}


TIER_OF_ROLE = compose(home_at(Path("/home")), parse_config("")).tier_of_role()


def agents(**table):
    return compose(home_at(Path("/home")), parse_config(toml({"agents": table}))).agents


def chosen(station, role, lane="", wish=None):
    environment, model = station.choose(SimpleNamespace(terms={"grid.agent": wish}), role, lane, TIER_OF_ROLE[role])
    return environment.name, model


def test_with_no_settings_each_tier_has_claudes_model():
    models = {role: chosen(agents(), role)[1] for role in ("build", "specify", "critic", "readiness", "describe")}

    assert models == {"build": "opus", "specify": "opus", "critic": "sonnet", "readiness": "haiku", "describe": "haiku"}


def test_the_model_is_the_beads_then_the_environments_then_the_stations_then_the_default():
    station = agents(
        tiers={"frontier": "armed", "mid": "armed"}, environments={"claude": {"model": {"frontier": "own"}}}
    )

    assert chosen(station, "build", wish={"params": {"model": "wished"}}) == ("claude", "wished")
    assert [chosen(station, role)[1] for role in ("build", "critic", "lens")] == ["own", "armed", "haiku"]


def test_the_environment_is_the_beads_then_the_lanes_then_the_roles_then_the_stations():
    environments = MINE | {"codex": {"model": {"mid": "gpt"}}, "gemini": {"model": "pro"}}
    station = agents(environment="mine", use={"critic": "codex", "test-coverage": "gemini"}, environments=environments)

    assert chosen(station, "critic", "test-coverage", wish={"env": "claude"}) == ("claude", "sonnet")
    assert chosen(station, "critic", "test-coverage") == ("gemini", "pro")
    assert chosen(station, "critic", "regression-risk") == ("codex", "gpt")
    assert chosen(station, "build") == ("mine", "opus")


WISH = {"env": "codex", "params": {"model": "gpt"}}


@pytest.mark.parametrize("wish", [WISH, json.dumps(WISH), {"version": 1, "payload": WISH}])
def test_a_beads_wish_may_be_an_object_or_its_text_or_a_payload(wish):
    assert chosen(agents(), "build", wish=wish) == ("codex", "gpt")


@pytest.mark.parametrize(
    "wish",
    [
        *("opus", "", "[" * 5000, 7, False, [], ["claude"], {"model": "opus"}, {"env": 7}, {"payload": "claude"}),
        *({"params": "opus"}, {"params": {"model": ""}}, {"params": {"model": "two words"}}, {"params": {"model": 5}}),
        *({"env": "claude", "model": "haiku"}, {"params": {"modle": "haiku"}}),
    ],
    ids=lambda wish: str(wish)[:40],
)
def test_a_malformed_wish_is_refused_and_never_replaced_by_the_default(wish):
    with pytest.raises(GridError, match=r"grid\.agent is malformed"):
        chosen(agents(), "build", wish=wish)


@pytest.mark.parametrize(
    ("wish", "told"), [({"env": "cladue"}, "no environment(?s:.*)claude"), ({"env": "codex"}, "codex has no model")]
)
def test_a_wish_that_cannot_be_met_says_why(wish, told):
    with pytest.raises(GridError, match=told):
        chosen(agents(), "build", wish=wish)


@pytest.mark.parametrize(
    ("table", "told"),
    [
        ({"environment": "codex"}, "agents.environments.codex has no model"),
        ({"environment": "opencode", "tiers": {"frontier": "a/b", "mid": "a/b"}}, "opencode has no model for cheap"),
        ({"use": {"critic": "gemini"}, "environments": {"gemini": {"model": {"cheap": "x"}}}}, "no model for mid"),
        ({"use": {"test-coverage": "gemini"}}, "agents.environments.gemini has no model"),
        ({"environment": "second", "environments": {"second": {"harness": "codex"}}}, "second has no model"),
        ({"environment": "codx"}, "no environment(?s:.*)codex"),
        ({"environments": {"mine": {"harness": "gemeni"}}}, "mine.harness(?s:.*)gemini"),
        ({"environments": {"mine": {"model": "x"}}}, "mine.command is missing"),
    ],
)
def test_settings_that_could_not_start_an_agent_are_refused_at_load(table, told):
    with pytest.raises(GridError, match=told):
        agents(**table)


def test_an_environment_may_be_a_built_in_program_under_another_name_and_path():
    table = {"harness": "claude", "command": ["bin/claude", "--effort=low"], "env": {"CLAUDE_CODE_MAX_RETRIES": "9"}}

    second = agents(environments={"second": table}).environments["second"]

    assert (second.program, second.command) == ("claude", ("/home/bin/claude", "--effort=low"))
    assert second.env == {"CLAUDE_CODE_MAX_RETRIES": "9"}
