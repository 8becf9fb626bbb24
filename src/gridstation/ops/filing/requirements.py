"""Puts a bead through the filing checks, the built-in ones and those of packs, and gives a row for each."""

from collections.abc import Callable
from shlex import quote
from typing import Literal

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.beads.model import Bead
from gridstation.engine.session import Order
from gridstation.engine.station import SubstationParts
from gridstation.ops.filing.dependencies import Dependency, dependencies
from gridstation.ops.filing.evidence import Evidence
from gridstation.packs.circuits import bead_of
from gridstation.packs.grid import Grid
from gridstation.packs.installed import what_broke
from gridstation.steps.orders import PLAN_TERM

WAIVABLE = ("repo_relative_paths", "bead_references", "release_versions", "decision_references")
"""These guess at what prose means, so a person may overrule them."""

RowStatus = Literal["passed", "failed", "unanswered"]


class FilingRow(Struct, frozen=True, gc=False):
    requirement: str
    status: RowStatus
    detail: str
    remedy: str = ""


class FilingReport(Struct, frozen=True):
    id: str
    title: str
    passed: bool
    """No row failed. One that is unanswered refuses nothing."""
    requirements: list[FilingRow]
    dependencies: list[Dependency]

    def having(self, status: RowStatus) -> list[FilingRow]:
        return [row for row in self.requirements if row.status == status]


class FilingInput(Struct, frozen=True):
    """What a built-in filing check is given."""

    bead: Bead
    substation: str
    order: Order
    evidence: Evidence
    fix_command: str
    """The start of the command that changes the bead."""

    @property
    def plan(self) -> str:
        return str(self.order.terms[PLAN_TERM])


RowResult = tuple[RowStatus, str] | tuple[RowStatus, str, str]


def filing(grid: Grid, bead_id: str) -> FilingReport:
    return examine(Evidence(grid), *grid.station.locate(bead_id))


def examine(evidence: Evidence, substation: SubstationParts, bead: Bead) -> FilingReport:
    rows = run_checks(FilingInput(bead, substation.name, substation.order_for(bead), evidence, update_command(bead.id)))
    passed = all(row.status != "failed" for row in rows)
    return FilingReport(bead.id, bead.title, passed, rows, dependencies(bead, evidence.roster))


def run_checks(subject: FilingInput) -> list[FilingRow]:
    """Run every filing check on the bead, and return a row for each."""
    evidence = subject.evidence
    rows = []
    for name, check in evidence.checks.items():
        try:
            result = check(subject) if name in evidence.built_in_checks else _ask_pack(check, subject)
            rows.append(FilingRow(name, *result))
        except GridError as error:
            rows.append(FilingRow(name, "unanswered", error.problem, error.remedy))
    return rows


def update_command(bead_id: str) -> str:
    return f"grid bead update {quote(bead_id)}"


def _ask_pack(check: Callable[..., object], subject: FilingInput) -> RowResult:
    """Put the bead's text to a pack's check. One that breaks refuses the bead, so that a mistake lets none through."""
    try:
        problem = check(bead_of(subject.order))
        if not isinstance(problem, str | None):
            raise TypeError(f"it answered {problem!r:.80}, which is no problem in words, or None")
    except GridError:
        raise
    except (Exception, SystemExit) as error:
        return "failed", f"The check itself broke: {what_broke(error)}", "Mend or upgrade its pack, or leave it out."
    if not problem:
        return "passed", "It finds no fault."
    return "failed", one_line(str(problem), 1000), f"Change the bead with: {subject.fix_command} ..."
