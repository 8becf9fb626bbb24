"""The JSON that clients read, built from plain values. Other programs depend on every key here."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, assert_never

import msgspec

from gridstation.beads import events
from gridstation.beads.model import Bead
from gridstation.daemon.reloading import Reloaded
from gridstation.engine.workgraph import GraphChange, GraphState, GraphStats

Json = dict[str, Any]

PROTOCOL_VERSION = "2"
NAMESPACE = "grid"
OBSERVED_BEADS = 64
OBSERVED_EVENTS = 32
_STABILITY = ("refreshing", "pendingFollowUp", "refreshCount", "lastRefreshMs")


def handshake(tools: Iterable[str]) -> Json:
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "bindingType": "GridControllerHost",
        "hostType": "dart",  # The kind of service that it speaks: a plain VM's, not Flutter's.
        "extensions": [{"namespace": NAMESPACE, "tools": list(tools)}],
    }


def observation(read_path: str, view: GraphState, recent: Sequence[GraphChange], counts: GraphStats) -> Json:
    fragment = {
        "readPath": read_path,
        **snapshot(view, OBSERVED_BEADS),
        "recentEvents": [event(change.event) for change in recent[-OBSERVED_EVENTS:]],
        "stats": stats(counts),
    }
    stability = {key: stats(counts)[key] for key in _STABILITY}
    value = {"semantics": [], "routes": [], "stability": stability, "extensions": {NAMESPACE: fragment}}
    return {"type": "Observation", "value": value}


def snapshot(view: GraphState, most: int | None = None) -> Json:
    return {
        "beadCount": view.bead_count,
        "readyCount": len(view.ready),
        "readyBeads": [bead(one) for one in view.ready[:most]],
        "capturedAt": None if view.captured_at is None else _time(view.captured_at),
        **_unanswered(view),
    }


def ready(view: GraphState) -> Json:
    return {"count": len(view.ready), "beads": [bead(one) for one in view.ready], **_unanswered(view)}


def recent_events(recent: Sequence[GraphChange]) -> Json:
    return {"count": len(recent), "events": [event(change.event) for change in recent]}


def stats(counts: GraphStats) -> Json:
    built: Json = msgspec.to_builtins(counts)
    return built


def bead(one: Bead | events.BeadSummary) -> Json:
    return {
        "id": one.id,
        "title": one.title,
        "status": one.status,
        "issueType": one.issue_type,
        "priority": one.priority,
    }


def event(one: events.GraphEvent) -> Json:
    """A new kind of event does not pass the type checker until it is given a shape here."""
    match one:
        case events.SnapshotInitialized(bead_count, ready_count):
            return {"type": "snapshotInitialized", "beadCount": bead_count, "readyCount": ready_count}
        case events.BeadCreated(brief):
            return {"type": "beadCreated", "bead": bead(brief)}
        case events.BeadClosed(bead_id, status):
            return {"type": "beadClosed", "id": bead_id, "status": status}
        case events.BeadReopened(bead_id, status):
            return {"type": "beadReopened", "id": bead_id, "status": status}
        case events.BeadUpdated(bead_id, fields):
            return {"type": "beadUpdated", "id": bead_id, "changedFields": fields}
        case events.BeadDeleted(bead_id):
            return {"type": "beadDeleted", "id": bead_id}
        case events.DependencyAdded(bead_id, target, kind):
            return {"type": "dependencyAdded", "issueId": bead_id, "dependsOnId": target, "depType": kind}
        case events.DependencyRemoved(bead_id, target, kind):
            return {"type": "dependencyRemoved", "issueId": bead_id, "dependsOnId": target, "depType": kind}
        case events.ReadySetChanged(entered, exited):
            return {"type": "readySetChanged", "entered": entered, "exited": exited}
        case _:
            assert_never(one)


def success(value: Json) -> Json:
    return {"ok": True, "value": value}


def failure(error: str) -> Json:
    return {"ok": False, "error": error}


def reloaded(mode: str, outcome: Reloaded) -> Json:
    value = {"mode": mode, "generation": outcome.generation, "rebuiltBranches": outcome.substations}
    if outcome.refusal is None:
        return success(value)
    error = f"The {mode} was refused, and the station goes on as it was. {outcome.refusal}"
    # The protocol has one reason for a refusal. Nothing was swapped here, so no bounce is called for.
    refusal = {"error": error, "reason": "post_swap_recompose_failed", "requiresBounce": False}
    return {"ok": False, **refusal, "value": {**value, "refused": True, **refusal, "details": str(outcome.refusal)}}


def _unanswered(view: GraphState) -> Json:
    """Keeps a silent store from passing for an empty one. leonard gives up on a fragment that has an `error` key."""
    return {"unanswered": {name: error.problem for name, error in view.troubles.items()}} if view.troubles else {}


def _time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
