"""A base that is rewound stays rewound, and an unusual remote is followed or named."""

import pytest
from support.github_server import PULL_REQUESTS, github
from support.scenes import approved, builders, in_round
from support.site import OWN_FILE, result

pytestmark = pytest.mark.long


def leak(site):
    site.commit({"secret.env": "KEY=leaked\n"}, push=True)
    return site.git("rev-parse", "HEAD")


def rewinding(site):
    return f'git -C "{site.origin}" update-ref refs/heads/main {site.git("rev-parse", "HEAD~")}'


def test_a_base_that_is_rewound_between_the_plan_and_the_push_does_not_get_its_commit_back(site):
    leaked = leak(site)
    once = f'if [ "$GRID_STEP_PATH" = land.deliver ] && mkdir "$HOME/once"; then {rewinding(site)}; fi'
    (site.repo / ".git/hooks").mkdir()
    (site.repo / ".git/hooks/pre-push").write_text(f"#!/bin/sh\n{once}\n")
    (site.repo / ".git/hooks/pre-push").chmod(0o755)
    approved(site, "app-1")
    site.drain()
    assert site.landed() == {"app-1.txt"} and leaked not in site.on_base("rev-list", "main")


def test_an_edit_to_a_withdrawn_file_does_not_bring_it_back(site):
    leak(site)
    builders(site, {"app-1": OWN_FILE + in_round(1, f"echo MORE=1 >> secret.env; {rewinding(site)}")})
    site.drain()
    assert site.landed() == {"app-1.txt"} and "secret.env: You changed it" in site.calls()[1].brief


@pytest.mark.parametrize("delivery", ["branch", "pr"])
def test_a_change_that_waits_is_moved_off_the_withdrawn_commit_for_no_call(make_site, delivery):
    site = make_site(**PULL_REQUESTS)
    site.configure(app={"delivery": delivery})
    site.role("describe", result({"title": "Add it", "summary": ""}))
    leaked = leak(site)
    with github(site):
        approved(site, "app-1")
        site.drain()
        site.on_base("update-ref", "refs/heads/main", f"{leaked}~")
        site.drain()
    history = (site.git if delivery == "branch" else site.on_base)("rev-list", "grid/app-1")
    assert leaked not in history and (site.state("app-1"), len(site.calls("build"))) == ("in_review", 1)


def test_a_remote_of_another_name_is_named_by_doctor_and_followed_after_init(site):
    site.git("remote", "rename", "origin", "upstream")
    assert 'remote = "upstream"' in site.grid("doctor").out
    (site.repo / "grid.toml").unlink()
    assert site.json("init")["remote"] == "upstream"
    assert "upstream/main" in site.grid("check").out


@pytest.mark.parametrize("how", ["-m", "-c"])
def test_a_renamed_default_branch_holds_the_night_and_is_named(make_site, how):
    site = make_site(app={"base": None})
    site.git("remote", "set-head", "origin", "main")
    site.on_base("branch", how, "main", "mainline")
    site.on_base("symbolic-ref", "HEAD", "refs/heads/mainline")
    approved(site, "app-1")
    site.drain("--max-wait", "1s", code=None)
    assert site.calls() == [] and 'base = "mainline"' in site.grid("status").out
    assert 'base = "mainline"' in site.grid("doctor", code=None).out
    site.configure(app={"base": "mainline"})
    site.drain()
    assert "app-1.txt" in site.on_base("ls-tree", "mainline")


@pytest.mark.parametrize("how", ["pushurl", "pushInsteadOf"])
def test_a_push_that_goes_to_a_fork_lands_only_when_the_base_holds_it(site, how):
    fork = str(site.root / "fork.git")
    site.git("clone", "-q", "--bare", str(site.origin), fork)
    site.git(
        "config", *(("remote.origin.pushurl", fork) if how == "pushurl" else (f"url.{fork}.{how}", str(site.origin)))
    )
    assert "pushes elsewhere" in site.grid("doctor").out
    approved(site, "app-1")
    dependant = site.bead("--blocked-by", "app-1")
    site.drain()
    site.drain()
    assert ([gate["id"] for gate in site.gates()], site.state(dependant)) == (["gate-1"], "blocked")
    site.on_base("fetch", "-q", fork, "main:main")
    site.drain()
    assert site.state("app-1") == "landed"


def test_a_builder_that_keeps_a_withdrawn_line_in_a_conflict_is_gated_and_the_line_is_not_repeated(make_site):
    site = make_site(files={"conf": "host=a\n"})
    site.commit({"conf": "host=a\nkey=hunter2\n"}, push=True)
    keep_mine = "printf 'host=b\\nkey=hunter2\\n' > conf\n"
    builders(site, {"app-1": keep_mine + in_round(1, rewinding(site)) + in_round(3, "echo host=b > conf")})
    site.drain()
    [gate] = site.gates()
    assert "would bring back lines" in gate["reason"] and "hunter2" not in str(gate)
    assert "was rewound" in site.calls()[1].brief
    site.grid("rework", "app-1", "--note", "Take the key out.")
    site.drain()
    assert site.on_base("show", "main:conf") == "host=b"
