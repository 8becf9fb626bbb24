"""The built-in filing checks: what a bead must have before it can be approved. They do no I/O but through evidence."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from shlex import quote

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import counted, listed, one_line
from gridstation.beads.model import DRIVEABLE_TYPES
from gridstation.ops.filing.dependencies import dependencies
from gridstation.ops.filing.requirements import FilingInput, RowResult
from gridstation.steps import scanners
from gridstation.steps.prose import TEXT_FIELDS, Mention, criteria, scan

_QUOTED = 3


def driveable_type(subject: FilingInput) -> RowResult:
    if subject.bead.issue_type in DRIVEABLE_TYPES:
        return "passed", f"It is a {subject.bead.issue_type}."
    detail = f"Its type is {one_line(subject.bead.issue_type, 40)}, and only a task, bug, feature or chore is built."
    return "failed", detail, f"If it is one piece of work, say so with: {subject.fix_command} --type task"


def validation_plan(subject: FilingInput) -> RowResult:
    if subject.plan.strip():
        return "passed", one_line(subject.plan)
    default = f"Or give every bead one: set validation_plan under [substations.{subject.substation}] in grid.toml."
    detail = "It has no validation plan, the command that proves it done."
    return "failed", detail, f"Give it one with: {subject.fix_command} --plan '...'\n{default}"


def acceptance_criteria(subject: FilingInput) -> RowResult:
    if found := criteria(subject.bead):
        return "passed", "The description has them." if found[0].field == "description" else "It has them."
    write = f"Write them with: {subject.fix_command} --acceptance '...'"
    return (
        "failed",
        "It has no acceptance criteria.",
        f"{write}\nOr ask an agent with: grid bead draft {quote(subject.bead.id)}",
    )


def known_dependencies(subject: FilingInput) -> RowResult:
    roster = subject.evidence.roster
    rows = dependencies(subject.bead, roster)
    if not (off_roster := [row for row in rows if row.off_roster]):
        return "passed", f"It depends on {listed([row.target for row in rows])}." if rows else "It has none."
    hint = nearest(off_roster[0].substation or "", roster) if roster else "The roster is empty."
    return (
        "failed",
        f"No substation on the roster answers for {listed([row.target for row in off_roster])}. {hint}",
        "Put that repository on the roster with: grid substation add PATH\n"
        f"Or drop the edge with: grid bead dep remove {quote(subject.bead.id)} {quote(off_roster[0].target)}",
    )


def plan_syntax(subject: FilingInput) -> RowResult:
    return _parses(subject, subject.evidence.shell, "Correct it")


def plan_portability(subject: FilingInput) -> RowResult:
    try:
        broken = plan_syntax(subject)[0] == "failed"
    except GridError:
        broken = False
    if broken:
        return "unanswered", "Not probed, because the row above fails."
    return _parses(subject, "dash", "Write it in POSIX shell")


def _parses(subject: FilingInput, shell: str, advice: str) -> RowResult:
    plan = subject.plan
    if not plan.strip():
        return "passed", "There is no plan to parse."
    error = subject.evidence.syntax_error(shell, plan)
    if error is None:
        return "passed", f"{shell} parses it."
    detail = f"Its validation plan does not parse in {shell} ({error}): {one_line(plan, 120)}"
    return "failed", detail, f"{advice} with: {subject.fix_command} --plan '...'"


def repo_relative_paths(subject: FilingInput) -> RowResult:
    if found := scan(subject.bead, scanners.absolute_paths):
        advice = "Name it from the repository's root (pasted output belongs in a fenced block)"
        return _refusal(subject, "It names a file by an absolute path", found, advice)
    return "passed", "It names no file by an absolute path."


def bead_references(subject: FilingInput) -> RowResult:
    bead = subject.bead
    # An imported bead keeps the prefix that it had, and so do the beads that it cites.
    relatives = (bead.id, *(edge.depends_on_id for edge in bead.dependencies if ":" not in edge.depends_on_id))
    prefixes = {*subject.evidence.roster.values(), *(bead_id.rpartition("-")[0] for bead_id in relatives)} - {""}
    # Whether a word cites a bead or is an example is slow to tell, and matters only if no bead has that id.
    words = scanners.words_like_ids("\n".join([getattr(bead, name) for name in TEXT_FIELDS]), prefixes)
    with suppress(GridError):
        if all(map(subject.evidence.has_bead, words)):
            return "passed", _none_missing(words, "bead")
    cited = scan(bead, partial(scanners.bead_ids, prefixes=prefixes))
    if missing := _unknown(cited, subject.evidence.has_bead):
        return _refusal(subject, "It cites an id that no store holds", missing, "Correct the id or take it out")
    return "passed", _none_missing({mention.text for mention in cited}, "bead")


def release_versions(subject: FilingInput) -> RowResult:
    pins = [
        Mention(pin.text, part.offset + pin.offset, part.field)
        for part in criteria(subject.bead)
        for pin in scanners.exact_versions(part.text)
    ]
    if pins:
        advice = 'That goes stale. Give a range or say "the next release"'
        return _refusal(subject, "Its acceptance criteria pin an exact release", pins, advice)
    return "passed", "Its criteria pin no release."


def decision_references(subject: FilingInput) -> RowResult:
    def recorded(citation: str) -> bool:
        named, mark, _ = citation.partition("#")
        return subject.evidence.decision(named if mark else subject.substation, citation) is not None

    bead, roster = subject.bead, subject.evidence.roster
    texts = {*scanners.decisions_cited(bead.description, roster), *scanners.decisions_cited(bead.design, roster)}
    with suppress(GridError):
        if all(map(recorded, texts)):
            return "passed", _none_missing(texts, "decision")
    scanner = partial(scanners.decision_citations, substations=roster)
    cited = scan(bead, scanner, ("description", "design"))
    if missing := _unknown(cited, recorded):
        advice = "Record it in docs/decisions/ first, or correct the citation"
        return _refusal(subject, "It cites a decision that is not recorded", missing, advice)
    return "passed", _none_missing(texts, "decision")


def no_corrupting_text(subject: FilingInput) -> RowResult:
    if found := scan(subject.bead, scanners.nul_bytes):
        return _refusal(subject, "It holds a NUL byte, at which bd cuts a text off", found, "Write the text without it")
    return "passed", "It holds no NUL byte."


def _unknown(cited: list[Mention], exists: Callable[[str], bool]) -> list[Mention]:
    """Return the mentions of things that do not exist. A failed look-up is raised only if nothing is missing."""
    missing, first_error = set(), None
    for text in dict.fromkeys(mention.text for mention in cited):
        try:
            if not exists(text):
                missing.add(text)
        except GridError as error:
            first_error = first_error or GridError(
                f"{one_line(text, 80)} was not checked. {error.problem}", error.remedy
            )
    if first_error and not missing:
        raise first_error
    return [mention for mention in cited if mention.text in missing]


def _none_missing(cited: Collection[str], noun: str) -> str:
    count = len(cited)
    return f"It cites {counted(count, noun)}, and none is missing." if count else f"It cites no {noun}."


def _refusal(subject: FilingInput, what: str, found: list[Mention], advice: str) -> RowResult:
    """Return a failed row that quotes the first few mentions, with a remedy that names their fields."""
    quotes = ", ".join(
        f'"{one_line(mention.text, 100)}" ({mention.field}, offset {mention.offset})' for mention in found[:_QUOTED]
    )
    more = f" and {len(found) - _QUOTED:,} more" if len(found) > _QUOTED else ""
    options = " ".join(
        f"--{name.removesuffix('_criteria')} '...'" for name in dict.fromkeys(mention.field for mention in found)
    )
    return "failed", f"{what}: {quotes}{more}.", f"{advice} with: {subject.fix_command} {options}"
