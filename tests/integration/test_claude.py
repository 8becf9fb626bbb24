"""The real claude program, against a scripted model."""

import re
import shutil
import subprocess
import time

import pytest
from support.model_server import ModelServer, Tokens, diligent
from support.real_agents import give_agent

from gridstation.agents.claude import ClaudeHarness
from gridstation.agents.harness import Call, messages
from gridstation.base.text import local_time

LANES = ("spec-adherence", "regression-risk", "test-coverage")
COSTS_40_CENTS = Tokens(fresh=0, cached=0, output=20_000)


@pytest.fixture
def server(site, tool):
    with ModelServer() as server:
        give_agent(site, tool("claude"), server)
        yield server
    assert server.strays == []


def test_claude_takes_a_bead_through_build_three_critics_and_landing(site, server):
    site.configure(station={"circuit": "reviewed"})
    bead = site.bead()

    site.drain()

    story = site.round(bead)
    assert (story["state"], story["calls"], story["unpriced_calls"]) == ("landed", 4, 0)
    assert site.landed() == {f"{bead}.txt"}
    assert "Added the file." in site.on_base("log", "-1", "--format=%B")
    assert [request.turn for request in server.asked("build")] == [0, 1]
    for request in server.asked("build"):
        assert request.model == story["result"]["grid.result.build.model"] == "claude-opus-5-6"
        assert {"Bash", "Edit", "Write"} <= request.tools.keys() and "StructuredOutput" not in request.tools
    assert len(server.asked("critic")) == 3
    for lane in LANES:
        [request] = [one for one in server.asked("critic") if f"Review one change for {lane}" in one.text]
        assert request.model == story["result"][f"grid.result.{lane}.model"] == "claude-sonnet-5-6"
        assert request.tools.keys() - {"DeferredToolPlaceholder"} == {"Read", "Grep", "Glob", "StructuredOutput"}
        schema = request.tools["StructuredOutput"]["input_schema"]
        assert (schema["required"], schema["properties"]["grade"]["enum"]) == (["grade", "rationale"], [*"ABCDEF"])
        assert f"+++ b/{bead}.txt" in request.text


def usage_limit(resets_at):
    headers = {"status": "rejected", "reset": int(resets_at), "representative-claim": "five_hour"}
    return {"status": 429, "headers": {f"anthropic-ratelimit-unified-{key}": value for key, value in headers.items()}}


def on_a_subscription(site):
    site.env["CLAUDE_CODE_OAUTH_TOKEN"] = site.env.pop("ANTHROPIC_API_KEY")


def test_a_usage_limit_holds_until_its_reset_time_and_the_conversation_goes_on_within_what_is_left(site, server):
    on_a_subscription(site)
    site.configure(budget={"bead_usd": 1})
    resets_at = int(time.time()) + 7200
    server.script = lambda request: (
        usage_limit(resets_at) if request.turn else diligent(request) | {"tokens": COSTS_40_CENTS}
    )
    bead = site.bead()

    stopped = site.drain(code=75)

    story = site.round(bead)
    assert (story["until"], story["round"], story["cost_usd"], site.gates()) == (resets_at, 1, 0.4, [])
    assert local_time(resets_at) in stopped.out + stopped.err

    server.requests.clear()
    server.script = lambda request: {"shell": "true", "tokens": COSTS_40_CENTS}
    site.grid("resume", bead)
    site.drain()

    # With the 60 cents that were left it made two more requests, and the first 40 cents are counted once.
    assert [request.turn for request in server.requests] == [1, 2]
    assert "You were cut off by a limit" in server.requests[0].text
    assert site.round(bead)["cost_usd"] == pytest.approx(1.2)
    assert [gate["kind"] for gate in site.gates()] == ["budget"]

    server.requests.clear()
    server.script = diligent
    site.grid("bead", "rearm", bead)
    site.drain()

    assert (site.state(bead), site.round(bead)["round"], site.landed()) == ("landed", 1, {f"{bead}.txt"})
    assert len(server.requests) == 1 and server.requests[0].turn > 1


def test_a_conversation_that_claude_has_forgotten_is_begun_anew(site, server):
    on_a_subscription(site)
    server.script = lambda request: usage_limit(time.time() + 7200) if request.turn else diligent(request)
    bead = site.bead()
    site.drain(code=75)
    shutil.rmtree(site.root / "user/.claude/projects")
    server.script = diligent
    site.grid("resume", bead)

    site.drain()

    story = site.round(bead)
    assert (story["state"], [event["kind"] for event in story["history"]]) == ("landed", ["wait", "resume"])
    assert [request.turn for request in server.requests] == [0, 1, 0, 1]


def test_the_model_that_really_answered_is_recorded_and_shown(site, server):
    server.script = lambda request: diligent(request) | {"model": "claude-haiku-5-5"}
    bead = site.bead()

    site.drain()

    assert site.round(bead)["result"] == {"grid.result.build.model": "claude-haiku-5-5"}
    assert re.search(r"claude-haiku-5-5.*opus", site.grid("bead", "round", bead).out)


def test_a_critic_that_never_gives_its_verdict_opens_a_gate(site, server):
    site.configure(
        station={"circuit": "reviewed"}, agents={"environment": "script", "use": {"test-coverage": "claude"}}
    )
    server.script = lambda request: {"text": "It looks fine to me."}
    site.bead()

    site.drain()

    assert [(gate["kind"], gate["step"]) for gate in site.gates()] == [("no-verdict", "test-coverage")]
    assert site.landed() == set()


@pytest.mark.parametrize("model", ["opus", "sonnet", "haiku"])
def test_the_estimate_before_claudes_last_line_is_the_cost_that_it_then_states(site, server, tool, model):
    server.script = lambda request: diligent(request) | {"tokens": Tokens(1100, 23_000, 370, 900, 4000)}
    harness, call = ClaudeHarness(), Call("claude", model, str(site.root), time.time())
    command = [tool("claude"), *harness.launch(call).arguments]
    ran = subprocess.run(command, input=b"Add a file.", cwd=site.repo, env=site.env, capture_output=True, check=True)
    *running, last = messages(ran.stdout)
    transcript = harness.transcript(call, {}, site.env)

    for message in running:
        transcript.read_message(message)

    estimate = transcript.usage(None)
    assert estimate.estimated and estimate.cost_usd == pytest.approx(last["total_cost_usd"])
    assert (estimate.input_tokens, estimate.output_tokens) == (58_000, 740)
