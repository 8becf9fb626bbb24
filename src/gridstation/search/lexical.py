"""Ranks texts by their words: BM25, with each phrase's rarity counted over all the corpora together."""

import math
import re
from collections.abc import Mapping

from gridstation.beads.fulltext import UNSPACED, Filter, normalised
from gridstation.search.corpora import Corpora, Corpus, DocumentKey, Ranking
from gridstation.search.snippets import Highlighter
from gridstation.search.terms import COMMON_WORDS, Term, phrase_of

MOST_PHRASES = 32
_SHORTEST_PREFIX = 3
_SHORT_ID = re.compile(r"[A-Za-z0-9]{1,8}(\.[0-9]+)*")


def named(corpora: Corpora, name: str, only: Filter) -> list[DocumentKey]:
    """Return the beads whose id is `name`, and the decision records that `name` cites.

    If there is none, an id without its prefix will do.
    """
    keys = _keys(corpora.query_each(lambda texts: texts.named(name, only)))
    for key, decision in corpora.decisions.items():
        cited = name.rpartition("#")[0] in ("", key.corpus.substation) and decision.answers_to(name)
        if cited and key not in keys and corpora.readable[key.corpus].named(key.id, only):
            keys.append(key)
    if keys or not _SHORT_ID.fullmatch(name):
        return keys
    return _keys(corpora.query_each(lambda texts: texts.with_short_id(name, only)))


def _keys(found: Mapping[Corpus, list[str]]) -> list[DocumentKey]:
    return [DocumentKey(corpus, found_id) for corpus, ids in found.items() for found_id in ids]


def ranked(corpora: Corpora, terms: Mapping[Term, float], only: Filter, limit: int) -> Ranking:
    """Rank the texts that hold any of the terms. The more of the rare ones a text holds, the higher it stands."""
    size = sum(texts.size for texts in corpora.readable.values())
    weights = {}
    for term, weight in terms.items():
        phrase = phrase_of(term, prefix=_is_prefix(corpora, term))
        if count := _count(corpora, phrase):
            weights[phrase] = weight * math.log(1 + (size - count + 0.5) / (count + 0.5))
    heaviest = dict(sorted(weights.items(), key=lambda entry: (-entry[1], entry[0]))[:MOST_PHRASES])
    best = corpora.query_each(lambda texts: texts.best(heaviest, only, limit))
    scored = [(-score, DocumentKey(corpus, found_id)) for corpus, rows in best.items() for found_id, score in rows]
    return {key: -negated for negated, key in sorted(scored)[:limit]}


def containing(corpora: Corpora, text: str, only: Filter, limit: int) -> Ranking:
    """Return the texts that contain `text` literally, all with one score. It is for a query that has no words."""
    if not normalised(text).strip():
        return {}
    found = corpora.query_each(lambda texts: texts.containing(text, only, limit))
    return dict.fromkeys(_keys(found)[:limit], 1)


def highlighter(corpora: Corpora, query: str, terms: Mapping[Term, float]) -> Highlighter:
    """Return a highlighter for what `ranked` looked for, or for the literal query if it has no words."""
    unspaced = {term for term in terms if not term[0].isascii() and re.fullmatch(f"[{UNSPACED}]+", "".join(term))}
    words = {word for term in terms.keys() - unspaced for word in term if word not in COMMON_WORDS or (word,) in terms}
    prefixes = [term[0] for term in terms if _is_prefix(corpora, term)]
    return Highlighter(words, prefixes, map("".join, unspaced) if terms else query.split())


def _is_prefix(corpora: Corpora, term: Term) -> bool:
    """Say whether to take the term for the start of a word: it is a single word that no text holds."""
    return len(term) == 1 and len(term[0]) >= _SHORTEST_PREFIX and not _count(corpora, phrase_of(term))


def _count(corpora: Corpora, phrase: str) -> int:
    return sum(corpora.query_each(lambda texts: texts.count(phrase)).values())
