"""The part of the Dart VM service protocol that clients use: JSON-RPC frames in, frames out.

Dart's client hangs without a word on a mistyped answer, so ids go back as they came, and types are a real VM's.
"""

import json
import re

import msgspec

from gridstation.base.errors import GridError
from gridstation.engine.workgraph import GraphChange
from gridstation.exploration import wire
from gridstation.exploration.host import Host
from gridstation.ops.live_graph import Json, wire_form

EVENT_STREAM = "Extension"
EVENT_KIND = "grid.controller.event"
ISOLATE = {"type": "@Isolate", "id": "isolates/1", "name": "main", "number": "1", "isSystemIsolate": False}

# A VM's other streams may be listened to, and stay silent.
_STREAMS = (
    *(EVENT_STREAM, "VM", "Isolate", "Debug", "Profiler", "GC", "Timeline"),
    *("Logging", "Service", "HeapSnapshot", "Stdout", "Stderr"),
)
_COLLECTED = {"type": "Sentinel", "kind": "Collected", "valueAsString": "<collected>"}
_SUCCESS = {"type": "Success"}

PARSE_ERROR = -32700, "Parse error"
INVALID_REQUEST = -32600, "Invalid Request"
METHOD_NOT_FOUND = -32601, "Method not found"
INVALID_PARAMS = -32602, "Invalid params"
SERVER_ERROR = -32000, "Server error"
ALREADY_SUBSCRIBED = 103, "Stream already subscribed"
NOT_SUBSCRIBED = 104, "Stream not subscribed"


class RpcError(Exception):
    def __init__(self, kind: tuple[int, str], details: str = "") -> None:
        code, message = kind
        self.body: Json = {"code": code, "message": message}
        if details:
            self.body["data"] = {"details": details}


class ClientSession:
    """One client's session, which answers its requests and knows the streams that it listens to."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._streams: set[str] = set()

    @property
    def hears_events(self) -> bool:
        return EVENT_STREAM in self._streams

    async def answer(self, frame: str | bytes) -> str | None:
        """Return the reply to a frame, whatever goes wrong. Only a notification, a request without an id, gets none."""
        request: Json = {"id": None}
        try:
            request = _request(frame)
            method = request.get("method")
            if not isinstance(method, str):
                request.setdefault("id", None)
                raise RpcError(INVALID_REQUEST, "A request needs a method, as a string.")
            params = request.get("params") or {}
            if not isinstance(params, dict):
                raise RpcError(INVALID_PARAMS, f"{method}: params must be an object")
            reply = _frame(id=request.get("id"), result=await self._call(method, params))
        except RpcError as error:
            reply = _frame(id=request.get("id"), error=error.body)
        except Exception as error:
            text = str(error) if isinstance(error, GridError) else f"{type(error).__name__}: {error}"
            reply = _frame(id=request.get("id"), error=RpcError(SERVER_ERROR, _compact(wire.failure(text))).body)
        return reply if "id" in request else None

    async def _call(self, method: str, params: Json) -> Json:
        extensions = self._host.extensions
        match method:
            case "getVersion":
                return {"type": "Version", "major": 4, "minor": 21}
            case "getVM":
                return {"type": "VM", "name": "vm", "isolates": [ISOLATE]}
            case "streamListen" | "streamCancel":
                return self._subscribe_or_cancel(method, params)
            case "getIsolate":
                return _other_isolate(method, params) or {**ISOLATE, "type": "Isolate", "extensionRPCs": [*extensions]}
            case "reloadSources":
                # Clients send this before the reload tool, which is what does the work here.
                return _other_isolate(method, params) or {"type": "ReloadReport", "success": True}
        if method not in extensions or "isolateId" not in params:
            raise RpcError(METHOD_NOT_FOUND)
        arguments = {name: value for name, value in params.items() if name != "isolateId"}
        return _other_isolate(method, params) or await extensions[method](arguments)

    def _subscribe_or_cancel(self, method: str, params: Json) -> Json:
        stream = params.get("streamId", "")
        if stream not in _STREAMS:
            raise _invalid(method, params, "streamId")
        if method == "streamListen":
            if stream in self._streams:
                raise RpcError(ALREADY_SUBSCRIBED)
            self._streams.add(stream)
        else:
            if stream not in self._streams:
                raise RpcError(NOT_SUBSCRIBED)
            self._streams.remove(stream)
        return _SUCCESS


def notification(change: GraphChange) -> str:
    """Return the frame that tells a listening client of a change."""
    event = {
        "type": "Event",
        "kind": "Extension",
        "extensionKind": EVENT_KIND,
        "isolate": ISOLATE,
        "timestamp": int(change.at * 1000),
        "extensionData": wire_form(change.event),
    }
    return _frame(method="streamNotify", params={"streamId": EVENT_STREAM, "event": event})


def _request(frame: str | bytes) -> Json:
    try:
        request = msgspec.json.decode(frame)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, str(error)) from error
    if not isinstance(request, dict) or type(request.get("id")) not in (str, int, float, type(None)):
        raise RpcError(INVALID_REQUEST, "A frame holds one object, whose id is a string or a number.")
    return request


def _other_isolate(method: str, params: Json) -> Json | None:
    """Return what a VM says of an isolate that it does not have, or None if the request names ours."""
    isolate = params.get("isolateId")
    if not isinstance(isolate, str) or not re.fullmatch("isolates/[0-9]+", isolate):
        raise _invalid(method, params, "isolateId")
    return None if isolate == ISOLATE["id"] else _COLLECTED


def _invalid(method: str, params: Json, name: str) -> RpcError:
    if name not in params:
        return RpcError(INVALID_PARAMS, f"{method} expects the '{name}' parameter")
    return RpcError(INVALID_PARAMS, f"{method}: invalid '{name}' parameter: {str(params[name])[:200]}")


def _frame(**members: object) -> str:
    return _compact({"jsonrpc": "2.0", **members})


def _compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"))
