"""Ranking by words: BM25, with each phrase's rarity counted over all the shelves together."""

import math
import re
from collections.abc import Mapping

from gridstation.beads.fulltext import UNSPACED, Filter, normalised
from gridstation.search.corpora import Corpora, DocumentKey, Ranking
from gridstation.search.snippets import Highlighter
from gridstation.search.terms import COMMON_WORDS, Term, phrase_of

MOST_PHRASES = 32
_SHORTEST_PREFIX = 3


def named(library: Corpora, name: str, only: Filter) -> list[DocumentKey]:
    """The beads with this id, and the decision records that it cites."""
    found = library.ask(lambda texts: texts.named(name, only))
    places = [DocumentKey(corpus, one) for corpus, ids in found.items() for one in ids]
    for place, decision in library.decisions.items():
        cited = name.rpartition("#")[0] in ("", place.corpus.substation) and decision.answers_to(name)
        if cited and place not in places and library.open_corpora[place.corpus].named(place.id, only):
            places.append(place)
    return places


def ranked(library: Corpora, terms: Mapping[Term, float], only: Filter, limit: int) -> Ranking:
    """A text need not hold every term: the more of the rare ones it holds, the higher it stands."""
    size = sum(texts.size for texts in library.open_corpora.values())
    weights = {}
    for term, weight in terms.items():
        phrase = phrase_of(term, prefix=_is_unfinished(library, term))
        if count := _count(library, phrase):
            weights[phrase] = weight * math.log(1 + (size - count + 0.5) / (count + 0.5))
    telling = dict(sorted(weights.items(), key=lambda entry: (-entry[1], entry[0]))[:MOST_PHRASES])
    best = library.ask(lambda texts: texts.best(telling, only, limit))
    scored = [(-score, DocumentKey(corpus, one)) for corpus, rows in best.items() for one, score in rows]
    return {place: -negated for negated, place in sorted(scored)[:limit]}


def containing(library: Corpora, text: str, only: Filter, limit: int) -> Ranking:
    found = library.ask(lambda texts: texts.containing(text, only, limit)) if normalised(text).strip() else {}
    return dict.fromkeys([DocumentKey(corpus, one) for corpus, ids in found.items() for one in ids][:limit], 1)


def highlighter(library: Corpora, query: str, terms: Mapping[Term, float]) -> Highlighter:
    """One for what `ranked` looked for, or for the query as it stands if that has no words."""
    unspaced = {term for term in terms if not term[0].isascii() and re.fullmatch(f"[{UNSPACED}]+", "".join(term))}
    words = {word for term in terms.keys() - unspaced for word in term if word not in COMMON_WORDS or (word,) in terms}
    starts = [term[0] for term in terms if _is_unfinished(library, term)]
    return Highlighter(words, starts, map("".join, unspaced) if terms else query.split())


def _is_unfinished(library: Corpora, term: Term) -> bool:
    """A word that no text holds is taken for the start of one."""
    return len(term) == 1 and len(term[0]) >= _SHORTEST_PREFIX and not _count(library, phrase_of(term))


def _count(library: Corpora, phrase: str) -> int:
    return sum(library.ask(lambda texts: texts.count(phrase)).values())
