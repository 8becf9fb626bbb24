"""A builder cannot reach what worktrees share, and what it leaves behind is no part of its change."""

import signal

import pytest
from support.scenes import approved, builders, colleague, in_round, saved, shipped, users_own
from support.site import OWN_FILE

pytestmark = pytest.mark.long
COMMIT = "git add -A; git commit -qm Draft\n"


def test_the_users_stash_branches_tags_worktrees_and_settings_are_out_of_reach(site):
    (site.repo / "README.md").write_text("a private idea\n")
    site.git("stash", "-q")
    site.git("tag", "v1")
    site.git("branch", "side")
    site.git("worktree", "add", "-q", "../theirs", "-b", "theirs")
    meddling = [
        *("git stash pop", "git stash clear", "git branch -D side", "git tag -d v1", "git branch -f theirs HEAD"),
        *('git worktree remove --force "$SITE/theirs"', "git config user.name Builder", "git gc -q --prune=now"),
    ]
    before = site.git("for-each-ref", "refs/heads", "refs/tags", "refs/stash"), users_own(site)
    builders(site, {"app-1": OWN_FILE + COMMIT + "\n".join(meddling)}, plan="git stash clear; git tag -d v1")
    site.drain()
    assert (site.git("for-each-ref", "refs/heads", "refs/tags", "refs/stash"), users_own(site)) == before
    assert shipped(site, "app-1") == {"app-1.txt"} and (site.root / "theirs/README.md").exists()


def test_a_builders_own_stash_side_branch_and_second_worktree_are_kept_and_do_not_ship(site):
    script = f"""touch stashed; git stash -qu
        git switch -qc idea; touch on-a-branch; {COMMIT} git switch -q -
        git worktree add -q --detach second; {OWN_FILE} git add -A"""
    builders(site, {"app-1": script})
    site.drain()
    assert shipped(site, "app-1") == {"app-1.txt"} and site.git("stash", "list") == ""
    assert {"stashed", "on-a-branch"} <= set(site.git("log", "--format=", "--name-only", *saved(site)).split())


@pytest.mark.parametrize("remote", ["origin", '"$SITE/origin.git"'])
def test_a_builder_cannot_push(make_site, remote):
    site = make_site(station={"max_rounds": 1})
    if remote == "origin":
        site.git("config", "--global", f"url.{site.root}/./.pushInsteadOf", f"{site.root}/")
    builders(site, {"app-1": f"{OWN_FILE}{COMMIT}git push {remote} HEAD:main; true"}, plan="false")
    site.drain()
    assert site.landed() == set()


def test_a_push_that_a_builder_forced_through_is_reported_as_such(site):
    forced = 'git -c remote.own.url=. -c remote.own.pushurl="$SITE/origin.git" push own HEAD:main'
    builders(site, {"app-1": OWN_FILE + COMMIT + forced})
    site.drain()
    assert "The builder itself pushed" in site.gates()[0]["reason"]
    site.grid("gate", "resolve", "app-1")
    site.drain()
    assert (site.state("app-1"), len(site.calls())) == ("landed", 1)


def test_a_worktree_that_a_lost_ledger_left_blocks_nothing_and_is_kept(make_site):
    site = make_site(station={"max_rounds": 1})
    builders(site, {"app-1": "touch draft"}, plan="ls *.txt")
    site.drain()
    forgotten = site.worktree("app-1")
    for path in (site.repo / ".git").rglob("ledger.db*"):
        path.unlink()
    site.role("build", OWN_FILE)
    site.grid("approve", "app-1")
    for point in ("before", "after"):
        site.drain(env={"GRID_CRASH_AT": f"{point} forgotten worktree detach"}, code=-signal.SIGKILL)
    site.drain()
    site.grid("gc")
    assert shipped(site, "app-1") == {"app-1.txt"} and (forgotten / "draft").exists()


CONFLICTS = {
    "binary": (r"printf '\0ours' > logo", r"printf '\0theirs' > logo", "logo: Git takes it as binary"),
    "deleted by the change": ("rm notes", "echo more >> notes", "notes: You deleted or moved it"),
    "deleted on the base": ("echo more >> notes", "rm notes", "notes: You changed it, and the base deleted"),
    "renamed twice": ("mv notes ours", "mv notes theirs", "ours: You put it here"),
    "mode": ("touch new; chmod +x new", "touch new", "new: Both added it, you with the mode 100755"),
    "link": ("ln -s ours link", "ln -s theirs link", "link: It is a link"),
}


@pytest.mark.parametrize("kind", CONFLICTS)
def test_a_conflict_that_git_cannot_mark_is_spelled_out_and_what_stays_unresolved_is_on_the_receipt(make_site, kind):
    ours, theirs, told = CONFLICTS[kind]
    site = make_site(files={"logo": "\0old", "notes": "one\ntwo\nthree\n"})
    builders(site, {"app-1": in_round(1, f"{OWN_FILE}{ours}\n{colleague(site, theirs)}")})
    site.drain()
    brief = site.calls()[1].brief
    assert told in brief and "are marked in these files" not in brief
    assert told in site.round("app-1")["receipt"]["unresolved"] and len(saved(site)) == 1


def test_work_that_a_builder_did_elsewhere_and_that_does_not_apply_is_not_dropped_in_silence(make_site):
    site = make_site(files={"logo": "\0old"}, station={"max_rounds": 1})
    site.git("switch", "-qc", "side")
    site.commit({"logo": "\0side"})
    site.git("switch", "-q", "main")
    site.role("build", "git switch -q --detach side; printf '\\0new' > logo\n" + OWN_FILE)
    approved(site, "app-1")
    site.drain()
    assert "logo: Git takes it as binary" in site.gates()[0]["reason"]
