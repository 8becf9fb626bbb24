"""Embeddings from an OpenAI-compatible endpoint."""

import os
import time
from collections.abc import Sequence
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import msgspec
from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import counted, duration, one_line
from gridstation.config import SearchConfig
from gridstation.search.embedders import Vector

BATCH = 32
LONGEST_WAIT_SECONDS = 60
_MAX_REPLY_BYTES = 64_000_000
_BUSY = (408, 429, 500, 502, 503, 504)
# With these an endpoint may mean that a request has too many texts or tokens. Each words that in its own way.
_TOO_MUCH = (400, 413, 422)
_CHECK = "Check search.url and search.model in grid.toml."


class _Embedding(Struct):
    embedding: list[float]
    index: int | None = None


class _EmbeddingResponse(Struct):
    data: list[_Embedding]


class _MaybeTooMuch(GridError):
    pass


class Endpoint:
    provider = "openai"

    def __init__(self, config: SearchConfig, *, attempts: int) -> None:
        self.model = config.model or ""
        address = urlsplit(config.url or "")
        path = address.path.rstrip("/").removesuffix("/embeddings") + "/embeddings"
        self._url = address._replace(path=path).geturl()
        self._name = f"The embedding endpoint at {address.netloc}"
        self._key_env = config.key_env
        self._timeout = config.timeout.seconds
        self._attempts = attempts
        self._batch_size = BATCH

    def prepare(self) -> None:
        pass

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Sends the texts in batches, which it halves for as long as the endpoint refuses them."""
        vectors: list[Vector] = []
        while batch := texts[len(vectors) : len(vectors) + self._batch_size]:
            try:
                vectors += self._batch(batch)
            except _MaybeTooMuch:
                if len(batch) == 1:
                    raise
                self._batch_size = len(batch) // 2
        return vectors

    def _batch(self, texts: Sequence[str]) -> list[Vector]:
        # Floats are the default everywhere, and Voyage refuses an `encoding_format` that asks for them.
        body = self._post(msgspec.json.encode({"model": self.model, "input": texts}))
        try:
            entries = msgspec.json.decode(body, type=_EmbeddingResponse).data
        except msgspec.DecodeError as error:
            raise GridError(f"{self._name} did not answer with embeddings: {error}.", _CHECK) from error
        # Gemini leaves out an index of 0. Where none has an index, their order tells.
        has_indexes = any(entry.index is not None for entry in entries)
        indexes = [entry.index or 0 if has_indexes else place for place, entry in enumerate(entries)]
        if sorted(indexes) != list(range(len(texts))):
            raise GridError(f"{self._name} did not give one vector each for {counted(len(texts), 'text')}.", _CHECK)
        by_index = dict(zip(indexes, entries, strict=True))
        return [by_index[index].embedding for index in range(len(texts))]

    def _post(self, body: bytes, attempt: int = 1) -> bytes:
        request = Request(self._url, body, {"Content-Type": "application/json", "User-Agent": "gridstation"})
        if key := self._key():
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        try:
            with urlopen(request, timeout=self._timeout) as response:
                return bytes(response.read(_MAX_REPLY_BYTES))
        except HTTPError as error:
            with error:
                asked = error.headers.get("Retry-After", "").strip()
                wait = int(asked) if asked.isdecimal() else 2 ** (attempt - 1)
                if error.code not in _BUSY or attempt == self._attempts or wait > LONGEST_WAIT_SECONDS:
                    raise self._refusal(error, key, wait) from error
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, TimeoutError):
                problem = f"{self._name} did not answer within {duration(self._timeout)}."
                raise GridError(problem, "Try again, or raise search.timeout in grid.toml.") from error
            raise GridError(f"{self._name} cannot be reached: {reason}.", _CHECK) from error
        time.sleep(wait)
        return self._post(body, attempt + 1)

    def _key(self) -> str:
        key = os.environ.get(self._key_env or "", "").strip()
        if self._key_env and not (key and key.isascii() and key.isprintable()):
            raise GridError(f"{self._key_env} holds no key for the embedding endpoint.", f"Set {self._key_env}.")
        return key

    def _refusal(self, error: HTTPError, key: str, wait: int) -> GridError:
        try:
            said = error.read(2000).decode(errors="replace")
        except (OSError, HTTPException):
            said = ""
        said = one_line(said.replace(key, "[key]") if key else said) or error.reason
        remedy = f"Try again in {duration(wait)}." if error.code in _BUSY else _CHECK
        if error.code in (401, 403):
            remedy = f"Check the key in {self._key_env}." if key else "Name the key's variable in search.key_env."
        kind = _MaybeTooMuch if error.code in _TOO_MUCH else GridError
        return kind(f"{self._name} answered {error.code}: {said}", remedy)
