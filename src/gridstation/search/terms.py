"""Turns any text into the phrases to look for. Nothing in the text acts as a search operator."""

import math
import re
import sqlite3
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice, pairwise

from gridstation.beads.fulltext import TOKENIZER, UNSPACED, camel_case_parts, for_tokenizer, normalised

MAX_CHARACTERS = 10_000
MAX_TERMS = 200
_LONGEST_PHRASE = 12
_BODY_WEIGHT = 0.5
_COMMON = (
    "a an and are as at be been but by can do does for from had has have how i if in into is it its of on or our s "
    "should so t than that the their then there these they this to was we were what when where which why will with"
)
COMMON_WORDS = frozenset(_COMMON.split())

Term = tuple[str, ...]
"""Words that must stand side by side."""


def terms_of(query: str, body: str = "") -> dict[Term, float]:
    """Return the terms to look for, with weights. `body` is a longer text on the same subject, and counts for less."""
    query = query[:MAX_CHARACTERS]
    body = body[:MAX_CHARACTERS]
    weights = dict(_terms(query))
    weights = {term: weight for term, weight in weights.items() if not _is_common(term)} or weights
    for passage in (query, *re.findall(r'["“]([^"“”]+)["”]', query)):
        phrase = _tokens(passage)
        if 1 < len(phrase) <= _LONGEST_PHRASE:
            weights.setdefault(phrase, 1)
    for (term, weight), times in Counter(_terms(body)).most_common():
        if not _is_common(term):
            weights[term] = weights.get(term, 0) + _BODY_WEIGHT * weight * (1 + math.log(times))
    return dict(islice(weights.items(), MAX_TERMS))


def phrase_of(term: Term, *, prefix: bool = False) -> str:
    """Write the term in FTS5's syntax. Its words hold only letters, digits and marks, so nothing needs escaping."""
    return f'"{" ".join(term)}"{"*" if prefix else ""}'


def words_of(text: str) -> list[str]:
    kept = (letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in normalised(text))
    return "".join(kept).split()


def stems(words: Iterable[str]) -> dict[str, set[str]]:
    """Map each word to its stems. It asks SQLite's own tokenizer, which is the only way to agree with the index."""
    distinct = list(set(words))
    found = defaultdict(set)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f'CREATE VIRTUAL TABLE words USING fts5 (word, tokenize = "{TOKENIZER}")')
        connection.execute("CREATE VIRTUAL TABLE stems USING fts5vocab (words, instance)")
        connection.executemany("INSERT INTO words (rowid, word) VALUES (?, ?)", enumerate(map(for_tokenizer, distinct)))
        for number, stem in connection.execute("SELECT doc, term FROM stems WHERE term != ''"):
            found[distinct[number]].add(stem)
    return found


def _terms(text: str) -> Iterator[tuple[Term, float]]:
    """Yield each term with its weight. A name such as `load_basket` weighs 1 whole, and its parts share another 1."""
    pattern = r"\S+" if text.isascii() else rf"[{UNSPACED}]+|[^\s{UNSPACED}]+"
    for piece in re.findall(pattern, normalised(text)):
        parts = _tokens(piece)
        if not piece.isascii() and re.match(f"[{UNSPACED}]", piece) and len(parts) > 1:
            # Where no space marks the words, each pair of neighbours may be one.
            yield from ((pair, 1) for pair in pairwise(parts))
        elif parts:
            if len(parts) > 1:
                for part in parts:
                    yield (part,), 1 / len(parts)
            for word in words_of(piece):
                if len(camel_case_parts(word)) > 1:
                    yield (word.lower(),), 1
            yield parts[:_LONGEST_PHRASE], 1


def _tokens(text: str) -> Term:
    return tuple(
        for_tokenizer(" ".join(part.lower() for word in words_of(text) for part in camel_case_parts(word))).split()
    )


def _is_common(term: Term) -> bool:
    return COMMON_WORDS.issuperset(term)
