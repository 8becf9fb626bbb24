"""An agent's result: the schema that it is asked to follow, and the result in what it answered."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from gridstation.agents.harness import MAX_RESULT_BYTES, CallReport

MOST_CANDIDATES = 200
_OBJECT_START = re.compile(r'\{\s*"')
_OBJECT_ON_ITS_OWN_LINE = re.compile(r'^(?:```\w*\n)?(?P<object>\{\s*")', re.MULTILINE)


def result_schema(result: type) -> dict[str, Any]:
    """Return the type's JSON Schema with the object at the top, where agent programs expect it, and not a `$ref`."""
    schema = msgspec.json.schema(result)
    top: dict[str, Any] = schema["$defs"].pop(result.__name__)
    return top | ({"$defs": schema["$defs"]} if schema["$defs"] else {})


def strict(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema for OpenAI's strict mode: closed objects, every property required, only safe keywords."""
    kept: dict[str, Any] = {key: schema[key] for key in ("type", "enum", "description", "$ref") if key in schema}
    if "enum" in kept and "type" not in kept:
        kept["type"] = ["string", "null"] if None in kept["enum"] else "string"
    if "items" in schema:
        kept["items"] = strict(schema["items"])
    if "anyOf" in schema:
        kept["anyOf"] = [strict(choice) for choice in schema["anyOf"]]
    for key in schema.keys() & {"properties", "$defs"}:
        kept[key] = {name: strict(inner) for name, inner in schema[key].items()}
    if "properties" in kept:
        kept |= {"required": list(kept["properties"]), "additionalProperties": False}
    return {"$ref": kept["$ref"]} if "$ref" in kept else kept


def result_of(report: CallReport, schema: dict[str, Any] | None, optional: Collection[str] = ()) -> Any:
    """Return the agent's result, from its report or from its last message.

    Without a schema, the last message is a summary. It may end with an object that has `optional` keys.
    """
    message = report.last_message
    if report.result is not None or message is None:
        return report.result
    if schema:
        return object_in(message, schema)
    ending = message.rstrip().removesuffix("```")
    for start in [*_OBJECT_ON_ITS_OWN_LINE.finditer(ending)][-MOST_CANDIDATES:]:
        with suppress(ValueError, RecursionError):
            value = json.loads(ending[start.start("object") :], strict=False)
            if value.keys() & optional:
                return value | {"summary": value.get("summary") or ending[: start.start()].strip()}
    return {"summary": message}


def object_in(message: str, schema: dict[str, Any]) -> Any:
    """Return the one object in the message with the schema's keys. If two differ, return None: one is a quotation."""
    if len(message) > MAX_RESULT_BYTES:
        return None
    found: list[dict[str, Any]] = []
    position = 0
    decoder = json.JSONDecoder(strict=False)
    for _ in range(MOST_CANDIDATES):
        if not (start := _OBJECT_START.search(message, position)):
            return found[0] if len(found) == 1 else None
        try:
            value, position = decoder.raw_decode(message, start.start())
        except (ValueError, RecursionError):
            position = start.end()
            continue
        if value.keys() & schema["properties"].keys() and value not in found:
            found.append(value)
    return None
