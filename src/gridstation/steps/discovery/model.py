"""What discovery finds, as values."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from gridstation.steps.facts import Output

KINDS = ("decision", "skill", "pattern")


class Coverage(Struct, frozen=True, omit_defaults=True):
    """How one source answered. One that is unavailable is not an empty one."""

    state: Literal["complete", "truncated", "unavailable"]
    detail: str = ""


class FileAnchor(Struct, frozen=True):
    cited: str
    paths: list[str]
    """Empty if there is no such file."""


class SymbolAnchor(Struct, frozen=True):
    name: str
    definitions: list[str]
    files: list[str]
    """The first few files that hold the name."""
    file_count: int


class Reference(Struct, frozen=True, omit_defaults=True):
    """A decision, a skill or an earlier bead. `gist` is why it is listed."""

    id: str
    title: str
    status: str = ""
    path: str = ""
    gist: str = ""


class Gathered(Struct, frozen=True):
    coverage: dict[str, Coverage] = {}
    rubrics: list[str] = []
    files: list[FileAnchor] = []
    symbols: list[SymbolAnchor] = []
    decisions: list[Reference] = []
    skills: list[Reference] = []
    prior_art: list[Reference] = []


class LensNote(Struct, frozen=True):
    note: str
    source: str = ""

    def __str__(self) -> str:
        return f"- {self.note} [{self.source}]" if self.source else f"- {self.note}"


class Violation(Struct, frozen=True):
    # Any other kind has no citation that could be checked, so it makes a note and spoils no report.
    kind: Annotated[str, Meta(extra_json_schema={"enum": list(KINDS)})]
    standard: str = ""
    quote: str = ""
    contradiction: str = ""
    acknowledged: bool = False
    precedent: str = ""
    declaration: str = ""
    """The bead's own words that declare the departure."""


class LensReport(Struct, frozen=True):
    context: list[LensNote]
    violations: list[Violation]


class Dossier(Struct, frozen=True):
    notes: list[LensNote] = []
    departures: list[LensNote] = []
    """Departures from a confirmed standard that the bead declares or a person has allowed."""
    doubts: list[LensNote] = []
    """Violations whose citation did not check out."""
    missing: list[str] = []
    """The lenses that gave no report."""


GATHERED = Output("gathered", "discovery.gather", Gathered)
DOSSIER = Output("dossier", "route.discovery", Dossier)
