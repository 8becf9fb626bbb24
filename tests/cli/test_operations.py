"""Holds the table of operations to the code, on every surface."""

import asyncio
import inspect
import pkgutil
import subprocess
import sys
from importlib import import_module

import click
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from support.exploration import Stage

from gridstation import cli
from gridstation.base.errors import GridError
from gridstation.cli.commands import load_command
from gridstation.exploration.host import Host
from gridstation.ops.calls import Arguments
from gridstation.ops.operations import (
    BY_TASK,
    CLI,
    EXPLORATION,
    HTTP,
    OPERATIONS,
    Operation,
    offered_on,
    verb_names,
)
from gridstation.web.application import application

IN_A_JOB = {"GRID_SESSION_ID": "session-1"}
# Written out, so that a row cannot lose its guard unseen. Each has the words that get it past Click's parser.
FOR_A_PERSON = {
    "eval": "",
    "plan": "README.md",
    "unapprove": "app-1",
    "merge": "app-1",
    "reject": "app-1 --reason No.",
    "revert": "app-1 --reason No.",
    "service": "install",
    "dashboard": "",
    "run": "Title",
    "draft": "app-1",
    "approve": "app-1",
    "restore": "",
    "resolve": "app-1",
    "answer": "app-1 Yes.",
    "rework": "app-1 --note Again.",
    "rearm": "app-1",
    "unpark": "app-1",
    "seat": "governor",
    "succession": "governor",
}


def names(operations):
    return [operation.name for operation in operations]


def over_http(method, name, **options):
    async def send():
        root = web.Application()
        root.add_subapp("/token/", application(Stage().live))
        async with TestClient(TestServer(root)) as client:
            answer = await client.request(method, f"/token/api/v1/{name}", **options)
            return answer.status, await answer.text()

    return asyncio.run(send())


def test_no_two_rows_share_a_name():
    assert [name for rows in BY_TASK.values() for name in names(rows)] == list(OPERATIONS)


@pytest.mark.parametrize("name", [name for name, row in OPERATIONS.items() if row.run or row.offered != CLI])
def test_a_served_row_names_a_function_that_takes_its_arguments(name):
    operation = OPERATIONS[name]
    arguments, run = operation.load_arguments(), operation.load_run()
    _, parameter = inspect.signature(run).parameters.values()
    assert issubclass(arguments, Arguments) and issubclass(arguments, parameter.annotation)
    assert inspect.iscoroutinefunction(run) == (EXPLORATION in operation.offered)
    assert EXPLORATION not in operation.offered or (operation.offered == EXPLORATION and not operation.writes)


def test_every_row_of_the_command_line_has_a_command_and_every_command_is_under_a_row():
    def below(words, command):
        yield words, command
        for name, inner in getattr(command, "commands", {}).items():
            yield from below(f"{words} {name}", inner)

    reached = dict(pair for verb in verb_names() for pair in below(verb, load_command(verb)))
    assert {operation.verb for operation in offered_on(CLI)} <= reached.keys()
    modules = [import_module(f"{cli.__name__}.{module.name}") for module in pkgutil.iter_modules(cli.__path__)]
    defined = {value for module in modules for value in vars(module).values() if isinstance(value, click.Command)}
    assert defined == set(reached.values())


def test_reading_the_table_imports_no_operation():
    script = "import sys, gridstation.ops.operations as table; table.verb_names(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    heavy = [name for name in loaded if name.startswith(("gridstation.ops.", "gridstation.cli", "msgspec", "click"))]
    assert heavy == ["gridstation.ops.operations"]


def test_the_rows_that_need_a_person():
    assert {name for name, operation in OPERATIONS.items() if operation.needs_person} == FOR_A_PERSON.keys()


def test_a_job_is_refused_a_persons_verbs_and_may_read_their_help(site):
    for name, words in FOR_A_PERSON.items():
        verb = OPERATIONS[name].verb
        refusal = site.grid(*verb.split(), *words.split(), env=IN_A_JOB, code=1).err
        assert f"grid {verb} is a person's decision" in refusal
        site.grid(*verb.split(), "--help", env=IN_A_JOB)
    site.grid("pause", site.bead(), env=IN_A_JOB)


@pytest.mark.parametrize("name", [name for name in names(offered_on(HTTP)) if name in FOR_A_PERSON])
def test_a_station_inside_a_job_refuses_a_persons_routes(name, monkeypatch):
    monkeypatch.setenv("GRID_SESSION_ID", "session-1")
    fields = inspect.signature(OPERATIONS[name].load_arguments()).parameters.values()
    body = {field.name: "x" for field in fields if field.default is field.empty}
    body |= {field.name: ["x"] for field in fields if field.name == "ids"}
    status, text = over_http("POST", name, json=body)
    assert status == 409 and "is a person's decision" in text


def test_the_exploration_host_would_refuse_a_persons_tool_inside_a_job(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "stats", OPERATIONS["stats"]._replace(needs_person=True))
    monkeypatch.setenv("GRID_SESSION_ID", "session-1")
    with pytest.raises(GridError, match="person's decision"):
        asyncio.run(Host(Stage().live).extensions["ext.leonard.grid.stats"]({}))


def test_a_new_row_is_a_route_with_no_other_change(monkeypatch):
    monkeypatch.setattr("gridstation.ops.reports.echo", lambda caller, arguments: [arguments.id], raising=False)
    row = Operation("echo", "Repeat an id.", writes=True, offered=HTTP, arguments="calls:OneBead", run="reports:echo")
    monkeypatch.setitem(OPERATIONS, "echo", row)
    assert over_http("POST", "echo", json={"id": "app-1"}) == (200, '["app-1"]')
    assert over_http("POST", "echo", json={})[0] == 400
    assert over_http("GET", "echo")[0] == 405


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rework", "app-1", "--note", " "], "--note is blank."),
        (["answer", "app-1", " "], "The answer is blank."),
        (["gate", "resolve"], "Name a gate, or give --kind."),
        (["gate", "resolve", "app-1", "--grade", "coherence=A"], "--grade needs a --rationale."),
        (["approve"], "Name a bead or an epic, or give --ready or --all."),
        (["approve", "app-1", "--ready"], "Name the beads, or give --ready or --all, but only one of those."),
        (["approve", "app-1", "--limit", "1"], "--limit goes with --ready."),
    ],
)
def test_a_broken_rule_of_the_arguments_is_wrong_usage_in_the_verbs_own_words(site, words, message):
    printed = site.grid(*words, code=2).err
    assert printed.startswith(f"Usage: grid {words[0]}") and printed.endswith(f"Error: {message}\n")
