import time

import pytest
from support.github_server import lift_holds
from support.github_state import TOKEN, closed_by, mentioned_in
from support.scenes import approved, hook
from support.site import OWN_FILE, grade, result

from gridstation.base.home import find_home
from gridstation.compose import load

LOUD = "Fixes #7, thanks @wanda [skip ci]"


def test_a_bead_becomes_one_quiet_pull_request_with_its_receipt(site, hub):
    site.configure(station={"circuit": "reviewed"})
    keep_env = 'env >> "$SITE/env"\n'
    site.role("build", keep_env + OWN_FILE + f"git add -A; git commit -qm '{LOUD}'\n" + result({"summary": LOUD}))
    site.role("critic", grade("B", f"{LOUD} " + "é" * 7000))
    site.role("describe", keep_env + "touch stray\n" + result({"title": f"Add it. {LOUD}", "summary": f"<!-- {LOUD}"}))
    plan = f"env >> {site.root}/env # {LOUD}"
    approved(site, "app-1", plan=plan, title=LOUD, acceptance_criteria=f"{LOUD} " + "字" * 40_000)
    hub.add_pull("grid/app-1", from_fork=True)
    site.drain()

    pull, story = hub.pull_of("app-1"), site.round("app-1")
    assert (story["state"], story["pull_request_url"]) == ("in_review", pull.url)
    assert site.json("bead", "board")["beads"][0]["pull_request_url"] == pull.url
    assert (pull.draft, pull.labels, pull.auto_merge, pull.head) == (False, [], None, story["receipt"]["passed_on"])
    assert site.on_base("diff", "--name-only", "main", pull.head) == "app-1.txt"
    assert pull.title.startswith("Add it.") and [call.model for call in site.calls("describe")] == ["haiku"]
    for part in ("app-1.txt  +1 -0", f"passed on {pull.head[:10]}", "- B, test-coverage", "5 calls", "Cut after"):
        assert part in pull.body
    for text in (pull.title, pull.body, site.on_base("log", "-1", "--format=%B", pull.head)):
        assert "wanda" in text and not (mentioned_in(text) or closed_by(text) or "[skip ci]" in text)
    assert "GRID_ROLE=describe" in (seen := (site.root / "env").read_text()) and TOKEN not in seen


def test_a_failed_describe_step_costs_one_call_and_settings_apply(site, hub):
    site.configure(app={"pr": {"labels": ["bot"], "auto_merge": "squash"}})
    site.role("describe", "exit 1")
    approved(site, "app-1", title="The bead's title")
    site.drain()
    pull = hub.pull_of("app-1")
    assert (pull.title, pull.labels, pull.state, len(site.calls("describe"))) == (
        "The bead's title",
        ["bot"],
        "OPEN",
        1,
    )
    assert "Auto-merge is not on" in site.round("app-1")["reason"]


@pytest.mark.long
def test_a_refused_push_gates_and_a_lost_answer_opens_no_second_pull_request(site, hub):
    hook(site.origin, "pre-receive", "echo GH006: Protected branch update failed; exit 1")
    approved(site, "app-1")
    site.drain()
    [gate] = site.gates()
    assert gate["kind"] == "delivery" and "GH006" in gate["reason"] and not hub.pulls
    assert site.git("diff", "--name-only", "main", "grid/app-1") == "app-1.txt"

    hook(site.origin, "pre-receive", "true")
    hub.faults["CreatePullRequest"] = "lost answer"
    site.grid("gate", "resolve", gate["id"])
    assert site.grid("up", "--until-idle", "--max-wait", "1s", code=None).code == 75
    story = site.round("app-1")
    assert "could not be reached" in story["reason"] and time.time() < story["until"] and len(hub.pulls) == 1

    hub.merge(hub.pull_of("app-1"))
    lift_holds(site)
    site.drain()
    assert (site.state("app-1"), hub.count("CreatePullRequest")) == ("landed", 1)


def test_a_logged_out_gh_holds_the_delivery_with_its_remedy(site, hub):
    del site.env["GH_TOKEN"]
    approved(site, "app-1")
    site.drain()
    story = site.round("app-1")
    assert (story["state"], story["needs_person"], site.gates()) == ("queued", True, [])
    assert "gh auth login" in story["remedy"] and "refs/heads/grid/app-1" in site.refs()


def test_init_chooses_pull_requests_for_github_and_doctor_checks_the_login(site, hub):
    def finding():
        return next(one for one in site.json("doctor", code=None)["checks"] if one["check"] == "app forge")

    assert finding()["detail"] == "gh is logged in to acme/demo as owner."
    hub.viewer = "reed"
    assert "may not write" in finding()["detail"]
    site.configure(app={"pr": {"repository": "acme/other"}})
    assert "no repository acme/other" in finding()["detail"]
    site.configure(app={"pr": {"draft": True, "auto_merge": "squash"}})
    assert "pr.auto_merge cannot be on for a draft" in site.grid("status", code=1).err
    (site.repo / "grid.toml").unlink()
    assert site.json("init")["delivery"] == "pr" and 'delivery = "pr"' in (site.repo / "grid.toml").read_text()


def test_without_a_grid_toml_nothing_is_published_even_after_a_later_init(site, hub):
    (site.repo / "grid.toml").unlink()
    assert load(find_home(site.repo, start_one=True)).config.substations["app"].delivery == "branch"

    site.configure(app={"delivery": "branch"})
    approved(site, "app-1")
    site.drain()
    site.configure(app={"delivery": "pr"})
    site.drain()
    assert (site.state("app-1"), hub.requests, hub.tip("grid/app-1")) == ("in_review", [], None)
