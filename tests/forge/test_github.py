import os
import re
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.gh_contract import GhContract
from support.github_state import closed_by, mentioned_in

from gridstation.extension.forge import ForgeUnavailable
from gridstation.forge.address import from_name, from_url
from gridstation.forge.poller import PullRequestPoller
from gridstation.forge.wording import code_block, inert, prose

PIECES = [
    "Fixes",
    "closed",
    "resolve",
    ":",
    " ",
    "\n",
    "#",
    "12",
    "GH-",
    "acme/demo",
    "@",
    "wanda",
    "`",
    "\\",
    "_",
    "[",
]


def points(body):
    """GitHub's rule: one for every hundred lists that it may have to fetch. A poll has no list inside a long one."""
    lists = len(re.findall(r"totalCount|\((?:first|last):", body["query"]))
    return max(1, round(len(body["variables"]["ids"]) * lists / 100))


class TestWithTheStandIn(GhContract):
    def test_an_hour_with_fifty_pull_requests_uses_under_a_twentieth_of_the_limit(self, hub, forge):
        ids, now = [hub.add_pull(f"grid/app-{number}").id for number in range(50)], 0
        for pull in hub.pulls[:5]:
            hub.comment(pull, "stranger", "/grid Do this")
        poller = PullRequestPoller(forge, 60, lambda: ids, lambda: now)
        for now in range(0, 3600, 60):  # noqa: B007 - the clock reads it
            for pull in map(poller.latest, ids):
                assert not any(poller.may_write(remark.author) for remark in poller.remarks(pull))
        sent = Counter(name for name, _ in hub.requests)
        assert sent == {"Poll": 60, "Comments": 5, "Reviews": 5, "Threads": 5, "permission": 1}
        assert sum(points(body) for name, body in hub.requests if name == "Poll") == 180

    def test_a_short_outage_is_not_told_and_costs_one_request_a_period(self, hub, forge):
        ids, now = [hub.add_pull(f"grid/app-{number}").id for number in range(3)], 0
        poller = PullRequestPoller(forge, 60, lambda: ids, lambda: now)
        before = list(map(poller.latest, ids))
        hub.faults["*"], now = (502, ""), 60
        assert list(map(poller.latest, ids)) == before
        now = 600
        for one in ids:
            with pytest.raises(ForgeUnavailable):
                poller.latest(one)
        assert hub.count("Poll") == 3


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from([inert, prose, code_block]))
def test_no_text_mentions_anyone_or_closes_anything(text, render):
    shown = render(f"{text} {text}Fixes{text}#3")
    assert not mentioned_in(shown) and not closed_by(shown)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Fix the `sum()` of a@example.org, see #4", "Fix the `sum()` of a@example.org, see #4"),
        ("**Fixes** #4", "**Fixes ticket** #4"),
        ("closes: https://github.com/a/b/issues/4", "closes ticket: https://github.com/a/b/issues/4"),
        ("&#64;wanda ![](https://example.org) <!--", "\\&#64;wanda !\\[](https://example.org) \\<!--"),
        ("Implements issue group/sub/app#4, fixing !5", "Implements ticket group/sub/app#4, fixing ticket !5"),
        ("Done.\n/merge\n /label x\n/usr/bin", "Done.\n\u200b/merge\n \u200b/label x\n/usr/bin"),
        ("# Plan\n```", "\\# Plan\n\\`\\`\\`"),
    ],
)
def test_prose_stays_readable_and_is_never_markup(text, shown):
    assert prose(text) == shown


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("git@github.com:acme/demo.git", "acme/demo"),
        ("https://me:secret@GitHub.com/acme/demo.js/", "acme/demo.js"),
        ("ssh://git@ssh.github.com:443/acme/demo.git", "acme/demo"),
        ("github.com-work:acme/.github", "acme/.github"),
        ("https://github.com.example.org/acme/demo", "github.com.example.org/acme/demo"),
        ("git@gitlab.com:acme/tools/demo.git", "gitlab.com/acme/tools/demo"),
        ("http://git.example.org:3000/acme/demo", "git.example.org:3000/acme/demo"),
        ("https://git.example.org:443/acme/demo", "git.example.org/acme/demo"),
        ("/srv/github.com/acme/demo.git", "None"),
        ("https://github.com/acme/..", "None"),
    ],
)
def test_a_remote_names_its_repository(url, address):
    assert str(from_url(url)) == address


@pytest.mark.parametrize(
    ("name", "server", "address"),
    [
        ("acme/demo", "github.com", "acme/demo"),
        ("corp/acme/demo", "github.com", "corp/acme/demo"),
        ("acme/tools/demo", "lab.example.org:8080", "lab.example.org:8080/acme/tools/demo"),
        ("other.example.org/acme/demo", "lab.example.org", "other.example.org/acme/demo"),
        ("localhost:3000/acme/demo", "lab.example.org", "localhost:3000/acme/demo"),
        ("demo", "lab.example.org", "None"),
    ],
)
def test_a_name_without_a_host_is_on_the_remotes_server(name, server, address):
    assert str(from_name(name, server)) == address


SSH_CONFIG = """
Host github-work
  HostName github.com
Host over-https
  HostName ssh.github.com
Host corp
  HostName git.example.org
Host github.com git.example.org
  HostName 192.0.2.1
"""


@pytest.mark.long
def test_an_ssh_alias_stands_for_the_host_that_ssh_would_connect_to(tmp_path, monkeypatch):
    ssh = shutil.which("ssh") or pytest.skip("ssh is not installed")
    # ssh finds its settings through the user's account, whatever HOME is.
    (tmp_path / "config").write_text(SSH_CONFIG)
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -F "{tmp_path}/config" "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    addresses = {
        "git@github-work:acme/demo.git": "acme/demo",
        "ssh://git@over-https:443/acme/demo": "acme/demo",
        "corp:acme/demo": "git.example.org/acme/demo",
        "git@github.com:acme/demo": "acme/demo",
        "git@git.example.org:acme/demo": "git.example.org/acme/demo",
        "https://corp/acme/demo": "corp/acme/demo",
    }
    assert {url: str(from_url(url)) for url in addresses} == addresses
    monkeypatch.setenv("PATH", "")
    assert str(from_url("corp:acme/demo")) == "corp/acme/demo"
