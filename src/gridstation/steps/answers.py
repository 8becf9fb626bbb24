"""Checks what an agent hands back, and makes its text safe to keep and print."""

from typing import Any, TypeVar

import msgspec

from gridstation.base.text import one_line, printable
from gridstation.engine.outcomes import Failed

T = TypeVar("T")


def answer_as(kind: type[T], result: Any, what: str) -> T | Failed:
    """Return an agent's result as that type. A null stands for a key that was left out."""
    if result is None:
        return Failed(f"The agent gave no {what}: one JSON object of at most 1 MB was expected.")
    try:
        return msgspec.convert(_tidied(result), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        return Failed(f"The agent's {what} is malformed: {one_line(str(error))}.")


def well_formed(kind: type[T], entries: Any) -> list[T]:
    """Return those entries of an optional list that are of that type. A bad one must not void a paid answer."""
    converted = (answer_as(kind, entry, "entry") for entry in (entries if isinstance(entries, list) else []))
    return [entry for entry in converted if not isinstance(entry, Failed)]


def clipped(text: str, most: int) -> str:
    """Return the text cut to `most` characters, with a note if it was cut."""
    return text if len(text) <= most else f"{text[:most]} [Cut after {most:,} characters.]"


def _tidied(value: Any) -> Any:
    """Return a JSON value without its null keys, and with its strings stripped and safe to print."""
    if isinstance(value, dict):
        return {printable(key): _tidied(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_tidied(inner) for inner in value]
    return printable(value).strip() if isinstance(value, str) else value
