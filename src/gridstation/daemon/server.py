"""The one server of a resident station: a port on loopback, and a thread that sleeps until someone connects."""

import base64
import os
import select
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from gridstation.base.errors import DiskFull
from gridstation.base.files import write_whole
from gridstation.daemon.live import LiveStation

if TYPE_CHECKING:
    from aiohttp.web import Application

LOOPBACK = "127.0.0.1"
_FIRST_READ_SECONDS = 30
_TOKEN_BYTES = 17
_CLOSING_SECONDS = 10


class Service(NamedTuple):
    """An application that is served under /TOKEN/, with a token of its own."""

    name: str
    """The key under which `status` gives its address."""
    address: str
    """A template of its address, with {root} for HOST:PORT/TOKEN."""
    build: Callable[[LiveStation], "Application"]
    """Called on the server's thread, inside its event loop, when the first client connects."""
    keeps_address: bool = False
    """Whether the station's next start serves it at the same address, so that an open page goes on working."""


class LastAddress(Struct, frozen=True):
    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    tokens: dict[str, str] = {}


class Port(NamedTuple):
    """What a restarted station needs to keep its addresses."""

    descriptor: int
    tokens: dict[str, str]


class Server:
    """The server of some services. It listens from the start, and imports aiohttp when the first client connects."""

    def __init__(
        self,
        services: Sequence[Service],
        live: LiveStation,
        warn: Callable[[str], None],
        kept: Port | None = None,
        address_file: Path | None = None,
    ) -> None:
        self.addresses: dict[str, str] = {}
        self._services = services
        self._tokens = {service.name: _new_token() for service in services} | (kept.tokens if kept else {})
        self._address_file = address_file
        self.live = live
        self._warn = warn
        self._port = socket.socket(fileno=kept.descriptor) if kept else None
        self._thread = threading.Thread(target=self._run, name="server", daemon=True)

    def __enter__(self) -> "Server":
        self._stopper, self._stopped = socket.socketpair()
        try:
            if self._services and not self._port:
                self._port = self._reopen_last_address() or self._open_new_address()
        except OSError as error:
            self._warn(f"The station runs without a dashboard or an exploration host: no port could be opened. {error}")
        if self._port:
            self._port.set_inheritable(False)
            host = f"{LOOPBACK}:{self._port.getsockname()[1]}"
            self.addresses = {
                service.name: service.address.format(root=f"{host}/{self._tokens[service.name]}")
                for service in self._services
            }
        return self

    def start(self) -> None:
        """Start answering clients. Call it once `live` follows a station. It is safe to repeat."""
        if self._port and self._thread.ident is None:
            self._thread.start()

    def give_up_port(self) -> Port | None:
        """Take no more clients, and return the port. It goes on listening, so new clients wait for its next owner."""
        port = Port(os.dup(self._port.fileno()), self._tokens) if self._port and self._port.fileno() >= 0 else None
        self._stopper.send(b".")
        return port

    def __exit__(self, *_: object) -> None:
        self._stopper.send(b".")
        if self._thread.is_alive():
            self._thread.join(_CLOSING_SECONDS)
        for opened in filter(None, (self._port, self._stopper, self._stopped)):
            opened.close()

    def _reopen_last_address(self) -> socket.socket | None:
        """Return None if there was none, or if another program has its port, and so may have been sent its tokens."""
        if self._address_file is None:
            return None
        try:
            last = msgspec.json.decode(self._address_file.read_bytes(), type=LastAddress)
            port = socket.create_server((LOOPBACK, last.port))
        except (OSError, msgspec.DecodeError):
            return None
        self._tokens |= last.tokens
        return port

    def _open_new_address(self) -> socket.socket:
        port = socket.create_server((LOOPBACK, 0))
        tokens = {service.name: self._tokens[service.name] for service in self._services if service.keeps_address}
        if self._address_file:
            with suppress(OSError, DiskFull):  # The next start then takes a new address too.
                write_whole(self._address_file, msgspec.json.encode(LastAddress(port.getsockname()[1], tokens)), 0o600)
        return port

    def _run(self) -> None:
        assert self._port
        poll = select.poll()
        poll.register(self._port, select.POLLIN)
        poll.register(self._stopped, select.POLLIN)
        if self._stopped.fileno() in dict(poll.poll()):
            return
        # Whatever ends this thread closes the port, so that clients are refused and do not hang.
        with self._port:
            reading = self.live.graph.look_at_all()  # From now on the graph shows every bead.
            import asyncio

            from gridstation.daemon import routing

            wait(filter(None, [reading]), _FIRST_READ_SECONDS)
            builders = {self._tokens[service.name]: service.build for service in self._services}
            asyncio.run(routing.serve(self._port, self._stopped, builders, self.live))


def _new_token() -> str:
    return base64.urlsafe_b64encode(os.urandom(_TOKEN_BYTES)).decode()
