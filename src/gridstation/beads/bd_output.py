"""What bd prints with --json, in the shapes of all its versions."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from gridstation.base.text import one_line, program_output
from gridstation.beads.model import Record
from gridstation.runtime.programs import Completed


class BadAnswer(Exception):
    """A failure of bd, or output that is not a whole answer. Its text completes the sentence "bd list ..."."""


def check_success(done: Completed) -> None:
    """Raise BadAnswer if bd reported an error.

    One comes as JSON on stdout, as JSON on stderr after warnings, or as plain text on stderr.
    """
    reported = _error_in(done.stdout)
    if done.code and not reported:
        reported = _error_in(done.stderr) or _plain_error(done)
    if reported:
        raise BadAnswer(f"failed: {one_line(reported, 500).rstrip('.')}")


def answer_of(done: Completed) -> Any:
    """Return the payload of the JSON that bd printed. Raise BadAnswer for a failure or a partial answer."""
    check_success(done)
    try:
        value = msgspec.json.decode(done.stdout)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadAnswer(f"did not print whole JSON ({error})") from error
    if is_partial(value):
        raise BadAnswer("printed only some of its rows")
    return unwrapped(value)


def records_of(done: Completed) -> list[Record]:
    """Return the beads that bd printed. One record comes bare from some verbs, and in an array from others."""
    answer = answer_of(done)
    records = answer if isinstance(answer, list) else [answer]
    if not all(isinstance(record, dict) and isinstance(record.get("id"), str) for record in records):
        raise BadAnswer("printed something other than beads")
    # bd leaves empty values out, and lists an ephemeral bead twice.
    defaults = {"status": "open", "issue_type": "task", "priority": 0}
    filled = (record | {key: record.get(key) or value for key, value in defaults.items()} for record in records)
    return list({record["id"]: record for record in filled}.values())


def unwrapped(value: Any) -> Any:
    """Return the payload of bd's envelope, or of the page that br prints. Anything else is its own payload."""
    if isinstance(value, dict) and "id" not in value:
        return value.get("data", value.get("issues", value))
    return value


def is_partial(value: Any) -> bool:
    """Return whether a listing says that it holds only some of its rows."""
    pages = value.get("pagination", value) if isinstance(value, dict) and "id" not in value else None
    return isinstance(pages, dict) and bool(pages.get("truncated") or pages.get("has_more"))


def _error_in(output: bytes) -> str | None:
    if output.startswith(b"["):
        return None
    text = output.decode(errors="replace")
    start = 0 if text.startswith("{") else text.find("\n{") + 1
    with suppress(ValueError, RecursionError):
        value = unwrapped(json.JSONDecoder().raw_decode(text, start)[0])
        if isinstance(value, dict) and "id" not in value and value.get("error"):
            return ". ".join(str(value[key]).rstrip(".") for key in ("error", "hint") if value.get(key))
    return None


def _plain_error(done: Completed) -> str:
    text = program_output(done.stderr)
    return text.partition("Error: ")[2] or text.strip() or f"exit {done.code}"
