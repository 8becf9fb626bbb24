"""The passage of a text that shows best why it was found."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from gridstation.base.text import printable
from gridstation.beads.fulltext import UNSPACED, Document
from gridstation.search.terms import stems

WIDTH = 160
_LEAD = 40
_LONGEST_SCAN = 200_000
_MOST_STARTS = 200
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
"""Accents and the vowel signs of Hebrew, Arabic and the Indic scripts, at which `re` would end a word."""


class Snippet(Struct, frozen=True):
    field: str
    text: str
    highlights: list[tuple[int, int]]
    """Where the matching words start and end in `text`, in characters."""


class _Match(NamedTuple):
    start: int
    end: int
    of: set[str]
    """The stems, or the literal, that were asked for and are here."""


class Highlighter:
    """Finds `words` in any form with the same stem, words that begin with one of `starts`, and `literals` as given."""

    def __init__(self, words: Iterable[str], starts: Iterable[str], literals: Iterable[str]) -> None:
        self._wanted = set().union(*stems(words).values())
        self._starts = tuple(set().union(*stems(starts).values()))
        self._initials = {stem[0] for stem in (*self._wanted, *self._starts)}
        self._literals = set(literals)

    def snippet(self, document: Document, offset: int = 0) -> Snippet:
        """The title is shown anyway, so another field wins a tie. With no match, it is the body from `offset`."""
        fields = {name: printable(" ".join(text[:_LONGEST_SCAN].split())) for name, text in document.fields.items()}
        stems_of = stems(filter(self._may_match, {word[0] for text in fields.values() for word in _words(text)}))
        matched = {word: wanted for word, its in stems_of.items() if (wanted := set(filter(self._is_wanted, its)))}
        best, snippet = (0, False), _passage(document, offset)
        for name, text in fields.items():
            matches = [_Match(*word.span(), matched[word[0]]) for word in _words(text) if word[0] in matched]
            matches += [_Match(*at.span(), {one}) for one in self._literals for at in re.finditer(re.escape(one), text)]
            matches.sort(key=lambda match: match[:2])
            for number, first in enumerate(matches[:_MOST_STARTS]):
                near = [one.of for one in matches[number : number + WIDTH] if one.start < first.start + WIDTH - _LEAD]
                merit = len(set().union(*near)), name != "title"
                if merit > best:
                    best, snippet = merit, _window(name, text, first.start, matches)
        return snippet

    def _may_match(self, word: str) -> bool:
        """Stemming keeps a plain word's first letter, which spares most words the trip to the tokenizer."""
        return not (word.isascii() and word[1:].islower()) or word[0].lower() in self._initials

    def _is_wanted(self, stem: str) -> bool:
        return stem in self._wanted or stem.startswith(self._starts)


def _words(text: str) -> Iterable[re.Match[str]]:
    return re.finditer(r"[a-zA-Z0-9]+" if text.isascii() else rf"(?:[^\W_{UNSPACED}]|[{_MARKS}])+", text)


def _passage(document: Document, offset: int) -> Snippet:
    for name, text in document.fields.items():
        if name != "title":
            if offset < len(text):
                rest = printable(" ".join(text[max(offset, 0) :][: WIDTH * 20].split()))
                return _window(name, f"…{rest}" if offset > 0 else rest, 0, [])
            offset -= len(text) + len("\n\n")
    return _window("title", printable(" ".join(document.title.split())), 0, [])


def _window(field: str, text: str, first: int, matches: Sequence[_Match]) -> Snippet:
    start = 0 if first <= _LEAD or len(text) <= WIDTH else text.find(" ", first - _LEAD, first) + 1 or first
    end = start + WIDTH
    if end < len(text):
        end = max(text.rfind(" ", end - _LEAD, end + 1), 0) or end
    before, after = "…" if start else "", "…" if end < len(text) else ""
    shift = len(before) - start
    inside = [(low + shift, min(high, end) + shift) for low, high, _ in matches if start <= low < end]
    return Snippet(field, before + text[start:end] + after, _joined(inside))


def _joined(spans: Collection[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for low, high in spans:
        if joined and low <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], high)
        else:
            joined.append((low, high))
    return joined
