"""How a change reaches the base, and what becomes of the user's checkout."""

import pytest
from support.scenes import approved, builders, debris, hook, saved, users_own
from support.site import OWN_FILE

LINES = "".join(f"line {number}\n" for number in range(12))


def make_dirty(site):
    (site.repo / "README.md").write_text("staged\n")
    site.git("add", "README.md")
    (site.repo / "README.md").write_text("staged, then edited\n")
    (site.repo / "notes").write_text("untracked\n")


@pytest.mark.parametrize(("delivery", "remote"), [("merge", True), ("merge", False), ("branch", True)])
def test_the_users_files_index_hooks_and_config_are_byte_identical_afterwards(make_site, delivery, remote):
    site = make_site(remote=remote, app={"delivery": delivery})
    hook(site.repo / ".git", "pre-commit", "exit 1")
    site.git("config", "branch.autoSetupMerge", "always")
    site.git("switch", "-qc", "feature")
    make_dirty(site)
    approved(site, "app-1", "app-2")
    before = users_own(site)
    site.drain()
    site.grid("gc")
    assert users_own(site) == before
    assert {site.state("app-1"), site.state("app-2")} == {"landed" if delivery == "merge" else "in_review"}
    assert site.landed() == ({"app-1.txt", "app-2.txt"} if delivery == "merge" else set())


def test_without_a_remote_the_checkout_follows_and_keeps_the_users_changes(make_site):
    site = make_site(remote=False)
    site.git("config", "branch.main.mergeOptions", "--squash")
    make_dirty(site)
    status = site.git("status", "--porcelain=v2")
    approved(site, "app-1")
    site.drain()
    assert site.landed() == {"app-1.txt"} and (site.repo / "app-1.txt").exists()
    assert site.git("status", "--porcelain=v2") == status
    assert debris(site) == []


def test_a_landing_that_would_touch_the_users_changes_is_a_gate(make_site):
    site = make_site(remote=False, files={".gitignore": "ignored\n"})
    site.git("config", "merge.autoStash", "true")
    make_dirty(site)
    (site.repo / "ignored").write_text("the user's\n")
    scripts = {"app-1": "echo bead >> README.md", "app-2": "touch notes", "app-3": "touch ignored; git add -f ignored"}
    builders(site, scripts)
    before = users_own(site)
    site.drain()
    gates = site.gates()
    assert [gate["kind"] for gate in gates] == ["checkout"] * 3
    assert "README.md" in next(gate["reason"] for gate in gates if gate["bead"] == "app-1")
    assert users_own(site) == before
    site.git("stash", "--all")
    site.grid("gate", "resolve", "--kind", "checkout")
    site.drain()
    assert (site.landed(), len(site.calls())) == ({".gitignore", "notes", "ignored"}, 3)


def test_a_base_that_the_user_is_rebasing_does_not_move(make_site):
    site = make_site(remote=False)
    site.commit({"second": ""})
    site.git("-c", "sequence.editor=echo break >", "rebase", "-qi", "HEAD~")
    approved(site, "app-1")
    site.drain()
    assert "rebasing main" in site.gates()[0]["reason"]
    assert site.landed() == {"second"}


def test_git_clean_in_the_home_loses_nothing_of_a_bead_in_flight(site):
    builders(site, {"app-1": OWN_FILE + 'git -C "$SITE/app" clean -xdffq'})
    waiting = site.bead(approve=False)
    site.drain()
    site.git("clean", "-xdffq")
    assert (site.state("app-1"), site.state(waiting)) == ("landed", "unapproved")


@pytest.mark.long
def test_a_branch_closes_its_bead_once_the_remotes_base_holds_it(make_site):
    site = make_site(app={"delivery": "branch"})
    approved(site, "app-1")
    dependant = site.bead("--blocked-by", "app-1", plan="test -f app-1.txt")
    site.drain()
    assert "grid merge app-1" in site.round("app-1")["remedy"]
    site.git("switch", "-q", "grid/app-1")
    site.git("switch", "-q", "main")
    site.git("merge", "-q", "--no-ff", "grid/app-1")
    site.drain()
    assert (site.state("app-1"), site.state(dependant)) == ("in_review", "blocked")
    site.git("push", "-q", "origin", "main")
    site.drain()
    assert (site.state("app-1"), site.state(dependant)) == ("landed", "in_review")
    assert site.refs("refs/heads/grid/") == [f"refs/heads/grid/{dependant}"]


@pytest.mark.long
def test_a_squash_or_a_pick_closes_a_bead_and_a_part_or_a_likeness_of_its_change_does_not(make_site):
    shuffled = {"code": "a\nb\nc\n}\n}\n}\nd\n"}
    site = make_site(remote=False, app={"delivery": "branch"}, files={"long": LINES, **shuffled})
    for setting in ("diff.algorithm patience", "diff.noprefix true", "diff.interHunkContext 9", "log.diffMerges cc"):
        site.git("config", *setting.split())
    scripts = {
        "app-squashed": "sed 's/line [37]$/changed/' long > new; mv new long",
        "app-picked": r"printf '}\n}\n}\na\nb\nd\n' > code",
        "app-binary": r"printf '\0one' > one.bin",
        "app-added-to": OWN_FILE,
        "app-partly": "echo 1 > part; echo 2 > rest",
        "app-other-binary": r"printf '\0mine' > two.bin",
        "app-other-indent": "echo '    return' > indented",
    }
    builders(site, scripts)
    site.drain()
    site.git("switch", "-q", "grid/app-added-to")
    site.commit({"app-added-to.txt": "improved\n"})
    site.git("switch", "-q", "main")
    site.commit({"long": LINES.replace("line 5", "nearby"), "part": "1\n", "two.bin": "\0theirs"})
    site.commit({"indented": "return\n"})
    site.git("cherry-pick", "grid/app-picked")
    for bead in ("app-squashed", "app-binary", "app-added-to"):
        site.git("merge", "-q", "--squash", f"grid/{bead}")
        site.git("commit", "-qm", "Squashed")
    site.drain()
    assert [bead for bead in scripts if site.state(bead) == "landed"] == list(scripts)[:4]
    assert {ref.rpartition("/")[2] for ref in site.refs("refs/heads/grid/")} == set(list(scripts)[3:])
    # Its binary file conflicts with the base's, so it was rebuilt, and saved before that.
    assert [ref.split("/")[3] for ref in saved(site)] == ["app-other-binary"]


def test_rework_of_a_delivered_branch_keeps_what_a_person_added_to_it(make_site):
    site = make_site(remote=False, app={"delivery": "branch"})
    site.role("build", 'touch "round-$GRID_ROUND"')
    approved(site, "app-1")
    site.drain()
    site.git("switch", "-q", "grid/app-1")
    site.commit({"by-hand": ""})
    site.git("switch", "-q", "main")
    site.grid("rework", "app-1", "--note", "Once more.")
    site.drain()
    assert site.git("diff", "--name-only", "main", "grid/app-1").split() == ["by-hand", "round-1", "round-2"]
    assert site.state("app-1") == "in_review"


@pytest.mark.long
def test_a_delivered_branch_that_the_user_has_checked_out_is_never_moved_under_them(make_site):
    site = make_site(app={"delivery": "branch"})
    site.role("build", 'echo "$$" > pid')
    approved(site, "app-reworked", "app-edited")
    site.drain()
    site.git("switch", "-q", "grid/app-reworked")
    site.git("worktree", "add", "-q", "../second", "grid/app-edited")
    branches = site.git("for-each-ref", "refs/heads")
    site.grid("rework", "app-reworked", "--note", "Once more.")
    site.grid("bead", "update", "app-edited", "--title", "Something else")
    site.grid("approve", "app-edited")
    site.drain()
    reasons = {gate["bead"]: gate["reason"] for gate in site.gates()}
    assert str(site.repo) in reasons["app-reworked"] and str(site.root / "second") in reasons["app-edited"]
    assert (site.git("for-each-ref", "refs/heads"), len(site.calls())) == (branches, 2)
    site.grid("bead", "close", "app-reworked")
    site.grid("bead", "close", "app-edited")
    site.drain()
    assert site.git("for-each-ref", "refs/heads") == branches
