"""The real Apprise, and a server of the test's own on the loopback."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.site import OWN_FILE, result, until, wait_for

from gridstation.daemon import messages
from gridstation.engine import resident

SECRET = "hunter2secret"


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def inbox(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), Inbox) as server:
        server.received, server.status = [], 200
        server.url = f"json://ada:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site.env["PAGER_URL"] = server.url
        site.configure(station={"notify": ["env:PAGER_URL"]})
        yield server
        server.shutdown()


def notify_row(site, **options):
    return next(row for row in site.json("doctor", code=None, **options)["checks"] if row["check"] == "notify")


def test_gates_and_the_end_of_the_work_come_as_one_message_and_an_idle_station_sends_none(site, inbox):
    asking = result({"question": "Which one?"})
    site.role("build", f'if [ "$GRID_BEAD_ID" = app-good ]; then {OWN_FILE}else\n{asking}fi')
    site.load({"id": "app-good"}, {"id": "app-one"}, {"id": "app-two"})
    site.grid("approve", "--all")
    site.drain()
    site.drain()
    [message] = inbox.received
    assert message["title"] == "app needs you and has finished"
    *gates, summary = message["message"].splitlines()
    assert sorted(line.partition(":")[0] for line in gates) == ["app-one", "app-two"] and "Which one?" in gates[0]
    assert summary.startswith("The work is done: 1 landed, 2 for you. 3 calls")


def test_a_failed_delivery_stops_nothing_and_the_address_is_written_nowhere(site, inbox):
    inbox.status = 500
    site.configure(station={"inherit": ["PAGER_*"], "notify": ["env:PAGER_URL", "env:UNSET_URL"]})
    site.role("build", OWN_FILE + 'env | tee "$SITE/agents-env"')
    bead = site.bead(plan="env")
    done = site.drain()
    assert site.state(bead) == "landed" and len(inbox.received) == 1
    assert "was not sent" in done.err and "UNSET_URL, which is not set" in done.err
    assert SECRET not in done.out + done.err
    assert [path for path in site.root.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []


def test_a_station_that_fails_again_and_again_says_so_once(site, inbox, monkeypatch):
    def fail(*_):
        raise OSError("The roof is gone")

    monkeypatch.setattr(resident, "serve", fail)
    for _ in range(2):
        site.drain(code=1)
    [message] = inbox.received
    assert message["title"] == "app has stopped" and "The roof is gone" in message["message"]


def test_doctor_checks_the_addresses_and_repeats_none(site, inbox, monkeypatch, caplog):
    assert notify_row(site)["status"] == "ok"
    site.configure(station={"notify": [inbox.url, f"nosuch://{SECRET}", f"env:{inbox.url}"]})
    row = notify_row(site)
    assert row["status"] == "warning" and "Entry 2" in str(row) and "Entry 3" in str(row)
    assert SECRET not in str(row) + caplog.text
    monkeypatch.setitem(sys.modules, "apprise", None)
    row = notify_row(site)
    assert row["status"] == "failed" and "pip install '.[notify]'" in row["remedy"]
    assert "pip install '.[notify]'" in site.drain().err and inbox.received == []


@pytest.mark.parametrize("line", [f'notify = "ntfy://{SECRET}"', f"notify = [ntfy://{SECRET}]"])
def test_a_mistake_in_the_setting_is_refused_without_the_address(site, line):
    (site.repo / "grid.toml").write_text(f"[station]\n{line}\n")
    refused = site.grid("status", code=1).err
    assert "notify" in refused and SECRET not in refused


@pytest.mark.long
def test_a_long_burst_is_cut_and_keeps_its_summary(site, inbox):
    site.role("build", result({"question": "Which one?"}))
    site.load(*({"id": f"app-{number}"} for number in range(messages.MOST_LINES + 1)))
    site.grid("approve", "--all")
    site.drain()
    [message] = inbox.received
    lines = message["message"].splitlines()
    assert (len(lines), lines[-2]) == (messages.MOST_LINES, "and 3 more") and "13 for you" in lines[-1]


@pytest.mark.long
def test_a_reload_is_no_news_and_forgets_no_work_and_a_stop_is_told(site, inbox):
    site.role("build", wait_for("go") + OWN_FILE)
    bead = site.bead()
    station = site.up()
    until(site.calls)
    site.grid("reload")
    site.signal("go")
    site.reaches(bead, "landed")
    until(lambda: not (site.repo / ".git/grid/control/working-since").exists())
    site.grid("down")
    station.wait(30)
    [message] = inbox.received
    assert message["title"] == "app has finished and has stopped" and "1 landed" in message["message"]
