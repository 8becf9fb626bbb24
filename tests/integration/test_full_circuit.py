"""The full circuit with real programs: the four agents against a scripted model, bubblewrap and bd."""

import re

import pytest
from support.model_server import ModelServer, diligent
from support.real_agents import give_agent
from support.real_bd import BdServer
from support.screening import DECISIONS, OFFENCE, RULE, SPEC, report
from support.site import OWN_FILE

from gridstation.steps.circuits import CODE_LANES, LENSES, SPEC_LANES

PASS = {"grade": "A", "rationale": "It is sound."}
REPORT = {"context": [{"note": "README.md is the only text.", "source": "README.md:1"}], "violations": []}
DEPARTS = ("--design", "This departs from app#no-loose-files on purpose.")
HAIKU, SONNET, OPUS = "claude-haiku-5", "claude-sonnet-5", "claude-opus-5"
# By step: the heading of its brief, its model, the keys that its schema has, and the answer.
CALLS = {
    "readiness": ("Judge whether one task is ready to build", HAIKU, [*PASS], PASS),
    **{f"discovery.{one}": (f"Explore the repository for one task: {one}", HAIKU, [*REPORT], REPORT) for one in LENSES},
    "specify": ("Write the spec for one task", OPUS, [*SPEC], SPEC),
    **{f"spec.{one}": (f"Review one spec for {one}", SONNET, [*PASS, "owner"], PASS) for one in SPEC_LANES},
    "build": ("Make one change", OPUS, None, None),
    **{one: (f"Review one change for {one}", SONNET, [*PASS, "findings"], PASS) for one in CODE_LANES},
}


def step_of(request):
    [step] = [step for step, (heading, *_) in CALLS.items() if re.search(rf"# {heading}\\n", request.text)]
    return step


def model(request):
    """One lens first tries to write, then answers against its schema, and then declares a departure."""
    step = step_of(request)
    if step == "discovery.explore-decision":
        return [
            {"tool": "Write", "input": {"file_path": "forged.txt", "content": "x"}},
            {"result": REPORT | {"violations": [OFFENCE | {"kind": "vibe"}]}},
            {"result": REPORT | {"violations": [OFFENCE | {"acknowledged": True}]}},
        ][request.turn]
    return diligent(request) if step == "build" else {"result": CALLS[step][3]}


def test_claude_takes_a_feature_through_all_thirteen_calls(make_site, tool):
    site = make_site(station={"circuit": "full"}, files=DECISIONS)
    with ModelServer(model) as server:
        give_agent(site, tool("claude"), server)
        bead = site.bead("--type", "feature", *DEPARTS)
        site.drain()

    story = site.round(bead)
    assert (story["state"], story["calls"], story["unpriced_calls"], server.strays) == ("landed", 13, 0, [])
    assert (site.landed() - DECISIONS.keys(), site.refs("refs/grid/saved")) == ({f"{bead}.txt"}, [])
    assert [one["source"] for one in story["dossier"]["departures"]] == ["app#no-loose-files"]
    assert sorted(step_of(request) for request in server.requests if request.turn == 0) == sorted(CALLS)
    for request in server.requests:
        step = step_of(request)
        _, family, keys, _ = CALLS[step]
        assert request.model.startswith(family) and request.model == story["result"][f"grid.result.{step}.model"]
        if step == "build":
            assert {"Bash", "Edit", "Write"} <= request.tools.keys() and "StructuredOutput" not in request.tools
            assert SPEC["steps"][0] in request.text
        else:
            assert request.tools.keys() - {"DeferredToolPlaceholder"} == {"Read", "Grep", "Glob", "StructuredOutput"}
            assert list(request.tools["StructuredOutput"]["input_schema"]["properties"]) == keys
        if step == "specify":
            assert RULE in request.text and "README.md is the only text." in request.text


@pytest.mark.timeout(300)
@pytest.mark.parametrize("program", ["codex", "opencode", "gemini"])
def test_the_other_agents_answer_as_a_lens_the_architect_and_a_spec_critic(make_site, tool, program):
    site = make_site(station={"circuit": "full"}, files=DECISIONS)
    answers = {step: call[3] for step, call in CALLS.items()}
    answers["discovery.explore-decision"] = REPORT | {"violations": [OFFENCE | {"acknowledged": True}]}
    answers["spec.coherence"] = {"grade": "B", "rationale": "One loose word.", "owner": ""}
    with ModelServer(lambda request: {"result": answers[step_of(request)]}) as server:
        for use in ("explore-decision", "specify", "coherence"):
            give_agent(site, tool(program), server, use=use)
        bead = site.bead(*DEPARTS)
        site.drain()

    story = site.round(bead)
    assert (story["state"], story["calls"], len(server.requests), server.strays) == ("landed", 13, 3, [])
    assert [one["source"] for one in story["dossier"]["departures"]] == ["app#no-loose-files"]
    assert story["spec"]["steps"] == SPEC["steps"]
    assert {one["lane"]: one["grade"] for one in story["receipt"]["grades"]}["coherence"] == "B"
    for request in server.requests:
        assert all(f'"{key}"' in request.text.replace("\\", "") for key in answers[step_of(request)])


def test_in_the_sandbox_readers_cannot_write_and_the_proof_sees_the_base(make_site, tool):
    tool("bwrap")
    site = make_site(
        station={"circuit": "full", "sandbox": "required"}, sandbox={"writable": ["../calls", "../briefs"]}
    )
    for role in ("readiness", "lens", "specify", "spec-critic"):
        site.role(role, "touch forged && exit 1\n" + (site.root / "roles" / role).read_text())
    site.role("build", OWN_FILE + "touch test_it")
    bead = site.bead(plan='git status --short --branch; touch "$GRID_HOME/escaped"; test -f test_it && ls *.txt')

    site.drain()

    story = site.round(bead)
    assert (story["state"], story["calls"], story["proof"]["result"]) == ("landed", 11, "fails-before")
    assert "Read-only file system" in story["proof"]["output"] and "ls: " in story["proof"]["output"]
    assert (site.landed(), site.refs("refs/grid/saved")) == ({f"{bead}.txt", "test_it"}, [])


def test_discovery_finds_decisions_and_prior_art_in_a_bd_store(make_site, tool, tmp_path_factory, request):
    server = BdServer(tmp_path_factory.mktemp("mysql"), tool("bd"))
    request.addfinalizer(server.stop)
    site = make_site(station={"circuit": "screened"}, app={"store": "bd", "prefix": "app"})
    bd = server.init(site.repo, "app")
    site.env |= {"PATH": server.env["PATH"], "BEADS_DOLT_AUTO_START": "0"}
    decision = bd.json("create", "No loose files", "--type", "decision", "-d", RULE)["id"]
    earlier = bd.json("create", "Add a text file for the walrus")["id"]
    bd("close", decision, earlier)
    site.role("lens", report(OFFENCE | {"standard": f"app#{decision}"}))
    site.bead()

    site.drain()

    [gate] = site.gates()
    briefs = {call.lane: call.brief for call in site.calls("lens")}
    assert gate["kind"] == "offence" and RULE in gate["reason"]
    assert RULE in briefs["explore-decision"] and f"{earlier} (closed)" in briefs["explore-prior-art"]
