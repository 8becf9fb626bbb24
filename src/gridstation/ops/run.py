"""Files and approves a bead in one go, for `grid run`. A refusal comes before anything is written."""

from collections.abc import Callable
from shlex import quote

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.home import CONFIG_NAME
from gridstation.base.text import counted
from gridstation.beads.edits import Edit
from gridstation.beads.model import Bead
from gridstation.engine.station import StationParts
from gridstation.ops.filing import editing
from gridstation.ops.filing.approve import NO_WAIVER, Refused, Waiver, approve, judge
from gridstation.ops.filing.evidence import LiveEvidence
from gridstation.ops.subfolder import current_subfolder, with_plan_as_typed
from gridstation.packs.grid import Grid
from gridstation.seats.disc import SEATS_FOLDER
from gridstation.steps.circuits import AUTO, CIRCUIT_TERM, built_in_circuits
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.screening.description import held_at_intake

DEFAULT_CIRCUIT = "reviewed"


def file_and_approve(
    grid: Grid, edit: Edit, substation_name: str | None, circuit: str | None, actor: str, tell: Callable[[str], None]
) -> Bead:
    """`tell` hears where the plan will run, if the current folder leaves that in doubt."""
    station = grid.station
    _refuse_an_id(station, edit.fields["title"].strip())
    # A title that stands in for the criteria may well name a release.
    waiver = NO_WAIVER if edit.fields.get("acceptance_criteria") else Waiver(("release_versions",), "It is the title.")
    edit = replace(
        edit,
        fields=edit.fields | {"acceptance_criteria": edit.fields.get("acceptance_criteria") or edit.fields["title"]},
    )
    substation = editing.substation_for(station, substation_name, edit)
    edit = with_plan_as_typed(grid, substation.name, edit, tell)
    if not edit.metadata.get(PLAN_TERM) and (folder := current_subfolder(grid, substation.name)):
        tell(f"The default plan will run at the repository's root, not in {folder}. To run one here, give --plan.")
    if circuit := circuit or edit.metadata.get(CIRCUIT_TERM) or _default_circuit(grid, substation.name):
        edit = replace(edit, metadata=edit.metadata | {CIRCUIT_TERM: circuit})
    order = substation.order_for(preview := editing.preview(edit))
    if held_at_intake(substation.circuit_for(order), order) and not order.description.strip():
        # Here the title is the whole request. The readiness lens will say if that is too little.
        edit = replace(edit, fields=edit.fields | {"description": edit.fields["title"]})
        preview = editing.preview(edit)
    verdict = judge(station, LiveEvidence(grid), substation, preview, waiver, mend="grid run TITLE")
    if order.title.strip() and isinstance(verdict, Refused):
        waive = "\nIf the text is right as it is, file it with grid bead create, and use: grid approve ID --waive ROW"
        raise GridError("This bead cannot be run.", verdict.explanation + (waive if verdict.waivable else ""))
    builder, _ = grid.agents.choose(order, "build", "", "frontier")
    if not grid.sends_agents:
        builder.check_installed()
    bead = editing.create(station, substation, edit, actor)
    approve(grid, [bead.id], actor, waiver)
    return bead


def _default_circuit(grid: Grid, substation: str) -> str | None:
    """None leaves it to the substation, whose pack or resolver has checks that no bead should pass by unasked."""
    built_in = {AUTO, *built_in_circuits(grid.config.station.max_rounds)}
    return DEFAULT_CIRCUIT if grid.configured_circuit(substation) in built_in else None


def _refuse_an_id(station: StationParts, title: str) -> None:
    """`grid run ID` is an easy slip, and would pay an agent to build what the id spells."""
    if any(one.store.record(title) for one in station.owners(title)):
        raise GridError(
            f"{title} is a bead already, and grid run files a new one.",
            f"Build it with: grid approve {quote(title)} && grid up --until-idle",
        )


def left_out(grid: Grid, substation: str) -> GridError | None:
    """A warning, if the user has work before them that the builder will not see."""
    repository = grid.projects[substation].repository
    if not (repository.resolve("HEAD") and repository.resolve(repository.base_ref)):
        return None
    work = ("--", ":/", f":!{CONFIG_NAME}", f":!{SEATS_FOLDER}")
    commits = int(repository.git("rev-list", "--count", f"{repository.base_ref}..HEAD", *work))
    edits = repository.git("status", "--porcelain", "--untracked-files=no", *work)
    if not (lacks := [counted(commits, "commit")] * bool(commits) + ["uncommitted edits"] * bool(edits)):
        return None
    return GridError(
        f"The bead starts from {repository.base_label}, without the {' and the '.join(lacks)} in your checkout.",
        f"If it needs that work, press Ctrl-C, and put it on {repository.base_label} or set `base` in grid.toml.",
    )
