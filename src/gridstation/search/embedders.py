"""Chooses what turns a text into a vector: a model on this machine, or an OpenAI-compatible endpoint."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from gridstation.base.errors import GridError, extra_remedy
from gridstation.config import SearchConfig

Vector = Sequence[float]


class Embedder(Protocol):
    provider: str
    model: str

    def prepare(self) -> None:
        """Download whatever `embed` still lacks. Only indexing calls this, because a search writes nothing."""

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Return one vector for each text, in the same order."""


def embedder_for(config: SearchConfig, home: Path, *, patient: bool = False) -> Embedder:
    """Return the configured embedder, which loads and calls nothing until it is used.

    A `patient` one retries a busy endpoint more often.
    """
    if config.provider == "local":
        from gridstation.search.local_model import DEFAULT_MODEL, LocalModel

        return LocalModel(config.model or DEFAULT_MODEL, home)
    from gridstation.search.endpoint import Endpoint

    return Endpoint(config, attempts=5 if patient else 2)


@contextmanager
def needing_the_extra() -> Iterator[None]:
    """Turn an ImportError in the block into a refusal that says how to install the `semantic` extra."""
    try:
        yield
    except ImportError as error:
        raise GridError(
            f"Search by meaning needs the semantic extra, and {error.name or 'a part of it'} is not installed.",
            extra_remedy("semantic"),
        ) from error
