"""A bead's text as people write it: its fields, its fenced blocks and its acceptance section. All in linear time."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from gridstation.beads.model import Bead
from gridstation.engine.session import Order

TEXT_FIELDS = ("title", "description", "design", "acceptance_criteria", "notes")

_FENCE = re.compile(r"^[ \t>]*+(?:[-*+] |\d{1,3}\. )?(`{3,}+(?![^`\n]*+`)|~{3,}+(?![^~\n]*+~))([^\n]*+)", re.M)
_CRITERIA = r"acceptance[ \xa0_-]{1,3}criteri(?:a|on)"
_NAMES = rf"{_CRITERIA}|acceptance(?:[ _-]tests)?|success criteria|definition of done|done when|(?-i:ACs?|DoD)"
_IN_LONG_NAMES = ("accept", "criteria", "done")
_ACCEPTANCE = re.compile(
    rf"^[ \t]{{0,8}}(?:h\d\. )?(#{{0,6}})[^\w\n]{{0,8}}_{{0,2}}(?:\d{{1,2}}[.)] )?"
    rf"(?:{_CRITERIA} (?:[/&]|and|for) [^:\n]{{1,40}}|{_NAMES})(?: \([^)\n]{{0,60}}\))?"
    r"[*_ \t#]{0,8}(?:[:\uff1a][*_]{0,3}|(?<=a )[-\u2013\u2014]|\r?$)(?:\r?\n[-=]{3,}+)?"
    rf"|(?<=[.!?] ){_CRITERIA}:",
    re.I | re.M,
)
_LEFT_BLANK = re.compile(r"(?:<!--.*?(?:-->|\Z)|[\W_]|(?:no response|tbd|todo|n/a)(?![^\W_]))*+", re.I | re.S)
"""What an issue template holds where nobody has filled it in."""
_HEADING = re.compile(r"^ {0,3}(#{1,6})[ \t]", re.M)
_LABEL = re.compile(r"\n\r?\n(?:\*\*)?[A-Z][\w -]{0,30}(?::|\*\*)[*:]{0,3}[ \t]*+\r?$", re.M)
_ILLUSTRATES = re.compile(
    r"[\W_]*+(?:examples?|samples?|usage|repro(?:duction|duce)?(?: steps)?|(?:steps |how )?to reproduce)[\W_]*+", re.I
)
"""The whole of a heading, or of a table's header, that introduces an example."""


class Mention(Struct, frozen=True, gc=False):
    """A piece of text that a scanner found. `offset` counts characters from the start of its field."""

    text: str
    offset: int
    field: str = ""


Scanner = Callable[[str], Iterable[Mention]]


def scan(bead: Bead | Order, scanner: Scanner, fields: Iterable[str] = TEXT_FIELDS) -> list[Mention]:
    """Return what `scanner` finds in the bead's `fields`. A missing field, such as an order's notes, is skipped."""
    mentions = []
    for name in fields:
        if text := getattr(bead, name, ""):
            for found in scanner(text):
                mentions.append(Mention(found.text, found.offset, name))
    return mentions


def without_fences(text: str) -> str:
    """Return `text` with its fenced blocks blanked, so that offsets still hold."""
    if "```" not in text and "~~~" not in text:
        return text
    pieces, position = [], 0
    for start, end in _fences(text):
        pieces += [text[position:start], " " * (end - start)]
        position = end
    return "".join([*pieces, text[position:]])


@lru_cache(maxsize=1)  # Several checks in a row ask about one bead.
def acceptance_section(description: str) -> Mention | None:
    """Return the first section that is headed as acceptance criteria and is not blank."""
    lowered = description.lower()
    if not any(word in lowered for word in _IN_LONG_NAMES) and "AC" not in description and "DoD" not in description:
        return None  # Many times quicker than the search below.
    prose = without_fences(description)
    position = 0
    while heading := _ACCEPTANCE.search(prose, position):
        start = heading.end()
        depth = len(heading[1]) if heading[1] else 6
        later = (other.start() for other in _HEADING.finditer(prose, start) if len(other[1]) <= depth)
        position = next(later, len(prose))
        blank = _LEFT_BLANK.match(description, start, position)
        if blank and blank.end() < position:
            # A section under a plain label, not a Markdown heading, also ends at the next such label.
            label = None if heading[1] else _LABEL.search(prose, blank.end(), position)
            return Mention(description[start : label.start() if label else position], start, "description")
    return None


def illustrations(text: str) -> bytearray:
    """Return a flag for each character: whether its section or table column is headed as an example or a repro."""
    marks = bytearray(len(text))
    position = 0
    in_section, columns = False, None
    for line in without_fences(text).splitlines(keepends=True):
        if _HEADING.match(line):
            in_section = bool(_ILLUSTRATES.fullmatch(line))
        cells = line.split("|") if line.lstrip().startswith("|") else [line]
        if len(cells) == 1:
            columns = None
        elif columns is None:
            columns = {number for number, cell in enumerate(cells) if _ILLUSTRATES.fullmatch(cell)}
        start = position
        for number, cell in enumerate(cells):
            if in_section or number in (columns or ()):
                marks[start : start + len(cell)] = b"\1" * len(cell)
            start += len(cell) + 1
        position += len(line)
    return marks


def criteria(bead: Bead | Order) -> list[Mention]:
    """Return the acceptance criteria, from their own field and from a section of the description."""
    own = Mention(bead.acceptance_criteria, 0, "acceptance_criteria")
    return [found for found in (own, acceptance_section(bead.description)) if found and found.text.strip()]


def _fences(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each fenced block. One that is never closed runs to the end of the text."""
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            yield opening.start(), fence.end()
            opening = None
    if opening:
        yield opening.start(), len(text)
