"""`grid plan` inside real bubblewrap, and on the real bd."""

import pytest
from support.real_bd import BdServer
from support.site import result

PARTS = [
    {"key": key, "title": f"Add the {key}", "plan": "ls *.txt", "after": after, "acceptance": "The file exists."}
    | {"description": f"Add a text file for the {key}."}
    for key, after in [("format", []), ("writer", ["format"])]
]
ANSWER = result({"title": "Export", "beads": PARTS})
PROBES = r"""
note() { echo "$1" >> "$HOME/.cache/allowed"; }
grep -q app README.md && git log -1 >/dev/null && note reads
for path in README.md litter "$GRID_HOME/README.md" "$GRID_HOME/.git/config" "$GRID_HOME/.git/grid/stores/app.db"; do
    ( echo planted >> "$path" ) 2>/dev/null && note "writes $path"
done
git branch planted 2>/dev/null && note branches
"""


def test_a_confined_planner_reads_the_repository_and_writes_nothing(make_site, tool):
    tool("bwrap")
    site = make_site(station={"sandbox": "required"})
    (site.root / "agent.sh").write_text(PROBES + ANSWER)
    assert len(site.json("plan", "-", stdin="Export it.")["beads"]) == 2
    assert (site.root / "user/.cache/allowed").read_text() == "reads\n"


@pytest.fixture
def server(tool, tmp_path_factory):
    server = BdServer(tmp_path_factory.mktemp("mysql"), tool("bd"))
    yield server
    server.stop()


def test_on_bd_a_planned_epic_keeps_its_graph(make_site, server):
    site = make_site(app={"store": "bd"})
    bd = server.init(site.repo, "app")
    site.env |= {name: server.env[name] for name in ("PATH", "BEADS_DOLT_AUTO_START")}
    site.role("plan", ANSWER)
    epic = site.json("plan", "-", stdin="Export it.")["epic"]
    [writer] = bd.json("show", f"{epic}.2")
    assert {edge["id"] for edge in writer["dependencies"]} == {epic, f"{epic}.1"}
