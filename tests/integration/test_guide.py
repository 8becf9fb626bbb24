"""Runs every command of the first-hour guide, with the real claude against a scripted model."""

import re
import subprocess
from pathlib import Path

import pytest
from support.model_server import ModelServer, diligent
from support.real_agents import give_agent
from support.site import GRID

GUIDE = Path(__file__).parents[2] / "docs/guide.md"
TITLES = ["Parse durations", "Add --since", "Add --until", "Show the period", "Document the options"]
BEADS = [
    {
        "key": title,
        "title": title,
        "description": f"{title}, as the design for the report's period asks.",
        "acceptance": "A file records it.",
        "after": TITLES[:number][-1:],
    }
    for number, title in enumerate(TITLES)
]


def model(request):
    if "# Plan the work" in request.text:
        assert "Give it --since and --until" in request.text
        return {"result": {"title": "Report on a period", "beads": BEADS}}
    if "# Explore the repository" in request.text:
        return {"result": {"context": [], "violations": []}}
    if "# Judge whether" in request.text:
        return {"result": {"grade": "A", "rationale": "Clear."}}
    return diligent(request)


@pytest.mark.timeout(400)
def test_the_guide_works_as_written(make_site, tool):
    site = make_site(files={"Makefile": "test:\n\tls *.txt\n", "notes.txt": ""})
    site.git("rm", "-q", "grid.toml")
    site.git("commit", "-qm", "Start without a station")
    site.git("push", "-q", "--set-upstream", "origin", "main")
    site.env["PATH"] = f"{Path(GRID).parent}:{Path(tool('claude')).parent}:{site.env['PATH']}"
    lines = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)).replace("\\\n", "").splitlines()
    (site.repo / "design.md").write_text(re.search(r"```markdown\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    ids, printed = {}, []

    with ModelServer(model) as server:
        give_agent(site, tool("claude"), server)
        (site.repo / "grid.toml").unlink()
        try:
            for line in lines:
                if line.startswith("# "):
                    ids[line[2:]] = re.search(r"app-\w+", printed[-1])[0]
                    continue
                command = re.sub(r"app-\w+", lambda found: ids[found[0]], line)
                done = subprocess.run(command, shell=True, cwd=site.repo, env=site.env, capture_output=True, text=True)
                print(f"$ {command}\n{done.stdout}{done.stderr}")
                assert done.returncode == 0
                printed.append(done.stdout)
        finally:
            site.grid("down", code=None)

    [epic] = ids.values()
    beads = [f"{epic}.{number}" for number in range(1, 6)]
    report = printed[lines.index("grid report") - len(ids)]
    assert sorted(beads, key=report.partition("Waits to be merged")[2].index) == beads
    assert [site.state(bead) for bead in beads] == ["landed"] * 5
    assert site.landed() == {"Makefile", "notes.txt", *(f"{bead}.txt" for bead in beads)}
    assert site.git("log", "-5", "--reverse", "--format=%s", "origin/main").splitlines() == TITLES
    assert server.strays == []
