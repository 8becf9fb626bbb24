"""Every store and decision register on the roster, open for reading. This is all that search is handed."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import split_front_matter
from gridstation.beads.fulltext import Document, FullText, in_memory
from gridstation.search.decisions import Decision, Register, read_register

T = TypeVar("T")
CorpusKind = Literal["store", "register"]


class Source(NamedTuple):
    """Where one substation keeps its texts."""

    substation: str
    root: Path
    full_text: Callable[[], AbstractContextManager[FullText | None]]


class Corpus(NamedTuple):
    substation: str
    kind: CorpusKind


class DocumentKey(NamedTuple):
    corpus: Corpus
    id: str


Ranking = dict[DocumentKey, float]
"""Scores, the best first."""


class SourceResult(Struct, frozen=True, omit_defaults=True):
    substation: str
    outcome: Literal["searched", "absent", "failed"]
    detail: str = ""
    remedy: str = ""


class Corpora:
    """A shelf that fails is noted and left out from then on, so that the others still answer."""

    def __init__(self) -> None:
        self.open_corpora: dict[Corpus, FullText] = {}
        self.outcomes: dict[Corpus, SourceResult] = {}
        self.decisions: dict[DocumentKey, Decision] = {}

    def ask(self, question: Callable[[FullText], T]) -> dict[Corpus, T]:
        answers = {}
        for corpus, texts in list(self.open_corpora.items()):
            with self.noting_failure(corpus):
                answers[corpus] = question(texts)
        return answers

    def document(self, place: DocumentKey) -> Document | None:
        with self.noting_failure(place.corpus):
            if place.corpus in self.open_corpora:
                return self.open_corpora[place.corpus].document(place.id)
        return None

    def narrow(self, substations: Collection[str]) -> None:
        """Leaves out the other substations, if any are named."""
        for corpus in [corpus for corpus in self.outcomes if substations and corpus.substation not in substations]:
            self.open_corpora.pop(corpus, None)
            del self.outcomes[corpus]

    def outcomes_of(self, kind: CorpusKind) -> list[SourceResult]:
        return [outcome for corpus, outcome in self.outcomes.items() if corpus.kind == kind]

    @contextmanager
    def noting_failure(self, corpus: Corpus) -> Iterator[None]:
        try:
            yield
        except GridError as error:
            self.open_corpora.pop(corpus, None)
            self.outcomes[corpus] = SourceResult(corpus.substation, "failed", error.problem, error.remedy)


@contextmanager
def opened(sources: Iterable[Source]) -> Iterator[Corpora]:
    library = Corpora()
    with ExitStack() as stack:

        def add(corpus: Corpus, texts: FullText | None) -> None:
            library.outcomes[corpus] = SourceResult(corpus.substation, "searched" if texts else "absent")
            library.open_corpora |= {corpus: texts} if texts else {}

        for name, root, full_text in sources:
            with library.noting_failure(Corpus(name, "store")):
                add(Corpus(name, "store"), stack.enter_context(full_text()))
            corpus, register = Corpus(name, "register"), read_register(name, root)
            records = _by_id(name, register)
            library.decisions |= {DocumentKey(corpus, record_id): record for record_id, record in records.items()}
            add(corpus, stack.enter_context(in_memory(map(_document, records, records.values()))) if records else None)
            if register.unreadable:
                why = " ".join(f"{path} cannot be read: {reason}." for path, reason in register.unreadable.items())
                library.outcomes[corpus] = SourceResult(name, "failed", why, "Make it a readable UTF-8 file.")
        yield library


def _by_id(substation: str, register: Register) -> dict[str, Decision]:
    """A record whose slug is already taken goes by its path."""
    records: dict[str, Decision] = {}
    for record in register.decisions:
        records[f"{substation}#{record.path}" if record.id in records else record.id] = record
    return records


def _document(record_id: str, record: Decision) -> Document:
    """Its front matter and heading are kept out of its text, or they would open every snippet."""
    matter, body = split_front_matter(record.text)
    heading, _, rest = body.strip().partition("\n")
    text = rest if heading.strip("# \t") == record.title else body
    fields = {"title": record.title, "text": text, "front_matter": matter, "slug": record.slug}
    return Document(record_id, record.status, "decision", fields, record.path)
