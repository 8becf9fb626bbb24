"""The demo's stand-in for a model. It is an ordinary command agent that plays back prepared work."""

import json
import os
import shutil
import sys
import time
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parent / "project"
# Long enough that a person can see two beads being built at once.
BUILDING_SECONDS = 0.4
WATCHING_SECONDS = 2.5 if "--slowly" in sys.argv else 0


def print_line(line: str) -> None:
    print(line, flush=True)
    time.sleep(WATCHING_SECONDS)


def main() -> None:
    sys.stdin.read()
    bead_id = os.environ["GRID_BEAD_ID"]
    round_number = int(os.environ["GRID_ROUND"])
    bead = tomllib.loads((PROJECT / "backlog.toml").read_text(encoding="utf-8"))[bead_id]
    role = os.environ["GRID_ROLE"]
    lane = os.environ["GRID_LANE"]
    finding = bead.get("findings", {}).get(lane)
    print_line(f"Playing back the script for {lane or role}, round {round_number}.")
    if role == "build":
        time.sleep(BUILDING_SECONDS)
        for draft in sorted(PROJECT.glob(f"{bead_id}.*"))[:round_number]:
            for file in draft.glob("*.py"):
                print_line(f"> Write {file.name}")
                shutil.copyfile(file, file.name)
        result = {"summary": bead.get("summary", "The script has no work for this bead.")}
        print_line(result["summary"])
    elif role == "specify":
        result = bead["spec"]
    elif role == "lens":
        result = {
            "context": [],
            "violations": [bead["violation"]] if lane == "explore-decision" and "violation" in bead else [],
        }
    elif finding and round_number == 1:
        result = {"grade": "D", "rationale": finding}
    else:
        result = {"grade": "A", "rationale": "The script has no finding here."}
    Path(os.environ["GRID_RESULT"]).write_text(json.dumps(result | {"usage": {"model": "scripted", "cost_usd": 0}}))


if __name__ == "__main__":
    main()
