import re
from operator import itemgetter
from pathlib import Path

import pytest
from support.site import until

from gridstation.ops.operations import HTTP, offered_on

REPORTS = [operation.name for operation in offered_on(HTTP) if not operation.writes]
ACTIONS = [operation.name for operation in offered_on(HTTP) if operation.writes]
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("path", "verb"),
    [
        ("status", "status"),
        ("board", "bead board"),
        ("gates", "gate ls"),
        ("cost", "cost"),
        ("round?id=app-gated", "bead round app-gated"),
    ],
)
def test_a_report_is_what_its_verb_prints(busy_site, dashboard, path, verb):
    # Another test's bead may still be moving.
    until(lambda: dashboard.send(f"api/v1/{path}").json == busy_site.json(*verb.split()))


@pytest.mark.parametrize("edit", [("--plan", "rm -r src"), ("--description", "Other."), ("--set", "grid.circuit=full")])
def test_an_approval_covers_only_the_revision_that_the_page_showed(busy_site, dashboard, edit):
    bead = busy_site.bead("--substation", "app", "--blocked-by", "app-gated", approve=False)
    [(_, shown)] = dashboard.buttons("bead", id=bead)
    busy_site.grid("bead", "update", bead, *edit)
    assert "has changed since it was shown" in dashboard.post("approve", expect=409, **shown)["problem"]
    assert busy_site.state(bead) == "unapproved"

    revision, order = itemgetter("revision", "order")(dashboard.get("api/v1/order", id=bead).json)
    assert order.keys() >= {"id", "title", "description", "design", "acceptance_criteria", "issue_type", "terms"}
    assert dashboard.post("approve", id=bead, revision=revision)["approved"][0]["revision"] == revision
    assert busy_site.state(bead) == "blocked" and "Approved by Tester." in dashboard.words("bead", id=bead)
    assert dashboard.post("pause", id=bead)["state"] == "paused"
    assert ("resume", {"id": bead}) in dashboard.buttons()
    assert dashboard.post("resume", id=bead)["state"] == "blocked"
    assert dashboard.post("rearm", id=bead)["id"] == bead
    busy_site.grid("bead", "close", bead)


def test_a_gate_is_reworked_and_then_overruled_and_an_answered_gate_is_refused(busy_site, dashboard):
    def gate():
        return next((one["id"] for one in busy_site.gates() if one["bead"] == "app-ruled"), None)

    first = gate()
    assert dashboard.post("rework", id="app-ruled", note="Keep the $(table).")["round"] == 2
    busy_site.reaches("app-ruled", "gated")
    assert "Keep the $(table)." in busy_site.calls("build", "app-ruled")[-1].brief
    ruling = {"grades": {"regression-risk": "B"}, "rationale": "It is a copy."}
    assert "no open gate" in dashboard.post("resolve", expect=409, gate=first, **ruling)["problem"]
    dashboard.post("resolve", gate=gate(), **ruling)
    busy_site.reaches("app-ruled", "in_review")
    assert "regression-risk ruled by Tester It is a copy." in dashboard.words("bead", id="app-ruled")


def test_the_stream_speaks_at_once_and_again_after_a_change(busy_site, dashboard):
    with dashboard.opened("api/v1/changes") as stream:
        assert stream.headers.get_content_type() == "text/event-stream"
        assert stream.readline() + stream.readline() == b"data: {}\n\n"
        busy_site.grid("bead", "update", "app-old", "--priority", "3")
        assert stream.readline() == b"data: {}\n"


@pytest.mark.parametrize(
    ("action", "body", "status", "said"),
    [
        ("approve", b'{"id": "app-ready"}', 400, "revision"),
        ("approve", b'{"id": "app-ready", "revision": ""}', 400, "revision"),
        ("approve", b'{"id": "app-unfit", "revision": "0"}', 409, "no acceptance criteria"),
        ("pause", b'{"id": "app-ready", "force": true}', 400, "force"),
        ("pause", b'{"id": "app-ready"}', 409, "neither running nor approved"),
        ("pause", b'{"id": "\\ud800"}', 400, "body is wrong"),
        ("pause", b'{"id": "\xff"}', 400, "body is wrong"),
        ("pause", b"[" * 5000, 400, "body is wrong"),
        ("pause", b"", 400, "body is wrong"),
        ("pause", b" " * (2**20 + 1), 413, "at most"),
        ("rework", b'{"id": "app-gated", "note": " "}', 400, "blank"),
        ("resolve", b'{"gate": "app-gated", "grades": {"regression-risk": "A"}}', 400, "rationale"),
        ("resolve", b'{"gate": "app-gated", "grades": {"regression-risk": "Z"}, "rationale": "x"}', 409, "no grade"),
        ("land", b"{}", 404, "nothing"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_action_is_refused_by_name_and_changes_nothing(dashboard, action, body, status, said):
    answer = dashboard.send(f"api/v1/{action}", "POST", body, JSON)
    assert answer.status == status and said in answer.json["problem"]
    assert dashboard.get("api/v1/round", id="app-gated").json["state"] == "gated"


def test_nothing_changes_by_get_by_a_form_from_another_page_or_without_the_token(busy_site, dashboard):
    body = '{"id": "app-next"}'
    assert {dashboard.send(f"api/v1/{action}?id=app-next").status for action in ACTIONS} == {405}
    assert dashboard.send("api/v1/pause", "POST", body, {"Content-Type": "text/plain"}).status == 415
    for headers in ({"Origin": "http://example.org"}, {"Host": "example.org"}):
        assert dashboard.send("api/v1/pause", "POST", body, JSON | headers).status == 403
    assert dashboard.send("api/v1/pause", "POST", body, JSON, token="wrong").status == 403
    assert busy_site.state("app-next") == "blocked"


def test_the_manual_names_every_route():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    routes = {*(("GET", name) for name in (*REPORTS, "changes")), *(("POST", name) for name in ACTIONS)}
    assert set(re.findall(r"`(GET|POST) (\w+)", manual)) == routes


def test_the_verb_prints_the_address_or_says_how_to_start_a_station(busy_site, site):
    assert busy_site.grid("dashboard").out == busy_site.json("status")["dashboard_url"] + "\n"
    assert "grid up --detach" in site.grid("dashboard", code=1).err
