"""What ships is the builder's own change, as one commit, whatever the builder did with git."""

import pytest
from support.scenes import approved, builders, debris, hook, landings, saved, shipped
from support.site import OWN_FILE, result

COMMIT = "git add -A; git commit -qm 'A draft'\n"
CLASH = "echo mine > clash.txt\n" + COMMIT


@pytest.fixture
def site_with_side_branch(site):
    site.git("switch", "-qc", "side")
    site.commit({"foreign.txt": "not the bead's\n", "clash.txt": "theirs\n"})
    site.git("switch", "-q", "main")
    return site


@pytest.mark.long
def test_a_builder_that_changes_nothing_or_fails_lands_nothing_and_its_dependants_stay_blocked(make_site):
    site = make_site(station={"max_rounds": 2})
    builders(site, {"app-idle": result({"summary": "All done."}), "app-undone": "touch a; rm a", "app-fails": "exit 3"})
    dependants = [site.bead("--blocked-by", bead) for bead in ("app-idle", "app-fails")]
    site.drain()
    gates = {gate["bead"]: gate for gate in site.gates()}
    assert "changed nothing. It said: All done." in gates["app-idle"]["reason"]
    assert (gates["app-undone"]["kind"], gates["app-fails"]["kind"]) == ("cap", "failed")
    assert (len(site.calls(bead="app-idle")), len(site.calls(bead="app-fails"))) == (2, 3)
    assert [site.state(bead) for bead in dependants] == ["blocked", "blocked"]
    assert site.on_base("rev-list", "--count", "main") == "1"


def test_a_change_is_one_commit_with_the_summary_the_builders_subjects_and_one_trailer(site):
    summary = result({"summary": "Adds two files.\nRefs: app-other"})
    builders(site, {"app-1": f"touch a; {COMMIT}touch b; git add b; git commit -qm 'Refs: b'; touch c\n{summary}"})
    site.drain()
    assert site.on_base("log", "-1", "--format=%B", "main") == (
        "Add a file\n\nAdds two files.\nRefs app-other\n\n* A draft\n* Refs b\n\nRefs: app-1"
    )
    assert (shipped(site, "app-1"), site.on_base("rev-list", "--count", "main")) == ({"a", "b", "c"}, "2")
    assert site.json("show", "app-1")["status"] == "closed"
    assert debris(site) == []


@pytest.mark.parametrize("staging", ["", "git add -A"])
def test_deletions_renames_modes_links_and_odd_names_all_ship(make_site, staging):
    site = make_site(files={"gone": "1\n", "old": "2\n", "tool": "3\n", "becomes-folder": "4\n", "dir/x": "5\n"})
    script = r"""rm gone becomes-folder; mv old new; chmod +x tool; ln -s new link; rm -r dir; touch dir
        mkdir becomes-folder; touch becomes-folder/y ./-rf ':(top)*' "$(printf 'two\nlines')" 'é "q"'"""
    builders(site, {"app-1": f"{script}\n{staging}"})
    site.drain()
    assert site.landed() == {"new", "tool", "link", "dir", "becomes-folder/y", "-rf", ":(top)*", "two\nlines", 'é "q"'}
    assert site.on_base("ls-tree", "main", "tool").startswith("100755")


def test_a_builder_may_stop_tracking_a_file_that_stays_on_disk(make_site):
    site = make_site(files={"generated": "1\n"})
    builders(site, {"app-1": "git rm -q --cached generated; echo generated > .gitignore"})
    site.drain()
    assert site.landed() == {".gitignore"}


@pytest.mark.long
def test_copied_files_and_what_setup_made_are_there_to_use_and_never_ship(make_site):
    site = make_site(app={"copy": [".env", "skills"], "setup": 'cat .env > made; pwd >> "$HOME/setups"'})
    site.commit({".gitignore": ".env\n"}, push=True)
    (site.repo / "skills/one").mkdir(parents=True)
    (site.repo / "skills/one/SKILL.md").write_text("skill\n")
    (site.repo / ".env").write_text("SECRET=1\n")
    scripts = {
        "app-stages": OWN_FILE + "git add -A; git add -f .env",
        "app-commits": OWN_FILE + "git add -f .env\n" + COMMIT,
        "app-leaves": OWN_FILE + "git add -f .env\n" + COMMIT + "git checkout -q --detach HEAD~; touch more",
        "app-cleans": "git clean -xdfq -e made\n" + OWN_FILE,
    }
    builders(site, scripts, plan="grep SECRET .env && test -f skills/one/SKILL.md")
    site.drain()
    assert {bead: shipped(site, bead) for bead in scripts} == {
        "app-stages": {"app-stages.txt"},
        "app-commits": {"app-commits.txt"},
        "app-leaves": {"app-leaves.txt", "more"},
        "app-cleans": {"app-cleans.txt"},
    }
    assert site.git("hash-object", ".env") not in site.on_base("cat-file", "--batch-all-objects", "--batch-check")
    assert (site.root / "user/setups").read_text().count("/session-") == len(scripts)


@pytest.mark.long
def test_only_the_builders_own_work_ships_when_it_leaves_its_branch(site_with_side_branch):
    site = site_with_side_branch
    scripts = {
        "app-new-branch": "git switch -qc mine\n" + OWN_FILE + COMMIT,
        "app-visits": "git switch -q --detach side\n" + OWN_FILE,
        "app-commits-there": "git switch -qc from-side side\n" + OWN_FILE + COMMIT,
        "app-both": OWN_FILE + COMMIT + "git switch -q --detach side; touch second",
        "app-rebases": OWN_FILE + COMMIT + "git rebase -q side",
        "app-resets": "git reset -q --hard side\n" + OWN_FILE,
        "app-orphan": "git checkout -q --orphan rootless\n" + OWN_FILE + COMMIT,
        "app-unlinks": OWN_FILE + "rm .git",
    }
    side = site.git("rev-parse", "side")
    builders(site, scripts)
    site.drain()
    expected = {bead: {f"{bead}.txt"} for bead in scripts} | {"app-both": {"app-both.txt", "second"}}
    assert {bead: shipped(site, bead) for bead in scripts} == expected
    assert site.git("rev-parse", "side") == side
    assert debris(site) == []


def test_a_half_done_operation_is_undone_and_the_builders_own_work_ships(site_with_side_branch):
    site = site_with_side_branch
    commands = {"app-1": "rebase", "app-2": "rebase --apply", "app-3": "merge", "app-4": "cherry-pick"}
    site.configure(app={"delivery": "branch"})
    builders(site, {bead: f"{CLASH}git {command} side; touch later" for bead, command in commands.items()})
    site.drain()
    for bead, ref in zip(commands, saved(site), strict=True):
        assert site.git("diff", "--name-only", "main", f"grid/{bead}").split() == ["clash.txt", "later"]
        assert site.git("show", f"grid/{bead}:clash.txt") == "mine"
        assert "<<<<<<<" in site.git("show", f"{ref}:clash.txt")


def test_markers_from_the_builders_own_conflict_fail_the_round(make_site):
    site = make_site(station={"max_rounds": 1})
    builders(site, {"app-1": f"echo a > README.md; git stash -q; echo b > README.md; {COMMIT}git stash pop; true"})
    site.drain()
    assert "Conflict markers are left in README.md" in site.gates()[0]["reason"]


def test_a_repository_that_the_builder_made_ships_as_files(site):
    inner = 'git init -q "$GRID_BEAD_ID"; (cd "$GRID_BEAD_ID"; touch inner\n' + COMMIT + ")\n"
    scripts = {"app-left": inner, "app-staged": inner + "git add -A", "app-committed": inner + COMMIT}
    builders(site, scripts)
    site.drain()
    assert site.landed() == {f"{bead}/inner" for bead in scripts}


def test_what_a_plan_leaves_behind_does_not_ship_even_after_a_rebuild(site):
    site.role("build", 'echo "$GRID_ROUND" > round.txt')
    litter = "mkdir -p out/deep; touch out/deep/report litter; git add litter"
    approved(site, "app-1", plan=f"{litter}; grep 2 round.txt")
    site.drain()
    assert shipped(site, "app-1") == {"round.txt"}


def test_a_persons_fix_at_a_gate_is_validated_and_ships(make_site):
    site = make_site(station={"max_rounds": 1})
    approved(site, "app-1", plan="test -f fix")
    site.drain()
    (site.worktree("app-1") / "fix").touch()
    site.grid("gate", "resolve", site.gates()[0]["id"])
    site.drain()
    assert (shipped(site, "app-1"), len(site.calls())) == ({"app-1.txt", "fix"}, 1)


def test_what_a_critic_changes_is_saved_and_does_not_ship(make_site):
    site = make_site(station={"circuit": "reviewed"})
    site.role("critic", 'touch "$GRID_LANE"; echo x >> README.md\n' + result({"grade": "A", "rationale": "Fine."}))
    approved(site, "app-1")
    site.drain()
    assert shipped(site, "app-1") == {"app-1.txt"}
    [ref] = saved(site)
    assert "test-coverage" in site.git("ls-tree", "--name-only", ref)
    assert ref in site.grid("bead", "round", "app-1").out


def test_a_beads_text_stays_text_in_commands_commits_prompts_and_the_terminal(make_site):
    site = make_site(station={"circuit": "reviewed"}, app={"delivery": "branch"})
    mark = site.root / "expanded"
    words = f"""$(touch {mark}) `touch {mark}` "q" 'q' {{{{ 7*7 }}}} {{% raw %}} {{gate}} %s [bold]b[/nope] <b>"""
    title = f"--amend {words} \x1b]0;title\x07\x1b[2J"
    site.role("build", OWN_FILE + result({"summary": f"# {words} \x1b[31m"}))
    site.role("critic", result({"grade": "A", "rationale": title}))
    bead = site.bead("--description", title, "--acceptance", title, title=title, plan="printf '\\033[2J'")
    printed = [site.drain()]
    assert site.state(bead) == "in_review"
    message = site.git("log", "-1", "--format=%B", f"grid/{bead}")
    assert message.startswith(f"--amend {words} \\x1b]0;title\\x07") and f" # {words} \\x1b[31m " in " ".join(
        message.split()
    )
    assert [words in call.brief for call in site.calls()] == [True] * 4
    views = (["show", bead], ["bead", "round", bead], ["bead", "list"], ["bead", "board"], ["status"], ["logs", bead])
    printed += [site.grid(*view) for view in views]
    assert not {"\x1b", "\x07"} & set("".join(one.out + one.err for one in printed) + message)
    assert "[bold]b[/nope]" in printed[1].out
    assert not mark.exists()


def test_a_change_that_the_base_already_holds_closes_its_bead_without_a_commit(site):
    builders(site, {"app-1": "touch same", "app-2": "touch same"})
    site.drain()
    assert [site.state("app-1"), site.state("app-2")] == ["landed", "landed"]
    assert len(landings(site, "app-1") + landings(site, "app-2")) == 1
    assert debris(site) == []


def test_a_change_is_signed_as_the_user_asks_and_a_signer_that_fails_loses_nothing(site):
    signature = r"-----BEGIN PGP SIGNATURE-----\n\nsigned\n-----END PGP SIGNATURE-----\n"
    locked = "cat > /dev/null; [ -e ../unlocked ] || exit 2"
    hook(site.root, "signer", rf"{locked}; printf '\n[GNUPG:] SIG_CREATED \n' >&2; printf -- '{signature}'")
    site.git("config", "gpg.program", str(site.root / "hooks/signer"))
    site.git("config", "commit.gpgSign", "true")
    approved(site, "app-1")
    site.drain()
    [gate] = site.gates()
    assert "gpg failed to sign" in gate["reason"]
    assert "signing failed: error: gpg failed to sign" in site.grid("doctor", code=1).out
    site.signal("unlocked")
    objects = site.git("count-objects")
    assert "Git signed a trial commit." in site.grid("doctor").out and site.git("count-objects") == objects
    site.grid("gate", "resolve", gate["id"])
    site.drain()
    assert "gpgsig -----BEGIN" in site.on_base("cat-file", "commit", "main")
    assert (shipped(site, "app-1"), len(site.calls())) == ({"app-1.txt"}, 1)
