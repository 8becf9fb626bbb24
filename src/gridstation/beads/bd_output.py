"""What bd prints with --json, in the shapes of all its versions."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from gridstation.base.text import one_line, program_output
from gridstation.beads.model import Record
from gridstation.runtime.programs import Completed


class BadAnswer(Exception):
    """bd failed, or what it printed is not a whole answer. The text goes on from "bd list ..."."""


def check_success(done: Completed) -> None:
    """An error comes as JSON on stdout, as JSON on stderr after warnings, or as plain text on stderr."""
    if reported := _error_in(done.stdout) or (done.code and (_error_in(done.stderr) or _last_words(done))):
        raise BadAnswer(f"failed: {one_line(reported, 500).rstrip('.')}")


def answer_of(done: Completed) -> Any:
    check_success(done)
    try:
        value = msgspec.json.decode(done.stdout)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadAnswer(f"did not print whole JSON ({error})") from error
    if is_partial(value):
        raise BadAnswer("printed only some of its rows")
    return unwrapped(value)


def records_of(done: Completed) -> list[Record]:
    """One record comes bare from some verbs, and in an array from others."""
    answer = answer_of(done)
    records = answer if isinstance(answer, list) else [answer]
    if not all(isinstance(record, dict) and isinstance(record.get("id"), str) for record in records):
        raise BadAnswer("printed something other than beads")
    # bd leaves empty values out, and lists an ephemeral bead twice.
    usual = {"status": "open", "issue_type": "task", "priority": 0}
    filled = (record | {key: record.get(key) or value for key, value in usual.items()} for record in records)
    return list({record["id"]: record for record in filled}.values())


def unwrapped(value: Any) -> Any:
    """The payload of bd's envelope, or of the page that br prints. Anything else is its own payload."""
    if isinstance(value, dict) and "id" not in value:
        return value.get("data", value.get("issues", value))
    return value


def is_partial(value: Any) -> bool:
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


def _last_words(done: Completed) -> str:
    text = program_output(done.stderr)
    return text.partition("Error: ")[2] or text.strip() or f"exit {done.code}"
