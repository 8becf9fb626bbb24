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
Kind = Literal["store", "register"]


class Source(NamedTuple):
    """Where one substation keeps its texts."""

    substation: str
    root: Path
    full_text: Callable[[], AbstractContextManager[FullText | None]]


class Shelf(NamedTuple):
    substation: str
    kind: Kind


class Place(NamedTuple):
    shelf: Shelf
    id: str


Ranking = dict[Place, float]
"""Scores, the best first."""


class Outcome(Struct, frozen=True, omit_defaults=True):
    substation: str
    outcome: Literal["searched", "absent", "failed"]
    detail: str = ""
    remedy: str = ""


class Library:
    """A shelf that fails is noted and left out from then on, so that the others still answer."""

    def __init__(self) -> None:
        self.shelves: dict[Shelf, FullText] = {}
        self.outcomes: dict[Shelf, Outcome] = {}
        self.decisions: dict[Place, Decision] = {}

    def ask(self, question: Callable[[FullText], T]) -> dict[Shelf, T]:
        answers = {}
        for shelf, texts in list(self.shelves.items()):
            with self.noting_failure(shelf):
                answers[shelf] = question(texts)
        return answers

    def document(self, place: Place) -> Document | None:
        with self.noting_failure(place.shelf):
            if place.shelf in self.shelves:
                return self.shelves[place.shelf].document(place.id)
        return None

    def narrow(self, substations: Collection[str]) -> None:
        """Leaves out the other substations, if any are named."""
        for shelf in [shelf for shelf in self.outcomes if substations and shelf.substation not in substations]:
            self.shelves.pop(shelf, None)
            del self.outcomes[shelf]

    def outcomes_of(self, kind: Kind) -> list[Outcome]:
        return [outcome for shelf, outcome in self.outcomes.items() if shelf.kind == kind]

    @contextmanager
    def noting_failure(self, shelf: Shelf) -> Iterator[None]:
        try:
            yield
        except GridError as error:
            self.shelves.pop(shelf, None)
            self.outcomes[shelf] = Outcome(shelf.substation, "failed", error.problem, error.remedy)


@contextmanager
def opened(sources: Iterable[Source]) -> Iterator[Library]:
    library = Library()
    with ExitStack() as stack:

        def shelve(shelf: Shelf, texts: FullText | None) -> None:
            library.outcomes[shelf] = Outcome(shelf.substation, "searched" if texts else "absent")
            library.shelves |= {shelf: texts} if texts else {}

        for name, root, full_text in sources:
            with library.noting_failure(Shelf(name, "store")):
                shelve(Shelf(name, "store"), stack.enter_context(full_text()))
            shelf, register = Shelf(name, "register"), read_register(name, root)
            records = _by_id(name, register)
            library.decisions |= {Place(shelf, record_id): record for record_id, record in records.items()}
            shelve(
                shelf, stack.enter_context(in_memory(map(_document, records, records.values()))) if records else None
            )
            if register.unreadable:
                why = " ".join(f"{path} cannot be read: {reason}." for path, reason in register.unreadable.items())
                library.outcomes[shelf] = Outcome(name, "failed", why, "Make it a readable UTF-8 file.")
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
