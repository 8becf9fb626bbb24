"""Search: the rankings, put together into one answer. It is handed nothing that can write."""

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
from gridstation.search.corpora import Corpora, DocumentKey, Ranking, Source, SourceResult, opened
from gridstation.search.decisions import STATUSES
from gridstation.search.semantic import IndexState, Nearest, SemanticIndex
from gridstation.search.terms import Term, stems, terms_of

EVERYTHING = Filter()
_FUSION_DEPTH = 100
_NOT_ASKED = Nearest({}, {}, None)
_DUPLICATE_OVERLAP = 0.6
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
    """A decision record's file, from its substation's root."""


class SearchResult(Struct, frozen=True, omit_defaults=True):
    query: str
    hits: list[Hit]
    more: bool
    """Whether the limit left any out."""
    stores: list[SourceResult]
    registers: list[SourceResult]
    index: IndexState | None = None

    @property
    def failures(self) -> list[SourceResult]:
        return [one for one in (*self.stores, *self.registers) if one.outcome == "failed"]


def search(
    sources: Sequence[Source],
    query: str,
    only: Filter = EVERYTHING,
    limit: int = 10,
    meaning: SemanticIndex | None = None,
) -> SearchResult:
    """An exact id first, then by words, fused with the ranking by `meaning` if that is given."""
    query = _storable(query)
    with opened(sources) as library:
        terms, depth = terms_of(query), max(limit + 1, _FUSION_DEPTH if meaning else 0)
        exact = lexical.named(library, query, only)
        by_words = (
            lexical.ranked(library, terms, only, depth) if terms else lexical.containing(library, query, only, depth)
        )
        near = semantic.ranked(library, meaning, query, only, depth) if meaning else _NOT_ASKED
        order = list(dict.fromkeys([*exact, *fused(by_words, near.ranking, depth)]))
        return _found(library, query, terms, order, limit, {"id": exact, "words": by_words}, near)


def prior_art(
    sources: Sequence[Source], title: str, text: str, *, leave_out: str = "", only: Filter = EVERYTHING, limit: int = 10
) -> SearchResult:
    """What shares the rarest words of a bead's title and text. `leave_out` is that bead's id."""
    with opened(sources) as library:
        terms = terms_of(title, text)
        order = [place for place in lexical.ranked(library, terms, only, limit + 2) if place.id != leave_out]
        return _found(library, title, terms, order, limit, {"words": order})


def like(
    sources: Sequence[Source],
    name: str,
    meaning: SemanticIndex,
    only: Filter = EVERYTHING,
    limit: int = 10,
    within: Sequence[str] = (),
) -> SearchResult:
    """A text's neighbours by its stored vectors, or by its words where it has none. `within` names substations."""
    with opened(sources) as library:
        subject, document = _subject(library, _storable(name))
        library.narrow(within)
        near = semantic.ranked(library, meaning, (subject, document), only, limit + 2)
        terms = {} if near.ranking else terms_of(document.title, document.body)
        by_words = lexical.ranked(library, terms, only, limit + 2)
        order = [place for place in near.ranking or by_words if place != subject]
        return _found(library, document.id, terms, order, limit, {"words": by_words}, near)


def likely_duplicates(sources: Sequence[Source], new: Document, limit: int = 3) -> list[Document]:
    """The beads whose title, or whose whole text, has most of its words in common with that of `new`."""
    with opened(sources) as library:
        places = lexical.ranked(library, terms_of(new.title, new.body), EVERYTHING, 20)
        others = [library.document(place) for place in places if place.corpus.kind == "store" and place.id != new.id]
    title, whole = _stems_in(new.title), _stems_in(f"{new.title} {new.body}")
    return [
        other
        for other in filter(None, others)
        if _are_alike(title, _stems_in(other.title)) or _are_alike(whole, _stems_in(f"{other.title} {other.body}"))
    ][:limit]


def unmet_filters(sources: Sequence[Source], only: Filter) -> list[str]:
    """A sentence for each status or type that looks like a slip. Stores allow any, so it cannot be refused."""
    sentences = []
    with opened(sources) as library:
        for column, wanted in only.columns.items():
            known = set().union(*library.ask(partial(FullText.values, column=column)).values()) - {""}
            known.update(_USUAL_VALUES[column])
            absent = [value for value in wanted if value.lower() not in known]
            sentences += [f'Nothing has the {column} "{value}". {nearest(value, known)}' for value in absent]
    return sentences


def fused(by_words: Ranking, by_meaning: Ranking, depth: int) -> list[DocumentKey]:
    """Each ranking shares out one vote by score, so the surer of the two has more say at the top.

    A score counts for what it has over the texts left out: nothing, for the words, unless `depth` cut them short.
    """
    floors = min(by_words.values()) if len(by_words) >= depth else 0, min(by_meaning.values(), default=0)
    votes: dict[DocumentKey, float] = defaultdict(float)
    for ranking, floor in zip((by_words, by_meaning), floors, strict=True):
        total = sum(score - floor for score in ranking.values()) or 1
        for place, score in ranking.items():
            votes[place] += (score - floor) / total
    return sorted(votes, key=lambda place: -votes[place])


def _found(
    library: Corpora,
    query: str,
    terms: Mapping[Term, float],
    order: Sequence[DocumentKey],
    limit: int,
    found_by: Mapping[Via, Container[DocumentKey]],
    near: Nearest = _NOT_ASKED,
) -> SearchResult:
    highlighter = lexical.highlighter(library, query, terms)
    found_by = {**found_by, "meaning": near.ranking}
    hits = []
    for place in order[:limit]:
        if document := library.document(place):
            shown = highlighter.snippet(document, near.offsets.get(place, 0))
            about = (place.id, place.corpus.substation, document.title, document.status, document.type)
            via = [name for name, places in found_by.items() if place in places]
            hits.append(Hit(*about, shown.field, shown.text, shown.highlights, via, document.path))
    stores, registers = library.outcomes_of("store"), library.outcomes_of("register")
    return SearchResult(query, hits, len(order) > limit, stores, registers, near.state)


def _subject(library: Corpora, name: str) -> tuple[DocumentKey, Document]:
    places = lexical.named(library, name, EVERYTHING)
    places = [place for place in places if place.id == name] or places
    if len(places) > 1:
        names = listed([f"{place.id} in {place.corpus.substation}" for place in places])
        raise GridError(f"{one_line(name)} names more than one text: {names}.", "Give one that is unique.")
    if places and (document := library.document(places[0])):
        return places[0], document
    for one in library.outcomes_of("store"):
        if one.outcome == "failed":
            raise GridError(f"{one_line(name)} may be in {one.substation}, which failed: {one.detail}", one.remedy)
    raise GridError(f"No bead or decision has the id {one_line(name)}.", "See the ids with: grid bead list --all")


def _storable(text: str) -> str:
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text).strip()


def _stems_in(text: str) -> set[str]:
    # One pseudo-word for each term, so that a pair of Chinese letters counts once.
    terms = [" ".join(term) for term in terms_of("", text)]
    return {" ".join(sorted(its)) for its in stems(terms).values()}


def _are_alike(one: set[str], other: set[str]) -> bool:
    return len(one & other) >= _DUPLICATE_OVERLAP * len(one | other) > 0
