"""Decides which violations are offences. One holds a bead only when the station has checked its citation."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from gridstation.base.text import counted, listed, one_line, printable
from gridstation.engine.outcomes import Advance, Escalate, Finding
from gridstation.engine.remedies import Remedy
from gridstation.steps.discovery.model import Dossier, LensNote, LensReport, Violation
from gridstation.steps.facts import as_stored
from gridstation.steps.request import mentions
from gridstation.steps.routes import EDIT_REMEDY, overrule_remedy

SHORTEST_QUOTE = 8
"""In characters other than white space. A word or two can be found in any text."""
_DEPARTS = re.compile(
    r"(?i)(?<!not )(?<!n't )(?<!never )(?<!no )(?<!without )"
    r"\b(?:depart|deviat|overrid|overrul|supersed|contradict|violat|waiv"
    r"|disregard|ignor|break|revers|revok|exempt|exception|despite|contrary|against|in spite|on purpose|deliberate"
    r"|intentional|knowingly|even though|although)|\b(?:not|n't|no longer) (?:follow|appl|hold|bind)"
)


class Standard(Struct, frozen=True):
    """A decision, skill or precedent that a citation names. `where` is its file, if it has one."""

    name: str
    text: str
    where: str = ""
    binds: bool = True
    title: str = ""


@dataclass(frozen=True)
class Standards:
    """For each kind of citation, a function that finds the standards of a given name."""

    decision: Callable[[str], Sequence[Standard]]
    skill: Callable[[str], Sequence[Standard]]
    precedent: Callable[[str], Sequence[Standard]]


def _cited_standard(violation: Violation, standards: Standards) -> Standard | str:
    """Return the standard that the violation cites, or the reason why its citation does not count."""
    kind, name = violation.kind, violation.standard
    if kind == "pattern":
        found = standards.precedent(violation.precedent) if violation.precedent else ()
        return found[0] if found else "it names no precedent that exists"
    if kind not in ("decision", "skill"):
        return "it is about no decision, skill or pattern"
    look_up = standards.decision if kind == "decision" else standards.skill
    found = look_up(name) if name else ()
    if not found:
        return f"it names no {'recorded decision' if kind == 'decision' else 'skill that applies'}"
    binding = [standard for standard in found if standard.binds]
    if not binding:
        return "that decision is not accepted"
    quoting = (standard for standard in binding if is_quoted(violation.quote, standard.text))
    return next(quoting, f"it quotes no passage of that {kind}")


def is_quoted(quote: str, text: str) -> bool:
    """Return whether `quote` is long enough to count and is in `text`, whatever the white space."""
    passage = _without_spaces(quote)
    return len(passage) >= SHORTEST_QUOTE and passage in _without_spaces(text)


def is_declared(violation: Violation, standard: Standard, request: Sequence[str]) -> bool:
    """Return whether a paragraph by a person speaks of departing, and names the standard or is quoted by the lens."""
    file_name = posixpath.basename(standard.where)
    number = re.match(r"\d{3,4}(?=-[^\d])", file_name)
    names = [standard.name, standard.name.rpartition("#")[2], standard.title, standard.where, violation.standard]
    names += [posixpath.splitext(file_name)[0], f"ADR-{number[0]}" if number else "", number[0] if number else ""]
    paragraphs = (" ".join(paragraph.split()) for text in request for paragraph in re.split(r"\n\s*\n", text))
    is_quoted_departure = bool(_DEPARTS.search(violation.declaration))
    return any(
        (is_quoted_departure and is_quoted(violation.declaration, paragraph))
        or (_DEPARTS.search(paragraph) and any(mentions(paragraph, name) for name in names if name != "SKILL"))
        for paragraph in paragraphs
    )


def decide(
    reports: Mapping[str, LensReport | None],
    standards: Standards,
    overruled: Collection[str] = (),
    request: Sequence[str] = (),
) -> Advance | Escalate:
    """Hold the bead if a lens found an offence, else advance with the dossier.

    `reports` are by lens, with None for one that gave none. `overruled` are the lenses that a person has overruled.
    `request` is the bead's own text and the notes on it.
    """
    offences: dict[tuple[str, str], Finding] = {}
    notes: list[LensNote] = []
    departures: list[LensNote] = []
    doubts: list[LensNote] = []
    accusers = []
    for lens, report in reports.items():
        if report is None:
            continue
        notes += report.context
        for violation in report.violations:
            standard = _cited_standard(violation, standards)
            if isinstance(standard, str):
                cited = violation.precedent or violation.standard
                doubts.append(LensNote(f"{violation.contradiction} (Unconfirmed: {standard}.)".strip(), cited))
            elif lens in overruled or (violation.acknowledged and is_declared(violation, standard, request)):
                departures.append(LensNote(violation.contradiction, standard.name))
            else:
                accusers.append(lens)
                offences.setdefault(
                    (standard.name, _without_spaces(violation.quote)), _offence(violation, standard, lens)
                )
    if offences:
        return _hold(offences, list(dict.fromkeys(accusers)))
    missing = [lens for lens, report in reports.items() if report is None]
    dossier = Dossier(_unique(notes), _unique(departures), _unique(doubts), missing)
    counts = {"note": dossier.notes, "allowed departure": dossier.departures, "unconfirmed doubt": dossier.doubts}
    contents = ", ".join(counted(len(entries), noun) for noun, entries in counts.items() if entries) or "no notes"
    silent = f" No report came from {listed(missing)}." if missing else ""
    return Advance(f"No offence. The dossier has {contents}.{silent}", as_stored(dossier), clears_findings=True)


def _hold(offences: Mapping[tuple[str, str], Finding], accusers: list[str]) -> Escalate:
    names = list(dict.fromkeys(name for name, _ in offences))
    first_line = next(iter(offences.values())).text.partition("\n")[0]
    remedy = (
        f"Change the bead, or declare the departure in it: {EDIT_REMEDY}",
        Remedy("Or change the standard on the base branch, then:", "resolve"),
        overrule_remedy("Or let it go on as it is:", accusers),
    )
    summary = f"It contradicts {listed(names)}: {one_line(first_line, 300)}"
    return Escalate("offence", summary, remedy, tuple(offences.values()))


def _offence(violation: Violation, standard: Standard, lens: str) -> Finding:
    """Return the finding for an offence. Only words that are really in the standard are shown as a quotation."""
    quote = f'"{" ".join(violation.quote.split())}"' if is_quoted(violation.quote, standard.text) else ""
    where = f" in {standard.where}" if standard.where not in ("", standard.name) else ""
    convention = f"The convention: {violation.standard}" if violation.kind == "pattern" and violation.standard else ""
    text = "\n".join(filter(None, [quote, violation.contradiction, convention])) or "The lens did not say how."
    return Finding(f"{lens}, citing the {violation.kind} {standard.name}{where}", text)


def _without_spaces(text: str) -> str:
    return "".join(printable("".join(unicodedata.normalize("NFC", text).split())).split())


def _unique(notes: list[LensNote]) -> list[LensNote]:
    return list(dict.fromkeys(notes))
