"""The real gh, against a scripted GitHub."""

import signal

import pytest
from support.forge_contract import ForgeContract
from support.gh_contract import GhContract
from support.github_host import GitHubHost
from support.github_server import PULL_REQUESTS, files_at, github, in_review
from support.model_server import ModelServer
from support.real_agents import give_agent
from support.scenes import approved, debris, landings
from support.site import ROUND_FILE, until


@pytest.fixture
def site(make_site):
    return make_site(**PULL_REQUESTS)


@pytest.fixture
def hub(site, tool):
    with github(site, tool("gh")) as scripted:
        yield scripted


@pytest.fixture
def host(site, hub):
    return GitHubHost(site, hub)


class TestWithGh(GhContract):
    pass


class TestGitHub(ForgeContract):
    pass


def test_an_issue_goes_through_a_red_check_a_comment_a_kill_and_a_squash(site, hub):
    def waits_after(round_number):
        until(lambda: (story := site.round(bead))["state"] == "in_review" and story["round"] == round_number)

    site.configure(station={"circuit": "reviewed"}, app={"pr": {"poll": "0.5s"}})
    site.role("build", ROUND_FILE)
    other = hub.issue("Another matter")
    issue = hub.issue("Count the rounds. Fixes #1", "Write the number of the round to a text file.", ["agent"])
    [bead] = site.json("bead", "import", "--github", "acme/demo", "--label", "agent")["added"]
    site.grid("bead", "update", bead, "--plan", "test -s round.txt", "--acceptance", "The file holds the number.")
    site.grid("approve", bead)

    killed = site.spawn("up", env={"GRID_CRASH_AT": "after gh AddComment"})
    waits_after(1)
    pull = hub.pull_of(bead)
    hub.check(pull, log="\x1b[31mtest_rounds FAILED\x1b[0m\n")
    assert killed.wait(60) == -signal.SIGKILL

    site.up()
    waits_after(2)
    hub.comment_on_line(pull, "wanda", "Count once more.")
    waits_after(3)
    hub.merge(pull)
    site.reaches(bead, "landed")

    _, mending, answering = site.calls("build")
    assert "test_rounds FAILED" in mending.brief and "Count once more." in answering.brief
    assert (hub.pulls, len(pull.comments), len(site.calls("critic"))) == ([pull], 2, 7)
    assert (site.json("show", bead)["status"], issue["state"], other["state"]) == ("closed", "CLOSED", "OPEN")
    assert site.on_base("show", "main:round.txt") == "3" and len(landings(site, bead)) == 1 and debris(site) == []


def test_a_station_that_starts_with_many_pull_requests_asks_about_them_once(site, hub):
    site.configure(app={"pr": {"poll": "1000h"}})
    beads = [f"app-{number}" for number in range(6)]
    site.load(*({"id": bead} for bead in beads))
    site.grid("approve", *beads)
    site.drain()
    assert (len(hub.pulls), len(hub.requests)) == (6, 6 * 3 + 1)
    hub.requests.clear()
    site.drain()
    assert [(name, len(body["variables"]["ids"])) for name, body in hub.requests] == [("Poll", 6)]


def test_a_pull_request_that_github_refuses_is_gated_with_its_words(site, hub):
    site.configure(app={"pr": {"draft": True}})
    refusal = {"type": "UNPROCESSABLE", "message": "Draft pull requests are not supported in this repository."}
    hub.faults["CreatePullRequest"] = 200, {"data": {"done": None}, "errors": [refusal]}
    bead = site.bead()
    site.drain()
    [gate] = site.gates()
    assert gate["kind"] == "delivery" and refusal["message"] in gate["reason"] and hub.tip(f"grid/{bead}")


def test_every_way_of_merging_lands_the_bead_and_releases_its_dependant(site, hub):
    methods = {"app-1": "squash", "app-2": "rebase", "app-3": "merge"}
    hub.requires_checks = True
    site.configure(app={"pr": {"auto_merge": "rebase"}})
    approved(site, *methods)
    waits = [{"depends_on_id": bead, "type": "blocks"} for bead in methods]
    approved(site, "app-4", plan="ls app-1.txt app-2.txt app-3.txt", dependencies=waits)
    site.drain()
    assert site.state("app-4") == "blocked" and {pull.auto_merge for pull in hub.pulls} == {"REBASE"}
    for bead, method in methods.items():
        hub.merge(hub.pull_of(bead), method)
    site.configure(app={"pr": {"auto_merge": None, "draft": True}})
    hub.requests.clear()
    site.drain()
    assert [site.state(bead) for bead in (*methods, "app-4")] == ["landed", "landed", "landed", "in_review"]
    assert hub.pull_of("app-4").draft and hub.count("Poll") <= 2
    assert [left for left in debris(site) if "app-4" not in str(left)] == []


def test_a_closed_pull_request_gates_until_it_is_reopened_or_replaced(site, hub):
    pull = in_review(site, hub)
    for state, expected in (("CLOSED", "gated"), ("OPEN", "in_review"), ("CLOSED", "gated"), ("CLOSED", "gated")):
        pull.state = state
        site.drain()
        assert (site.state("app-1"), len(hub.pulls)) == (expected, 1)
    [gate] = site.gates()
    assert gate["kind"] == "pr-closed" and pull.url in gate["reason"]
    site.grid("gate", "resolve", gate["id"])
    site.drain()
    assert [one.state for one in hub.pulls] == ["CLOSED", "OPEN"] and len(site.calls()) == 2
    assert site.round("app-1")["pull_request_url"] == hub.pulls[1].url


def test_a_bead_says_when_it_cannot_be_followed_and_a_merge_elsewhere_is_no_landing(site, hub):
    pull = in_review(site, hub)
    hub.faults["*"] = 502, "Bad gateway"
    site.drain()
    story = site.round("app-1")
    assert story["state"] == "in_review" and "HTTP 502" in story["reason"]
    hub.faults.clear()
    site.on_base("branch", "release", "main")
    pull.base = "release"
    hub.merge(pull)
    site.drain()
    assert "merged into release" in site.gates()[0]["reason"]
    site.on_base("branch", "-f", "main", "release")
    site.drain()
    assert site.state("app-1") == "landed"


def test_a_login_that_is_gone_holds_an_ending_only_while_auto_merge_is_set(site, hub):
    hub.requires_checks = True
    site.configure(app={"pr": {"auto_merge": "squash"}})
    pull = in_review(site, hub)
    del site.env["GH_TOKEN"]
    site.grid("bead", "close", "app-1")
    story = site.round("app-1")
    assert story["state"] == "blocked" and "gh auth login" in story["reason"] and pull.url in story["reason"]
    site.configure(app={"pr": {"auto_merge": "off"}})
    site.drain()
    story = site.round("app-1")
    assert story["state"] == "closed" and "is left as it is. gh is not logged in" in story["reason"]


@pytest.mark.timeout(300)
def test_a_real_agent_builds_and_describes_in_the_sandbox_and_cannot_read_ghs_login(site, hub, tool):
    def script(request):
        if "# Describe one change" in request.text:
            return {"result": {"title": "Count the rounds", "summary": "It adds one file."}}
        look = '{ echo "$GRID_ROUND $GH_TOKEN"; cat ~/.config/gh/config.yml 2>/dev/null; } > round.txt'
        return {"text": "Counted."} if request.turn else {"shell": look}

    tool("bwrap")
    site.configure(station={"sandbox": "required"})
    with ModelServer(script) as server:
        give_agent(site, tool("claude"), server)
        approved(site, "app-1")
        site.drain()
        pull = hub.pull_of("app-1")
        assert pull.title == "Count the rounds" and "It adds one file." in pull.body
        hub.push(pull.branch, {"theirs": "1"})
        hub.check(pull, log="It broke.")
        site.drain()
    hub.merge(pull)
    site.drain()
    assert (site.state("app-1"), files_at(site, "main")) == ("landed", {"round.txt": "2", "theirs": "1"})
    assert server.strays == [] and debris(site) == []


def test_auto_merge_is_turned_off_and_that_is_said_once_however_often_the_station_dies(site, hub):
    hub.requires_checks = True
    site.configure(app={"pr": {"auto_merge": "squash"}})
    pull = in_review(site, hub)
    site.run("bead", "close", "app-1", env={"GRID_CRASH_AT": "before gh DisablePullRequestAutoMerge"}, code=-9)
    assert pull.auto_merge
    for place in ("after gh DisablePullRequestAutoMerge", "after gh AddComment"):
        site.drain(env={"GRID_CRASH_AT": place}, code=-9)
    site.drain()
    assert (site.state("app-1"), pull.auto_merge, len(pull.comments)) == ("closed", None, 1)
