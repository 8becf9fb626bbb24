"""The built-in filing checks: what a bead must have before it can be approved. They do no I/O but through evidence."""

from collections.abc import Callable, Collection
from functools import partial
from shlex import quote

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import counted, listed, one_line
from gridstation.beads.model import DRIVEABLE_TYPES
from gridstation.ops.filing.dependencies import dependencies
from gridstation.ops.filing.requirements import FilingInput, RowResult
from gridstation.steps import scanners
from gridstation.steps.prose import Mention, criteria, scan

_QUOTED = 3


def driveable_type(case: FilingInput) -> RowResult:
    if case.bead.issue_type in DRIVEABLE_TYPES:
        return "passed", f"It is a {case.bead.issue_type}."
    detail = f"Its type is {one_line(case.bead.issue_type, 40)}, and only a task, bug, feature or chore is built."
    return "failed", detail, f"If it is one piece of work, say so with: {case.mend} --type task"


def validation_plan(case: FilingInput) -> RowResult:
    if case.plan.strip():
        return "passed", one_line(case.plan)
    default = f"Or give every bead one: set validation_plan under [substations.{case.substation}] in grid.toml."
    detail = "It has no validation plan, the command that proves it done."
    return "failed", detail, f"Give it one with: {case.mend} --plan '...'\n{default}"


def acceptance_criteria(case: FilingInput) -> RowResult:
    if found := criteria(case.bead):
        return "passed", "The description has them." if found[0].field == "description" else "It has them."
    write = f"Write them with: {case.mend} --acceptance '...'"
    return (
        "failed",
        "It has no acceptance criteria.",
        f"{write}\nOr ask an agent with: grid bead draft {quote(case.bead.id)}",
    )


def known_dependencies(case: FilingInput) -> RowResult:
    roster = case.evidence.roster
    rows = dependencies(case.bead, roster)
    if not (strays := [row for row in rows if row.off_roster]):
        return "passed", f"It depends on {listed([row.target for row in rows])}." if rows else "It has none."
    hint = nearest(strays[0].substation or "", roster) if roster else "The roster is empty."
    return (
        "failed",
        f"No substation on the roster answers for {listed([row.target for row in strays])}. {hint}",
        "Put that repository on the roster with: grid substation add PATH\n"
        f"Or drop the edge with: grid bead dep remove {quote(case.bead.id)} {quote(strays[0].target)}",
    )


def plan_syntax(case: FilingInput) -> RowResult:
    return _parses(case, case.evidence.shell, "Correct it")


def plan_portability(case: FilingInput) -> RowResult:
    try:
        broken = plan_syntax(case)[0] == "failed"
    except GridError:
        broken = False
    if broken:
        return "unanswered", "Not probed, because the row above fails."
    return _parses(case, "dash", "Write it in POSIX shell")


def _parses(case: FilingInput, shell: str, advice: str) -> RowResult:
    if not case.plan.strip():
        return "passed", "There is no plan to parse."
    if (error := case.evidence.syntax_error(shell, case.plan)) is None:
        return "passed", f"{shell} parses it."
    detail = f"Its validation plan does not parse in {shell} ({error}): {one_line(case.plan, 120)}"
    return "failed", detail, f"{advice} with: {case.mend} --plan '...'"


def repo_relative_paths(case: FilingInput) -> RowResult:
    if found := scan(case.bead, scanners.absolute_paths):
        advice = "Name it from the repository's root (pasted output belongs in a fenced block)"
        return _refusal(case, "It names a file by an absolute path", found, advice)
    return "passed", "It names no file by an absolute path."


def bead_references(case: FilingInput) -> RowResult:
    bead = case.bead
    # An imported bead keeps the prefix that it had, and so do the beads that it cites.
    relatives = (bead.id, *(edge.depends_on_id for edge in bead.dependencies if ":" not in edge.depends_on_id))
    prefixes = {*case.evidence.roster.values(), *(one.rpartition("-")[0] for one in relatives)} - {""}
    cited = scan(bead, partial(scanners.bead_ids, prefixes=prefixes))
    if missing := _unknown(cited, case.evidence.holds):
        return _refusal(case, "It cites an id that no store holds", missing, "Correct the id or take it out")
    return "passed", _all_there(cited, "bead")


def release_versions(case: FilingInput) -> RowResult:
    pins = [
        Mention(pin.text, part.offset + pin.offset, part.field)
        for part in criteria(case.bead)
        for pin in scanners.exact_versions(part.text)
    ]
    if pins:
        advice = 'That goes stale. Give a range or say "the next release"'
        return _refusal(case, "Its acceptance criteria pin an exact release", pins, advice)
    return "passed", "Its criteria pin no release."


def decision_references(case: FilingInput) -> RowResult:
    def recorded(citation: str) -> bool:
        named, mark, _ = citation.partition("#")
        return case.evidence.decision(named if mark else case.substation, citation) is not None

    scanner = partial(scanners.decision_citations, substations=case.evidence.roster)
    cited = scan(case.bead, scanner, ("description", "design"))
    if missing := _unknown(cited, recorded):
        advice = "Record it in docs/decisions/ first, or correct the citation"
        return _refusal(case, "It cites a decision that is not recorded", missing, advice)
    return "passed", _all_there(cited, "decision")


def no_corrupting_text(case: FilingInput) -> RowResult:
    if found := scan(case.bead, scanners.nul_bytes):
        return _refusal(case, "It holds a NUL byte, at which bd cuts a text off", found, "Write the text without it")
    return "passed", "It holds no NUL byte."


def _unknown(cited: list[Mention], exists: Callable[[str], bool]) -> list[Mention]:
    """Those known not to exist. One that does not settles the row, whatever else went unanswered."""
    missing, silence = set(), None
    for text in dict.fromkeys(one.text for one in cited):
        try:
            if not exists(text):
                missing.add(text)
        except GridError as error:
            silence = silence or GridError(f"{one_line(text, 80)} was not checked. {error.problem}", error.remedy)
    if silence and not missing:
        raise silence
    return [one for one in cited if one.text in missing]


def _all_there(cited: Collection[Mention], noun: str) -> str:
    count = len({one.text for one in cited})
    return f"It cites {counted(count, noun)}, and none is missing." if count else f"It cites no {noun}."


def _refusal(case: FilingInput, what: str, found: list[Mention], advice: str) -> RowResult:
    quotes = ", ".join(f'"{one_line(one.text, 100)}" ({one.field}, offset {one.offset})' for one in found[:_QUOTED])
    more = f" and {len(found) - _QUOTED:,} more" if len(found) > _QUOTED else ""
    options = " ".join(
        f"--{name.removesuffix('_criteria')} '...'" for name in dict.fromkeys(one.field for one in found)
    )
    return "failed", f"{what}: {quotes}{more}.", f"{advice} with: {case.mend} {options}"
