"""Sets the scratch project up and drives it with the real station."""

import json
import shlex
import shutil
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

from msgspec import Struct

from gridstation.base.home import home_at
from gridstation.base.text import program_output
from gridstation.beads.model import timestamp
from gridstation.compose import load
from gridstation.daemon import serving
from gridstation.daemon.reloading import Reloader
from gridstation.engine.records import Gate
from gridstation.engine.station import WORK_FOLDER
from gridstation.git.git import Git
from gridstation.ops.filing.approve import approve
from gridstation.ops.preflight import preflight
from gridstation.packs.grid import Grid
from gridstation.runtime.programs import run_program

SCRIPTED = "scripted"
TRIAL = "python tally.py Ada=90 Ben=10.01 Cy=0"
LEFT_TO_APPROVE = "tally-1"
_HERE = Path(__file__).parent
_BEAD_FIELDS = ("title", "description", "acceptance_criteria", "issue_type")
_CONFIG = """\
[station]
circuit = "auto"
sandbox = "{sandbox}"

[agents]
environment = "{environment}"

[agents.environments.scripted]
command = {agent}

[substations.tally]
root = "."
base = "main"
delivery = "merge"
validation_plan = {plan}
"""


class HeldBead(Struct, frozen=True):
    gate: Gate
    title: str
    calls: int


class DemoResult(Struct, frozen=True):
    repository: str
    landed: int
    held: list[HeldBead]
    unexpected: list[str]
    """The beads that were meant to land and did not."""
    calls: int
    seconds: float
    history: str
    trial_output: str


def prepare(folder: Path, environment: str, *, watched: bool = False) -> tuple[Grid, list[tuple[str, str, list[str]]]]:
    """Create the project in `folder` and file its backlog. Return the station, and each bead's id, title and blockers.

    If `watched`, the scripted agent goes slowly and one bead is left for the person to approve.
    """
    root = folder / "tally"
    _create_repository(root, environment, watched)
    grid = load(home_at(root))
    preflight(grid)
    work = folder / "state/worktrees"
    work.mkdir(parents=True)
    grid.station.ledger.set_setting(WORK_FOLDER, str(work))
    backlog = _backlog()
    common = {"status": "open", "priority": 2, "issue_type": "task", "created_at": timestamp(time.time())}
    records = [
        {"id": bead_id, **common, **{key: bead[key] for key in _BEAD_FIELDS if key in bead}}
        | {"dependencies": [{"issue_id": bead_id, "depends_on_id": other, "type": "blocks"} for other in bead["after"]]}
        for bead_id, bead in backlog.items()
    ]
    grid.station.substation(None).store.import_records(records)
    approve(grid, [bead_id for bead_id in backlog if not (watched and bead_id == LEFT_TO_APPROVE)], "demo")
    return grid, [(bead_id, bead["title"], bead["after"]) for bead_id, bead in backlog.items()]


def _create_repository(root: Path, environment: str, watched: bool) -> None:
    shutil.copytree(_HERE / "project/start", root, ignore=shutil.ignore_patterns("__pycache__"))
    (root / ".gitignore").write_text("__pycache__/\n")
    agent = [sys.executable, "-I", "-S", str(_HERE / "agent.py")]
    if watched:
        agent.append("--slowly")
    config = _CONFIG.format(
        sandbox="off" if environment == SCRIPTED else "auto",
        environment=environment,
        agent=json.dumps(agent, ensure_ascii=False),
        plan=json.dumps(f"{shlex.quote(sys.executable)} -B -m unittest -q", ensure_ascii=False),
    )
    (root / "grid.toml").write_text(config, encoding="utf-8")
    git = Git(root)
    git("init", "--quiet", "--initial-branch=main")
    git("config", "user.name", "gridstation demo")
    git("config", "user.email", "demo@localhost")
    git("config", "commit.gpgsign", "false")
    git("add", "--all")
    git("commit", "--quiet", "--message", "Start tally")


def play(grid: Grid, listener: serving.Listener) -> DemoResult:
    """Run the station on the backlog, then try the program that it built."""
    root = grid.station.home.path
    ledger = grid.station.ledger
    began = time.monotonic()
    serving.up(Reloader(grid, lambda: grid), listener, max_wait=serving.MAX_WAIT_SECONDS)
    seconds = time.monotonic() - began
    trial = run_program([sys.executable, "-B", *TRIAL.split()[1:]], cwd=root, timeout=30)
    backlog = _backlog()
    landed = {bead for _, bead, result, _ in ledger.ended_sessions() if result == "landed"}
    gates = sorted(ledger.open_gates(), key=lambda gate: gate.bead)
    return DemoResult(
        repository=str(root),
        landed=len(landed),
        held=[
            HeldBead(gate, backlog[gate.bead]["title"], ledger.spend_against_budget(gate.bead).calls) for gate in gates
        ],
        unexpected=[bead_id for bead_id, bead in backlog.items() if bead_id not in landed and not bead.get("held")],
        calls=ledger.spend_since(0).calls,
        seconds=seconds,
        history=Git(root)("log", "--format=%h  %<(44)%s%(trailers:key=Refs,separator=%x20)", "main"),
        trial_output=program_output(trial.stdout + trial.stderr),
    )


def _backlog() -> dict[str, dict[str, Any]]:
    return tomllib.loads((_HERE / "project/backlog.toml").read_text(encoding="utf-8"))
