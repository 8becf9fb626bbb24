"""The landing queue: the base only ever gets a tree that passed its plan."""

from shlex import quote

import pytest
from support.scenes import approved, builders, colleague, debris, hook, in_round, landings, shipped
from support.site import OWN_FILE

RECORD_TREE = 'git rev-parse HEAD^{tree} >> "$HOME/trees"'
BOTH_STARTED = 'until [ "$(wc -l < "$SITE/calls")" -ge 2 ]; do sleep 0.02; done\n'


def trees_checked(site):
    return (site.root / "user/trees").read_text().split()


def test_the_plan_runs_once_while_the_base_stands_still(site):
    approved(site, "app-1", plan=RECORD_TREE)
    site.drain()
    assert trees_checked(site) == [site.on_base("rev-parse", "main^{tree}")]


def test_a_base_that_moved_without_changing_its_tree_needs_no_second_run(site):
    empty = colleague(site, "touch x && git add x && git commit -qm x && rm x")
    builders(site, {"app-1": OWN_FILE + empty}, plan=RECORD_TREE)
    site.drain()
    assert (len(trees_checked(site)), site.on_base("rev-list", "--count", "main")) == (1, "4")


def test_every_tree_that_the_base_ever_held_passed_a_plan(site):
    beads = [f"app-{number}" for number in range(3)]
    approved(site, *beads, plan=RECORD_TREE)
    site.drain()
    held = site.on_base("log", "--format=%T", "main").split()[:-1]
    assert len(held) == len(beads) and set(held) <= set(trees_checked(site))
    assert debris(site) == []


def test_a_dependant_starts_from_a_base_that_holds_its_blocker(site):
    builders(site, {"app-first": "echo 1 > first"})
    second = site.bead("--blocked-by", "app-first", plan="test -f first")
    site.drain()
    assert (shipped(site, second), len(site.calls())) == ({f"{second}.txt"}, 2)


def test_a_push_that_loses_a_race_is_rebased_and_checked_again_and_a_decoy_is_untouched(make_site):
    site = make_site(app={"base": "release/2.x"})
    site.git("push", "-q", "origin", "HEAD:refs/heads/main", "HEAD:refs/tags/release/2.x")
    site.git("branch", "main")
    start, once = site.git("rev-parse", "HEAD"), quote(str(site.root / "raced"))
    hook(site.repo / ".git", "pre-push", f"if mkdir {once}; then {colleague(site, 'touch theirs')} fi")
    approved(site, "app-1", plan=RECORD_TREE)
    site.drain()
    base = "refs/heads/release/2.x"
    assert site.on_base("log", "--format=%s", base).splitlines() == ["Add a file", "Colleague", "Start"]
    assert trees_checked(site)[1:] == [site.on_base("rev-parse", f"{base}^{{tree}}")]
    assert (site.on_base("rev-parse", "main"), site.git("rev-parse", "main")) == (start, start)
    assert len(site.calls()) == 1


@pytest.mark.long
def test_a_refused_push_is_a_gate_with_the_remotes_words(site):
    hook(site.origin, "pre-receive", "echo 'main is protected' >&2; exit 1")
    approved(site, "app-1")
    site.drain()
    [gate] = site.gates()
    assert gate["kind"] == "delivery" and "main is protected" in gate["reason"]
    assert site.json("show", "app-1")["status"] != "closed"
    (site.origin / "hooks/pre-receive").unlink()
    site.grid("gate", "resolve", gate["id"])
    site.drain()
    assert (shipped(site, "app-1"), len(site.calls())) == ({"app-1.txt"}, 1)


def test_a_remote_that_is_away_costs_no_round_and_opens_no_gate(site):
    builders(site, {"app-1": OWN_FILE + 'mv "$SITE/origin.git" "$SITE/away"'})
    site.grid("up", "--until-idle", "--max-wait", "1s", code=75)
    assert site.gates() == [] and "could not be fetched" in site.round("app-1")["reason"]
    (site.root / "away").rename(site.origin)
    site.grid("resume", "app-1")
    site.drain()
    assert (site.state("app-1"), len(site.calls())) == ("landed", 1)


def test_a_base_that_was_rewritten_does_not_get_its_dropped_commit_back(site):
    site.commit({"dropped": "a secret\n"}, push=True)
    builders(site, {"app-1": OWN_FILE + 'git -C "$SITE/origin.git" update-ref refs/heads/main main~'})
    site.drain()
    assert site.landed() == {"app-1.txt"}


@pytest.mark.long
def test_the_second_of_two_beads_on_one_line_is_rebuilt_with_the_markers_and_reviewed_again(make_site):
    site = make_site(station={"circuit": "reviewed", "max_rounds": 1})
    resolve = 'cp README.md "$SITE/seen"; grep ^app- "$SITE/seen" > README.md'
    site.role("build", in_round(1, BOTH_STARTED + 'echo "$GRID_BEAD_ID" > README.md') + in_round(2, resolve))
    approved(site, "app-1", "app-2")
    site.drain()
    assert sorted(site.on_base("show", "main:README.md").split()) == ["app-1", "app-2"]
    assert (site.root / "seen").read_text().startswith("<<<<<<< ")
    assert "conflicts are marked in these files:\nREADME.md" in site.calls("build")[2].brief
    assert [call.round for call in site.calls("critic") if call.lane == "spec-adherence"] == [1, 1, 2]
    assert debris(site) == []


@pytest.mark.long
def test_of_two_beads_that_merge_cleanly_and_break_each_other_the_second_is_rebuilt(site):
    site.role("build", in_round(1, BOTH_STARTED + OWN_FILE) + in_round(2, 'mv "$GRID_BEAD_ID.txt" mended'))
    approved(site, "app-1", "app-2", plan='[ "$(ls *.txt | wc -l)" -eq 1 ] || { echo two text files; exit 1; }')
    site.drain()
    assert len(site.landed()) == 2 and "mended" in site.landed()
    brief = site.calls()[2].brief
    assert "after the change was moved to the latest base" in brief and "two text files" in brief


@pytest.mark.long
def test_markers_left_in_fail_the_round_in_files_of_any_kind(make_site):
    names = {"app-plain": "plain", "app-hidden": "lock.json", "app-wide": "wide", "app-odd": "odd\x1bname"}
    attributes = {".gitattributes": "lock.json -diff\nwide conflict-marker-size=12\n"}
    site = make_site(station={"max_rounds": 2}, files=attributes | dict.fromkeys(names.values(), "start\n"))
    theirs = colleague(site, " && ".join(f"echo theirs > '{name}'" for name in names.values()))
    all_started = 'until [ "$(wc -l < "$SITE/calls")" -ge 4 ]; do sleep 0.02; done\n'
    moved = f'{all_started}if mkdir "$SITE/once"; then {theirs} touch "$SITE/moved"; fi\n'
    moved += 'until [ -e "$SITE/moved" ]; do sleep 0.02; done\n'
    builders(site, {bead: in_round(1, f"{moved}echo mine > '{name}'") for bead, name in names.items()})
    site.drain()
    assert {gate["bead"] for gate in site.gates() if "Conflict markers are left in" in gate["reason"]} == set(names)
    assert site.on_base("log", "-1", "--format=%s", "main") == "Colleague"


@pytest.mark.long
def test_conflicts_have_a_cap_of_their_own(make_site):
    site = make_site(station={"max_rounds": 1})
    clash = 'echo "mine $GRID_ROUND" > README.md\n' + colleague(site, 'echo "theirs $GRID_ROUND" > README.md')
    builders(site, {"app-1": clash})
    site.drain()
    [gate] = site.gates()
    assert (gate["kind"], len(site.calls()), landings(site, "app-1")) == ("cap", 4, [])
    assert "conflicts with origin/main in README.md" in gate["reason"]


def test_a_file_that_the_base_deleted_is_a_conflict_for_the_builder(make_site):
    site = make_site(files={"old": "1\n"})
    first = "echo 2 >> old\n" + colleague(site, "rm old")
    builders(site, {"app-1": in_round(1, first) + in_round(2, "mv old new")})
    site.drain()
    assert (site.landed(), site.on_base("show", "main:new")) == ({"new"}, "1\n2")


@pytest.mark.long
def test_a_switch_from_branch_to_merge_delivery_waits_for_a_new_blocker(make_site):
    site = make_site(app={"delivery": "branch"})
    approved(site, "app-1")
    site.drain()
    blocker = site.bead(approve=False)
    site.grid("bead", "dep", "add", "app-1", blocker)
    site.configure(app={"delivery": "merge"})
    site.drain()
    assert site.landed() == set() and blocker in site.round("app-1")["reason"]
    site.grid("approve", blocker)
    site.drain()
    assert site.landed() == {"app-1.txt", f"{blocker}.txt"}


@pytest.mark.long
@pytest.mark.parametrize("when", ["push", "fetch"])
def test_a_full_disk_on_the_remote_is_waited_out_and_status_says_so(site, when):
    full = "cat > /dev/null; echo 'fatal: No space left on device' >&2; exit 1"
    hook(site.origin, "pre-receive" if when == "push" else "packing", full)
    if when == "fetch":
        site.git("config", "--global", "uploadpack.packObjectsHook", str(site.origin / "hooks/packing"))
        site.on_base("update-ref", "refs/heads/main", site.on_base("commit-tree", "-pmain", "-mNew", "main^{tree}"))
    approved(site, "app-1")
    site.drain("--max-wait", "1s", code=75)
    assert "No space left" in site.grid("status").out and site.gates() == []
    for path in (site.origin / "hooks").iterdir():
        path.write_text('#!/bin/sh\nexec "$@"\n')
    site.grid("resume", "app-1")
    site.drain()
    assert (site.state("app-1"), len(site.calls())) == ("landed", 1)
