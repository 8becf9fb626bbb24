"""Brings the embedding index up to date. Nothing else writes it."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from gridstation.beads.fulltext import Document
from gridstation.search import vectors
from gridstation.search.corpora import DocumentKey, Source, SourceResult, opened
from gridstation.search.embedders import Embedder
from gridstation.search.vectors import IndexDamaged, IndexEntry, VectorWriter

CHUNK_CHARACTERS = 1000
"""About the 256 tokens that small models are trained on."""
MOST_CHUNKS = 32
_TITLE_CHARACTERS = 200
_TEXTS_A_COMMIT = 32

ProgressCallback = Callable[[int, int], None]
"""Is told how many texts are embedded, and of how many."""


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
    """A rebuild keeps the old index until the first new vectors are there to replace it."""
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
    """The body in pieces that end between words, each under the title, by where they start."""
    title, body = document.title[:_TITLE_CHARACTERS], document.body
    room, start = CHUNK_CHARACTERS - len(title), 0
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
    held = {} if rebuild else index.keys()
    # The stores are closed before the slow part, for an open reader keeps a store's log from being emptied.
    with opened(sources) as library:
        current = library.ask(lambda texts: texts.keys())
        changed = [
            DocumentKey(corpus, one)
            for corpus, keys in current.items()
            for one, key in keys.items()
            if held.get(corpus, {}).get(one) != key
        ]
        pending = [(place, document) for place in changed if (document := library.document(place))]
    failed = {corpus: outcome for corpus, outcome in library.outcomes.items() if outcome.outcome == "failed"}
    # A store that did not answer is not an empty one, so its vectors stay.
    answered = {corpus: keys for corpus, keys in held.items() if corpus not in failed}
    gone = [
        DocumentKey(corpus, one)
        for corpus, keys in answered.items()
        for one in keys.keys() - current.get(corpus, {}).keys()
    ]
    index.remove(gone)
    if any(current.values()):
        embedder.prepare()
    elif rebuild:
        index.clear()
    for done in range(0, len(pending), _TEXTS_A_COMMIT):
        progress(done, len(pending))
        index.put(embedder, _embedded(embedder, pending[done : done + _TEXTS_A_COMMIT]), afresh=rebuild and not done)
    if pending:
        progress(len(pending), len(pending))
    identity, unchanged = index.identity(), sum(map(len, current.values())) - len(changed)
    dimension = identity.dimension if identity else None
    return IndexReport(
        embedder.provider, embedder.model, dimension, len(pending), unchanged, len(gone), list(failed.values())
    )


def _embedded(embedder: Embedder, batch: list[tuple[DocumentKey, Document]]) -> list[IndexEntry]:
    pieces = [chunks(document) for _, document in batch]
    # Shortest first, because a model pads the texts of one call to the longest among them.
    texts = sorted({text: None for its in pieces for text in its.values()}, key=len)
    vector_of = dict(zip(texts, embedder.embed(texts), strict=True))
    return [
        IndexEntry(place, document.key, {offset: vector_of[text] for offset, text in its.items()})
        for (place, document), its in zip(batch, pieces, strict=True)
    ]
