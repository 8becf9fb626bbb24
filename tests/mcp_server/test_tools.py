"""The tools that an agent gets, called without the SDK."""

import json
import shlex

import pytest

from gridstation.base.bounded import LIMIT_BYTES
from gridstation.base.home import home_at
from gridstation.compose import load
from gridstation.mcp_server.tools import call_tool, input_schema, tools


@pytest.fixture
def call(site, monkeypatch):
    for name in ("HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, site.env.get(name, site.env["HOME"]))

    def call(name, /, refused=False, **arguments):
        result = call_tool(lambda: load(home_at(site.repo)), name, arguments)
        assert result.is_error == refused, result.text
        assert len(result.text.encode()) <= LIMIT_BYTES
        return result.text if refused else json.loads(result.text)

    return call


def test_no_tool_is_a_persons_decision_and_only_two_write():
    assert not any(operation.needs_person for operation in tools().values())
    assert {name for name, operation in tools().items() if operation.writes} == {"bead_create", "bead_update"}


def test_each_schema_is_one_closed_object():
    for operation in tools().values():
        schema = input_schema(operation)
        assert (schema["type"], schema["additionalProperties"]) == ("object", False)
        assert "$ref" not in json.dumps(schema)


def test_a_bead_is_filed_told_its_faults_mended_and_found(site, call):
    made = call("bead_create", title="Parse durations", description="Read 10m as 600.", plan="true")["result"]
    assert made["faults"]
    assert call("bead_update", id=made["id"], acceptance="parse('10m') is 600.")["result"]["faults"] == []
    assert [hit["id"] for hit in call("search", query="durations")["result"]["hits"]] == [made["id"]]
    assert site.state(made["id"]) == "unapproved" and site.json("bead", "list")[0]["created_by"].endswith("'s agent")
    for name in ("show", "filing", "mount", "bead_round"):
        assert made["id"] in json.dumps(call(name, id=made["id"]))
    for name in ("status", "report", "review", "bead_board", "gate_ls", "cost"):
        assert call(name).keys() == {"result"}


def test_what_a_person_has_approved_closed_or_deferred_is_left_alone(site, call):
    under = {"dependencies": [{"depends_on_id": "app-epic", "type": "parent-child"}]}
    site.load({"id": "app-epic", "issue_type": "epic"}, {"id": "app-1", **under}, {"id": "app-2", "status": "closed"})
    site.load({"id": "app-3", "defer_until": "2100-01-01T00:00:00Z"}, {"id": "app-4", **under})
    site.grid("approve", "app-1")
    before = site.grid("bead", "export").out
    for bead in ("app-1", "app-epic", "app-2", "app-3"):
        assert "only a person" in call("bead_update", refused=True, id=bead, description="Something else.")
    assert "only a person" in call("bead_create", refused=True, title="Hold it back", parent="app-1")
    assert "only a person" in call("bead_update", refused=True, id="app-4", not_blocked_by=["app-epic"])
    assert site.grid("bead", "export").out == before


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("approve", {"id": "app-1"}, "There is no tool"),
        ("bead_create", {}, "title"),
        ("bead_create", {"title": "One", "metadata": {"approved_by": "me"}}, "unknown field `metadata`"),
        ("bead_create", {"title": "One", "priority": 9}, "priority"),
        ("bead_create", {"title": "One", "description": "x" * 30_000}, "description"),
        ("bead_update", {"id": "app-1"}, "something to change"),
        ("show", {"id": "app-9"}, "app-9"),
    ],
)
def test_a_wrong_call_says_what_is_wrong_and_files_nothing(site, call, name, arguments, words):
    assert words in call(name, refused=True, **arguments)
    assert load(home_at(site.repo)).station.substation(None).store.records() == []


@pytest.mark.long
def test_a_long_answer_is_cut_and_names_the_command_for_all_of_it(site, call):
    site.load(*({"id": f"app-{number}", "description": "Words. " * 3000} for number in range(60)))
    assert call("show", id="app-1")["withheld"]["command"] == "grid show --full --json app-1"
    assert call("bead_board")["withheld"]["command"] == "grid bead board --json"
    asked = {"query": "-words", "status": ["open"], "limit": 50}
    command = call("search", **asked)["withheld"]["command"]
    assert len(json.loads(site.grid(*shlex.split(command)[1:]).out)["hits"]) == 50


@pytest.mark.long
def test_status_withholds_the_addresses_through_which_one_can_approve(site, call):
    site.up()
    assert site.json("status")["dashboard_url"]
    status = call("status")["result"]
    assert status["running"] and (status["dashboard_url"], status["vm_service_uri"]) == (None, None)
