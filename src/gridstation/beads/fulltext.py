"""The words of a store's beads in FTS5 tables: how they are kept, and how they are asked.

The embedded store writes the tables in its own transactions. Any other texts get them in memory.
"""

import hashlib
import math
import re
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Literal

import msgspec
from msgspec import Struct

from gridstation.base.database import Query
from gridstation.beads.model import Record

TITLE_WEIGHT = 5.0
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
SCHEMA = f"""
    CREATE TABLE documents (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, status TEXT, type TEXT, key TEXT);
    CREATE INDEX documents_by_id ON documents (id COLLATE NOCASE);
    CREATE VIRTUAL TABLE words USING fts5 (title, body, tokenize = "{TOKENIZER}")
    """
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, with no space between words, and Korean, which joins endings."""

_FIELDS = ("title", "description", "design", "acceptance_criteria", "notes", "close_reason")
# A capital that starts a part of a name: after a small letter or digit, or at the end of an acronym.
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)[a-z]{2})")

Column = Literal["status", "type"]


class Document(Struct, frozen=True):
    """The searchable texts of one bead or file."""

    id: str
    status: str
    type: str
    fields: dict[str, str]
    """The texts by name, the title first."""
    path: str = ""

    @property
    def title(self) -> str:
        return self.fields["title"]

    @property
    def body(self) -> str:
        return "\n\n".join(text for name, text in self.fields.items() if name != "title")

    @property
    def key(self) -> str:
        """A hash that changes when the text does, and only then."""
        return hashlib.blake2b(msgspec.json.encode(self.fields), digest_size=12).hexdigest()


class Filter(Struct, frozen=True):
    """The statuses and types to search among. An empty tuple lets every value through."""

    statuses: tuple[str, ...] = ()
    types: tuple[str, ...] = ()

    @property
    def columns(self) -> dict[Column, tuple[str, ...]]:
        both: dict[Column, tuple[str, ...]] = {"status": self.statuses, "type": self.types}
        return {name: values for name, values in both.items() if values}

    def sql(self) -> tuple[str, list[str]]:
        """Return the filter as a condition for a WHERE clause, with its parameters."""
        tests = [f"{name} COLLATE NOCASE IN ({', '.join('?' * len(values))})" for name, values in self.columns.items()]
        return " AND ".join(tests) or "1", [*self.statuses, *self.types]


def document_of(record: Record) -> Document:
    comments = record.get("comments")
    if not isinstance(comments, list):
        comments = []
    comment_texts = [comment.get("text") for comment in comments if isinstance(comment, dict)]
    fields = {name: record.get(name) or "" for name in _FIELDS}
    fields["labels"] = " ".join(record.get("labels") or ())
    fields["comments"] = "\n\n".join(text for text in comment_texts if isinstance(text, str))
    texts = {name: text for name, text in fields.items() if text or name == "title"}
    return Document(record["id"], record.get("status", "open"), record.get("issue_type", "task"), texts)


def normalised(text: str) -> str:
    """Return `text` without the invisible marks that split or cling to a word, and with one spelling of each letter."""
    if text.isascii():
        return text
    return re.sub("[\xad\u200c\u200d\ufe00-\ufe0f]", "", unicodedata.normalize("NFKC", text))


def camel_case_parts(word: str) -> list[str]:
    """Split a name in camel case into its parts."""
    return _HUMP.sub(r" \g<0>", word).split()


def for_tokenizer(text: str) -> str:
    """Return `text` for the tokenizer: `loadBasket` in parts and whole, and unspaced scripts letter by letter."""
    text, count = _HUMP.subn(lambda hump: f"\0{hump[0]}", normalised(text).replace("\0", " "))
    if count:
        words = re.findall(r"(?:[^\W_]|\0)+", " ".join([piece for piece in text.split() if "\0" in piece]))
        text = " ".join([text.replace("\0", " "), *(word.replace("\0", "") for word in words if "\0" in word)])
    return text if text.isascii() else re.sub(f"[{UNSPACED}]", r" \g<0> ", text)


def put(connection: sqlite3.Connection, documents: Iterable[Document]) -> None:
    """Add or replace documents. Their words are indexed again only if their text has changed."""
    changed: dict[int, Document] = {}
    for document in documents:
        key = document.key
        before = connection.execute("SELECT number, key FROM documents WHERE id = ?", (document.id,)).fetchone()
        row = (before[0] if before else None, document.id, document.status, document.type, key)
        number = connection.execute("REPLACE INTO documents VALUES (?, ?, ?, ?, ?)", row).lastrowid or 0
        if not before or before[1] != key:
            changed[number] = document
    # Last, and in order: FTS5 writes out what it has gathered at any other write, or at a lower rowid.
    rows = (
        (number, for_tokenizer(document.title), for_tokenizer(document.body))
        for number, document in sorted(changed.items())
    )
    connection.executemany("REPLACE INTO words (rowid, title, body) VALUES (?, ?, ?)", rows)


class FullText:
    """One unchanging view of those tables. It cannot write. A phrase is given in FTS5's syntax."""

    def __init__(self, query: Query, load: Callable[[str], Document]) -> None:
        self._query = query
        self.document = load
        self.size: int = query("SELECT count(*) FROM documents")[0][0]
        self._counts: dict[str, int] = {}

    def keys(self, only: Filter | None = None) -> dict[str, str]:
        """Return each document's content key, by id."""
        test, values = (only or Filter()).sql()
        return dict(self._query(f"SELECT id, key FROM documents WHERE {test} ORDER BY number", *values))

    def named(self, name: str, only: Filter | None = None) -> list[str]:
        """Return the ids that equal `name` without regard to case, an exact match first."""
        test, values = (only or Filter()).sql()
        sql = f"SELECT id FROM documents WHERE id = ? COLLATE NOCASE AND {test} ORDER BY id != ?, id"
        return [found for (found,) in self._query(sql, name, *values, name)]

    def with_short_id(self, short: str, only: Filter) -> list[str]:
        """Return the ids that are some prefix, a hyphen and `short`."""
        test, values = only.sql()
        sql = f"SELECT id FROM documents WHERE substr(id, ?) = ? COLLATE NOCASE AND {test} ORDER BY id"
        return [found for (found,) in self._query(sql, -len(short) - 1, f"-{short}", *values)]

    def values(self, column: Column) -> list[str]:
        return [value for (value,) in self._query(f"SELECT DISTINCT lower({column}) FROM documents")]

    def containing(self, text: str, only: Filter, limit: int) -> list[str]:
        """Return the ids of documents that hold `text`. It reads them all, so use it for a text with no words."""
        test, values = only.sql()
        sql = f"""
            SELECT id FROM words JOIN documents ON number = words.rowid
            WHERE (instr(title, ?) OR instr(body, ?)) AND {test} ORDER BY NOT instr(title, ?), id LIMIT ?
        """
        wanted = for_tokenizer(text)
        return [found for (found,) in self._query(sql, wanted, wanted, *values, wanted, limit)]

    def count(self, phrase: str) -> int:
        """Return how many documents match the phrase."""
        if phrase not in self._counts:
            self._counts[phrase] = self._query("SELECT count(*) FROM words WHERE words MATCH ?", phrase)[0][0]
        return self._counts[phrase]

    def best(self, weights: Mapping[str, float], only: Filter, limit: int) -> list[tuple[str, float]]:
        """Return ids with their BM25 scores, in which each phrase's weight takes the place of its rarity here.

        FTS5 knows how rare a phrase is in this table alone, so its own scores do not compare between stores.
        """
        held = [(weight / self._rarity(phrase), phrase) for phrase, weight in weights.items() if self.count(phrase)]
        if not held:
            return []
        arm = f"SELECT rowid AS number, -bm25(words, {TITLE_WEIGHT}, 1) * ? AS part FROM words WHERE words MATCH ?"
        test, values = only.sql()
        # LIMIT -1 stops SQLite from folding the arms into the sum, where bm25() cannot be called.
        sql = f"""
            SELECT id, score FROM (
                SELECT number, round(sum(part), 9) AS score FROM ({" UNION ALL ".join([arm] * len(held))} LIMIT -1)
                GROUP BY number
            ) CROSS JOIN documents USING (number) WHERE {test} ORDER BY score DESC, id LIMIT ?
        """
        return self._query(sql, *(value for pair in held for value in pair), *values, limit)

    def _rarity(self, phrase: str) -> float:
        """Return the factor that bm25() applies, as SQLite's manual gives it, with its floor."""
        rarity = math.log((self.size - self.count(phrase) + 0.5) / (self.count(phrase) + 0.5))
        return rarity if rarity > 0 else 1e-6


@contextmanager
def in_memory(documents: Iterable[Document]) -> Iterator[FullText]:
    """Yield a view of these documents, indexed in memory."""
    by_id = {document.id: document for document in documents}
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(SCHEMA)
        with connection:
            put(connection, by_id.values())
        connection.execute("PRAGMA query_only = ON")
        yield FullText(lambda sql, *values: connection.execute(sql, values).fetchall(), by_id.__getitem__)
