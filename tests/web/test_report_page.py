"""The first page as the morning's report."""

import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from support.dashboard import Dashboard
from support.site import OWN_FILE, until, wait_for

from gridstation.base.home import home_at
from gridstation.compose import load
from gridstation.engine.workgraph import GraphState
from gridstation.ops.morning.review import WaitingChange
from gridstation.web.pages import PAGES
from gridstation.web.report_page import _stacks
from gridstation.web.request_view import RequestView


def test_changes_that_meet_in_one_above_them_are_one_stack():
    after = {"a": [], "alone": [], "b": [], "c": ["b"], "top": ["a", "b", "c"]}
    changes = [WaitingChange(name, "", "", "", lower, [], "", "", [], 1, None, False) for name, lower in after.items()]
    assert [[change.id for change in stack] for stack in _stacks(changes)] == [["alone"], ["a", "b", "c", "top"]]


def test_a_waiting_change_has_its_three_decisions_on_both_pages(dashboard):
    for page in (dashboard.buttons(), dashboard.buttons("bead", id="app-merge")):
        assert ("merge", {"ids": ["app-merge"], "rounds": {"app-merge": 1}}) in page
        assert ("rework", {"id": "app-merge"}) in page and ("reject", {"id": "app-merge"}) in page


@pytest.mark.long
def test_a_change_that_conflicts_while_it_waits_has_no_merge_button(site, monkeypatch):
    """It is drawn with no station running, because one would soon take the change away to have it rebuilt."""
    for name in ("HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, site.env.get(name, site.env["HOME"]))
    site.configure(app={"delivery": "branch"})
    bead = site.bead()
    site.drain()

    def pages():
        live = SimpleNamespace(grid=load(home_at(site.repo)), graph=SimpleNamespace(view=GraphState(), paths=()))
        queries = {"": {}, "bead": {"id": bead}}
        return [
            draw(RequestView(live), query(**queries[name])) for name, (query, draw) in PAGES.items() if name in queries
        ]

    assert all('data-action="merge"' in page for page in pages())
    site.commit({f"{bead}.txt": "A person's own.\n"}, push=True)
    for page in pages():
        assert 'data-action="merge"' not in page and 'data-action="reject"' in page
        assert f"It conflicts with origin/main, in {bead}.txt." in page
    assert "Nothing needs you" in pages()[0]


@pytest.mark.long
def test_a_merge_that_fails_its_plan_says_so_until_it_is_asked_for_again(site):
    site.configure(app={"delivery": "branch"})
    site.role("build", f'[ "$GRID_ROUND" = 1 ] || {{\n{wait_for("mend")}touch mended; }}\n{OWN_FILE}')
    site.load(
        {"id": "app-1"},
        {"id": "app-2", "metadata": {"validation_plan": "test -e mended || ! cat app-1.txt app-2.txt"}},
    )
    site.grid("approve", "app-1", "app-2")
    site.drain()
    site.up()
    dashboard = Dashboard(site)
    dashboard.post("merge", ids=["app-1", "app-2"])

    def says(words):
        return all(words in page for page in (dashboard.words(), dashboard.words("bead", id="app-2")))

    until(lambda: says("It went back to its builder"))
    assert says("plan failed") and says("app-1 app-2")
    site.signal("mend")
    until(lambda: says("It has been rebuilt since"))
    dashboard.post("merge", ids=["app-2"], wait=True)
    assert "did not go through" not in dashboard.words() + dashboard.words("bead", id="app-2")


def test_last_night_costs_the_same_on_both_pages_and_in_the_report(dashboard):
    total = f"${dashboard.get('api/v1/report').json['cost_usd']:.2f}"
    assert total != "$0.00" and f"Cost since noon yesterday: {total}" in dashboard.words()
    assert dashboard.words("spend", night=1).startswith(total)


@pytest.mark.long
def test_beads_that_fail_filing_take_no_place_from_a_chain_which_is_approved_whole_or_not_at_all(site):
    unfit = ({"id": f"app-u{number}", "priority": 0, "metadata": {"validation_plan": "if"}} for number in range(30))
    behind = {"dependencies": [{"depends_on_id": "app-1", "type": "blocks"}]}
    behind_both = {"dependencies": [{"depends_on_id": bead, "type": "blocks"} for bead in ("app-1", "app-4")]}
    site.load(*unfit, {"id": "app-1"}, {"id": "app-2", **behind_both}, {"id": "app-4"})
    site.load({"id": "app-3", "acceptance_criteria": "", **behind})
    site.up()
    dashboard = Dashboard(site)

    def chain():
        [body] = [body for action, body in dashboard.buttons() if "others" in body]
        return body

    seen = chain()
    assert seen["others"].keys() == {"app-1", "app-2", "app-4"}
    shown = dashboard.words().partition("Read the chain")[2]
    assert shown.index("app-4") < shown.index("app-2")
    assert "app-3 Add a file It cannot be approved yet" in dashboard.words()
    site.grid("bead", "update", "app-2", "--description", "Add another file.")
    assert "app-2 was not approved" in dashboard.post("approve", 409, **seen)["problem"]
    assert site.state("app-1") == "unapproved"
    dashboard.post("approve", **chain())
    site.reaches("app-2", "landed")


@pytest.mark.long
def test_the_address_outlasts_a_restart_unless_another_program_took_its_port(site):
    def address_after_a_start():
        station = site.up()
        url = urlsplit(Dashboard(site).url)
        site.grid("down")
        station.wait(60)  # It closes the port after `down` has returned.
        return url

    first = address_after_a_start()
    assert address_after_a_start() == first
    assert (site.repo / ".git/grid/control/last-address.json").stat().st_mode & 0o077 == 0
    with socket.create_server(("127.0.0.1", first.port)):
        other = address_after_a_start()
    assert other.port != first.port and other.path != first.path
