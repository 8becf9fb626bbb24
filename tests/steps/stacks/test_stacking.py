"""Dependants that are built on changes which wait on their branches."""

import pytest
from support.scenes import build_with, chain, colleague, debris, files_of, merge_by_hand, saved, stacked
from support.site import OWN_FILE, grade, until

RECORD_RUN = 'echo $GRID_BEAD_ID $(git rev-parse HEAD^{tree}) >> "$HOME/runs"'


@pytest.fixture
def site(make_site):
    return make_site(app={"delivery": "branch", "stack": True})


def states(site, beads):
    return [site.state(bead) for bead in beads]


def own_files(site, bead):
    return site.git("diff", "--name-only", f"grid/{bead}~", f"grid/{bead}").split()


def has_passed(site, bead):
    return f"{bead} {site.git('rev-parse', f'grid/{bead}^{{tree}}')}" in (site.root / "user/runs").read_text()


def test_a_dependant_starts_from_its_blocker_and_its_critics_see_its_own_change_alone(site):
    site.configure(station={"circuit": "reviewed"})
    build_with(site, {"app-1": "echo walrus > one.txt", "app-2": "test -f one.txt && echo heron > two.txt"})
    beads = chain(site, 2)
    site.drain()
    assert states(site, beads) == ["in_review"] * 2 and own_files(site, "app-2") == ["two.txt"]
    briefs = [call.brief for call in site.calls("critic", "app-2")]
    assert briefs and all("heron" in brief and "walrus" not in brief for brief in briefs)
    assert "waits to be merged into origin/main, after app-1" in site.round("app-2")["reason"]


@pytest.mark.parametrize(
    "how", ["squash", *(pytest.param(how, marks=pytest.mark.long) for how in ("rebase", "merge", "fast-forward"))]
)
def test_each_merge_moves_all_above_it_with_no_call(site, how):
    beads = chain(site, 3, plan=RECORD_RUN)
    site.drain()
    for number, bead in enumerate(beads, 1):
        merge_by_hand(site, bead, how)
        site.drain()
        assert states(site, beads) == ["landed"] * number + ["in_review"] * (3 - number)
        for height, above in enumerate(beads[number:], 1):
            assert site.git("rev-list", "--left-right", "--count", f"main...grid/{above}") == f"0\t{height}"
            assert has_passed(site, above)
    assert (len(site.calls()), debris(site)) == (3, [])


@pytest.mark.long
def test_a_squash_of_the_top_lands_the_whole_stack_though_it_rewrote_the_lines_beneath(site):
    site.role("build", 'echo "$GRID_BEAD_ID" > shared.txt')
    beads = chain(site, 3)
    site.drain()
    merge_by_hand(site, "app-3")
    site.drain()
    assert (states(site, beads), len(site.calls())) == (["landed"] * 3, 3)


@pytest.mark.long
def test_after_a_rework_beneath_only_a_conflict_or_a_failed_plan_goes_to_a_builder(site):
    scripts = {"app-1": "echo 1 > api", "app-edits": "echo edited > api", "app-uses": "cp api copy"}
    build_with(site, scripts)
    above = {name: ["app-1"] for name in ("app-edits", "app-uses", "app-apart")}
    beads = stacked(site, {"app-1": [], **above}, plan="test ! -f copy || cmp api copy")
    site.drain()
    build_with(site, scripts | {"app-1": "echo 2 > api"})
    site.grid("rework", "app-1", "--note", "Two.")
    site.drain()
    assert states(site, beads) == ["in_review"] * 4
    assert [len(site.calls(bead=bead)) for bead in beads] == [2, 2, 2, 1]
    assert site.git("show", "grid/app-apart:api") == site.git("show", "grid/app-uses:copy") == "2"
    assert "grid/app-1 has moved" in site.calls(bead="app-edits")[1].brief


@pytest.mark.long
def test_blockers_that_conflict_hold_their_dependant_alone_until_one_is_merged(site):
    build_with(site, {"app-l": "echo left > same", "app-r": "echo right > same"})
    beads = stacked(site, {"app-l": [], "app-r": [], "app-top": ["app-l", "app-r"], "app-next": ["app-l"]})
    site.drain()
    assert states(site, beads) == ["in_review", "in_review", "gated", "in_review"] and not site.calls(bead="app-top")
    assert "app-l and app-r, which conflict with each other, in same" in site.round("app-top")["reason"]
    merge_by_hand(site, "app-l")
    site.drain()
    assert states(site, beads) == ["landed", "in_review", "in_review", "in_review"]
    assert own_files(site, "app-top") == ["app-top.txt"]


@pytest.mark.long
def test_blockers_that_fail_the_plan_together_cost_no_call_and_hold_no_other_bead(site):
    site.configure(app={"validation_plan": "! ls app-l.txt app-r.txt"})
    stacked(site, {"app-l": [], "app-r": [], "app-top": ["app-l", "app-r"]}, plan=None)
    site.drain()
    stacked(site, {"app-other": []}, plan=None)
    site.drain()
    assert states(site, ["app-top", "app-other"]) == ["gated", "in_review"] and not site.calls(bead="app-top")
    assert "fails on what it would be built on: origin/main with app-l, app-r" in site.round("app-top")["reason"]
    build_with(site, {"app-r": "git rm -q app-r.txt; touch other"})
    site.grid("rework", "app-r", "--note", "Another name.")
    site.drain()
    assert files_of(site, "grid/app-top") == {"app-l.txt", "other", "app-top.txt"}


@pytest.mark.long
def test_a_dependant_keeps_a_blocker_that_has_landed_while_the_other_waits_on_an_older_base(site):
    stacked(site, {"app-l": [], "app-r": [], "app-top": ["app-l", "app-r"]})
    site.drain()
    right = site.git("rev-parse", "grid/app-r")
    merge_by_hand(site, "app-l")
    stacked(site, {"app-late": ["app-l", "app-r"]})
    site.drain()
    for bead in ("app-top", "app-late"):
        assert files_of(site, f"grid/{bead}") == {"app-l.txt", "app-r.txt", f"{bead}.txt"}
    assert site.git("rev-parse", "grid/app-r") == right and len(site.calls()) == 4


def test_the_children_of_a_blocked_epic_are_built_on_its_blocker(site):
    edge = {"issue_id": "app-e", "depends_on_id": "app-1", "type": "blocks"}
    child = {"issue_id": "app-2", "depends_on_id": "app-e", "type": "parent-child"}
    site.load({"id": "app-1"}, {"id": "app-e", "issue_type": "epic", "dependencies": [edge]})
    site.load({"id": "app-2", "dependencies": [child]})
    site.grid("approve", "app-1", "app-2")
    site.drain()
    assert files_of(site, "grid/app-2") == {"app-1.txt", "app-2.txt"}


@pytest.mark.long
@pytest.mark.parametrize(("limit", "state"), [("max_stack", "blocked"), ("max_in_review", "queued")])
def test_a_stack_stops_at_either_limit_and_goes_on_after_a_merge(site, limit, state):
    site.configure(**{"app" if limit == "max_stack" else "station": {limit: 2}})
    beads = chain(site, 4)
    site.drain()
    assert states(site, beads) == ["in_review", "in_review", state, "blocked"]
    assert limit in site.round("app-3")["reason"]
    merge_by_hand(site, "app-1")
    site.drain()
    assert states(site, beads) == ["landed", "in_review", "in_review", state]


@pytest.mark.long
def test_dependants_wait_with_their_work_while_a_blocker_is_parked_and_follow_its_new_change(site):
    beads = chain(site, 3)
    site.drain()
    top = site.git("rev-parse", "grid/app-3")
    site.configure(station={"max_in_review": 2})
    site.grid("pause", "app-1")
    site.grid("park", "app-1", "--reason", "Not this way.")
    site.drain()
    assert states(site, beads) == ["parked", "blocked", "blocked"] and site.git("rev-parse", "grid/app-3") == top
    assert "It waits for app-1" in site.round("app-3")["reason"]
    build_with(site, {"app-1": "touch anew"})
    site.grid("unpark", "app-1")
    site.drain()
    assert files_of(site, "grid/app-3") == {"anew", "app-2.txt", "app-3.txt"} and len(site.calls()) == 4


@pytest.mark.long
def test_a_blocker_that_is_closed_unmerged_is_left_out_only_when_a_person_says_so(site):
    chain(site, 2)
    site.drain()
    site.grid("bead", "close", "app-1")
    site.drain()
    site.commit({"theirs": ""}, push=True)
    site.drain()
    [gate] = site.gates()
    assert gate["kind"] == "stack" and "app-1, which was closed, and whose change did not land" in gate["reason"]
    assert files_of(site, "grid/app-2") == {"app-1.txt", "app-2.txt"}
    site.grid("gate", "resolve", "app-2")
    site.drain()
    assert (site.state("app-2"), files_of(site, "grid/app-2")) == ("in_review", {"theirs", "app-2.txt"})


@pytest.mark.long
@pytest.mark.parametrize("others", [0, 500])
def test_a_bead_that_was_to_follow_a_dropped_change_needs_a_new_approval_however_many_are_approved(make_site, others):
    site = make_site(app={"delivery": "branch"})
    chain(site, 2)
    site.drain()
    site.grid("bead", "close", "app-1")
    site.load({"id": "app-x"}, *({"id": f"app-x{number}"} for number in range(others)))
    site.grid("approve", "app-x", *(f"app-x{number}" for number in range(others)))
    [waiting] = site.json("status")["waiting_on_you"]
    assert (waiting["id"], waiting["state"]) == ("app-2", "unapproved") and "to follow app-1" in waiting["reason"]


@pytest.mark.long
def test_a_persons_commits_survive_two_restacks_and_their_checkout_is_never_moved(site):
    beads = chain(site, 3, plan=RECORD_RUN)
    site.drain()
    theirs = site.root / "theirs"
    site.git("worktree", "add", "-q", str(theirs), "grid/app-3")
    (theirs / "by-hand").write_text("mine\n")
    site.git("add", "by-hand", cwd=theirs)
    site.git("commit", "-qm", "Touch up", cwd=theirs)
    commit = site.git("rev-parse", "grid/app-3")
    merge_by_hand(site, "app-1")
    site.drain()
    assert site.git("rev-parse", "grid/app-3") == commit and site.git("status", "-s", cwd=theirs) == ""
    assert "this goes on by itself" in site.round("app-3")["remedy"]
    site.git("switch", "-q", "--detach", cwd=theirs)
    site.drain()
    merge_by_hand(site, "app-2")
    site.drain()
    assert states(site, beads) == ["landed", "landed", "in_review"] and has_passed(site, "app-3")
    assert site.git("diff", "--name-only", "main...grid/app-3").split() == ["app-3.txt", "by-hand"]
    assert commit in site.git("rev-list", "grid/app-3") and (len(site.calls()), saved(site)) == (3, [])


@pytest.mark.long
def test_a_dependant_that_the_base_breaks_is_rebuilt_on_both_and_its_blocker_stays(site):
    build_with(site, {"app-2": "cp README.md copy"})
    chain(site, 2, plan="test ! -f copy || cmp README.md copy")
    site.drain()
    blocker = site.git("rev-parse", "grid/app-1")
    site.commit({"README.md": "new\n"}, push=True)
    site.drain()
    assert (site.git("show", "grid/app-2:copy"), own_files(site, "app-2")) == ("new", ["copy"])
    assert site.git("rev-parse", "grid/app-1") == blocker and len(site.calls()) == 3


@pytest.mark.long
def test_a_resident_station_restacks_a_dependant_that_was_being_built_when_its_blocker_merged(site):
    squash = f'git fetch -q "{site.repo}" grid/app-1 && git merge -q --squash FETCH_HEAD'
    build_with(site, {"app-2": OWN_FILE + colleague(site, squash)})
    beads = chain(site, 3)
    site.up()
    site.reaches("app-2", "in_review")
    site.git("fetch", "-q", "origin")
    until(lambda: states(site, beads) == ["landed", "in_review", "in_review"])
    until(lambda: site.git("rev-list", "--count", "origin/main..grid/app-3") == "2")
    assert len(site.calls()) == 3


@pytest.mark.long
@pytest.mark.parametrize("delivery", ["branch", "merge"])
def test_a_bead_is_built_against_a_siblings_unmerged_change_and_lands_only_after_it(make_site, delivery):
    site = make_site(
        app={"stack": True, "siblings": ["../lib"], "delivery": delivery},
        substations={"lib": {"root": "../lib", "base": "main", "delivery": "branch", "stack": True}},
    )
    lib = site.root / "lib"
    site.git("init", "-qb", "main", str(lib))
    site.git("commit", "-q", "--allow-empty", "-m", "Start", cwd=lib)
    site.load({"id": "lib-1", "labels": ["provides:api"]}, substation="lib")
    edge = {"issue_id": "app-1", "depends_on_id": "external:lib:api", "type": "blocks"}
    plan = {"validation_plan": "cmp ../lib/api seen"}
    site.load({"id": "app-1", "dependencies": [edge], "metadata": plan}, substation="app")
    build_with(site, {"lib-1": "echo $GRID_ROUND > api", "app-1": "cp ../lib/api seen"})
    site.grid("approve", "lib-1", "app-1")
    site.drain()
    assert (site.state("app-1"), site.landed()) == ("in_review", set()) and "lib-1" in site.round("app-1")["reason"]

    site.grid("rework", "lib-1", "--note", "Again.")
    site.drain()
    assert site.git("show", "grid/app-1:seen") == "2"
    merge_by_hand(site, "lib-1", cwd=lib)
    site.drain()
    assert (site.state("app-1"), len(site.calls())) == ("landed" if delivery == "merge" else "in_review", 4)


@pytest.mark.long
@pytest.mark.parametrize("then", ["merges", "drops it"])
def test_a_change_that_its_blocker_takes_over_lands_with_that_or_comes_back(site, then):
    beads = chain(site, 2)
    site.drain()
    build_with(site, {"app-1": "echo app-2 > app-2.txt"})
    site.grid("rework", "app-1", "--note", "Do both.")
    site.drain()
    assert "The changes beneath it already do its work" in site.round("app-2")["reason"]
    if then == "drops it":
        build_with(site, {"app-1": "rm app-2.txt"})
        site.grid("rework", "app-1", "--note", "Only yours.")
        site.drain()
    merge_by_hand(site, "app-1")
    site.drain()
    if then == "merges":
        assert states(site, beads) == ["landed", "landed"]
    else:
        assert (site.state("app-2"), own_files(site, "app-2")) == ("in_review", ["app-2.txt"])


@pytest.mark.long
def test_a_builder_starts_only_when_the_whole_stack_beneath_it_has_been_moved(site):
    build_with(site, {"app-1": "echo 1 > api"})
    chain(site, 3)
    site.drain()
    build_with(site, {"app-1": "git mv api renamed", "app-3": "ls > seen"})
    for bead in ("app-1", "app-3"):
        site.grid("rework", bead, "--note", "Again.")
    site.drain()
    assert {"api", "renamed"} & set(site.git("show", "grid/app-3:seen").split()) == {"renamed"}
    assert len(site.calls(bead="app-3")) == 2


@pytest.mark.long
def test_a_conflict_beneath_a_bead_that_is_screened_again_gates_it_until_that_is_mended(site):
    stacked(site, {"app-l": [], "app-r": []})
    site.drain()
    site.configure(station={"circuit": "screened"})
    site.role("readiness", grade("F"))
    top = site.bead("--blocked-by", "app-l", "--blocked-by", "app-r")
    site.drain()
    build_with(site, {"app-r": "echo right > app-l.txt"})
    site.role("readiness", grade("A"))
    for bead in ("app-r", top):
        site.grid("rework", bead, "--note", "Again.")
    site.drain()
    assert [gate["kind"] for gate in site.gates()] == ["stack"]
    merge_by_hand(site, "app-l")
    site.drain()
    assert site.state(top) == "in_review"


@pytest.mark.long
@pytest.mark.parametrize("answer", [("gate", "resolve", "app-2"), ("rework", "app-2", "--note", "It is there now.")])
def test_a_gated_dependant_is_tried_again_on_what_its_blocker_has_become(site, answer):
    site.configure(station={"max_rounds": 1})
    stacked(site, {"app-1": []})
    stacked(site, {"app-2": ["app-1"]}, plan="test -f api")
    site.drain()
    build_with(site, {"app-1": "touch api"})
    site.grid("rework", "app-1", "--note", "Add the API.")
    site.drain()
    assert site.state("app-2") == "gated"
    site.grid(*answer)
    site.drain()
    assert site.state("app-2") == "in_review"


@pytest.mark.long
def test_a_blocker_that_was_built_on_a_red_base_is_built_on_together_with_the_mend(site):
    site.configure(app={"validation_plan": "test ! -f red"})
    site.commit({"red": ""}, push=True)
    stacked(site, {"app-1": []})
    site.drain()
    site.git("rm", "-q", "red")
    site.commit({}, push=True)
    stacked(site, {"app-2": ["app-1"]}, plan=None)
    site.drain()
    assert (site.state("app-2"), len(site.calls())) == ("in_review", 2)


@pytest.mark.long
@pytest.mark.parametrize("stays_on", [True, False])
def test_what_is_taken_off_the_base_leaves_every_branch_of_a_stack_even_with_the_setting_off(site, stays_on):
    site.commit({"secret": "hunter2hunter2\n"}, push=True)
    leak = site.git("rev-parse", "HEAD")
    stacked(site, {"app-l": [], "app-r": [], "app-top": ["app-l", "app-r"]})
    site.drain()
    site.git("reset", "-q", "--keep", "HEAD~")
    site.git("push", "-qf", "origin", "main")
    site.configure(app={"stack": stays_on})
    site.drain()
    assert not site.git("branch", "--contains", leak) and len(site.calls()) == 3
