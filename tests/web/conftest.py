import json
from pathlib import Path

import pytest
from support.dashboard import MARKUP, Dashboard
from support.site import OWN_FILE, Site, grade, result

TRANSCRIPT = Path(__file__).parents[1] / "agents/transcripts/claude-success.jsonl"
UNSEEN = "\u202e\U000e0041"


def waits_for(*ids):
    return {"dependencies": [{"depends_on_id": one, "type": "blocks"} for one in ids]}


@pytest.fixture(scope="package")
def busy_site(tmp_path_factory):
    """A station after a night's work. A test that changes something files a bead of its own, or is the one for it."""
    site = Site(tmp_path_factory.mktemp("busy"), remote=False, app={"delivery": "branch"})
    site.configure(substations={"lib": {"root": ".", "base": "main"}})
    priced = result({"summary": "Wrote it.", "usage": {"model": "big-1", "cost_usd": 1.5}})
    site.role("build", f"cat '{TRANSCRIPT}'\n{OWN_FILE}echo '{MARKUP}' | tee markup.txt\n{priced}")
    site.role("critic", f'if [ "$GRID_LANE" = regression-risk ]; then\n{grade("F", MARKUP)}else\n{grade("B")}fi')
    reviewed = {"metadata": {"validation_plan": "true", "grid.circuit": "reviewed"}}
    ours = [
        {"id": "app-merge", "title": "Export invoices", "labels": ["provides:export"]},
        {"id": "app-gated", "title": MARKUP, **reviewed},
        {"id": "app-ruled", **reviewed},
        {"id": "app-next", **waits_for("app-merge")},
        {"id": "app-last", **waits_for("app-merge", "app-gated")},
        {"id": "app-ready", "title": MARKUP, "description": MARKUP, "metadata": {"validation_plan": f"ls #{UNSEEN}"}},
        {"id": "app-unfit", "acceptance_criteria": ""},
        {"id": "app-long", "description": "Words. " * 400 + "The very end."},
        {"id": "app-old", "title": "Print invoices", "status": "closed"},
        {"id": "../a+b&c#'\"", "title": "An odd id", "priority": 1, **waits_for("app-last")},
    ]
    epics = ({"id": f"lib-{number}", "priority": 4, "issue_type": "epic"} for number in range(120))
    for name, beads in {"app": ours, "lib": [{"id": "lib-user", **waits_for("external:app:export")}, *epics]}.items():
        usual = {"title": "Add a file", "priority": 2, "acceptance_criteria": "It exists."}
        lines = (json.dumps(usual | {"metadata": {"validation_plan": "true"}} | bead) for bead in beads)
        site.grid("bead", "import", "-", "--substation", name, stdin="\n".join(lines))
    site.grid("approve", "app-merge", "app-gated", "app-ruled", "app-next", "app-last")
    try:
        site.up()
        for bead, state in {"app-merge": "in_review", "app-gated": "gated", "app-ruled": "gated"}.items():
            site.reaches(bead, state)
        yield site
    finally:
        site.close()


@pytest.fixture(scope="package")
def dashboard(busy_site):
    return Dashboard(busy_site)
