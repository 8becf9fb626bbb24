"""The real release 0.1.0, taken from git's history, hands a working home over to the present code."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from support.screening import cases
from support.site import OWN_FILE, grade, is_alive, until, wait_for

COMMIT = "051fe3d"
pytestmark = [pytest.mark.long, pytest.mark.may_skip]


@pytest.fixture
def old(site):
    """Runs a verb of 0.1.0."""
    archive = subprocess.run(["git", "archive", COMMIT, "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout lacks the commit {COMMIT}.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(site.root / "old", filter="data")
    return lambda *words, **options: site.run(*words, env={"PYTHONPATH": str(site.root / "old/src")}, **options)


def test_a_running_agent_a_gate_a_waiting_branch_and_an_approved_bead_all_finish(site, old):
    def file(substation, name, circuit, **more):
        text = {"title": f"Add {name}.txt", "acceptance_criteria": "The file exists.", "priority": 2}
        (site.root / "one.jsonl").write_text(
            json.dumps({"id": name, "metadata": {"grid.circuit": circuit}, **text, **more})
        )
        old("bead", "import", str(site.root / "one.jsonl"), "--substation", substation)

    def old_states():
        return {row["id"]: row["state"] for row in json.loads(old("bead", "board", "--json").out)["beads"]}

    site.git("clone", "-q", "--template=", ".", "../lib")
    site.git("remote", "remove", "origin", cwd=site.root / "lib")
    plan = {"validation_plan": "test -f README.md"}
    library = {"root": "../lib", "base": "main", "delivery": "branch", **plan}
    site.configure(station={"keep_awake": None}, app={"untested_seconds": None, **plan}, substations={"lib": library})
    site.role("build", cases({"app-running": wait_for("upgraded")}, ":") + "\n" + OWN_FILE)
    site.role("critic", cases({"regression-risk": grade("F")}, grade("A"), on="$GRID_LANE"))
    file("app", "app-running", "quick")
    file("app", "app-gated", "reviewed")
    file("app", "app-approved", "quick", dependencies=[{"depends_on_id": "app-running", "type": "blocks"}])
    file("lib", "lib-waiting", "quick")
    left = {"app-running": "running", "app-gated": "gated", "app-approved": "blocked", "lib-waiting": "in_review"}
    assert "0.1.0" in old("--version").out
    old("approve", *left)
    old("up", "--detach")
    try:
        until(lambda: old_states() == left)
    finally:
        old("down", "--keep-agents")
    [agent] = site.calls("build", "app-running")

    site.up()
    assert is_alive(agent.pid) and {bead: site.state(bead) for bead in left} == left
    site.signal("upgraded")
    site.grid("gate", "resolve", site.gates()[0]["id"], "--grade", "regression-risk=A", "--rationale", "It is safe.")
    site.grid("merge", "lib-waiting")
    for bead in left:
        site.reaches(bead, "landed")

    assert sorted(call.bead for call in site.calls("build")) == sorted(left) and len(site.calls("critic")) == 3
    assert site.landed() == {"app-running.txt", "app-gated.txt", "app-approved.txt"}
    assert site.git("show", "main:lib-waiting.txt", cwd=site.root / "lib") == "lib-waiting"
    site.grid("down")
    for verb in (["status"], ["up", "--until-idle"]):
        refusal = old(*verb, code=1).err
        assert "has format 2, and this gridstation reads up to 1" in refusal and "Upgrade gridstation" in refusal
