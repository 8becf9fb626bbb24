"""How trouble with GitHub is told. These run with the stand-in for gh, and again with the real one."""

import os
import time
from unittest import mock

import pytest

from gridstation.base.errors import GridError
from gridstation.extension.forge import ForgeUnavailable
from gridstation.forge.address import from_name
from gridstation.forge.github import GitHub
from support.github_server import rate_limited

SECONDARY = {"message": "You have exceeded a secondary rate limit."}


class GhContract:
    @pytest.fixture
    def forge(self, site, hub):
        with mock.patch.dict(os.environ, site.env | {"GH_FORCE_TTY": "1", "CLICOLOR_FORCE": "1"}, clear=True):
            yield GitHub(from_name("acme/demo"))

    def test_an_outage_or_a_bad_login_is_a_wait_and_a_refusal_is_not(self, hub, forge):
        for fault, said in [
            ((502, "<html>"), "HTTP 502"),
            ((200, "<html>"), "no JSON"),
            ((200, {"errors": [{"message": "Something went wrong while executing your query."}]}), "having trouble"),
            ("lost answer", "could not be reached"),
        ]:
            hub.faults["*"] = fault
            with pytest.raises(ForgeUnavailable, match=said) as caught:
                forge.find("grid/app-1")
            assert not caught.value.needs_person
        hub.faults["*"] = 403, {"message": "Resource not accessible by personal access token"}
        with pytest.raises(GridError, match="not accessible") as caught:
            forge.may_write("wanda")
        assert not isinstance(caught.value, ForgeUnavailable)
        for variables, said in [
            ({"GH_TOKEN": "expired"}, "Bad credentials"),
            ({"GH_TOKEN": ""}, "not logged in"),
            ({"PATH": ""}, "not installed"),
        ]:
            with mock.patch.dict(os.environ, variables), pytest.raises(ForgeUnavailable, match=said) as caught:
                forge.check()
            assert caught.value.needs_person and "gh auth login" in caught.value.remedy

    def test_nothing_is_sent_until_a_rate_limit_has_passed(self, hub, forge):
        limits = [(rate_limited(900), 900), ((403, SECONDARY, {"Retry-After": 300}), 300), ((429, SECONDARY), 60)]
        for sent, (fault, seconds) in enumerate(limits, 1):
            hub.faults["*"], forge = fault, GitHub(from_name("acme/demo"))
            for _ in range(2):
                with pytest.raises(ForgeUnavailable, match="rate limit") as caught:
                    forge.poll(["PR_1"])
                assert caught.value.until == pytest.approx(time.time() + seconds, abs=50)
            assert len(hub.requests) == sent

    @pytest.mark.parametrize("hidden", ["check runs", "rollup", "actions"])
    def test_a_token_that_may_not_read_check_runs_still_follows_a_pull_request(self, hub, forge, hidden):
        green, red, merged = (hub.add_pull(f"grid/app-{number}", head=f"head-{number}") for number in range(3))
        for pull in (green, merged):
            hub.check(pull, "SUCCESS")
        hub.check(red, log="It broke.")
        merged.state = "MERGED"
        assert isinstance(forge.check(), str)
        hub.hides = hidden

        pulls = forge.poll([green.id, red.id, merged.id])

        assert [pull.state for pull in pulls] == ["open", "open", "merged"] and forge.find(red.branch) == [pulls[1]]
        logs = {check.name: forge.log(check) for pull in pulls for check in pull.failed_checks}
        assert logs == ({} if hidden == "actions" else {"CI / test": "It broke."})
        assert pulls[1].hides_checks and "gh auth login" in forge.check().remedy

    def test_one_events_run_does_not_hide_the_failure_of_anothers(self, hub, forge):
        pull = hub.add_pull("grid/app-1")
        hub.check(pull, "FAILURE", event="pull_request")
        hub.check(pull, "SUCCESS", event="push")
        hub.check(pull, "FAILURE", name="lint", file=1)
        hub.check(pull, "SUCCESS", name="lint", file=2)
        for conclusion in ("FAILURE", "SUCCESS"):
            hub.check(pull, conclusion, name="run again")
        [seen] = forge.poll([pull.id])
        assert {check.name for check in seen.failed_checks} == {"CI / test (pull_request)", "CI / lint"}

    def test_labels_access_and_a_coloured_log_go_through(self, hub, forge):
        hub.check(hub.add_pull("grid/app-1"), log="\x1b[31mFAILED\x1b[0m\r\n\r\nhere")
        [pull] = forge.poll(["PR_1", "PR_gone"])
        forge.label(pull, ["one, two"])
        assert (forge.log(pull.failed_checks[0]), hub.pulls[0].labels) == ("FAILED\n\nhere", ["one, two"])
        assert [forge.may_write(who) for who in ("owner", "wanda", "reed", "nobody")] == [True, True, False, False]
