"""The JSON that clients read, built from plain values. Other programs depend on every key here."""

from collections.abc import Iterable, Sequence

from gridstation.daemon.reloading import Reloaded
from gridstation.engine.workgraph import GraphChange, GraphState, GraphStats
from gridstation.ops.live_graph import Json, snapshot_json, wire_form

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
    stats = wire_form(counts)
    fragment = {
        "readPath": read_path,
        **snapshot_json(view, OBSERVED_BEADS),
        "recentEvents": [wire_form(change.event) for change in recent[-OBSERVED_EVENTS:]],
        "stats": stats,
    }
    stability = {key: stats[key] for key in _STABILITY}
    value = {"semantics": [], "routes": [], "stability": stability, "extensions": {NAMESPACE: fragment}}
    return {"type": "Observation", "value": value}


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
