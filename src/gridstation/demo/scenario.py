"""Sets the scratch project up, and takes it from a design to main with the real verbs."""

import json
import shlex
import shutil
import sys
import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.home import home_at
from gridstation.base.text import program_output
from gridstation.beads.model import Bead, timestamp
from gridstation.compose import load
from gridstation.daemon import serving
from gridstation.daemon.reloading import Reloader
from gridstation.engine.records import Gate
from gridstation.engine.station import WORK_FOLDER
from gridstation.git.git import Git
from gridstation.ops.filing.approve import approve, open_descendants
from gridstation.ops.preflight import preflight
from gridstation.packs.grid import Grid
from gridstation.runtime.programs import run_program

SCRIPTED = "scripted"
TRIAL = "python tally.py Ada=90 Ben=10.01 Cy=0"
_HERE = Path(__file__).parent
_VERB_SECONDS = 3600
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
delivery = "branch"
stack = true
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


ShowCommand = Callable[[str, str], None]
"""Takes a command, and what it printed."""


def prepare(folder: Path, environment: str, *, watched: bool = False) -> Grid:
    """Create the project in `folder`, with two approved beads that should be held. A watched agent goes slowly."""
    root = folder / "tally"
    _create_repository(root, environment, watched)
    grid = load(home_at(root))
    preflight(grid)
    work = folder / "state/worktrees"
    work.mkdir(parents=True)
    grid.station.ledger.set_setting(WORK_FOLDER, str(work))
    records = [
        {
            "id": bead_id,
            "title": bead["title"],
            "description": bead["description"],
            "acceptance_criteria": bead["acceptance"],
            "issue_type": bead.get("type", "task"),
            "status": "open",
            "priority": 2,
            "created_at": timestamp(time.time()),
        }
        for bead_id, bead in _held_beads().items()
    ]
    grid.station.substation(None).store.import_records(records)
    approve(grid, list(_held_beads()), "demo")
    return grid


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


def plan(grid: Grid, show: ShowCommand) -> Bead:
    """Have the design planned, and return its epic."""
    _run_verb(grid, show, "plan", "design.md")
    beads = grid.station.substation(None).store.snapshot().beads.values()
    return next(bead for bead in beads if bead.issue_type == "epic")


def play(grid: Grid, listener: serving.Listener, show: ShowCommand) -> DemoResult:
    """Plan, approve, run the night, report and merge. Then try the program that was built."""
    root = grid.station.home.path
    ledger = grid.station.ledger
    began = time.monotonic()
    epic = plan(grid, show)
    planned = open_descendants(grid.station.substation(None).store.graph(), epic)
    _run_verb(grid, show, "approve", epic.id)
    show("grid up --until-idle", "")
    serving.up(Reloader(grid, lambda: grid), listener, max_wait=serving.MAX_WAIT_SECONDS)
    _run_verb(grid, show, "report")
    with suppress(GridError):  # The result names what did not land.
        _run_verb(grid, show, "merge", "--all")
    seconds = time.monotonic() - began
    trial = run_program([sys.executable, "-B", *TRIAL.split()[1:]], cwd=root, timeout=30)
    landed = {bead for _, bead, result, _ in ledger.ended_sessions() if result == "landed"}
    gates = sorted(ledger.open_gates(), key=lambda gate: gate.bead)
    return DemoResult(
        repository=str(root),
        landed=len(landed),
        held=[
            HeldBead(gate, grid.station.locate(gate.bead)[1].title, ledger.spend_against_budget(gate.bead).calls)
            for gate in gates
        ],
        unexpected=[bead.id for bead in planned if bead.id not in landed],
        calls=ledger.spend_since(0).calls,
        seconds=seconds,
        history=Git(root)("log", "--format=%h  %<(44)%s%(trailers:key=Refs,separator=%x20)", "main"),
        trial_output=program_output(trial.stdout + trial.stderr),
    )


def _run_verb(grid: Grid, show: ShowCommand, *words: str) -> None:
    """Run a verb as a person would, so that the demo shows what they would see."""
    root, command = grid.station.home.path, shlex.join(["grid", *words])
    argv = [sys.executable, "-P", "-m", "gridstation", "--home", str(root), *words]
    done = run_program(argv, cwd=root, timeout=_VERB_SECONDS)
    show(command, program_output(done.stdout))
    if done.code:
        raise GridError(f"{command} failed.", program_output(done.stderr))


def _held_beads() -> dict[str, dict[str, Any]]:
    backlog = tomllib.loads((_HERE / "project/backlog.toml").read_text(encoding="utf-8"))
    return {bead_id: bead for bead_id, bead in backlog.items() if bead.get("held")}
