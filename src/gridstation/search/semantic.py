"""Ranking by meaning, from the vectors that are still true to their texts."""

from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.beads.fulltext import Document, Filter
from gridstation.search import vectors
from gridstation.search.corpora import Corpora, DocumentKey, Ranking
from gridstation.search.embedders import Embedder

_LONGEST_QUERY = 4000
_UPDATE = "Bring it up to date with: grid index"


class SemanticIndex(NamedTuple):
    index_file: Path
    embedder: Embedder


class IndexState(Struct, frozen=True):
    outcome: Literal["current", "stale", "missing", "mismatched", "failed"]
    detail: str = ""
    remedy: str = ""
    stale: int = 0
    """Texts that changed after they were embedded. Their vectors are not used."""
    unindexed: int = 0


class Nearest(NamedTuple):
    ranking: Ranking
    offsets: dict[DocumentKey, int]
    """Where each text's nearest chunk starts."""
    state: IndexState | None


def ranked(
    library: Corpora, meaning: SemanticIndex, subject: str | tuple[DocumentKey, Document], only: Filter, limit: int
) -> Nearest:
    """The texts nearest to a query, or to a text that is in the index.

    What stops it is answered, not raised, because the search by words goes on.
    """
    try:
        with vectors.reading(meaning.index_file) as index:
            if not index.identity():
                return Nearest(
                    {}, {}, IndexState("missing", "There is no search index yet.", "Make it with: grid index")
                )
            index.check(meaning.embedder)
            held, current = index.keys(), library.ask(lambda texts: texts.keys(only))
            pairs = [
                (key, held.get(corpus, {}).get(one)) for corpus, keys in current.items() for one, key in keys.items()
            ]
            state = _state(sum(then not in (now, None) for now, then in pairs), sum(not then for _, then in pairs))
            if isinstance(subject, str):
                [vector] = meaning.embedder.embed([subject[:_LONGEST_QUERY]])
                index.check(meaning.embedder, [vector])
            else:
                place, document = subject
                if held.get(place.corpus, {}).get(place.id) != document.key:
                    detail = f"{place.id} is new or changed since the search index was made."
                    return Nearest({}, {}, IndexState("stale", detail, _UPDATE, state.stale, state.unindexed))
                vector = index.centre(place)
            fresh = (
                (place, offset, cosine)
                for place, offset, cosine in index.nearest(vector)
                if current.get(place.corpus, {}).get(place.id) == held[place.corpus][place.id]
            )
            best = list(islice(fresh, limit))
            ranking = {place: cosine for place, _, cosine in best}
            return Nearest(ranking, {place: offset for place, offset, _ in best}, state)
    except GridError as error:
        outcome: Literal["mismatched", "failed"] = (
            "mismatched" if isinstance(error, vectors.IndexMismatch) else "failed"
        )
        return Nearest({}, {}, IndexState(outcome, error.problem, error.remedy))


def _state(stale: int, unindexed: int) -> IndexState:
    if not stale and not unindexed:
        return IndexState("current")
    detail = f"The search index is behind: {stale:,} changed and {unindexed:,} new, which only their words can find."
    return IndexState("stale", detail, _UPDATE, stale, unindexed)
