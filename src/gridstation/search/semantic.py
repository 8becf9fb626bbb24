"""Ranks texts by meaning. A vector is used only if its text has not changed since it was embedded."""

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


class Nearest(Struct, frozen=True):
    """A ranking by meaning, with the state of the index that it came from."""

    state: IndexState | None = None
    ranking: Ranking = {}
    offsets: dict[DocumentKey, int] = {}
    """Where each text's nearest chunk starts."""


def ranked(
    corpora: Corpora, meaning: SemanticIndex, subject: str | tuple[DocumentKey, Document], only: Filter, limit: int
) -> Nearest:
    """Rank the texts by nearness to a query, or to a text that is in the index.

    A failure is returned as the `state`, not raised, so that the search by words can go on.
    """
    try:
        with vectors.reading(meaning.index_file) as index:
            if not index.identity():
                return Nearest(IndexState("missing", "There is no search index yet.", "Make it with: grid index"))
            index.check(meaning.embedder)
            indexed = index.content_keys()
            current = corpora.query_each(lambda texts: texts.keys(only))
            state = _state(indexed, current)
            if isinstance(subject, str):
                [vector] = meaning.embedder.embed([subject[:_LONGEST_QUERY]])
                index.check(meaning.embedder, [vector])
            else:
                key, document = subject
                if indexed.get(key.corpus, {}).get(key.id) != document.key:
                    detail = f"{key.id} is new or changed since the search index was made."
                    return Nearest(IndexState("stale", detail, _UPDATE, state.stale, state.unindexed))
                vector = index.centre(key)
            fresh = (
                (key, offset, cosine)
                for key, offset, cosine in index.nearest(vector)
                if current.get(key.corpus, {}).get(key.id) == indexed[key.corpus][key.id]
            )
            best = list(islice(fresh, limit))
            ranking = {key: cosine for key, _, cosine in best}
            return Nearest(state, ranking, {key: offset for key, offset, _ in best})
    except vectors.IndexMismatch as error:
        return Nearest(IndexState("mismatched", error.problem, error.remedy))
    except GridError as error:
        return Nearest(IndexState("failed", error.problem, error.remedy))


def _state(indexed: vectors.ContentKeys, current: vectors.ContentKeys) -> IndexState:
    """Count the current texts that have changed since they were embedded, and those that never were."""
    stale = unindexed = 0
    for corpus, content_keys in current.items():
        for document_id, content_key in content_keys.items():
            embedded_key = indexed.get(corpus, {}).get(document_id)
            if embedded_key is None:
                unindexed += 1
            elif embedded_key != content_key:
                stale += 1
    if not stale and not unindexed:
        return IndexState("current")
    detail = f"The search index is behind: {stale:,} changed and {unindexed:,} new, which only their words can find."
    return IndexState("stale", detail, _UPDATE, stale, unindexed)
