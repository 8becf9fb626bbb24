"""Runs every command of the first-hour guide, with the real claude against a scripted model."""

import re
import subprocess
from pathlib import Path

import pytest
from support.model_server import ModelServer, diligent
from support.real_agents import give_agent
from support.site import GRID

GUIDE = Path(__file__).parents[2] / "docs/guide.md"
QUESTION = "Is an entry's age that of its creation or of its last change?"


def model(request):
    if "# Explore the repository" in request.text:
        return {"result": {"context": [], "violations": []}}
    if "# Judge whether" in request.text:
        unclear = "older entries are left out" in request.text and "its last change." not in request.text
        return {"result": {"grade": "D", "rationale": QUESTION} if unclear else {"grade": "A", "rationale": "Clear."}}
    return diligent(request)


@pytest.mark.timeout(400)
def test_the_guide_works_as_written(make_site, tool):
    site = make_site(files={"Makefile": "test:\n\tls *.txt\n", "notes.txt": ""})
    site.git("rm", "-q", "grid.toml")
    site.git("commit", "-qm", "Start without a station")
    site.git("push", "-q", "--set-upstream", "origin", "main")
    site.env["PATH"] = f"{Path(GRID).parent}:{Path(tool('claude')).parent}:{site.env['PATH']}"
    lines = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)).replace("\\\n", "").splitlines()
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

    first, second, third = ids.values()
    assert QUESTION in printed[lines.index("grid gate ls") - len(ids)]
    assert [site.state(bead) for bead in (first, second, third)] == ["landed", "landed", "in_review"]
    assert site.landed() == {"Makefile", "notes.txt", f"{first}.txt", f"{second}.txt"}
    assert server.strays == []
