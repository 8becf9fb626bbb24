"""Every repository gives a usable worktree, or a gate that names the cause."""

import shlex
import shutil
import subprocess
from shlex import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.scenes import approved, builders, colleague, debris, hook, shipped, users_own
from support.site import OWN_FILE, until

from gridstation.git.names import ref_component


@pytest.mark.long
def test_twenty_sessions_start_while_gits_locks_are_held(make_site):
    site = make_site(remote=False, station={"max_sessions": 20, "max_in_review": 20}, app={"delivery": "branch"})
    beads = [f"app-{number}" for number in range(20)]
    approved(site, *beads)
    (site.repo / ".git/refs/heads/grid").mkdir()
    locks = [site.repo / ".git" / name for name in ("config.lock", "index.lock", "refs/heads/grid/app-7.lock")]
    for lock in locks:
        lock.touch()
    station = site.spawn("up", "--until-idle")
    until(site.calls)
    for lock in locks:
        lock.unlink()
    assert station.wait(100) == 0
    assert sorted(call.bead for call in site.calls()) == sorted(beads)
    assert set(site.refs()) == {"refs/heads/main", *(f"refs/heads/grid/{bead}" for bead in beads)}
    assert len(site.git("branch", "--no-merged").splitlines()) == 20


def test_a_local_landing_waits_for_the_users_index_lock(make_site):
    site = make_site(remote=False)
    approved(site, "app-1")
    (site.repo / ".git/index.lock").touch()
    station = site.spawn("up", "--until-idle")
    until((site.repo / ".git/ORIG_HEAD").exists)  # Git writes it just before it finds the lock.
    (site.repo / ".git/index.lock").unlink()
    assert (station.wait(100), site.landed()) == (0, {"app-1.txt"})


def test_failing_hooks_a_slow_filter_and_no_identity_stop_nothing(make_site):
    site = make_site(files={".gitattributes": "*.big filter=slow\n", "data.big": "stored\n"})
    site.git("config", "filter.slow.smudge", "sleep 0.3; tr a-z A-Z")
    site.git("config", "filter.slow.clean", "tr A-Z a-z")
    for name in ("post-checkout", "pre-commit", "commit-msg", "post-commit", "pre-rebase"):
        hook(site.repo / ".git", name, f"touch {quote(str(site.root / 'hook-ran'))}; exit 1")
    (site.root / "user/.gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    approved(site, "app-1", "app-2", plan="grep STORED data.big")
    site.drain()
    assert (shipped(site, "app-1"), shipped(site, "app-2")) == ({"app-1.txt"}, {"app-2.txt"})
    assert site.on_base("log", "-1", "--format=%an", "main") == "gridstation"
    assert not (site.root / "hook-ran").exists() and debris(site) == []


def test_a_checkout_that_fails_is_a_gate_that_names_the_cause_and_leaves_no_debris(make_site):
    site = make_site(files={".gitattributes": "*.big filter=store\n", "data.big": "stored\n"})
    site.git("config", "filter.store.smudge", "echo the file store is away >&2; false")
    site.git("config", "filter.store.required", "true")
    approved(site, "app-1")
    site.drain()
    [gate] = site.gates()
    assert gate["kind"] == "workspace" and "the file store is away" in gate["reason"]
    assert (debris(site), site.calls()) == ([], [])


@pytest.mark.long
def test_a_failing_setup_is_a_gate_with_its_output_and_is_tried_again_on_the_mended_base(make_site):
    site = make_site(app={"setup": "touch half-made; cat requirements"})
    approved(site, "app-1")
    site.drain()
    [gate] = site.gates()
    assert (gate["kind"], site.calls()) == ("workspace", [])
    assert "requirements: No such file" in gate["evidence"][0]["text"]
    site.commit({"requirements": ""}, push=True)
    site.grid("gate", "resolve", gate["id"])
    site.drain()
    assert (shipped(site, "app-1"), debris(site)) == ({"app-1.txt"}, [])


def test_a_repository_with_no_commit_is_refused_with_the_fix(make_site):
    site = make_site(remote=False)
    site.git("update-ref", "-d", "refs/heads/main")
    refusal = site.grid("up", "--until-idle", code=1).err
    assert "has no commit yet" in refusal and "git commit" in refusal
    assert debris(site) == []


@pytest.fixture
def site_with_submodule(site):
    library = site.root / "library"
    site.git("config", "--global", "protocol.file.allow", "always")
    site.git("clone", "-q", ".", str(library))
    site.git("submodule", "-q", "add", "../library", "lib")
    site.commit({}, push=True)
    site.git("submodule", "-q", "deinit", "lib")
    (library / "newer").touch()
    site.git("add", "newer", cwd=library)
    site.git("commit", "-qm", "Newer", cwd=library)
    return site


@pytest.mark.long
def test_submodules_are_checked_out_and_a_bead_may_move_one_to_a_published_commit(site_with_submodule):
    site, before = site_with_submodule, users_own(site_with_submodule)
    bump = "git -C lib checkout -q origin/main; git add lib\n" + colleague(site, "touch theirs")
    builders(site, {"app-bump": bump}, plan="test -f lib/newer")
    approved(site, "app-1", plan="test -f lib/README.md")
    site.drain()
    assert (shipped(site, "app-1"), shipped(site, "app-bump")) == ({"app-1.txt"}, {"lib"})
    assert (len(site.calls()), debris(site), users_own(site)) == (2, [], before)


@pytest.mark.long
def test_work_inside_a_submodule_is_gated_and_outlives_its_session_and_gc(site_with_submodule):
    site = site_with_submodule
    edit = "echo work > lib/README.md\n"
    builders(site, {"app-edits": edit, "app-commits": edit + "git -C lib commit -qam Work; git commit -qam Bump"})
    site.drain()
    assert [gate["kind"] for gate in site.gates()] == ["submodule"] * 2
    worktrees = [site.worktree(bead) for bead in ("app-edits", "app-commits")]
    for bead in ("app-edits", "app-commits"):
        site.grid("bead", "close", bead)
    site.drain()
    assert len(site.json("gc")["kept"]) == 2
    assert [(path / "lib/README.md").read_text() for path in worktrees] == ["work\n"] * 2
    site.role("build", OWN_FILE)
    site.grid("bead", "reopen", "app-edits")
    site.grid("approve", "app-edits")
    site.drain()
    assert shipped(site, "app-edits") == {"app-edits.txt"}
    site.git("checkout", "--", ".", cwd=worktrees[0] / "lib")
    assert len(site.json("gc")["kept"]) == 1
    assert [path.exists() for path in worktrees] == [False, True]


@pytest.mark.long
def test_awkward_paths_and_ids_get_folders_and_branches_of_their_own(make_site):
    site = make_site("My Repo's é", app={"delivery": "branch", "setup": "true"})
    ids = ["app-a", "app-A", "app-a/b", "app-a%2fb", "app-../../../out", "app-x.lock", "app-é~^:", "app-" + "z" * 250]
    site.role("build", 'printf %s "$GRID_BEAD_ID" > id; pwd >> "$SITE/folders"')
    approved(site, *ids)
    site.drain()
    branches = site.refs("refs/heads/grid/")
    assert sorted(site.git("show", f"{branch}:id") for branch in branches) == sorted(ids)
    folders = set((site.root / "folders").read_text().splitlines())
    assert len({folder.lower() for folder in folders}) == len(ids)
    assert all(folder.startswith(f"{site.root}/user/.local/state/gridstation/") for folder in folders)
    merge = site.round("app-é~^:")["remedy"].partition("Merge it with: ")[2].splitlines()[0]
    site.grid(*shlex.split(merge)[1:])
    assert site.state("app-é~^:") == "landed"


@settings(max_examples=60)
@given(st.lists(st.text("aA./@{-%lock é\\", min_size=1), min_size=2, max_size=2, unique=True))
@example(["a" * 99 + "." + "b" * 99, "a" * 99 + "." + "B" * 99])
@example(["x.lock", "..."])
def test_two_ids_never_share_a_ref_and_git_accepts_each(ids):
    first, second = (ref_component(one, ignore_case=True) for one in ids)
    assert first.lower() != second.lower() and "/" not in first + second
    subprocess.run(["git", "check-ref-format", f"refs/{first}/{second}"], check=True)


def test_a_deleted_worktree_is_made_again_and_a_home_may_move(make_site):
    site = make_site(station={"max_rounds": 1})
    approved(site, "app-deleted", "app-moved", plan='git status && test -f "$HOME/go"')
    site.drain()
    shutil.rmtree(site.worktree("app-deleted"))
    site.repo = site.repo.rename(site.root / "moved")
    (site.root / "user/go").touch()
    site.grid("gate", "resolve", "--kind", "cap")
    site.drain()
    assert (site.landed(), len(site.calls()), debris(site)) == ({"app-deleted.txt", "app-moved.txt"}, 2, [])
