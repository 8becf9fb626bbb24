"""A scratch station with the home's critics, whose builder makes each case's change and has one round."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.home import home_at
from gridstation.beads.model import timestamp
from gridstation.compose import compose
from gridstation.config import AgentsConfig, ComputeConfig, Config, EnvironmentConfig, SubstationConfig
from gridstation.daemon import serving
from gridstation.daemon.reloading import Reloader
from gridstation.engine.records import Approval
from gridstation.engine.station import WORK_FOLDER
from gridstation.evaluation.projects import BASE, PreparedCase
from gridstation.packs.grid import Grid
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.circuits import is_usually_run

SCRIPTED = "grid-eval"
"""The environment that stands in for the builder, and without a model for the critics too."""
_AGENT = """\
[ "$GRID_ROLE" = build ] || {{ echo '{{"grade": "A", "rationale": "No model was asked."}}' > "$GRID_RESULT"; exit; }}
case $GRID_BEAD_ID in
{commits}
esac
git read-tree -u --reset $commit && git log -1 --no-show-signature --format=%B $commit > "$GRID_RESULT"
"""


class ScratchStation(Struct, frozen=True):
    grid: Grid
    cases: dict[str, PreparedCase]
    """By the id of each one's bead."""
    with_model: bool

    def most_calls(self) -> int:
        """Return how many calls the cases take if none is stopped early, and no call has to be repeated."""
        calls = 0
        for bead_id, prepared in self.cases.items():
            substation, bead = self.grid.station.locate(bead_id)
            for step in substation.circuit_for(substation.order_for(bead)).steps.values():
                is_paid = isinstance(self.grid.steps[step.capability], AgentStep) and step.capability != "agent.build"
                is_asked = is_usually_run(step) or bool(prepared.case.changes_tests)
                calls += self.with_model and is_paid and is_asked
        return calls

    def run(self, listener: serving.Listener) -> None:
        serving.up(Reloader(self.grid, lambda: self.grid), listener, max_wait=serving.MAX_WAIT_SECONDS)


def missing_agent(grid: Grid) -> GridError | None:
    """Return why the home's critics cannot be started, or None if they can."""
    settings = grid.config.agents
    try:
        grid.agents.environments[settings.use.get("critic", settings.environment)].check_installed()
    except GridError as error:
        return error
    return None


def scratch_station(
    grid: Grid, prepared: Sequence[PreparedCase], folder: Path, circuit: str, *, with_model: bool
) -> ScratchStation:
    """Compose the station in `folder`, and file and approve a bead for each case."""
    names = {root: f"p{number}" for number, root in enumerate(dict.fromkeys(one.repository for one in prepared), 1)}
    cases = {f"{names[one.repository]}-{number}": one for number, one in enumerate(prepared, 1)}
    for kind in ("prompts", "rubrics"):
        for path in grid.briefs.overrides(kind):
            (folder / ".grid" / kind).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / ".grid" / kind)
    own = grid.config
    substations = {names[one.repository]: _substation(one, with_model) for one in prepared}
    config = Config(
        station=replace(
            own.station, circuit=circuit, max_rounds=1, max_in_review=len(cases), packs=(), on_event=(), notify=()
        ),
        budget=replace(own.budget, day_calls=own.budget.day_calls + len(cases) if with_model else 10 * len(cases)),
        limits=own.limits,
        sandbox=own.sandbox,
        agents=_agents(grid, cases, with_model),
        substations=substations,
        compute=ComputeConfig(),
    )
    scratch = compose(home_at(folder), config, packs=grid.packs[1:])
    (folder / "work").mkdir()
    scratch.station.ledger.set_setting(WORK_FOLDER, str(folder / "work"))
    _file_and_approve(scratch, cases)
    return ScratchStation(scratch, cases, with_model)


def _substation(prepared: PreparedCase, with_model: bool) -> SubstationConfig:
    file = prepared.file
    config = SubstationConfig(str(prepared.repository), base=BASE, validation_plan=file.plan, setup=file.setup)
    # Protected paths are a person's to judge, and untested parts are evidence for critics alone.
    return replace(config, protected=(), untested_seconds=config.untested_seconds if with_model else 0)


def _agents(grid: Grid, cases: dict[str, PreparedCase], with_model: bool) -> AgentsConfig:
    commits = "\n".join(f"{bead}) commit={prepared.commit};;" for bead, prepared in cases.items())
    scripted = {SCRIPTED: EnvironmentConfig(command=("sh", "-c", _AGENT.format(commits=commits)), model=SCRIPTED)}
    if not with_model:
        return AgentsConfig(environment=SCRIPTED, environments=scripted)
    own = grid.config.agents
    # A program's path may be relative to the real home.
    in_use = {one.name: replace(own.environments[one.name], command=one.command) for one in grid.agents.in_use}
    return replace(own, use=own.use | {"build": SCRIPTED}, environments=own.environments | in_use | scripted)


def _file_and_approve(scratch: Grid, cases: dict[str, PreparedCase]) -> None:
    for substation in scratch.station.substations.values():
        records = [
            {
                "id": bead,
                "title": prepared.case.title,
                "description": prepared.case.description,
                "acceptance_criteria": prepared.case.acceptance,
                "issue_type": prepared.case.type,
                "status": "open",
                "priority": 2,
                "created_at": timestamp(time.time()),
            }
            for bead, prepared in cases.items()
            if bead.startswith(f"{substation.name}-")
        ]
        substation.store.import_records(records)
        # Not through filing, which judges beads. Here only changes are judged.
        for record in records:
            _, bead = scratch.station.locate(str(record["id"]))
            revision = substation.order_for(bead).revision()
            scratch.station.ledger.approve(Approval(bead.id, substation.name, revision, "eval", time.time()))
