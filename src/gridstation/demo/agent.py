"""The demo's stand-in for a model. It is an ordinary command agent that plays back prepared work."""

import json
import os
import shutil
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).parent / "project"
PLANNED_FIELDS = ("title", "description", "acceptance", "type", "after")
# Long enough that a person can see two beads being built at once.
BUILDING_SECONDS = 0.4
WATCHING_SECONDS = 2.5 if "--slowly" in sys.argv else 0


def print_line(line: str) -> None:
    print(line, flush=True)
    time.sleep(WATCHING_SECONDS)


def planned(backlog: dict[str, Any]) -> dict[str, Any]:
    """Return the planner's answer."""
    beads = [
        {"key": key, **{field: bead[field] for field in PLANNED_FIELDS if field in bead}}
        for key, bead in backlog.items()
        if not bead.get("held")
    ]
    return {"title": "Settle a shared bill", "beads": beads}


def played(key: str, bead: dict[str, Any]) -> dict[str, Any]:
    """Play this call's part in one bead, and return the answer."""
    role, lane, round_number = os.environ["GRID_ROLE"], os.environ["GRID_LANE"], int(os.environ["GRID_ROUND"])
    print_line(f"Playing back the script for {lane or role}, round {round_number}.")
    if role == "build" and "question" in bead:
        return {"question": bead["question"]}
    if role == "build":
        time.sleep(BUILDING_SECONDS)
        for draft in sorted(PROJECT.glob(f"{key}.*"))[:round_number]:
            for file in draft.glob("*.py"):
                print_line(f"> Write {file.name}")
                shutil.copyfile(file, file.name)
        return {"summary": bead.get("summary", "The script has no work for this bead.")}
    if role == "specify":
        return dict(bead["spec"])
    if role == "lens":
        violations = [bead["violation"]] if lane == "explore-decision" and "violation" in bead else []
        return {"context": [], "violations": violations}
    if round_number == 1 and lane in bead.get("findings", {}):
        return {"grade": "D", "rationale": bead["findings"][lane]}
    return {"grade": "A", "rationale": "The script has no finding here."}


def main() -> None:
    brief = sys.stdin.read()
    backlog = tomllib.loads((PROJECT / "backlog.toml").read_text(encoding="utf-8"))
    if os.environ["GRID_ROLE"] == "plan":
        result = planned(backlog)
    else:
        # The station chooses a planned bead's id. A brief may name other beads too, but names its own first.
        places = {key: brief.find(bead["title"]) for key, bead in backlog.items() if bead["title"] in brief}
        key = min(places, key=lambda key: places[key])
        result = played(key, backlog[key])
    Path(os.environ["GRID_RESULT"]).write_text(json.dumps(result | {"usage": {"model": "scripted", "cost_usd": 0}}))


if __name__ == "__main__":
    main()
