"""What one step leaves for later ones, and what an agent hands back, as typed values."""

from typing import Any, TypeVar

import msgspec

from gridstation.base.text import one_line, printable
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Failed
from gridstation.engine.session import Session
from gridstation.engine.transitions import ATTEMPTS_PER_STEP

T = TypeVar("T")


def plain(value: object) -> Any:
    """As it will come back from the ledger."""
    return msgspec.json.decode(msgspec.json.encode(value))


def fact(session: Session, name: str, kind: type[T]) -> T | None:
    value = session.state.facts.get(name)
    return None if value is None else msgspec.convert(value, kind)


def output_of(session: Session, capability: str, kind: type[T]) -> T | None:
    """Unlike a fact, a step's output is gone once a rewind has passed over it."""
    steps = session.circuit.steps
    outputs = (step.output for path, step in session.state.steps.items() if steps[path].capability == capability)
    return next((msgspec.convert(output, kind) for output in outputs if output), None)


def is_last_try(context: Context) -> bool:
    return context.session.state.steps[context.step.name].failures + 1 >= ATTEMPTS_PER_STEP


def answer_as(kind: type[T], result: Any, what: str) -> T | Failed:
    """An agent's result, with its text made safe to print. A null stands for a key that was left out."""
    if result is None:
        return Failed(f"The agent gave no {what}: one JSON object of at most 1 MB was expected.")
    try:
        return msgspec.convert(_tidied(result), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        return Failed(f"The agent's {what} is malformed: {one_line(str(error))}.")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [Cut after {most:,} characters.]"


def _tidied(value: Any) -> Any:
    if isinstance(value, dict):
        return {printable(key): _tidied(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_tidied(inner) for inner in value]
    return printable(value).strip() if isinstance(value, str) else value
