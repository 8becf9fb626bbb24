"""The real glab, against a scripted GitLab."""

import os
from dataclasses import replace
from unittest import mock

import pytest
from support.forge_contract import BRANCH, ForgeContract, push_branch
from support.gitlab_host import GitLabHost
from support.gitlab_server import PAGE_SIZE, gitlab_server
from support.gitlab_state import FORK, NAMES, PROJECT, ROBOT, TOKEN
from support.scenes import approved
from support.site import ROUND_FILE

from gridstation.base.errors import GridError
from gridstation.extension.forge import ForgeUnavailable
from gridstation.forge import gitlab
from gridstation.forge.address import from_name, from_url
from gridstation.forge.gitlab import GitLab

TRACE = (
    "2026-01-01T00:00:00.000001Z 00O section_start:1767225600:step_script[collapsed=true]\r\n"
    "2026-01-01T00:00:00.000002Z 00O+\x1b[0K\x1b[32;1m$ pytest\x1b[0;m\n"
    "2026-01-01T00:00:00.000003Z 01E test_rounds FAILED\n"
    "2026-01-01T00:00:00.000004Z 00O section_end:1767225601:step_script\r\x1b[0K\n"
    "2026-01-01T00:00:00.000005Z 00O+section_start:1767225601:cleanup_file_variables\r\x1b[0KCleaning up\n"
    "2026-01-01T00:00:00.000006Z 00O \x1b[31;1mERROR: Job failed: exit code 1\n"
)
SETTINGS = """\
host: gitlab.com
hosts:
    # A comment.
    gitlab.com:
        token:
    localhost:
        api_host: {server}
        api_protocol: http

        subfolder: /apps/gl/
        ssh_host: ssh.localhost
        token: {token}
no_prompt: true
"""


@pytest.fixture
def lab(site):
    with gitlab_server(site) as server:
        yield server


@pytest.fixture
def host(site, lab, tool):
    return GitLabHost(site, lab, tool("glab"))


@pytest.fixture
def forge(site, host):
    with mock.patch.dict(os.environ, site.env, clear=True):
        yield GitLab(from_name(f"{host.server}/{NAMES[PROJECT]}"))


@pytest.fixture
def pull(site, forge):
    push_branch(site, BRANCH)
    return forge.open(BRANCH, "main", "A title", "A body", draft=False)


def polled(forge):
    return forge.poll(["1"])[0]


def push_again(site):
    commit = site.git("commit-tree", "HEAD^{tree}", "-p", f"origin/{BRANCH}", "-m", "More")
    site.git("push", "-q", "origin", f"{commit}:refs/heads/{BRANCH}")
    return commit


def refusal(call, *arguments):
    with pytest.raises(GridError) as caught:
        call(*arguments)
    assert not isinstance(caught.value, ForgeUnavailable)
    return caught.value.problem


class TestGitLab(ForgeContract):
    pass


def test_a_failed_job_reaches_the_builder_and_auto_merge_outlasts_the_push(site, host, lab):
    host.require_check("tests")
    site.configure(app={"pr": {"auto_merge": "squash"}})
    site.role("build", ROUND_FILE)
    approved(site, "app-1", title="Count\n/merge")
    site.drain()
    lab.run(lab.start_pipeline(host.pull(BRANCH), "merge"), "tests", "failed", log=TRACE)
    site.drain()
    assert "$ pytest\ntest_rounds FAILED\nERROR: Job failed: exit code 1" in site.calls("build")[1].brief
    host.status(BRANCH, "tests", "success", "")
    site.drain()
    assert site.state("app-1") == "landed" and len(site.calls("build")) == 2


def test_auto_merge_outlasts_a_push_that_is_no_new_round(site, host):
    host.require_check("tests")
    site.configure(app={"pr": {"auto_merge": "squash"}})
    approved(site, "app-1")
    site.drain()
    site.commit({"theirs.txt": "1"}, push=True)
    host.pull(BRANCH).has_conflicts = True
    site.drain()
    assert site.on_base("rev-parse", f"{BRANCH}^") == site.on_base("rev-parse", "main")
    host.pull(BRANCH).has_conflicts = False
    host.status(BRANCH, "tests", "success", "")
    site.drain()
    assert site.state("app-1") == "landed" and len(site.calls("build")) == 1


def test_only_failures_of_the_change_at_its_last_commit_count(site, host, lab, forge, pull):
    pipeline, child = (lab.start_pipeline(host.pull(BRANCH), kind) for kind in ("merge", "child"))
    lab.run(pipeline, "optional", "failed", allow_failure=True)
    lab.run(pipeline, "no runner", "failed", failure_reason="runner_system_failure")
    lab.run(pipeline, "backend", "failed", "bridges", child=child)
    lab.run(child, "unit", "failed", log="1 failed")
    [check] = polled(forge).failed_checks
    assert (check.name, forge.log(check)) == ("backend / unit", "1 failed")
    lab.hides_jobs = True
    assert polled(forge).hides_checks and "could not be read" in forge.log(check)
    push_again(site)
    lab.requests.clear()
    moved = polled(forge)
    assert not (moved.failed_checks or moved.ready or moved.hides_checks) and len(lab.requests) == 2
    lab.start_pipeline(host.pull(BRANCH)).yaml_errors = "jobs config should contain at least one visible job"
    assert "one visible job" in polled(forge).failed_checks[0].report


def test_a_fork_has_its_own_merge_requests_and_pipelines(site, host, lab, forge, pull):
    site.git("remote", "add", "mine", host.become_an_outsider_with_a_fork())
    outsider = GitLab(replace(forge.address, fork=from_name(NAMES[FORK], host.server)))
    theirs = outsider.open(BRANCH, "main", "x" * 300, "Body", draft=True)
    lab.run(lab.start_pipeline(lab.merge_requests[1]), "tests", "failed", log="In the fork")
    [found] = outsider.find(BRANCH)
    assert (found.id, outsider.log(found.failed_checks[0])) == (theirs.id, "In the fork")
    assert [one.id for one in forge.find(BRANCH)] == [pull.id]
    outsider.edit(theirs, "Body", title="Shorter")
    assert host.pulls()[1].title == "Draft: Shorter" and "agent" in refusal(outsider.label, theirs, ["agent"])
    assert "may not merge" in refusal(outsider.resume_merge, theirs, "squash")


def test_remarks_are_what_people_said_in_the_open_and_every_one_is_noticed(host, forge, pull):
    gone = host.comment(BRANCH, "owner", "Deleted soon.")
    before = polled(forge).activity
    host.pull(BRANCH).notes.remove(gone)
    host.comment(BRANCH, "owner", "<!-- grid -->\nRound 2 pushed.")
    assert polled(forge).activity != before
    for _ in range(2 * PAGE_SIZE):
        host.comment(BRANCH, "reed", "mentioned in issue secret/plans#1", system=True, unreadable=True)
    host.comment(BRANCH, "owner", "/grid Between us.", internal=True)
    host.comment_on_line(BRANCH, "owner", "a.txt", "Settled.", resolved=True)
    host.comment(BRANCH, "reed", "requested changes")
    host.request_changes(BRANCH, "owner", "")
    remarks = [(one.kind, one.author, one.text) for one in forge.remarks(pull)]
    assert remarks[1:] == [("talk", "reed", "requested changes"), ("review", "owner", "")]
    assert not forge.may_write(ROBOT)


def test_auto_merge_waits_for_gitlab_to_see_a_push_and_never_merges_the_commit_before(site, host, lab, forge, pull):
    host.require_check("tests")
    host.status(BRANCH, "tests", "success", "")
    request = host.pull(BRANCH)
    request.stale_looks, request.checking_looks = 2, 1
    head = push_again(site)
    with mock.patch.object(gitlab, "CHECKING_SECONDS", 0), pytest.raises(ForgeUnavailable, match="still checking"):
        forge.merge_when_ready(pull, "squash")
    forge.merge_when_ready(pull, "squash")
    assert (request.state, request.sha, request.merge_when_pipeline_succeeds) == ("opened", head, True)
    forge.cancel_merge(pull)
    host.status(BRANCH, "tests", "success", "")
    assert "SHA does not match" in refusal(forge.resume_merge, pull, "squash")


def test_without_a_rule_a_merge_still_waits_for_the_pipeline_of_the_last_commit(site, host, lab, forge, pull):
    host.status(BRANCH, "tests", "failure", "")
    assert "pipeline has not passed" in refusal(forge.resume_merge, pull, "squash")
    pull = replace(pull, head=push_again(site))
    with mock.patch.object(gitlab, "CHECKING_SECONDS", 0):
        assert "No pipeline has started" in refusal(forge.resume_merge, pull, "merge")
    lab.settings["merge_method"] = "ff"
    host.status(BRANCH, "tests", "running", "")
    forge.merge_when_ready(pull, "rebase")
    host.status(BRANCH, "tests", "success", "")
    assert polled(forge).merged_as == pull.head == site.on_base("rev-parse", "main")


def test_a_branch_that_cannot_be_fast_forwarded_is_behind(site, lab, forge, pull):
    lab.settings["merge_method"] = "ff"
    site.commit({"theirs.txt": "1"}, push=True)
    assert polled(forge).behind and "need_rebase" in refusal(forge.merge_when_ready, pull, "rebase")


def test_a_squash_onto_a_fast_forward_base_lands_as_the_squashed_commit(site, host, lab, forge, pull):
    lab.settings["merge_method"] = "ff"
    host.merge(BRANCH)
    assert polled(forge).merged_as == site.on_base("rev-parse", "main") != pull.head


def test_a_merge_train_is_joined_and_says_why_it_drops_a_merge_request(site, host, lab, forge, pull):
    lab.settings["merge_trains_enabled"] = True
    host.status(BRANCH, "tests", "success", "")
    forge.resume_merge(pull, "squash")
    assert polled(forge).queued
    request = host.pull(BRANCH)
    lab.run(request.pipeline, "tests", "failed")
    request.merge_when_pipeline_succeeds = False
    why = "the pipeline did not succeed"
    note = f"removed this merge request from the merge train because {why}. [Learn more]({lab.url}/help)."
    host.comment(BRANCH, "owner", note, system=True)
    dropped = polled(forge)
    assert (dropped.queued, dropped.ejection, [one.name for one in dropped.failed_checks]) == (False, why, ["tests"])
    push_again(site)
    moved = polled(forge)
    assert not (moved.ejection or moved.failed_checks)


def test_issues_come_with_their_blockers_and_never_a_confidential_one(host, lab, forge):
    first = host.issue("First", "", [])
    host.issue("Secret", "", [], confidential=True)
    host.issue("Done", "", [], state="closed")
    host.issue("Last", "", [], links={1: "is_blocked_by", 2: "relates_to", 3: "is_blocked_by"})
    assert [(one.title, one.blocked_by) for one in forge.issues([])] == [("First", ()), ("Last", (first,))]
    urls = [first, lab.issues[0]["web_url"], f"{lab.url}/groups/acme/-/work_items/1", "https://b.example/a/b/issues/1"]
    assert [forge.closing(url) for url in urls] == [f"Closes {NAMES[PROJECT]}#1"] * 2 + [""] * 2


def test_glabs_settings_lead_to_a_server_in_a_folder_from_either_kind_of_remote(site, tool):
    with gitlab_server(site, "/apps/gl") as lab:
        host = GitLabHost(site, lab, tool("glab"))
        host.write_settings(SETTINGS.format(server=host.server, token=TOKEN))
        with mock.patch.dict(os.environ, site.env | {"NO_PROMPT": "1"}, clear=True):
            for address in (from_url(f"{lab.url}/{NAMES[PROJECT]}.git"), from_name(f"ssh.localhost/{NAMES[PROJECT]}")):
                assert GitLab.serves(address) and GitLab(address).find(BRANCH) == []
            hosts = ("gitlab.com", "gitlab.example.org", "notgitlab.example.org", "localhost:1", "github.com")
            assert [GitLab.serves(from_name("a/b", one)) for one in hosts] == [True, True, False, False, False]


@pytest.mark.parametrize("meant_for", [{"GITLAB_HOST": "127.0.0.1:1"}, {"GITLAB_HOST": ""}])
def test_a_token_in_the_environment_goes_to_no_server_but_its_own(lab, forge, meant_for):
    with mock.patch.dict(os.environ, meant_for), pytest.raises(ForgeUnavailable, match="not logged in"):
        forge.check()
    assert lab.requests == []
