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
from gridstation.ops.filing.evidence import Evidence
from gridstation.ops.subfolder import current_subfolder, with_plan_as_typed
from gridstation.packs.grid import Grid
from gridstation.seats.disc import SEATS_FOLDER
from gridstation.steps.circuits import AUTO, CIRCUIT_TERM, built_in_circuits
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.screening.description import intake_fault

DEFAULT_CIRCUIT = "reviewed"


def file_and_approve(
    grid: Grid, edit: Edit, substation_name: str | None, circuit: str | None, actor: str, notify: Callable[[str], None]
) -> Bead:
    """Create the bead and approve it. `notify` is told where the plan will run, if it was typed in a subfolder."""
    station = grid.station
    _refuse_an_id(station, edit.fields["title"].strip())
    waiver = NO_WAIVER
    if not edit.fields.get("acceptance_criteria"):
        # A title that stands in for the criteria may well name a release.
        waiver = Waiver(("release_versions",), "It is the title.")
        edit = replace(edit, fields=edit.fields | {"acceptance_criteria": edit.fields["title"]})
    substation = editing.substation_for(station, substation_name, edit)
    edit = with_plan_as_typed(grid, substation.name, edit, notify)
    folder = current_subfolder(grid, substation.name)
    if folder and not edit.metadata.get(PLAN_TERM):
        notify(f"The default plan will run at the repository's root, not in {folder}. To run one here, give --plan.")
    circuit = circuit or edit.metadata.get(CIRCUIT_TERM) or _default_circuit(grid, substation.name)
    if circuit:
        edit = replace(edit, metadata=edit.metadata | {CIRCUIT_TERM: circuit})
    preview = editing.preview(edit)
    order = substation.order_for(preview)
    if intake_fault(substation.circuit_for(order), order) and not order.description.strip():
        # Here the title is the whole request. The readiness lens will say if that is too little.
        edit = replace(edit, fields=edit.fields | {"description": edit.fields["title"]})
        preview = editing.preview(edit)
    verdict = judge(Evidence(grid), substation, preview, waiver, fix_command="grid run TITLE")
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
    """Return the circuit for a bead that names none, or None to leave the choice to the substation.

    A substation with a pack's circuit or a resolver has checks that no bead should skip by default.
    """
    built_in = {AUTO, *built_in_circuits(grid.config.station.max_rounds)}
    return DEFAULT_CIRCUIT if grid.configured_circuit(substation) in built_in else None


def _refuse_an_id(station: StationParts, title: str) -> None:
    """Refuse a title that is a bead's id. `grid run ID` is an easy slip, and would pay an agent to build nonsense."""
    if any(owner.store.record(title) for owner in station.owners(title)):
        raise GridError(
            f"{title} is a bead already, and grid run files a new one.",
            f"Build it with: grid approve {quote(title)} && grid up --until-idle",
        )


def unseen_work_warning(grid: Grid, substation: str) -> GridError | None:
    """Return a warning if the user's checkout has commits or edits that the builder will not see."""
    repository = grid.projects[substation].repository
    if not (repository.resolve("HEAD") and repository.resolve(repository.base_ref)):
        return None
    pathspec = ("--", ":/", f":!{CONFIG_NAME}", f":!{SEATS_FOLDER}")
    commits = int(repository.git("rev-list", "--count", f"{repository.base_ref}..HEAD", *pathspec))
    edits = repository.git("status", "--porcelain", "--untracked-files=no", *pathspec)
    missing = []
    if commits:
        missing.append(counted(commits, "commit"))
    if edits:
        missing.append("uncommitted edits")
    if not missing:
        return None
    return GridError(
        f"The bead starts from {repository.base_label}, without the {' and the '.join(missing)} in your checkout.",
        f"If it needs that work, press Ctrl-C, and put it on {repository.base_label} or set `base` in grid.toml.",
    )
