"""A host over a small graph with a fixed clock, and the scripted visit from which the wire fixture is captured."""

import asyncio
import json
import re
import threading
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from gridstation import exploration
from gridstation.base.errors import GridError
from gridstation.base.home import Home
from gridstation.beads.model import epoch
from gridstation.compose import compose
from gridstation.config.reading import parse_config
from gridstation.daemon.live import LiveStation
from gridstation.daemon.server import Server
from gridstation.engine.tasks import Tasks
from gridstation.engine.workgraph import WorkGraph
from support.beads import record, snapshot

FIXTURE = Path(__file__).parents[1] / "exploration/frames.jsonl"
NOON = epoch("2026-06-15T12:00:00Z")
ISOLATE = {"isolateId": "isolates/1"}

READY = [record("tg-2", title="ready one", priority=0), record("tg-3", title="ready two", priority=0)]
FIRST = [record("tg-1", status="closed"), *READY]
LATER = [record("tg-1"), READY[0] | {"status": "closed"}, READY[1] | {"notes": "New"}, record("tg-4", "tg-3")]
LAST = LATER[:3]


class Stage:
    """Stands in for the station: one store, held in `records`, that is read the moment the graph is woken."""

    touched, poll_seconds = (), None

    def __init__(self, records=FIRST, *, read=True):
        self.records, self.writes, self.trouble = records, 0, None
        self.live, self._ticking = LiveStation(), threading.Lock()
        self.reload()
        if read:
            self.tick()

    def reload(self):
        self._tasks = Tasks(self, lambda: None)
        grid = compose(Home(Path("home"), Path("home/state")), parse_config('[substations.tg]\nroot = "."'))
        self.live.follow(grid, WorkGraph({"tg": self}, self._tasks, self.tick))

    def tick(self):
        with self._ticking:
            self.live.graph.advance(NOON)
            self._tasks.collect()
            self.live.graph.advance(NOON)

    def write(self, records):
        self.records, self.writes = records, self.writes + 1
        self.tick()

    def version(self):
        return self.writes

    def snapshot(self):
        if self.trouble:
            raise GridError(self.trouble)
        return snapshot(*self.records)

    def submit(self, work):
        (future := Future()).set_result(work())
        return future

    def server(self, service=None):
        return Server([service or exploration.service()], self.live, print)


def request(method, number="0", **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


class Visitor:
    """A client that shares no code with the host, and keeps every frame that it was sent."""

    def __init__(self, socket):
        self.socket, self.frames = socket, []

    @property
    def events(self):
        return [frame["params"]["event"]["extensionData"] for frame in self.frames if "id" not in frame]

    async def receive(self):
        self.frames.append(await self.socket.receive_json(timeout=60))
        return self.frames[-1]

    async def ask(self, frame):
        await self.socket.send_json(frame)
        while (reply := await self.receive()).get("id") != frame["id"]:
            pass
        return reply

    async def call(self, method, **params):
        return (await self.ask(request(method, **ISOLATE, **params)))["result"]


@asynccontextmanager
async def visiting(uri):
    # Dart's client offers compression too.
    async with aiohttp.ClientSession() as http, http.ws_connect(uri, compress=15, max_msg_size=0) as socket:
        yield Visitor(socket)


# A list in the visit is what the store holds from then on, which the next requery finds.
VISIT = [
    ("getVersion", {}),
    ("getVM", {}),
    ("getIsolate", ISOLATE),
    ("ext.leonard.core.handshake", ISOLATE),
    ("ext.exploration.core.handshake", ISOLATE),
    ("ext.leonard.core.get_stable_observation", {"policy": "action-relative", **ISOLATE}),
    *((f"ext.leonard.grid.{tool}", ISOLATE) for tool in ("ready", "snapshot", "stats", "events")),
    ("streamListen", {"streamId": "Extension"}),
    ("streamListen", {"streamId": "Extension"}),
    ("streamListen", {"streamId": "grid.controller.event"}),
    LATER,
    ("ext.leonard.grid.requery", ISOLATE),
    LAST,
    ("ext.exploration.grid.requery", ISOLATE),
    ("ext.exploration.grid.events", {"limit": "2", **ISOLATE}),
    ("ext.leonard.grid.events", {"limit": "-1", **ISOLATE}),
    ("ext.leonard.grid.reload", ISOLATE),
    ("ext.leonard.core.screenshot", ISOLATE),
    ("ext.leonard.grid.ready", {}),
    ("ext.leonard.grid.ready", {"isolateId": "isolates/2"}),
    ("getIsolate", {"isolateId": "bad"}),
    ("reloadSources", ISOLATE),
    ("streamCancel", {"streamId": "Extension"}),
    ("streamCancel", {"streamId": "Extension"}),
]


async def visit(stage, exchange):
    """Both sides' frames, a line each, with measured times set to 5. `exchange` answers the frames a request draws."""
    frames = []
    for step in VISIT:
        if isinstance(step, list):
            stage.records = step
        else:
            sent = request(step[0], str(sum("sent" in frame for frame in frames)), **step[1])
            frames += [{"sent": sent}, *({"received": frame} for frame in await exchange(sent))]
    return re.sub(r'("last\w+Ms": )\d+', r"\g<1>5", "".join(json.dumps(frame) + "\n" for frame in frames))


def visit_over_a_socket():
    async def over(uri):
        async with visiting(uri) as visitor:

            async def exchange(frame):
                visitor.frames.clear()
                await visitor.ask(frame)
                return visitor.frames

            return await visit(stage, exchange)

    with (stage := Stage()).server() as server:
        server.start()
        return asyncio.run(over(server.addresses["vm_service_uri"]))
