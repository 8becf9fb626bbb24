"""The pack in docs/extending.md, saved, installed and named as that page says."""

import re
import sys
import tomllib

import pytest
from support.packs import EXAMPLES, install
from support.site import OWN_FILE, result

MANUAL = (EXAMPLES.parent / "docs/extending.md").read_text()


@pytest.mark.long
def test_its_check_its_agent_step_and_its_verb_work(site, tmp_path):
    source, project, settings = re.findall(r"```\w+\n(.*?)```", MANUAL, re.DOTALL)[:3]
    (folder := tmp_path / "careful").mkdir()
    (folder / "grid_careful.py").write_text(source)
    (folder / "pyproject.toml").write_text(project)
    site.env["PYTHONPATH"] = str(install(folder, tmp_path))
    sys.path.insert(0, site.env["PYTHONPATH"])  # The site puts the path back.
    site.configure(**tomllib.loads(settings))
    site.role("build", f'{OWN_FILE}[ "$GRID_ROUND" = 1 ] || echo "$GRID_ROUND" > CHANGELOG.md')
    unsafe, safe = result({"safe": False, "why": "It drops a table."}), result({"safe": True, "why": "It adds one."})
    site.role("migrations", f'if [ "$GRID_ROUND" = 2 ]; then\n{unsafe}else\n{safe}fi')
    site.load({"id": "app-1"})

    assert site.grid("where", "app-1").out == "grid/app-1\n"
    assert "are safe to run" in site.grid("brief", "app-1", "migrations").out
    site.grid("approve", "app-1")
    site.drain()
    _, second, third = site.calls("build", "app-1")
    assert "Add an entry to CHANGELOG.md." in second.brief and "It drops a table." in third.brief
    assert site.state("app-1") == "landed"
