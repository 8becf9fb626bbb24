"""The operations on a running station's work graph, and their JSON. Other programs depend on every key here."""

import asyncio
from datetime import UTC, datetime
from typing import Any

import msgspec

from gridstation.base.errors import GridError
from gridstation.beads.events import BeadSummary, GraphEvent, summary_of
from gridstation.engine.station import unanswered
from gridstation.engine.workgraph import GraphState, GraphStats, WorkGraph
from gridstation.ops.calls import Arguments, Caller

Json = dict[str, Any]

DEFAULT_EVENT_LIMIT = 64


class AnyArguments(Arguments, frozen=True, forbid_unknown_fields=False):
    """Arguments that ignore unknown fields, as the clients of the exploration protocol expect."""


class EventLimit(AnyArguments, frozen=True):
    limit: Any = None
    """Anything but a whole number means the default."""


class StoresUnanswered(GridError):
    """A read that was made, and that some store did not answer."""


async def requery(caller: Caller, _: AnyArguments) -> Json:
    graph = _graph(caller)
    counts = await asyncio.wrap_future(graph.requery())
    if troubles := graph.view.troubles:
        raise StoresUnanswered("\n".join(str(unanswered(name, error)) for name, error in troubles.items()))
    return {"refreshed": True, "stats": wire_form(counts)}


async def snapshot(caller: Caller, _: AnyArguments) -> Json:
    return snapshot_json(_graph(caller).view)


async def ready(caller: Caller, _: AnyArguments) -> Json:
    view = _graph(caller).view
    return {
        "count": len(view.ready),
        "beads": [wire_form(summary_of(bead)) for bead in view.ready],
        **_unanswered_json(view),
    }


async def events(caller: Caller, arguments: EventLimit) -> Json:
    try:
        limit = int(str(arguments.limit))
    except ValueError:
        limit = DEFAULT_EVENT_LIMIT
    if limit < 0:
        raise GridError(f"The limit cannot be {limit}.", "Give 0 or more.")
    recent = _graph(caller).recent(limit)
    return {"count": len(recent), "events": [wire_form(change.event) for change in recent]}


async def stats(caller: Caller, _: AnyArguments) -> Json:
    return wire_form(_graph(caller).stats())


def snapshot_json(view: GraphState, most_beads: int | None = None) -> Json:
    return {
        "beadCount": view.bead_count,
        "readyCount": len(view.ready),
        "readyBeads": [wire_form(summary_of(bead)) for bead in view.ready[:most_beads]],
        "capturedAt": None if view.captured_at is None else _time(view.captured_at),
        **_unanswered_json(view),
    }


def wire_form(value: GraphEvent | GraphStats | BeadSummary) -> Json:
    """Return the value as clients read it. Its Struct declares the keys."""
    built: Json = msgspec.to_builtins(value)
    return built


def _unanswered_json(view: GraphState) -> Json:
    """Name the stores that did not answer, so that none passes for an empty one.

    The key is not `error`, because leonard gives up on a fragment that has that key.
    """
    return {"unanswered": {name: error.problem for name, error in view.troubles.items()}} if view.troubles else {}


def _time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _graph(caller: Caller) -> WorkGraph:
    assert caller.graph, "these operations are offered only by a running station"
    return caller.graph
