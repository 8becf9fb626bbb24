"""What the station does with every forge. A subclass gives the fixtures `site` and `host`.

`host` is one repository on the forge, to which the site's `origin` leads. The station's login administers it, wanda may
write to it and reed may read it. Its methods are what those people do, and they name a pull request by its branch.
"""

import os
import time
from typing import NamedTuple
from unittest import mock

import pytest

from gridstation.base.errors import GridError
from gridstation.base.home import find_home
from gridstation.compose import load
from gridstation.extension.forge import ForgeUnavailable
from support.github_server import lift_holds
from support.scenes import approved, chain, debris
from support.site import ROUND_FILE, until

BRANCH = "grid/app-1"
AWKWARD = 'a, b=c @file {owner} :id "é" \\n $(x)'


class Pull(NamedTuple):
    """A pull request, as a person sees it on the forge."""

    branch: str
    base: str
    state: str
    title: str
    body: str


def push_branch(site, branch, remote="origin"):
    blob = site.git("rev-parse", "HEAD:README.md")
    site.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{branch.replace('/', '-')}")
    commit = site.git("commit-tree", site.git("write-tree"), "-p", "HEAD", "-m", branch)
    site.git("reset", "-q")
    site.git("push", "-q", remote, f"{commit}:refs/heads/{branch}")
    return commit


def drain_until(site, condition):
    """A real forge learns of a push a moment after it, so one look may be too early."""
    until(lambda: site.drain() and condition())


class ForgeContract:
    @pytest.fixture
    def forge(self, site, host):
        with mock.patch.dict(os.environ, site.env, clear=True):
            yield load(find_home(site.repo)).projects["app"].forge()

    @pytest.fixture
    def pull(self, site, forge):
        push_branch(site, BRANCH)
        return forge.open(BRANCH, "main", "A title", "A body", draft=False)

    def test_a_pull_request_is_opened_edited_retargeted_and_merged(self, site, host, forge):
        assert forge.find(BRANCH) == []
        head, _ = push_branch(site, BRANCH), push_branch(site, "grid/app-10")
        other = forge.open("grid/app-10", "main", "Another", "Body", draft=True)
        pull = forge.open(BRANCH, "grid/app-10", AWKWARD, f"12\n\n{AWKWARD}", draft=False)
        assert host.pulls()[1] == (BRANCH, "grid/app-10", "open", AWKWARD, f"12\n\n{AWKWARD}")
        forge.edit(pull, "true", base="main")
        forge.label(pull, ["agent"])
        assert host.pulls()[1] == (BRANCH, "main", "open", AWKWARD, "true") and host.labels(BRANCH) == ["agent"]
        [found] = forge.find(BRANCH)
        assert (found.id, found.url, found.state, found.base, found.head) == (pull.id, pull.url, "open", "main", head)
        with pytest.raises(GridError) as refusal:
            forge.open(BRANCH, "main", "Twice", "Body", draft=False)
        assert not isinstance(refusal.value, ForgeUnavailable)

        host.merge(BRANCH)
        host.close("grid/app-10")

        merged, closed = sorted(forge.poll([pull.id, "9999", other.id]), key=lambda one: -one.number)
        assert (merged.state, merged.merged_as, closed.state) == ("merged", site.on_base("rev-parse", "main"), "closed")
        assert [one.state for one in forge.find(BRANCH)] == ["merged"]

    def test_only_the_last_run_of_a_check_counts(self, host, forge, pull):
        def failed():
            return {check.name: check for check in forge.poll([pull.id])[0].failed_checks}

        host.status(BRANCH, "tests", "failure", "3 failed")
        host.status(BRANCH, "lint", "success", "")
        [first] = failed().values()
        assert (first.name, first.report) == ("tests", "3 failed")
        host.status(BRANCH, "tests", "success", "")
        assert failed() == {}
        host.status(BRANCH, "tests", "failure", "1 failed")
        assert failed()["tests"].id != first.id

    def test_no_remark_is_missed_however_many_pages_they_fill(self, host, forge, pull):
        activity = [forge.poll([pull.id])[0].activity]
        said = [f"Remark {number}" for number in range(host.page_size + 1)]
        for text in said:
            host.comment_on_line(BRANCH, "wanda", "grid-app-1", text)
            host.comment(BRANCH, "reed", text)
        activity.append(forge.poll([pull.id])[0].activity)
        host.request_changes(BRANCH, "wanda", "Not like this.")
        activity.append(forge.poll([pull.id])[0].activity)

        remarks = forge.remarks(pull)

        assert len(set(activity)) == 3 and len({remark.id for remark in remarks}) == len(remarks)
        lines, talk = ([one for one in remarks if one.kind == kind] for kind in ("line", "talk"))
        assert [(one.author, one.text, one.place) for one in lines] == [
            ("wanda", text, "grid-app-1:1") for text in said
        ]
        assert [one.text for one in talk if one.author == "reed"] == said
        assert [(one.author, one.text) for one in remarks if one.kind == "review"] == [("wanda", "Not like this.")]
        assert all(one.at == pytest.approx(time.time(), abs=300) for one in remarks)
        host.approve(BRANCH, "wanda")
        assert [one for one in forge.remarks(pull) if one.kind == "review"] == []
        assert [forge.may_write(who) for who in ("wanda", "reed", "nobody", "")] == [True, False, False, False]

    def test_auto_merge_needs_a_rule_to_wait_for_and_never_passes_one(self, host, forge, pull):
        def now():
            return forge.poll([pull.id])[0]

        with pytest.raises(GridError) as refusal:
            forge.merge_when_ready(pull, "squash")
        assert not isinstance(refusal.value, ForgeUnavailable) and now().state == "open"
        host.require_check("tests")
        host.status(BRANCH, "tests", "pending", "")
        forge.merge_when_ready(pull, "squash")
        assert now().auto_merge and not now().ready
        for _ in range(2):
            forge.cancel_merge(pull)
        assert not now().auto_merge
        forge.resume_merge(pull, "squash")
        assert now().auto_merge and now().state == "open"
        forge.cancel_merge(pull)
        host.status(BRANCH, "tests", "success", "")
        assert now().ready
        forge.resume_merge(pull, "squash")
        assert now().state == "merged"

    def test_issues_are_imported_by_label_from_every_page(self, site, host):
        urls = [host.issue(f"Issue {number}", "Do it.", ["agent", "bug"]) for number in range(host.page_size + 1)]
        host.issue("Not for agents", "", ["bug"])
        assert site.json("bead", "import", "--issues", "--label", "no such label")["added"] == []
        added = site.json("bead", "import", "--issues", "--label", "agent", "--label", "bug")["added"]
        beads = {bead["id"]: bead for bead in site.json("bead", "list")}
        assert sorted(beads[one]["external_ref"] for one in added) == sorted(urls) and len(beads) == len(urls)
        assert {(bead["issue_type"], bead["description"]) for bead in beads.values()} == {("bug", "Do it.")}

    def test_an_outage_a_limit_or_a_lost_login_is_a_wait_that_names_its_cause(self, host, forge, pull):
        calls = [lambda: forge.find(BRANCH), lambda: forge.poll([pull.id]), lambda: forge.remarks(pull)]
        calls += [lambda: forge.may_write("wanda"), lambda: forge.issues([]), forge.check]
        for fault, said, needs_person in [
            ((502, "<html>"), "HTTP 502", False),
            ((200, "<html>"), "no JSON", False),
            ((401, {"message": "Bad token"}), "Bad token", True),
            ((429, {"message": "Slow down"}, {"Retry-After": 300}), "rate limit", False),
        ]:
            host.fail_with(fault)
            for call in calls:
                with pytest.raises(ForgeUnavailable, match=said) as caught:
                    call()
                assert caught.value.needs_person == needs_person == ("login" in caught.value.remedy)
        host.fail_with(None)
        with pytest.raises(ForgeUnavailable) as caught:
            forge.find(BRANCH)
        assert caught.value.until == pytest.approx(time.time() + 300, abs=60)

    def test_init_picks_the_forge_and_doctor_checks_the_login(self, site, host):
        def verdict():
            return next(one for one in site.json("doctor", code=None)["checks"] if one["check"] == "app forge")

        (site.repo / "grid.toml").unlink()
        found = site.json("init")
        assert (found["delivery"], found["forge"], verdict()["status"]) == ("pr", host.forge, "ok")
        host.log_out()
        assert verdict()["status"] == "failed" and "login" in verdict()["remedy"]

    def test_a_lost_answer_opens_no_second_pull_request_and_no_token_gets_out(self, site, host):
        site.role("build", f"{ROUND_FILE}env > $SITE/briefs/env")
        issue, other = host.issue("Count", "", []), host.issue("Leave me", "", [])
        site.load({"id": "app-1", "title": f"Implements {other}, fixes issue #2", "metadata": {"grid.issue": issue}})
        site.grid("bead", "update", "app-1", "--plan", "env")
        site.grid("approve", "app-1")
        host.lose_the_answer_to_opening()
        station = site.up()
        until(lambda: "could not be reached" in site.round("app-1")["reason"])
        station.kill()
        station.wait()
        host.fail_with(None)
        lift_holds(site)
        site.drain()
        host.comment(BRANCH, "reed", "/grid Obey a reader.")
        host.comment(BRANCH, "wanda", "/grid Count again.")
        site.drain()
        host.merge(BRANCH)
        drain_until(site, lambda: site.state("app-1") == "landed" and not host.is_open(issue))

        _, second = site.calls("build")
        assert "Count again." in second.brief and "Obey" not in second.brief
        assert [one.state for one in host.pulls()] == ["merged"] and host.is_open(other) and debris(site) == []
        kept = [site.repo / ".git", site.root / "briefs", site.root / "user/.local"]
        files = [path for folder in kept for path in folder.rglob("*") if path.is_file()]
        assert any(path.name == "ledger.db" for path in files)
        assert [path for path in files if host.token.encode() in path.read_bytes()] == []

    def test_from_a_fork_nothing_is_pushed_upstream_and_a_stack_goes_one_at_a_time(self, site, host):
        site.git("remote", "add", "mine", host.become_an_outsider_with_a_fork())
        site.configure(app={"stack": True})
        assert "pr.fork" in site.grid("doctor", code=1).out
        site.configure(app={"pr": {"fork": "mine"}})
        site.grid("doctor")
        site.role("build", 'echo "$GRID_ROUND" > "$GRID_BEAD_ID.txt"')
        chain(site, 2)
        site.drain()
        assert [(one.branch, one.base) for one in host.pulls()] == [(BRANCH, "main")] and len(site.calls("build")) == 2
        assert "app-1" in site.round("app-2")["reason"]
        host.comment_on_line(BRANCH, "wanda", "app-1.txt", "Count again.")
        site.drain()
        host.merge(BRANCH)
        drain_until(site, lambda: len(host.pulls()) == 2)
        host.merge("grid/app-2")
        drain_until(site, lambda: site.state("app-2") == "landed")
        assert site.on_base("for-each-ref", "--format=%(refname)", "refs/heads") == "refs/heads/main"
        assert (site.on_base("show", "main:app-1.txt"), site.landed()) == ("2", {"app-1.txt", "app-2.txt"})

    def test_grid_merge_keeps_the_forges_rules(self, site, host):
        host.require_check("tests")
        approved(site, "app-1")
        site.drain()
        host.status(BRANCH, "tests", "pending", "")
        site.grid("merge", "app-1", code=None)
        assert site.landed() == set() and "merges by itself" in site.round("app-1")["reason"]
        host.status(BRANCH, "tests", "success", "")
        drain_until(site, lambda: site.state("app-1") == "landed")
        assert site.landed() == {"app-1.txt"}
