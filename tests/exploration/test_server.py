import http.client
import socket
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from support.exploration import Stage

from gridstation.daemon.server import Server, Service


def greeter(name, built):
    def build(live):
        async def greet(request):
            return web.Response(text=name + await request.text())

        built.append(name)
        app = web.Application()
        app.router.add_route("*", "/", greet)
        return app

    return Service(name, "http://{root}/", build)


@pytest.fixture
def built():
    return []


@pytest.fixture
def server(built):
    with Server([greeter("one", built), greeter("two", built)], Stage().live, pytest.fail) as server:
        server.start()
        yield server


def fetch(url, path=None, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request("POST" if body else "GET", path or urlsplit(url).path, body, headers)
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    return answer


def test_each_service_answers_under_its_own_token_and_is_built_for_the_first_client(server, built):
    assert built == []
    assert [fetch(url) for url in server.addresses.values()] == [(200, "one"), (200, "two")]
    assert built == ["one", "two"]


def test_a_wrong_token_a_foreign_host_and_a_foreign_origin_are_refused(server):
    url = server.addresses["one"]
    for path in ("/", "/ws", "/wrong/", "/%ff%00/", urlsplit(url).path[:-2] + "/"):
        assert fetch(url, path)[0] == 403, path
    for headers in ({"Host": "localhost.example.org"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert fetch(url, **headers)[0] == 403, headers
    assert fetch(url, Host="localhost:8000", Origin="http://localhost:8000") == (200, "one")


def test_a_request_that_is_too_large_or_not_http_is_refused_quietly(server, caplog):
    url = server.addresses["one"]
    assert fetch(url, body=b"x" * (2**20 + 1))[0] == 413
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as client:
        client.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert b" 400 " in client.recv(100)
    assert fetch(url) == (200, "one")
    assert not caplog.records


def test_a_station_that_can_open_no_port_says_so_and_goes_on(monkeypatch):
    def refuse(address):
        raise OSError("no loopback")

    monkeypatch.setattr(socket, "create_server", refuse)
    warnings = []
    with Server([greeter("one", [])], Stage().live, warnings.append) as server:
        server.start()
    assert server.addresses == {} and "no loopback" in warnings[0]
