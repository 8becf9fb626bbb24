import html
import re
from collections import Counter
from urllib.request import ProxyHandler, build_opener

import pytest
from support.dashboard import MARKUP, Dashboard
from support.github_server import PULL_REQUESTS, github, in_review
from support.scripted_bd import ScriptedBd
from support.site import until

PAGES = ("", "board", "board?q=script", "graph", "spend", "bead?id=app-gated", "bead?id=app-ready", "bead?id=app-merge")


def test_the_first_page_puts_gates_merges_and_approvals_before_the_rest(dashboard):
    words = dashboard.words()
    order = ["Gates", "regression-risk (grade F)", "To merge", "Merge", "Reject it", "To approve", "Under way"]
    assert sorted(order, key=words.index) == order


def test_a_change_in_review_names_what_it_unblocks_and_what_those_still_wait_for(dashboard):
    unblocks = dashboard.words().partition("Merging it unblocks ")[2].partition(" The diff")[0]
    assert "app-last Add a file · also waits for app-gated" in unblocks
    assert "lib-user Add a file · not approved" in unblocks
    assert re.search("app-next Add a file( [^·]|$)", unblocks)


def test_a_gate_names_the_beads_that_wait_behind_it(dashboard):
    assert "Holds back app-last Add a file · also waits for app-merge" in dashboard.words().partition("To merge")[0]
    assert "Holds back app-last" in dashboard.words("bead", id="app-gated")


@pytest.mark.long
def test_a_pull_request_is_one_click_away(make_site):
    site = make_site(**PULL_REQUESTS)
    with github(site) as hub:
        link = f'href="{in_review(site, hub).url}"'
        site.up()
        dashboard = Dashboard(site)
        assert link in dashboard.get().body and link in dashboard.get("bead", id="app-1").body
        site.grid("down")


def test_an_edit_to_the_configuration_is_told_until_it_is_applied(site):
    site.up()
    dashboard = Dashboard(site)
    site.configure(budget={"day_usd": 70})
    assert "grid reload" in dashboard.words() and dashboard.get("api/v1/status").json["config_changed"]
    site.grid("reload")
    until(lambda: "$0.00 of $70.00" in dashboard.words())
    assert "grid reload" not in dashboard.words()


def test_only_a_bead_that_is_fit_and_shown_whole_has_an_approve_button(dashboard):
    def approvable(*page, **query):
        return {body["id"] for action, body in dashboard.buttons(*page, **query) if action == "approve"}

    assert approvable() & {"app-ready", "app-unfit", "app-long"} == {"app-ready"}
    assert "It has no acceptance criteria." in dashboard.words()
    assert approvable("bead", id="app-unfit") == set()
    assert approvable("bead", id="app-long") == {"app-long"}
    assert "The very end." in dashboard.words("bead", id="app-long")


@pytest.mark.parametrize("path", PAGES)
def test_text_from_beads_and_agents_stays_text(dashboard, path):
    answer = dashboard.send(path)
    assert answer.status == 200
    assert answer.body.count("<script") == 1 and "<img src=x" not in answer.body and "\u202e" not in answer.body
    assert path == "spend" or MARKUP[:40] in html.unescape(answer.body)
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    assert "unsafe" not in answer.headers["Content-Security-Policy"]
    assert answer.headers["Referrer-Policy"] == "no-referrer"


def test_a_character_that_would_reorder_a_plan_or_hide_in_it_is_spelled_out(dashboard):
    assert r"ls #\u202e\U000e0041" in dashboard.words("bead", id="app-ready")


def test_a_gated_bead_shows_its_circuit_output_grades_proof_diff_and_timeline(dashboard):
    words, page = dashboard.words("bead", id="app-gated"), dashboard.get("bead", id="app-gated").body
    steps = {path: state for state, path in re.findall(r'<li class="(\w+)" data-step="([^"]+)"', page)}
    assert steps == {
        step["path"]: step["state"] for step in dashboard.get("api/v1/round", id="app-gated").json["steps"]
    }
    assert "> Write hello.txt" in words and '"type"' not in words
    for told in ("B spec-adherence", "F regression-risk", "No proof", "app-gated.txt +1", "+app-gated", "Approved by"):
        assert told in words


def test_the_timeline_says_that_a_skipped_step_was_skipped_and_not_done(dashboard):
    steps = dashboard.get("api/v1/round", id="app-gated").json["steps"]
    skipped = [step["path"] for step in steps if step["skipped"]]
    timeline = dashboard.words("bead", id="app-gated").partition("Timeline")[2]
    assert skipped and "done build" in timeline
    for path in skipped:
        assert f"skipped {path}" in timeline and f"done {path}" not in timeline


def test_a_delivered_change_shows_its_receipt(dashboard):
    assert "Receipt Change Wrote it." in dashboard.words("bead", id="app-merge")


def test_an_idle_bead_shows_the_rows_of_mount(busy_site, dashboard):
    words = dashboard.words("bead", id="app-last")
    assert "Waits for app-" in words and "app-merge Export invoices in review" in words
    for row in busy_site.json("mount", "app-last", code=1)["preconditions"]:
        assert f"{row['outcome'].lower()} {row['precondition'].replace('_', ' ')} {row['detail']}" in words


def test_the_board_gives_the_reasons_of_the_verb_and_filters_pages_and_searches(busy_site, dashboard):
    words = dashboard.words("board", substation="app")
    for row in busy_site.json("bead", "board")["beads"]:
        assert (row["id"] in words and row["reason"] in words) == (row["substation"] == "app")
    pages = [dashboard.words("board", substation="lib", state="unapproved", page=page) for page in (1, 2, 99)]
    assert [len(re.findall(r"lib-\w+", page)) for page in pages] == [100, 21, 21]
    assert set(re.findall(r"app-\w+(?= [A-Z])", dashboard.words("board", q="invoice"))) == {"app-merge", "app-old"}
    assert "No bead matches." in dashboard.words("board", q='" NEAR( zebra*')


def test_the_board_counts_each_state_as_the_verb_does(busy_site, dashboard):
    def agree():
        counts = Counter(row["state"].replace("_", " ") for row in busy_site.json("bead", "board")["beads"])
        chips = re.findall(r">([a-z ]+) <b>(\d+)</b>", dashboard.get("board").body)
        return {state: int(count) for state, count in chips} == {"all": counts.total(), **counts}

    until(agree)


def test_an_address_without_its_last_slash_or_from_an_earlier_session_still_leads_somewhere(dashboard):
    with build_opener(ProxyHandler({})).open(dashboard.url.removesuffix("/")) as answer:
        assert answer.url == dashboard.url
    assert "> Write hello.txt" in dashboard.words("bead", id="app-gated", attempt=999)


def test_the_graph_crosses_substations_and_each_of_its_beads_has_a_page(dashboard):
    page = html.unescape(dashboard.get("graph").body)
    assert "lib-user waits for external:app:export" in page and "external:app:export waits for app-merge" in page
    assert "app-last Add a file Waits for app-" in dashboard.words("graph")
    links = set(re.findall(r'href="(bead\?[^"]+)"', page))
    assert len(links) == 6 and all(dashboard.send(link).status == 200 for link in links)
    assert "An odd id" in dashboard.words("graph", id="app-last")


def test_spend_never_passes_an_unknown_cost_off_as_nothing(dashboard):
    words = dashboard.words("spend")
    assert re.search(r"frontier \d+ \$\d", words) and re.search(r"big-1 \d+ \$\d", words)
    assert re.search(r"mid \d+ unknown", words) and "Budget $50.00" in words


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("bead?id=app-gatd", 409, "Did you mean app-gated?"),
        ("bead?id=%00%ff", 409, "No bead has the id"),
        ("bead", 400, "missing required field `id`"),
        ("board?state=asleep", 400, "asleep"),
        ("board?substation=apps", 409, "Did you mean"),
        ("board?page=-1", 400, "page"),
        ("spend?days=99999999999", 400, "days"),
        ("no/such/page", 404, "nothing at this address"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(dashboard, path, status, said):
    answer = dashboard.send(path)
    assert (answer.status, answer.headers.get_content_type()) == (status, "text/html")
    assert said in answer.body


@pytest.mark.long
def test_a_bd_store_is_shown_as_last_read_and_as_unknown_once_it_stops_answering(site):
    bd = ScriptedBd(site.repo, site.root / "bin", {"id": "app-1", "title": "Kept by bd"})
    site.env["PATH"] = bd.path
    site.configure(app={"store": "bd"})
    site.up()
    dashboard = Dashboard(site)
    until(lambda: "Kept by bd" in dashboard.words("board"))
    assert "Kept by bd" in dashboard.words("bead", id="app-1")
    assert not [call for call in bd.calls() if any(word.startswith(("--id", "--limit=1")) for word in call)]
    dashboard.post("approve", **dashboard.buttons()[0][1])

    def has_landed():
        words = dashboard.words("board")
        assert "unapproved" not in words
        return "Landed on" in words

    until(has_landed)
    bd.act(fault="fails")
    bd.put()
    until(lambda: "The beads of app are unknown" in dashboard.words("board"))
    assert "No open bead" not in dashboard.words("graph") and '<code class="command">cd ' in dashboard.get().body
    assert 'href="#unknown"' in dashboard.get().body and 'id="unknown"' in dashboard.get().body
    assert "Nothing needs you" not in dashboard.words() and "No bead is open" not in dashboard.words("board")
