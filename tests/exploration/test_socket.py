"""A real WebSocket client, attached to a host in this process."""

import asyncio
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import aiohttp
import pytest
from aiohttp import web
from support.beads import record
from support.exploration import FIXTURE, ISOLATE, LATER, Stage, request, visit_over_a_socket, visiting

from gridstation.daemon.server import Service
from gridstation.exploration import binding
from gridstation.exploration.host import Host, Tool


@contextmanager
def serving(stage, *tools):
    def build(live):
        app, host = web.Application(), Host(live, tools)
        # Twice, for it must change nothing: every event below is heard once.
        binding.bind(app, host)
        binding.bind(app, host)
        return app

    with stage.server(Service("uri", "ws://{root}/ws", build)) as server:
        server.start()
        yield server.addresses["uri"]


def test_a_visit_over_the_socket_matches_the_recording():
    assert visit_over_a_socket().splitlines() == FIXTURE.read_text().splitlines()


def test_events_go_once_to_those_who_listen_and_to_nobody_else():
    async def attach(uri):
        async with visiting(uri) as listener, visiting(uri) as other, visiting(uri) as former:
            await listener.call("streamListen", streamId="Extension")
            await other.call("streamListen", streamId="Debug")
            await former.call("streamListen", streamId="Extension")
            await former.call("streamCancel", streamId="Extension")
            stage.write(LATER)
            told = [await one.call("ext.leonard.grid.events") for one in (listener, other, former)]
            assert listener.events == told[0]["value"]["events"][1:] != []
            assert other.events == former.events == []

    with serving(stage := Stage()) as uri:
        asyncio.run(attach(uri))


def test_bad_input_gets_its_error_and_the_host_goes_on(caplog):
    async def attach(uri):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            async with visiting(uri.replace("=/ws", "/ws")):
                pass
        async with visiting(uri) as steady, visiting(uri) as wordy:
            await steady.socket.send_str("{not json")
            await steady.socket.send_bytes(b"\xff\x00")
            assert [(await steady.receive())["error"]["code"] for _ in range(2)] == [-32700, -32700]
            await wordy.socket.send_str("x" * (binding.MAX_MESSAGE_BYTES + 1))
            assert (await wordy.socket.receive(60)).data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
            assert (await steady.call("ext.leonard.grid.ready"))["ok"]

    with serving(Stage()) as uri:
        asyncio.run(attach(uri))
    assert not caplog.records


def test_a_tool_that_takes_long_holds_up_no_ping_and_no_other_request():
    async def stuck(graph, arguments):
        await asyncio.Future()

    async def attach(uri):
        async with aiohttp.ClientSession() as http, http.ws_connect(uri, autoping=False) as client:
            await client.send_json(request("ext.leonard.grid.stuck", **ISOLATE))
            await client.ping(b"there?")
            assert (await client.receive(60))[:2] == (aiohttp.WSMsgType.PONG, b"there?")
            for number in range(3 * binding.MAX_OPEN_REQUESTS):
                await client.send_json(request("getVM", number))
            numbers = [(await client.receive_json(timeout=60))["id"] for _ in range(3 * binding.MAX_OPEN_REQUESTS)]
            assert numbers == list(range(3 * binding.MAX_OPEN_REQUESTS))

    with serving(Stage(), Tool("stuck", stuck)) as uri:
        asyncio.run(attach(uri))


def deaf_client(uri):
    """Listens to the stream, and then reads no more."""
    client, address = socket.socket(), urlsplit(uri)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(60)
    client.connect((address.hostname, address.port))
    headers = [f"GET {address.path} HTTP/1.1", f"Host: {address.netloc}", "Connection: Upgrade", "Upgrade: websocket"]
    client.sendall(
        "\r\n".join([*headers, "Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n"]).encode()
    )
    assert b" 101 " in client.recv(1000)
    listen = b'{"id":"0","method":"streamListen","params":{"streamId":"Extension"}}'
    client.sendall(bytes([0x81, 0x80 | len(listen), 0, 0, 0, 0]) + listen)
    assert b"Success" in client.recv(1000)
    return client


def test_a_client_that_does_not_read_is_let_go_and_holds_up_nobody(monkeypatch, caplog):
    monkeypatch.setattr(binding, "MAX_WAITING_EVENTS", 5)
    rounds, title = 30, "x" * 500_000

    async def attach(uri):
        async with visiting(uri) as quick:
            await quick.call("streamListen", streamId="Extension")
            for number in range(rounds):
                stage.write([record(f"tg-{number}", title=title, status="closed")])
                await quick.call("getVersion")
            return sum(event["type"] == "beadCreated" for event in quick.events)

    with serving(stage := Stage([])) as uri, deaf_client(uri) as deaf:
        assert asyncio.run(attach(uri)) == rounds
        taken = sum(map(len, iter(lambda: deaf.recv(1 << 20), b"")))
        assert taken < rounds * len(title)
    assert not caplog.records
