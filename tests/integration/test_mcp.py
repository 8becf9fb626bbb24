"""`grid mcp` under the real agent programs, added with the manual's own lines."""

import re
import subprocess
from pathlib import Path

import pytest
from support.model_server import ModelServer
from support.real_agents import give_agent
from support.site import GRID

pytest.importorskip("mcp", reason="run make test-integration")
MANUAL = (Path(__file__).parents[2] / "docs/mcp.md").read_text()


def add_server(site, program, server):
    """Add it as the manual says, and return a function that runs a command as that user."""
    give_agent(site, program, server)
    site.env["PATH"] = f"{Path(GRID).parent}:{Path(program).parent}:{site.env['PATH']}"

    def run(command):
        done = subprocess.run(
            command, shell=True, cwd=site.repo, env=site.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    line = re.search(rf"^\| {Path(program).name} \|.*`(.+)` \|$", MANUAL, re.MULTILINE)[1]
    if line.startswith("{"):
        (site.repo / "opencode.json").write_text(line)
    else:
        run(line)
    return run


def test_claude_files_a_bead_and_reads_it_back_and_is_offered_no_decision(site, tool):
    def model(request):
        calls = [
            {"tool": "mcp__grid__bead_create", "input": {"title": "Parse durations", "acceptance": "10m is 600."}},
            {"tool": "mcp__grid__search", "input": {"query": "durations"}},
            {"text": "Filed."},
        ]
        return calls[request.turn]

    with ModelServer(model) as server:
        run = add_server(site, tool("claude"), server)
        assert "Filed." in run("claude -p 'File it.' --allowedTools mcp__grid")
    [bead] = site.json("bead", "list")
    assert site.state(bead["id"]) == "unapproved" and server.requests[-1].text.count(bead["id"]) >= 2
    offered = set(re.findall(r"mcp__grid__(\w+)", server.requests[-1].text))
    table = MANUAL.partition("| For | Tools |")[2].partition("\n\n")[0]
    assert offered == set(re.findall(r"`(\w+)`", table))
    assert server.strays == []


@pytest.mark.parametrize(
    ("program", "words"), [("codex", "enabled"), ("gemini", "Connected"), ("opencode", "connected")]
)
def test_the_other_programs_take_the_manuals_line(site, tool, program, words):
    site.env |= {"npm_config_offline": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    with ModelServer() as server:
        listed = add_server(site, tool(program), server)(f"{program} mcp list")
    assert "grid mcp" in " ".join(listed.split()) and words in listed
