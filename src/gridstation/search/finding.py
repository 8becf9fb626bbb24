"""Answers a search by combining the rankings by id, by words and by meaning. It can only read."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Literal

from msgspec import Struct

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import listed, one_line
from gridstation.beads.fulltext import Document, Filter, FullText
from gridstation.beads.model import BUILT_IN_STATUSES, BUILT_IN_TYPES
from gridstation.search import lexical, semantic
from gridstation.search.corpora import Corpora, DocumentKey, Ranking, Source, SourceResult, open_corpora
from gridstation.search.decisions import STATUSES
from gridstation.search.semantic import IndexState, Nearest, SemanticIndex
from gridstation.search.terms import Term, stems, terms_of

EVERYTHING = Filter()
_FUSION_DEPTH = 100
_WITHOUT_MEANING = Nearest()
_DUPLICATE_OVERLAP = 0.6
_MOST_DUPLICATES = 3
_USUAL_VALUES = {"status": (*BUILT_IN_STATUSES, *STATUSES), "type": BUILT_IN_TYPES}

Via = Literal["id", "words", "meaning"]


class Hit(Struct, frozen=True, omit_defaults=True):
    id: str
    store: str
    """The substation's name."""
    title: str
    status: str
    type: str
    field: str
    snippet: str
    highlights: list[tuple[int, int]]
    via: list[Via]
    path: str = ""
    """A decision record's file, relative to its substation's root."""


class SearchResult(Struct, frozen=True, omit_defaults=True):
    query: str
    hits: list[Hit]
    more: bool
    """Whether the limit left any hits out."""
    stores: list[SourceResult]
    registers: list[SourceResult]
    index: IndexState | None = None

    @property
    def failures(self) -> list[SourceResult]:
        return [source for source in (*self.stores, *self.registers) if source.outcome == "failed"]


def search(
    sources: Sequence[Source],
    query: str,
    only: Filter = EVERYTHING,
    limit: int = 10,
    meaning: SemanticIndex | None = None,
) -> SearchResult:
    """Search every source. An exact id comes first, then the ranking by words, fused with any by `meaning`."""
    query = _storable(query)
    with open_corpora(sources) as corpora:
        terms = terms_of(query)
        depth = max(limit + 1, _FUSION_DEPTH if meaning else 0)
        exact = lexical.named(corpora, query, only)
        if terms:
            by_words = lexical.ranked(corpora, terms, only, depth)
        else:
            by_words = lexical.containing(corpora, query, only, depth)
        near = semantic.ranked(corpora, meaning, query, only, depth) if meaning else _WITHOUT_MEANING
        order = list(dict.fromkeys([*exact, *fused(by_words, near.ranking, depth)]))
        return _result(corpora, query, terms, order, limit, {"id": exact, "words": by_words}, near)


def prior_art(
    sources: Sequence[Source], title: str, text: str, *, leave_out: str = "", limit: int = 10
) -> SearchResult:
    """Find the texts that share the rarest words of a bead's title and text. `leave_out` is that bead's id."""
    with open_corpora(sources) as corpora:
        terms = terms_of(title, text)
        order = [key for key in lexical.ranked(corpora, terms, EVERYTHING, limit + 2) if key.id != leave_out]
        return _result(corpora, title, terms, order, limit, {"words": order})


def similar_to(
    sources: Sequence[Source],
    name: str,
    meaning: SemanticIndex,
    only: Filter = EVERYTHING,
    limit: int = 10,
    within: Sequence[str] = (),
) -> SearchResult:
    """Find the texts most like the one called `name`: by its stored vectors, or by its words if it has none.

    `within` limits the hits to those substations.
    """
    with open_corpora(sources) as corpora:
        subject, document = _find_document(corpora, _storable(name))
        corpora.narrow(within)
        near = semantic.ranked(corpora, meaning, (subject, document), only, limit + 2)
        terms = {} if near.ranking else terms_of(document.title, document.body)
        by_words = lexical.ranked(corpora, terms, only, limit + 2)
        order = [key for key in near.ranking or by_words if key != subject]
        return _result(corpora, document.id, terms, order, limit, {"words": by_words}, near)


def likely_duplicates(sources: Sequence[Source], new: Document) -> list[Document]:
    """Return the beads whose title, or whose whole text, has most of its words in common with that of `new`."""
    with open_corpora(sources) as corpora:
        keys = lexical.ranked(corpora, terms_of(new.title, new.body), EVERYTHING, 20)
        others = [corpora.document(key) for key in keys if key.corpus.kind == "store" and key.id != new.id]
    title = _stems_in(new.title)
    whole = _stems_in(f"{new.title} {new.body}")
    return [
        other
        for other in filter(None, others)
        if _are_alike(title, _stems_in(other.title)) or _are_alike(whole, _stems_in(f"{other.title} {other.body}"))
    ][:_MOST_DUPLICATES]


def filter_warnings(sources: Sequence[Source], only: Filter) -> list[str]:
    """Return a warning for each status or type that looks like a typo. Stores allow any, so none can be refused."""
    sentences = []
    with open_corpora(sources) as corpora:
        for column, wanted in only.columns.items():
            known = set().union(*corpora.query_each(partial(FullText.values, column=column)).values()) - {""}
            known.update(_USUAL_VALUES[column])
            absent = [value for value in wanted if value.lower() not in known]
            sentences += [f'Nothing has the {column} "{value}". {nearest(value, known)}' for value in absent]
    return sentences


def fused(by_words: Ranking, by_meaning: Ranking, depth: int) -> list[DocumentKey]:
    """Merge the two rankings into one order, the best first.

    Each ranking divides one vote among its texts by score, so the more decisive one has more say at the top. A score
    counts only for its lead over the texts that the ranking left out. By words those score zero, unless `depth` cut the
    ranking short.
    """
    words_floor = min(by_words.values()) if len(by_words) >= depth else 0
    meaning_floor = min(by_meaning.values(), default=0)
    votes: dict[DocumentKey, float] = defaultdict(float)
    for ranking, floor in ((by_words, words_floor), (by_meaning, meaning_floor)):
        total = sum(score - floor for score in ranking.values()) or 1
        for key, score in ranking.items():
            votes[key] += (score - floor) / total
    return sorted(votes, key=lambda key: -votes[key])


def _result(
    corpora: Corpora,
    query: str,
    terms: Mapping[Term, float],
    order: Sequence[DocumentKey],
    limit: int,
    found_by: Mapping[Via, Container[DocumentKey]],
    near: Nearest = _WITHOUT_MEANING,
) -> SearchResult:
    """Build the result from the first `limit` keys in `order`. `found_by` holds the keys that each method found."""
    highlighter = lexical.highlighter(corpora, query, terms)
    found_by = {**found_by, "meaning": near.ranking}
    hits = []
    for key in order[:limit]:
        if document := corpora.document(key):
            snippet = highlighter.snippet(document, near.offsets.get(key, 0))
            summary = (key.id, key.corpus.substation, document.title, document.status, document.type)
            via = [name for name, keys in found_by.items() if key in keys]
            hits.append(Hit(*summary, snippet.field, snippet.text, snippet.highlights, via, document.path))
    stores = corpora.outcomes_of("store")
    registers = corpora.outcomes_of("register")
    return SearchResult(query, hits, len(order) > limit, stores, registers, near.state)


def _find_document(corpora: Corpora, name: str) -> tuple[DocumentKey, Document]:
    """Return the one document that `name` means, and refuse if there are none or several."""
    keys = lexical.named(corpora, name, EVERYTHING)
    keys = [key for key in keys if key.id == name] or keys
    if len(keys) > 1:
        names = listed([f"{key.id} in {key.corpus.substation}" for key in keys])
        raise GridError(f"{one_line(name)} names more than one text: {names}.", "Give one that is unique.")
    document = corpora.document(keys[0]) if keys else None
    if document:
        return keys[0], document
    for store in corpora.outcomes_of("store"):
        if store.outcome == "failed":
            problem = f"{one_line(name)} may be in {store.substation}, which failed: {store.detail}"
            raise GridError(problem, store.remedy)
    raise GridError(f"No bead or decision has the id {one_line(name)}.", "See the ids with: grid bead list --all")


def _storable(text: str) -> str:
    """Replace NULs and lone surrogates, which SQLite cannot take, and strip the ends."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text).strip()


def _stems_in(text: str) -> set[str]:
    # One pseudo-word for each term, so that a pair of Chinese letters counts once.
    terms = [" ".join(term) for term in terms_of("", text)]
    return {" ".join(sorted(term_stems)) for term_stems in stems(terms).values()}


def _are_alike(first: set[str], second: set[str]) -> bool:
    union = first | second
    return bool(union) and len(first & second) >= _DUPLICATE_OVERLAP * len(union)
