"""Any command as an agent, on a real station."""

import json
from itertools import pairwise

import pytest
from support.site import OWN_FILE, grade, result

from gridstation.agents.command import CommandHarness
from gridstation.agents.harness import Call, ExitOutput
from gridstation.config import Price
from gridstation.engine.outcomes import Usage
from gridstation.runtime.jobs import Exit

OUTSIDE = {"GH_TOKEN": "forge", "BEADS_DOLT_PASSWORD": "tracker", "ANTHROPIC_API_KEY": "model"}
OUTSIDE |= {"AWS_SECRET_ACCESS_KEY": "unrelated", "MY_TOOL": "asked for", "TZ": "UTC"}


def variables(site, name):
    return dict(line.split("=", 1) for line in (site.root / f"{name}.env").read_text().splitlines() if "=" in line)


def test_a_command_is_told_where_it_is_and_inherits_only_what_is_allowed(site):
    site.configure(
        station={"circuit": "reviewed", "inherit": ["MY_*"]},
        agents={"tiers": {"mid": "my-mid"}, "environments": {"script": {"env": {"MY_SETTING": "1"}}}},
        app={"setup": f"env > {site.root}/setup.env"},
    )
    record = 'env > "$SITE/$GRID_STEP_PATH.env"; cp "$GRID_RESULT_SCHEMA" "$SITE/$GRID_ROLE.schema"\n'
    usage = {"model": "what-ran", "cost_usd": 0.25, "input_tokens": 10, "output_tokens": 2}
    site.role("build", record + OWN_FILE + result({"summary": "Added it.", "usage": usage}))
    site.role("critic", record + grade("A"))
    bead = site.bead(plan=f"env > {site.root}/plan.env")

    site.drain(env=OUTSIDE)

    story, builder, critic = site.round(bead), variables(site, "build"), variables(site, "test-coverage")
    names = "BEAD_ID", "SESSION_ID", "STEP_PATH", "ROUND", "ROLE", "LANE", "MODEL"
    where = [bead, story["session"]]
    assert [builder[f"GRID_{name}"] for name in names] == [*where, "build", "1", "build", "", "opus"]
    assert [critic[f"GRID_{name}"] for name in names] == [
        *where,
        "test-coverage",
        "1",
        "critic",
        "test-coverage",
        "my-mid",
    ]
    assert builder["GRID_RESULT"].startswith("/") and not builder["GRID_RESULT"].startswith(builder["PWD"])
    assert builder["GRID_RESULT"] in site.calls("build")[0].brief
    schema = json.loads((site.root / "critic.schema").read_text())
    assert (schema["required"], list(schema["properties"])) == (
        ["grade", "rationale"],
        ["grade", "rationale", "findings", "usage"],
    )

    assert builder.keys() & {*OUTSIDE, "MY_SETTING"} == {"ANTHROPIC_API_KEY", "MY_TOOL", "TZ", "MY_SETTING"}
    for job in ("setup", "plan"):
        assert variables(site, job).keys() & {*OUTSIDE, "MY_SETTING"} == {"MY_TOOL", "TZ"}

    assert (story["state"], story["cost_usd"], story["unpriced_calls"]) == ("landed", 0.25, 3)
    assert story["result"] == {"grid.result.build.model": "what-ran"}
    assert "Added it." in site.on_base("log", "-1", "--format=%B")


@pytest.mark.long
def test_a_failing_command_gets_three_attempts_further_and_further_apart_and_a_bad_wish_gates_its_bead_alone(site):
    site.role("build", f'[ "$GRID_BEAD_ID" = app-fails ] && {{ echo "out of ideas"; exit 3; }}\n{OWN_FILE}')
    wishes = {"fails": None, "garbled": "opus", "absent": {"env": "nope"}, "own": {"params": {"model": "tiny"}}}
    metadata = {name: {"validation_plan": "true", "grid.agent": wish} for name, wish in wishes.items()}
    site.load(*({"id": f"app-{name}", "metadata": one} for name, one in metadata.items()))
    site.grid("approve", *(f"app-{name}" for name in wishes))

    site.drain()

    gates = {gate["bead"]: gate for gate in site.gates()}
    assert {bead: gate["kind"] for bead, gate in gates.items()} == {
        "app-fails": "failed",
        "app-garbled": "agent",
        "app-absent": "agent",
    }
    assert "exit 3" in gates["app-fails"]["reason"] and "out of ideas" in gates["app-fails"]["evidence"][0]["text"]
    assert "grid bead update app-garbled --set grid.agent=" in gates["app-garbled"]["remedy"]
    assert sorted((call.bead, call.round, call.model) for call in site.calls()) == [
        *[("app-fails", 1, "opus")] * 3,
        ("app-own", 1, "tiny"),
    ]
    assert site.landed() == {"app-own.txt"} and site.json("cost")["calls"] == 4
    ends = [event["at"] for event in site.round("app-fails")["history"] if event["kind"] == "failed"]
    assert [later - earlier >= least for (earlier, later), least in zip(pairwise(ends), (1, 2), strict=True)] == [
        True,
        True,
    ]


def transcript(*streamed):
    reader = CommandHarness().transcript(Call("mine", "asked", "/files", 0), {"asked": Price(input=1, output=10)}, {})
    for usage in streamed:
        reader.read_message({"usage": usage})
    return reader


@pytest.mark.parametrize(
    ("streamed", "final", "usage"),
    [
        ([], None, Usage()),
        ([], {"cost_usd": 0}, Usage(cost_usd=0)),
        ([{"cost_usd": 1}, {"cost_usd": 2}], None, Usage(cost_usd=2)),
        ([{"cost_usd": 2}], {"model": "m"}, Usage(("m",), 2)),
        ([{"cost_usd": 2}], {"cost_usd": 3}, Usage(cost_usd=3)),
        ([{"cost_usd": 2}], {"cost_usd": -9}, Usage(cost_usd=2)),
        ([], {"cost_usd": "0.5", "input_tokens": "many"}, Usage(cost_usd=0.5)),
        ([], {"cost_usd": "NaN"}, Usage()),
        ([], {"input_tokens": 10**6, "output_tokens": 10**5}, Usage((), 2, True, 10**6, 10**5)),
        (["lots"], [1], Usage()),
    ],
)
def test_usage_is_the_latest_valid_word_on_each_figure(streamed, final, usage):
    assert transcript(*streamed).usage(json.dumps({"usage": final}).encode()) == usage


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_result_reads_the_same_however_it_was_saved(encoding):
    saved = '{\r\n  "summary": "Café"\r\n}\r\n'.encode(encoding)

    assert transcript().report(ExitOutput(Exit("exited", 0), saved)).result == {"summary": "Café"}


@pytest.mark.parametrize(
    "said",
    [b"", b"[]", b"not json", *(b'{"retry_after_s": %s}' % value for value in (b'"soon"', b"-5", b"true", b"null"))],
)
def test_exit_75_without_a_usable_time_is_a_limit_without_one(said):
    wait = transcript().report(ExitOutput(Exit("exited", 75), said)).trouble

    assert (wait.summary, wait.until, wait.needs_person) == ("The agent mine is rate-limited.", None, False)
