"""The embedding index: one SQLite file, and the one interface through which it is written and read."""

import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gridstation.base.database import reading_uri, write_transaction
from gridstation.base.errors import GridError
from gridstation.search.corpora import Corpus, DocumentKey
from gridstation.search.embedders import Embedder, Vector, needing_the_extra

if TYPE_CHECKING:
    import apsw

FORMAT = 1
"""The index's version. Raise it when the tables change, or the way that texts are cut into chunks."""
REBUILD = "Embed everything afresh with: grid index --rebuild"

_SCHEMA = """
    DROP TABLE IF EXISTS identity;
    DROP TABLE IF EXISTS texts;
    DROP TABLE IF EXISTS chunks;
    CREATE TABLE identity (provider TEXT NOT NULL, model TEXT NOT NULL, dimension INTEGER NOT NULL);
    CREATE TABLE texts (number INTEGER PRIMARY KEY, substation, kind, id, key, UNIQUE (substation, kind, id));
    CREATE TABLE chunks (text INTEGER, offset INTEGER, vector BLOB CHECK (vec_length(vector) = {dimension}));
    CREATE INDEX chunks_by_text ON chunks (text);
    PRAGMA user_version = {format};
"""
_HAS_KEY = "substation = ? AND kind = ? AND id = ?"

ContentKeys = dict[Corpus, dict[str, str]]
"""For each corpus, each text's content key by its id. A content key changes when its text does."""


class IndexIdentity(NamedTuple):
    """The model that made an index's vectors, and their width."""

    provider: str
    model: str
    dimension: int


class IndexEntry(NamedTuple):
    key: DocumentKey
    content_key: str
    vectors: Mapping[int, Vector]
    """Each chunk's vector, by the chunk's offset in the body."""


class IndexMismatch(GridError):
    """The vectors at hand cannot be compared with those in the index."""


class IndexDamaged(GridError):
    pass


class VectorReader:
    def __init__(self, connection: "apsw.Connection") -> None:
        self._connection = connection

    def identity(self) -> IndexIdentity | None:
        """Return what the index was made with, or None if it holds no vectors yet."""
        [(found,)] = self._rows("PRAGMA user_version")
        if found not in (0, FORMAT):
            raise IndexMismatch(f"The search index has format {found}, and this gridstation uses {FORMAT}.", REBUILD)
        return IndexIdentity(*self._rows("SELECT * FROM identity")[0]) if found else None

    def check(self, embedder: Embedder, vectors: Iterable[Vector] = ()) -> None:
        """Refuse an embedder, or any of these vectors, that does not fit the index."""
        if not (made := self.identity()):
            return
        if (made.provider, made.model) != (embedder.provider, embedder.model):
            raise IndexMismatch(
                f"The search index was made with {made.model} ({made.provider}), "
                f"and grid.toml asks for {embedder.model} ({embedder.provider}).",
                REBUILD,
            )
        for vector in vectors:
            if len(vector) != made.dimension:
                problem = (
                    f"{made.model} gave a vector {len(vector)} wide, and the index holds them {made.dimension} wide."
                )
                raise IndexMismatch(problem, REBUILD)
            if not 0 < math.hypot(*vector) < 1e18:
                raise GridError(f"{made.model} gave a vector with no direction.", "Check search.model in grid.toml.")

    def content_keys(self) -> ContentKeys:
        """Return the content key that each text had when it was embedded."""
        corpora = self._rows("SELECT DISTINCT substation, kind FROM texts") if self.identity() else []
        sql = "SELECT id, key FROM texts WHERE substation = ? AND kind = ?"
        return {Corpus(*corpus): dict(self._rows(sql, *corpus)) for corpus in corpora}

    def centre(self, key: DocumentKey) -> Vector:
        """Return the direction of a whole text: the sum of its chunks' normalized vectors."""
        sql = f"SELECT vec_normalize(vector) FROM texts JOIN chunks ON text = number WHERE {_HAS_KEY}"
        vectors = [array("f", blob) for (blob,) in self._rows(sql, *key.corpus, key.id)]
        return [sum(column) for column in zip(*vectors, strict=True)]

    def nearest(self, vector: Vector) -> Iterator[tuple[DocumentKey, int, float]]:
        """Yield every text with the offset and cosine of its closest chunk, the closest text first."""
        sql = """
            SELECT substation, kind, id, offset, 1 - distance FROM (
                SELECT text, offset, min(vec_distance_cosine(vector, ?)) AS distance FROM chunks GROUP BY text
            ) JOIN texts ON number = text ORDER BY distance, substation, kind, id
        """
        rows = self._rows(sql, array("f", vector).tobytes())
        return (
            (DocumentKey(Corpus(substation, kind), document_id), offset, cosine)
            for substation, kind, document_id, offset, cosine in rows
        )

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        return list(self._connection.execute(sql, values))


class VectorWriter(VectorReader):
    """A writer whose every call is one transaction, so a search or a crash never finds a text half stored."""

    def put(self, embedder: Embedder, entries: Sequence[IndexEntry], *, afresh: bool = False) -> None:
        """Store the entries in place of their old vectors. `afresh` empties the whole index first."""
        vectors = [vector for entry in entries for vector in entry.vectors.values()]
        with write_transaction(self._connection):
            if afresh or not self.identity():
                self._rows(_SCHEMA.format(dimension=len(vectors[0]), format=FORMAT))
                self._rows("INSERT INTO identity VALUES (?, ?, ?)", embedder.provider, embedder.model, len(vectors[0]))
            self.check(embedder, vectors)
            for key, content_key, chunks in entries:
                self._delete(key)
                self._rows("INSERT INTO texts VALUES (NULL, ?, ?, ?, ?)", *key.corpus, key.id, content_key)
                number = self._connection.last_insert_rowid()
                for offset, vector in chunks.items():
                    self._rows("INSERT INTO chunks VALUES (?, ?, ?)", number, offset, array("f", vector).tobytes())

    def remove(self, keys: Iterable[DocumentKey]) -> None:
        with write_transaction(self._connection):
            for key in keys:
                self._delete(key)

    def clear(self) -> None:
        self._rows("PRAGMA user_version = 0")

    def _delete(self, key: DocumentKey) -> None:
        self._rows(f"DELETE FROM chunks WHERE text IN (SELECT number FROM texts WHERE {_HAS_KEY})", *key.corpus, key.id)
        self._rows(f"DELETE FROM texts WHERE {_HAS_KEY}", *key.corpus, key.id)


def index_file(home: Path) -> Path:
    return home / ".grid/embeddings/index.db"


@contextmanager
def reading(path: Path) -> Iterator[VectorReader]:
    """Open one unchanging view of the index. An index that does not exist reads as empty."""
    with _connected(path, reading_uri(path) if path.exists() else ":memory:") as connection:
        connection.execute("PRAGMA query_only = ON; BEGIN")
        yield VectorReader(connection)


@contextmanager
def writing(path: Path) -> Iterator[VectorWriter]:
    """Open the index for writing, and create it if it does not exist."""
    with needing_the_extra():
        import apsw

    path.parent.mkdir(parents=True, exist_ok=True)
    if not (path.parent / ".gitignore").exists():
        (path.parent / ".gitignore").write_text("*\n")
    with _connected(path, path.as_uri()) as connection:
        # SQLite does not apply its busy timeout here. Whoever holds the lock is switching the file too.
        with suppress(apsw.BusyError):
            connection.pragma("journal_mode", "WAL")
        connection.pragma("synchronous", "NORMAL")
        yield VectorWriter(connection)


@contextmanager
def _connected(path: Path, uri: str) -> Iterator["apsw.Connection"]:
    with needing_the_extra():
        import apsw
        import sqlite_vec

    try:
        flags = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
        with closing(apsw.Connection(uri, flags)) as connection:
            connection.set_busy_timeout(30_000)
            connection.enable_load_extension(True)
            connection.load_extension(sqlite_vec.loadable_path())
            yield connection
    except (apsw.NotADBError, apsw.CorruptError, apsw.SQLError) as error:
        raise IndexDamaged(f"The search index at {path} is damaged: {error}.", REBUILD) from error
    except apsw.Error as error:
        remedy = "Check the file's permissions and the free space on its disk, then run the command again."
        raise GridError(f"The search index at {path} cannot be used: {error}.", remedy) from error
