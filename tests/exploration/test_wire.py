"""The host with no socket. frames.jsonl is written by scripts/capture-wire, and never by hand."""

import asyncio
import json
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.beads import record
from support.exploration import FIRST, FIXTURE, ISOLATE, LATER, Stage, request, visit

from gridstation.base.errors import GridError
from gridstation.beads.events import GraphEvent
from gridstation.daemon.reloading import Reloaded
from gridstation.exploration.host import Host, Tool, reload_tool
from gridstation.exploration.protocol import ClientSession, notification

OBSERVE = "ext.leonard.core.get_stable_observation"


def answer(host, frame):
    reply = asyncio.run(ClientSession(host).answer(frame if isinstance(frame, str | bytes) else json.dumps(frame)))
    return reply and json.loads(reply)


def call(host, method, **params):
    reply = answer(host, request(method if "." in method else f"ext.leonard.grid.{method}", **ISOLATE, **params))
    return reply.get("result") or reply["error"]


def fragment(host):
    return call(host, OBSERVE)["value"]["extensions"]["grid"]


def test_the_builders_reproduce_the_recorded_frames():
    stage, posted = Stage(), []
    conversation = ClientSession(Host(stage.live))
    stage.live.subscribe(lambda change: posted.append(notification(change)))

    async def exchange(frame):
        posted.clear()
        reply = await conversation.answer(json.dumps(frame))
        return [json.loads(one) for one in (*posted, reply)]

    assert asyncio.run(visit(stage, exchange)).splitlines() == FIXTURE.read_text().splitlines()


def test_the_recording_reads_as_leonard_reads_it_and_holds_every_kind_of_event():
    text = FIXTURE.read_text()
    results = [json.loads(line).get("received", {}).get("result", {}) for line in text.splitlines()]
    handshakes = [result for result in results if "protocolVersion" in result]
    manifest = [{"namespace": "grid", "tools": ["requery", "snapshot", "ready", "events", "stats"]}]
    assert [(one["protocolVersion"], one["extensions"]) for one in handshakes] == [("2", manifest)] * 2
    [seen] = [result["value"] for result in results if result.get("type") == "Observation"]
    assert [bead["id"] for bead in seen["extensions"]["grid"]["readyBeads"]] == ["tg-2", "tg-3"]
    assert "plugin" not in text.lower()
    assert [kind for kind in get_args(GraphEvent) if f'"type": "{kind.__struct_config__.tag}"' not in text] == []


def test_before_the_first_read_counts_are_zero_and_no_time_is_given():
    seen = fragment(Host(Stage(read=False).live))
    assert (seen["beadCount"], seen["readyCount"], seen["capturedAt"]) == (0, 0, None)
    assert (seen["stats"]["signalCounts"], seen["stats"]["lastRefreshMs"]) == ({}, None)


def test_the_observation_is_capped_and_the_tools_are_not():
    stage = Stage([])
    host, ids = Host(stage.live), [f"tg-{number:03}" for number in range(300)]
    stage.write([record(one) for one in ids])
    seen = fragment(host)
    assert (seen["readyCount"], [bead["id"] for bead in seen["readyBeads"]]) == (300, ids[:64])
    assert [event["bead"]["id"] for event in seen["recentEvents"][:-1]] == ids[-31:]
    assert len(call(host, "snapshot")["value"]["readyBeads"]) == len(call(host, "ready")["value"]["beads"]) == 300
    limits = [(5, 5), ("5", 5), ('"5"', 5), ("0", 0), ("1000", 256), ("many", 64), (None, 64), (True, 64), ([], 64)]
    assert [(given, call(host, "events", limit=given)["value"]["count"]) for given, _ in limits] == limits
    assert call(host, "events")["value"]["count"] == 64


def test_a_store_that_does_not_answer_is_named_and_never_looks_empty():
    host = Host((stage := Stage()).live)
    stage.trouble = "It is down."
    assert call(host, "requery") == {"ok": False, "error": "The store of tg did not answer. It is down."}
    for value in (fragment(host), call(host, "snapshot")["value"], call(host, "ready")["value"]):
        assert value["unanswered"] == {"tg": "It is down."} and "error" not in value
    assert fragment(host)["beadCount"] == 3
    stage.trouble = None
    assert call(host, "requery")["ok"] and "unanswered" not in fragment(host)


def test_a_reload_shows_no_empty_graph_and_hides_no_change():
    host, heard = Host((stage := Stage()).live), []
    stage.live.subscribe(heard.append)
    stage.reload()
    assert fragment(host)["beadCount"] == len(FIRST)
    stage.write(LATER)
    kinds = [event["type"] for event in fragment(host)["recentEvents"]]
    assert kinds[:2] == ["snapshotInitialized", "beadCreated"] and len(heard) == len(kinds) - 1


def test_tools_whose_names_collide_are_refused():
    with pytest.raises(ValueError, match="named ready"):
        Host(Stage().live, [Tool("ready", None)])


def test_an_added_tool_is_in_the_handshake_and_what_it_raises_is_an_rpc_error():
    async def broken(graph, arguments):
        raise KeyError(arguments)

    async def unprintable(graph, arguments):
        return {"ok": True, "value": object()}

    host = Host(Stage().live, [Tool("broken", broken), Tool("unprintable", unprintable)])
    assert call(host, "ext.exploration.core.handshake")["extensions"][0]["tools"][5:] == ["broken", "unprintable"]
    error = call(host, "broken", encoded='"x"', bare="x", count="5")
    told = {"ok": False, "error": "KeyError: {'encoded': 'x', 'bare': 'x', 'count': 5}"}
    assert (error["code"], json.loads(error["data"]["details"])) == (-32000, told)
    assert call(host, "unprintable")["code"] == -32000


def test_reload_takes_its_mode_encoded_or_bare_and_a_refusal_is_an_ordinary_result():
    host = Host(Stage().live, [reload_tool(lambda: Reloaded(1, 2), lambda: Reloaded(1, 0, GridError("Bad.")))])
    assert call(host, "reload") == {"ok": True, "value": {"mode": "reload", "generation": 1, "rebuiltBranches": 2}}
    refused = call(host, "reload", mode='"restart"')
    assert refused == call(host, "reload", mode="restart")
    value = refused.pop("value")
    assert refused.pop("ok") is False and refused.keys() == {"error", "reason", "requiresBounce"}
    own = {"mode": "restart", "generation": 1, "rebuiltBranches": 0, "refused": True, "details": "Bad."}
    assert value == own | refused
    assert [call(host, "reload", mode=mode)["code"] for mode in ("reboot", [], "")] == [-32000] * 3


@pytest.mark.parametrize(
    ("frame", "number", "code"),
    [
        ("{not json", None, -32700),
        ("", None, -32700),
        (b'"\xff"', None, -32700),
        pytest.param("[" * 200_000, None, -32700, id="deep"),
        ([request("getVM")], None, -32600),
        ({"id": {}, "method": "getVM"}, None, -32600),
        ({}, None, -32600),
        ({"id": 7, "method": 5}, 7, -32600),
        ({"id": "7", "method": "getVM", "params": [1]}, "7", -32602),
        (request("nope"), "0", -32601),
        (request("getIsolate"), "0", -32602),
        (request("ext.leonard.grid.ready", isolateId=1), "0", -32602),
        (request("streamListen", streamId=["Extension"]), "0", -32602),
    ],
)
def test_a_bad_frame_gets_the_protocols_error(frame, number, code):
    reply = answer(Host(Stage().live), frame)
    assert (reply["id"], reply["error"]["code"]) == (number, code)


def test_params_may_be_left_out_and_only_a_notification_gets_no_reply():
    host = Host(Stage().live)
    assert answer(host, {"id": 0, "method": "getVersion"})["result"]["type"] == "Version"
    assert answer(host, {"method": "getVersion"}) is None
    assert call(host, "ext.leonard.grid.stats")["ok"]
    assert answer(host, request("streamListen", streamId="Stdout"))["result"] == {"type": "Success"}


HOST = Host(Stage().live)
TEXTS = st.sampled_from(["", "0", "-1", '"5"', "{", "é\0", "Extension", "isolates/1", "isolates/2"])
VALUES = st.none() | st.integers() | TEXTS | st.lists(st.integers(), max_size=1)


@settings(max_examples=50)
@given(
    st.sampled_from(["getIsolate", "streamListen", "streamCancel", "reloadSources", *HOST.extensions]),
    st.integers(-(2**53), 2**53) | TEXTS,
    st.dictionaries(st.sampled_from(["isolateId", "streamId", "limit", "policy"]), VALUES),
)
def test_every_request_is_answered_under_its_own_id(method, number, params):
    reply = answer(HOST, request(method, number, **params))
    assert reply["id"] == number and isinstance(reply.get("result", reply.get("error")), dict)
