"""The substation's plan binds every bead, and a flaky plan costs no rebuild."""

import hashlib
import sqlite3
from contextlib import closing

import msgspec
import pytest
from support.github_server import PULL_REQUESTS, github
from support.scenes import approved, builders, in_round, saved
from support.site import OWN_FILE, result

pytestmark = pytest.mark.long
SUITE = "grep -qx app README.md || { echo the suite is broken; false; }"


def test_a_bead_that_passes_its_own_plan_and_breaks_the_substations_is_rebuilt(make_site):
    site = make_site(app={"validation_plan": SUITE})
    builders(site, {"app-1": OWN_FILE + in_round(1, "echo x > README.md") + in_round(2, "echo app > README.md")})
    site.drain()
    assert "The substation's plan failed with exit 1" in site.calls()[1].brief and SUITE in site.calls()[0].brief
    receipt = site.round("app-1")["receipt"]
    assert (receipt["plan"], receipt["substations_plan"], receipt["excused"]) == ("true", SUITE, "")


def test_a_substations_plan_that_fails_on_the_base_is_excused_and_the_receipt_says_so(make_site):
    site = make_site(app={"validation_plan": "false"})
    approved(site, "app-1")
    site.drain()
    assert (
        site.state("app-1") == "landed"
        and "did not pass. It fails on origin/main" in site.grid("bead", "round", "app-1").out
    )


def test_editing_the_plan_checks_a_waiting_change_where_it_is_and_revokes_nothing(make_site):
    site = make_site(app={"delivery": "branch", "validation_plan": "true"})
    approved(site, "app-1", plan=None)
    site.drain()
    approved(site, "app-later", plan=None)
    site.commit({"theirs": ""}, push=True)
    site.git("switch", "-q", "grid/app-1")
    site.commit({"by-hand": ""})
    tip = site.git("rev-parse", "HEAD")
    site.configure(app={"validation_plan": 'echo "$GRID_BEAD_ID" >> "$HOME/checked"'})
    site.drain()
    assert [site.state(bead) for bead in ("app-1", "app-later")] == ["in_review"] * 2
    assert (
        "app-1" in (site.root / "user/checked").read_text().split()
        and "checked" in site.round("app-1")["receipt"]["plan"]
    )
    assert (site.git("rev-parse", "grid/app-1"), len(site.calls()), saved(site)) == (tip, 2, [])


def test_a_pull_request_that_fails_the_edited_plan_is_rebuilt_and_one_that_passes_is_not_pushed(make_site):
    site = make_site(**PULL_REQUESTS)
    site.configure(app={"validation_plan": "true"})
    site.role("describe", result({"title": "Add it", "summary": ""}))
    builders(site, {"app-good": OWN_FILE, "app-bad": OWN_FILE + "touch bad\n" + in_round(2, "rm bad")}, plan=None)
    with github(site) as hub:
        site.drain()
        good = site.on_base("rev-parse", hub.pull_of("app-good").branch)
        site.configure(app={"validation_plan": "test ! -e bad"})
        site.drain()
        assert site.on_base("rev-parse", hub.pull_of("app-good").branch) == good
        assert "bad" not in site.on_base("ls-tree", "--name-only", hub.pull_of("app-bad").branch).split()
    assert [len(site.calls("build", bead)) for bead in ("app-good", "app-bad")] == [1, 2]


def test_an_approval_that_hashed_the_substations_plan_as_release_0_1_did_outlasts_an_edit_of_it(make_site):
    site = make_site(app={"validation_plan": "test -f README.md"})
    approved(site, "app-1", "app-edited", plan=None)
    for bead in ("app-1", "app-edited"):
        order = {"id": bead, "title": "Add a file", "description": "", "design": "", "issue_type": "task"}
        order |= {"acceptance_criteria": "The file exists.", "terms": {"validation_plan": "test -f README.md"}}
        revision = hashlib.sha256(msgspec.json.encode(order, order="sorted")).hexdigest()[:24]
        with closing(sqlite3.connect(site.repo / ".git/grid/control/ledger.db")) as ledger, ledger:
            ledger.execute("UPDATE approvals SET revision = ? WHERE bead = ?", (revision, bead))
    site.grid("bead", "update", "app-edited", "--plan", "true")
    site.configure(app={"validation_plan": "ls"})
    site.drain()
    assert (site.state("app-1"), site.state("app-edited")) == ("landed", "unapproved")


def test_a_flaky_plan_is_on_the_receipt_and_in_status_once_that_recurs(site):
    plan = 'test -e "$HOME/$GRID_BEAD_ID" || { touch "$HOME/$GRID_BEAD_ID"; false; }'
    for bead, told in (("app-1", False), ("app-2", True)):
        approved(site, bead, plan=plan)
        site.drain()
        assert ("are flaky" in site.grid("status").out) is told
    assert site.round("app-1")["flaky"] and "failed, and then passed" in site.grid("bead", "round", "app-1").out
    assert (len(site.calls()), site.json("status")["flaky"][0]["beads"]) == (2, ["app-1", "app-2"])


def test_a_second_try_does_not_get_what_the_first_one_built(make_site):
    site = make_site(station={"max_rounds": 1}, app={"setup": "mkdir -p build"})
    approved(site, "app-1", plan="test -e build/made || { touch build/made; false; }")
    site.drain()
    assert site.state("app-1") == "gated"


@pytest.mark.parametrize("parallel", [None, 1])
def test_plans_that_want_one_file_cost_no_rebuild(make_site, parallel):
    site = make_site(app={"parallel_plans": parallel, "delivery": "branch"})
    site.role("build", 'until [ "$(wc -l < "$SITE/calls")" -ge 3 ]; do sleep 0.02; done\n' + OWN_FILE)
    beads = ["app-1", "app-2", "app-3"]
    approved(site, *beads, plan='mkdir "$HOME/lock" && sleep 0.7 && rmdir "$HOME/lock"')
    site.drain()
    assert ([site.state(bead) for bead in beads], len(site.calls())) == (["in_review"] * 3, 3)
    assert parallel is None or not any(site.round(bead)["flaky"] for bead in beads)


def test_a_base_on_which_the_plan_only_rewrites_a_file_excuses_no_real_failure(make_site):
    site = make_site(files={"lock": ""}, app={"validation_plan": f"echo x > lock; {SUITE}"}, station={"max_rounds": 1})
    builders(site, {"app-good": OWN_FILE, "app-bad": "echo x > README.md"})
    site.drain()
    assert (site.state("app-good"), site.state("app-bad")) == ("landed", "gated")


def test_a_test_that_merely_speaks_of_a_full_disk_goes_to_the_builder(site):
    plan = "test -f mended || { echo 'expected: No space left on device'; false; }"
    builders(site, {"app-1": OWN_FILE + in_round(2, "touch mended")}, plan=plan)
    site.drain()
    assert site.state("app-1") == "landed" and "expected: No space" in site.calls()[1].brief
