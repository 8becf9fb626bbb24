"""The real tea, against a real Gitea."""

import signal

import pytest
from support.forge_contract import BRANCH, ForgeContract, drain_until, push_branch
from support.gitea_host import GiteaHost
from support.gitea_server import PAGE_SIZE, gitea_server
from support.scenes import approved, debris
from support.site import ROUND_FILE, until

from gridstation.base.errors import GridError

WORKFLOW = "on: pull_request\nname: CI\njobs:\n  test:\n    runs-on: linux\n    steps:\n      - run: make test\n"


@pytest.fixture(scope="session")
def gitea(tool):
    with gitea_server(tool("gitea")) as server:
        yield server


@pytest.fixture
def host(site, gitea, tool):
    return GiteaHost(site, gitea, tool("tea"))


class TestGitea(ForgeContract):
    def test_a_resolved_conversation_hides_no_later_one_on_its_line(self, host, forge, pull):
        said = [{"path": "grid-app-1", "body": text, "new_position": 1} for text in ("Settled.", "A reply.")]
        host.api("POST", f"pulls/{pull.number}/reviews", {"event": "COMMENT", "comments": said}, "wanda")
        host.resolve_conversation("Settled.")
        host.comment_on_line(BRANCH, "wanda", "grid-app-1", "One more thing.")
        assert [remark.text for remark in forge.remarks(pull)] == ["One more thing."]

    def test_a_repository_that_was_renamed_is_reached_by_its_old_name(self, site, host, forge, pull):
        host.path = "repos/" + host.gitea.api("PATCH", host.path, {"name": f"{host.name}-new"})["full_name"]
        assert [found.id for found in forge.find(BRANCH)] == [pull.id]
        forge.comment(pull, "Still here.")
        assert [remark.text for remark in forge.remarks(pull)] == ["Still here."]

    def test_auto_merge_is_seen_at_the_end_of_a_timeline_that_comes_in_pages(self, host, forge, pull, monkeypatch):
        monkeypatch.setattr(host.gitea, "always_pages", True)
        host.require_check("tests")
        for _ in range(2 * PAGE_SIZE):
            host.comment(BRANCH, "reed", "Any news?")
        forge.merge_when_ready(pull, "squash")
        assert forge.poll([pull.id])[0].auto_merge

    def test_auto_merge_uses_no_method_that_the_repository_forbids(self, host, forge, pull):
        host.gitea.api("PATCH", host.path, {"has_pull_requests": True, "allow_merge_commits": False})
        host.require_check("tests")
        for turn_on in (forge.merge_when_ready, forge.resume_merge):
            with pytest.raises(GridError, match=r"does not allow the method merge\. It allows squash"):
                turn_on(pull, "merge")
        forge.merge_when_ready(pull, "squash")
        assert forge.poll([pull.id])[0].auto_merge == "squash"

    def test_an_import_says_so_if_issues_are_turned_off(self, site, host):
        host.gitea.api("PATCH", host.path, {"has_issues": False})
        assert "keeps no issues" in site.grid("bead", "import", "--issues", code=1).err


@pytest.mark.timeout(300)
def test_two_dependent_issues_through_a_red_status_a_requested_change_a_kill_and_two_squashes(site, host):
    def waits_after(bead, round_number):
        until(lambda: (story := site.round(bead))["state"] == "in_review" and story["round"] == round_number)

    host.require_check("tests", required_approvals=1, block_on_rejected_reviews=True)
    site.configure(app={"stack": True, "validation_plan": "ls *.txt", "pr": {"poll": "1s"}})
    site.role("build", 'echo "$GRID_ROUND" > "$GRID_BEAD_ID.txt"')
    issues = [host.issue("Count the rounds", "Write the round to a text file.", ["agent"])]
    issues.append(host.issue("Count them again", "Write the round to another file.", ["agent"], blocked_by=issues))
    first, second = sorted(site.json("bead", "import", "--issues", "--label", "agent")["added"])
    lower, upper = f"grid/{first}", f"grid/{second}"
    for bead in (first, second):
        site.grid("bead", "update", bead, "--acceptance", "The file holds the number.")
    site.grid("approve", "--all")

    killed = site.spawn("up", env={"GRID_CRASH_AT": "after tea post comments"})
    waits_after(second, 1)
    assert [(pull.branch, pull.base) for pull in host.pulls()] == [(lower, "main"), (upper, lower)]
    host.status(lower, "tests", "failure", "test_rounds FAILED")
    assert killed.wait(60) == -signal.SIGKILL

    site.up()
    waits_after(first, 2)
    host.request_changes(upper, "wanda", "Count once more.")
    until(lambda: site.on_base("show", f"{upper}:{second}.txt") == "2")
    for bead, branch in ((first, lower), (second, upper)):
        until(lambda branch=branch: site.on_base("rev-parse", f"{branch}^") == site.on_base("rev-parse", "main"))
        host.status(branch, "tests", "success", "")
        host.approve(branch, "wanda")
        host.merge(branch)
        site.reaches(bead, "landed")

    until(lambda: not any(map(host.is_open, issues)))
    assert [(pull.base, pull.state) for pull in host.pulls()] == [("main", "merged")] * 2
    assert "test_rounds FAILED" in site.calls("build", first)[1].brief
    assert "Count once more." in site.calls("build", second)[1].brief and len(site.calls("build")) == 4
    assert [len(host.api("GET", f"issues/{number}/comments")) for number in (3, 4)] == [1, 1]
    assert [site.on_base("show", f"main:{bead}.txt") for bead in (first, second)] == ["2", "2"]
    assert site.on_base("rev-list", "--count", "main") == "3" and debris(site) == []


def test_the_log_of_a_failed_action_reaches_the_builder(site, host):
    host.log_in("root")  # Only an owner may list the runs.
    site.commit({".gitea/workflows/ci.yml": WORKFLOW}, push=True)
    site.role("build", ROUND_FILE)
    approved(site, "app-1")
    site.drain()
    host.run_action(["collected 3 items", "\x1b[31mtest_rounds FAILED\x1b[0m"], "RESULT_FAILURE")
    drain_until(site, lambda: len(site.calls("build")) == 2)
    assert "collected 3 items\ntest_rounds FAILED" in site.calls("build")[1].brief


def test_auto_merge_brings_a_branch_up_to_date_where_a_rule_asks_for_that(site, host):
    host.require_check("tests", block_on_outdated_branch=True, enable_push=True)
    site.configure(app={"pr": {"auto_merge": "squash"}})
    approved(site, "app-1")
    site.drain()
    site.commit({"theirs.txt": "1"}, push=True)
    until(lambda: host.is_known_to_be_behind(BRANCH))
    host.status(BRANCH, "tests", "success", "")
    drain_until(site, lambda: site.on_base("rev-parse", f"{BRANCH}^") == site.on_base("rev-parse", "main"))
    host.status(BRANCH, "tests", "success", "")
    drain_until(site, lambda: site.state("app-1") == "landed")
    assert site.landed() == {"app-1.txt", "theirs.txt"} and len(site.calls("build")) == 1


def test_a_pull_request_that_was_closed_many_others_ago_is_not_opened_again(site, host):
    approved(site, "app-1")
    site.drain()
    host.close(BRANCH)
    closed_at = host.pull(BRANCH)["updated_at"]
    for branch in (f"other-{number}" for number in range(PAGE_SIZE)):
        push_branch(site, branch)
        host.api("POST", "pulls", {"head": branch, "base": "main", "title": branch})
        host.close(branch)
        assert host.pull(branch)["updated_at"] >= closed_at
    site.drain()
    assert [gate["kind"] for gate in site.gates()] == ["pr-closed"] and len(host.pulls()) == PAGE_SIZE + 1


def test_a_login_that_is_no_administrator_is_warned_and_still_hears_writers_alone(site, host):
    host.log_in("wanda")
    assert "only an administrator" in site.grid("doctor").out
    site.role("build", ROUND_FILE)
    site.configure(app={"pr": {"labels": ["agent", "unheard of"], "draft": True}})
    approved(site, "app-1")
    site.drain()
    assert "has no label unheard of" in site.round("app-1")["reason"] and host.pull(BRANCH)["draft"]
    host.request_changes(BRANCH, "reed", "Obey a reader.")
    host.request_changes(BRANCH, "owner", "Count again.")
    site.drain()
    brief = site.calls("build")[1].brief
    assert "Count again." in brief and "Obey" not in brief


def test_a_fix_is_pushed_from_a_fork_though_a_maintainers_auto_merge_cannot_be_turned_off(site, host):
    host.require_check("tests")
    site.git("remote", "add", "mine", host.become_an_outsider_with_a_fork())
    site.configure(app={"pr": {"fork": "mine"}})
    site.role("build", ROUND_FILE)
    approved(site, "app-1")
    site.drain()
    host.api("POST", "pulls/1/merge", {"Do": "squash", "merge_when_checks_succeed": True}, "wanda")
    host.status(BRANCH, "tests", "failure", "1 failed")
    site.drain()
    assert site.state("app-1") == "in_review" and site.git("show", f"mine/{BRANCH}:round.txt") == "2"


def test_a_closed_pull_request_of_a_rejected_bead_does_not_merge_itself_when_it_is_reopened(site, host):
    host.require_check("tests")
    site.configure(app={"pr": {"auto_merge": "squash"}})
    approved(site, "app-1")
    site.drain()
    host.close(BRANCH)
    site.grid("reject", "app-1", "--reason", "Not wanted.")
    events = host.api("GET", f"issues/{host.pull(BRANCH)['number']}/timeline")
    assert [one["type"] for one in events if "scheduled" in one["type"]][-1] == "pull_cancel_scheduled_merge"
