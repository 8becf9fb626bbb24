"""Opens every work store and decision register on the roster for reading. Search has no other access to them."""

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
    """The way to one substation's texts: its repository, and a function that opens its store's index."""

    substation: str
    root: Path
    full_text: Callable[[], AbstractContextManager[FullText | None]]


class Corpus(NamedTuple):
    """One set of searchable texts: a substation's work store or its decision register."""

    substation: str
    kind: CorpusKind


class DocumentKey(NamedTuple):
    """The address of one bead or decision record among all the corpora."""

    corpus: Corpus
    id: str


Ranking = dict[DocumentKey, float]
"""Scores, the best first."""


class SourceResult(Struct, frozen=True, omit_defaults=True):
    """Whether one corpus could be searched, and if not, why."""

    substation: str
    outcome: Literal["searched", "absent", "failed"]
    detail: str = ""
    remedy: str = ""


class Corpora:
    """The corpora of one search. One that fails is recorded and left out, so that the others still answer."""

    def __init__(self) -> None:
        self.readable: dict[Corpus, FullText] = {}
        self.outcomes: dict[Corpus, SourceResult] = {}
        self.decisions: dict[DocumentKey, Decision] = {}

    def query_each(self, question: Callable[[FullText], T]) -> dict[Corpus, T]:
        """Call `question` on each open corpus, and return the answers of those that did not fail."""
        answers = {}
        for corpus, texts in list(self.readable.items()):
            with self.noting_failure(corpus):
                answers[corpus] = question(texts)
        return answers

    def document(self, key: DocumentKey) -> Document | None:
        with self.noting_failure(key.corpus):
            if key.corpus in self.readable:
                return self.readable[key.corpus].document(key.id)
        return None

    def narrow(self, substations: Collection[str]) -> None:
        """Keep only the corpora of these substations, or all of them if none is named."""
        if not substations:
            return
        for corpus in list(self.outcomes):
            if corpus.substation not in substations:
                self.readable.pop(corpus, None)
                del self.outcomes[corpus]

    def outcomes_of(self, kind: CorpusKind) -> list[SourceResult]:
        return [outcome for corpus, outcome in self.outcomes.items() if corpus.kind == kind]

    @contextmanager
    def noting_failure(self, corpus: Corpus) -> Iterator[None]:
        """Catch a GridError, record it as the corpus's outcome, and stop using that corpus."""
        try:
            yield
        except GridError as error:
            self.readable.pop(corpus, None)
            self.outcomes[corpus] = SourceResult(corpus.substation, "failed", error.problem, error.remedy)


@contextmanager
def open_corpora(sources: Iterable[Source]) -> Iterator[Corpora]:
    """Open each source's store and register until the block ends."""
    corpora = Corpora()
    with ExitStack() as stack:

        def add(corpus: Corpus, texts: FullText | None) -> None:
            corpora.outcomes[corpus] = SourceResult(corpus.substation, "searched" if texts else "absent")
            if texts:
                corpora.readable[corpus] = texts

        for name, root, full_text in sources:
            with corpora.noting_failure(Corpus(name, "store")):
                add(Corpus(name, "store"), stack.enter_context(full_text()))
            corpus = Corpus(name, "register")
            register = read_register(name, root)
            records = _by_id(name, register)
            corpora.decisions |= {DocumentKey(corpus, record_id): record for record_id, record in records.items()}
            documents = (_document(record_id, record) for record_id, record in records.items())
            add(corpus, stack.enter_context(in_memory(documents)) if records else None)
            if register.unreadable:
                why = " ".join(f"{path} cannot be read: {reason}." for path, reason in register.unreadable.items())
                corpora.outcomes[corpus] = SourceResult(name, "failed", why, "Make it a readable UTF-8 file.")
        yield corpora


def _by_id(substation: str, register: Register) -> dict[str, Decision]:
    """Map each record's id to the record. One whose slug is already taken is keyed by its path."""
    records: dict[str, Decision] = {}
    for record in register.decisions:
        records[f"{substation}#{record.path}" if record.id in records else record.id] = record
    return records


def _document(record_id: str, record: Decision) -> Document:
    """Make a record searchable. Its text omits the front matter and heading, which would open every snippet."""
    matter, body = split_front_matter(record.text)
    heading, _, rest = body.strip().partition("\n")
    text = rest if heading.strip("# \t") == record.title else body
    fields = {"title": record.title, "text": text, "front_matter": matter, "slug": record.slug}
    return Document(record_id, record.status, "decision", fields, record.path)
