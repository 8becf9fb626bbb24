"""Gets embeddings from an OpenAI-compatible endpoint."""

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
# These may mean that a request has too many texts or tokens. The message cannot tell, for each endpoint has its own.
_MAYBE_TOO_LARGE = (400, 413, 422)
_CHECK_SETTINGS = "Check search.url and search.model in grid.toml."


class _Embedding(Struct):
    embedding: list[float]
    index: int | None = None


class _EmbeddingResponse(Struct):
    data: list[_Embedding]


class _MaybeTooLarge(GridError):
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
        """Send the texts in batches, and halve the batch size each time that one may have been too large."""
        vectors: list[Vector] = []
        while batch := texts[len(vectors) : len(vectors) + self._batch_size]:
            try:
                vectors += self._embed_batch(batch)
            except _MaybeTooLarge:
                if len(batch) == 1:
                    raise
                self._batch_size = len(batch) // 2
        return vectors

    def _embed_batch(self, texts: Sequence[str]) -> list[Vector]:
        # Floats are the default everywhere, and Voyage refuses an `encoding_format` that asks for them.
        body = self._post(msgspec.json.encode({"model": self.model, "input": texts}))
        try:
            entries = msgspec.json.decode(body, type=_EmbeddingResponse).data
        except msgspec.DecodeError as error:
            raise GridError(f"{self._name} did not answer with embeddings: {error}.", _CHECK_SETTINGS) from error
        if any(entry.index is not None for entry in entries):
            indexes = [entry.index or 0 for entry in entries]  # Gemini leaves out an index of 0.
        else:
            indexes = list(range(len(entries)))
        if sorted(indexes) != list(range(len(texts))):
            problem = f"{self._name} did not give one vector each for {counted(len(texts), 'text')}."
            raise GridError(problem, _CHECK_SETTINGS)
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
                retry_after = error.headers.get("Retry-After", "").strip()
                wait = int(retry_after) if retry_after.isdecimal() else 2 ** (attempt - 1)
                if error.code not in _BUSY or attempt == self._attempts or wait > LONGEST_WAIT_SECONDS:
                    raise self._refusal(error, key, wait) from error
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, TimeoutError):
                problem = f"{self._name} did not answer within {duration(self._timeout)}."
                raise GridError(problem, "Try again, or raise search.timeout in grid.toml.") from error
            raise GridError(f"{self._name} cannot be reached: {reason}.", _CHECK_SETTINGS) from error
        time.sleep(wait)
        return self._post(body, attempt + 1)

    def _key(self) -> str:
        key = os.environ.get(self._key_env or "", "").strip()
        if self._key_env and not (key and key.isascii() and key.isprintable()):
            raise GridError(f"{self._key_env} holds no key for the embedding endpoint.", f"Set {self._key_env}.")
        return key

    def _refusal(self, error: HTTPError, key: str, wait: int) -> GridError:
        try:
            message = error.read(2000).decode(errors="replace")
        except (OSError, HTTPException):
            message = ""
        message = one_line(message.replace(key, "[key]") if key else message) or error.reason
        remedy = f"Try again in {duration(wait)}." if error.code in _BUSY else _CHECK_SETTINGS
        if error.code in (401, 403):
            remedy = f"Check the key in {self._key_env}." if key else "Name the key's variable in search.key_env."
        error_type = _MaybeTooLarge if error.code in _MAYBE_TOO_LARGE else GridError
        return error_type(f"{self._name} answered {error.code}: {message}", remedy)
