"""Brings the embedding index up to date. Nothing else writes it."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from gridstation.beads.fulltext import Document
from gridstation.search import vectors
from gridstation.search.corpora import DocumentKey, Source, SourceResult, open_corpora
from gridstation.search.embedders import Embedder
from gridstation.search.vectors import IndexDamaged, IndexEntry, VectorWriter

CHUNK_CHARACTERS = 1000
"""About the 256 tokens that small models are trained on."""
MOST_CHUNKS = 32
_TITLE_CHARACTERS = 200
_TEXTS_PER_COMMIT = 32

ProgressCallback = Callable[[int, int], None]
"""Takes the number of texts embedded so far, and the total."""


class IndexReport(Struct, frozen=True):
    provider: str
    model: str
    dimension: int | None
    embedded: int
    unchanged: int
    removed: int
    failed: list[SourceResult]


def update_index(
    sources: list[Source],
    path: Path,
    embedder: Embedder,
    *,
    rebuild: bool = False,
    progress: ProgressCallback | None = None,
) -> IndexReport:
    """Embed the new and changed texts, and drop those that are gone.

    A rebuild embeds every text, and keeps the old index until the first new vectors are there to replace it.
    """
    try:
        with vectors.writing(path) as index:
            return _update(sources, index, embedder, rebuild, progress or (lambda done, total: None))
    except IndexDamaged:
        if not rebuild:
            raise
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()
    return update_index(sources, path, embedder, progress=progress)


def chunks(document: Document) -> dict[int, str]:
    """Cut the body between words into pieces that each begin with the title, keyed by their offset in the body."""
    title = document.title[:_TITLE_CHARACTERS]
    body = document.body
    room = CHUNK_CHARACTERS - len(title)
    start = 0
    pieces: dict[int, str] = {}
    while (start < len(body) or not pieces) and len(pieces) < MOST_CHUNKS:
        end = start + room
        if end < len(body):
            breaks = (body.rfind(gap, start + room // 2, end) + 1 for gap in ("\n\n", "\n", ". ", " "))
            end = next(filter(None, breaks), end)
        pieces[start] = f"{title}\n{body[start:end].strip()}".strip() or document.id
        start = end
    return pieces


def _update(
    sources: list[Source], index: VectorWriter, embedder: Embedder, rebuild: bool, progress: ProgressCallback
) -> IndexReport:
    if not rebuild:
        index.check(embedder)
    indexed = {} if rebuild else index.content_keys()
    # The stores are closed before the slow part, for an open reader keeps a store's log from being emptied.
    with open_corpora(sources) as corpora:
        current = corpora.query_each(lambda texts: texts.keys())
        changed = [
            DocumentKey(corpus, document_id)
            for corpus, content_keys in current.items()
            for document_id, content_key in content_keys.items()
            if indexed.get(corpus, {}).get(document_id) != content_key
        ]
        pending = []
        for key in changed:
            if document := corpora.document(key):
                pending.append((key, document))
    failed = {corpus: outcome for corpus, outcome in corpora.outcomes.items() if outcome.outcome == "failed"}
    # A store that did not answer is not an empty one, so its vectors stay.
    gone = [
        DocumentKey(corpus, document_id)
        for corpus, content_keys in indexed.items()
        if corpus not in failed
        for document_id in content_keys.keys() - current.get(corpus, {}).keys()
    ]
    index.remove(gone)
    if any(current.values()):
        embedder.prepare()
    elif rebuild:
        index.clear()
    for done in range(0, len(pending), _TEXTS_PER_COMMIT):
        progress(done, len(pending))
        entries = _embed(embedder, pending[done : done + _TEXTS_PER_COMMIT])
        index.put(embedder, entries, afresh=rebuild and done == 0)
    if pending:
        progress(len(pending), len(pending))
    identity = index.identity()
    dimension = identity.dimension if identity else None
    unchanged = sum(map(len, current.values())) - len(changed)
    return IndexReport(
        embedder.provider, embedder.model, dimension, len(pending), unchanged, len(gone), list(failed.values())
    )


def _embed(embedder: Embedder, batch: list[tuple[DocumentKey, Document]]) -> list[IndexEntry]:
    chunked = [chunks(document) for _, document in batch]
    # Shortest first, because a model pads the texts of one call to the longest among them.
    texts = sorted(dict.fromkeys(text for pieces in chunked for text in pieces.values()), key=len)
    vector_of = dict(zip(texts, embedder.embed(texts), strict=True))
    return [
        IndexEntry(key, document.key, {offset: vector_of[text] for offset, text in pieces.items()})
        for (key, document), pieces in zip(batch, chunked, strict=True)
    ]
