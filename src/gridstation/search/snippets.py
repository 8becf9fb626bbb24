"""Picks the passage of a text that shows best why it was found."""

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
_MOST_WINDOWS = 200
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
    found: set[str]
    """The wanted stems, or the literal, that this span holds."""


class Highlighter:
    """A finder of `words` in any form with the same stem, of words that begin with `prefixes`, and of `literals`."""

    def __init__(self, words: Iterable[str], prefixes: Iterable[str], literals: Iterable[str]) -> None:
        self._wanted = set().union(*stems(words).values())
        self._prefixes = tuple(set().union(*stems(prefixes).values()))
        self._initials = {stem[0] for stem in (*self._wanted, *self._prefixes)}
        self._literals = set(literals)

    def snippet(self, document: Document, offset: int = 0) -> Snippet:
        """Return the passage with the most distinct matches, or the body from `offset` if nothing matches.

        The title is shown anyway, so another field wins a tie.
        """
        fields = {name: printable(" ".join(text[:_LONGEST_SCAN].split())) for name, text in document.fields.items()}
        wanted_stems = self._wanted_stems(fields.values())
        best_merit = (0, False)
        snippet = _passage(document, offset)
        for name, text in fields.items():
            matches = self._matches(text, wanted_stems)
            for number, first in enumerate(matches[:_MOST_WINDOWS]):
                window_end = first.start + WIDTH - _LEAD
                inside = [match.found for match in matches[number : number + WIDTH] if match.start < window_end]
                merit = (len(set().union(*inside)), name != "title")
                if merit > best_merit:
                    best_merit = merit
                    snippet = _window(name, text, first.start, matches)
        return snippet

    def _wanted_stems(self, texts: Iterable[str]) -> dict[str, set[str]]:
        """Map each word of the texts that may match to those of its stems that are wanted."""
        candidates = filter(self._may_match, {word[0] for text in texts for word in _words(text)})
        return {word: set(filter(self._is_wanted, word_stems)) for word, word_stems in stems(candidates).items()}

    def _matches(self, text: str, wanted_stems: dict[str, set[str]]) -> list[_Match]:
        matches = [_Match(*word.span(), wanted_stems[word[0]]) for word in _words(text) if wanted_stems.get(word[0])]
        for literal in self._literals:
            matches += [_Match(*found.span(), {literal}) for found in re.finditer(re.escape(literal), text)]
        return sorted(matches, key=lambda match: (match.start, match.end))

    def _may_match(self, word: str) -> bool:
        """Rule out most words without the tokenizer, since stemming keeps a plain word's first letter."""
        return not (word.isascii() and word[1:].islower()) or word[0].lower() in self._initials

    def _is_wanted(self, stem: str) -> bool:
        return stem in self._wanted or stem.startswith(self._prefixes)


def _words(text: str) -> Iterable[re.Match[str]]:
    return re.finditer(r"[a-zA-Z0-9]+" if text.isascii() else rf"(?:[^\W_{UNSPACED}]|[{_MARKS}])+", text)


def _passage(document: Document, offset: int) -> Snippet:
    """Return the passage at `offset` in the body, or the title if the body is not that long."""
    for name, text in document.fields.items():
        if name != "title":
            if offset < len(text):
                rest = printable(" ".join(text[max(offset, 0) :][: WIDTH * 20].split()))
                return _window(name, f"…{rest}" if offset > 0 else rest, 0, [])
            offset -= len(text) + len("\n\n")
    return _window("title", printable(" ".join(document.title.split())), 0, [])


def _window(field: str, text: str, first: int, matches: Sequence[_Match]) -> Snippet:
    """Cut about `WIDTH` characters from a little before the offset `first`, between words where it can."""
    start = 0
    if first > _LEAD and len(text) > WIDTH:
        space = text.find(" ", first - _LEAD, first)
        start = space + 1 if space >= 0 else first
    end = start + WIDTH
    if end < len(text):
        space = text.rfind(" ", end - _LEAD, end + 1)
        end = space if space >= 0 else end
    before = "…" if start else ""
    after = "…" if end < len(text) else ""
    shift = len(before) - start
    inside = [(low + shift, min(high, end) + shift) for low, high, _ in matches if start <= low < end]
    return Snippet(field, before + text[start:end] + after, _merged(inside))


def _merged(spans: Collection[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for low, high in spans:
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged
