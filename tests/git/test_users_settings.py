"""However the user's git is set up, the plan runs on the whole of exactly the tree that lands."""

import shutil

import pytest
from support.scenes import approved, builders, debris, hook, in_round, shipped, users_own
from support.site import OWN_FILE, until, wait_for

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    "how", [["set", "web"], ["set", "--no-cone", "/web/", "/grid.toml"], ["set", "--sparse-index", "web"]]
)
def test_a_sparse_checkout_hides_nothing_from_the_builder_or_the_plan(make_site, how):
    site = make_site(files={"web/name": "old\n", "api/test.sh": "grep -q old web/name\n"}, station={"max_rounds": 1})
    site.git("sparse-checkout", *how)
    scripts = {"app-breaks": "echo new > web/name", "app-api": "test -f api/test.sh && touch api/new"}
    builders(site, scripts, plan="find . -name test.sh | xargs -r -n1 sh")
    site.drain()
    assert (site.state("app-breaks"), shipped(site, "app-api")) == ("gated", {"api/new"})


def test_settings_for_modes_links_and_line_ends_change_neither_what_is_seen_nor_what_ships(make_site):
    site = make_site(files={"tool": "echo\n"})
    (site.repo / "link").symlink_to("tool")
    site.commit({}, push=True)
    for key, value in {"fileMode": "false", "symlinks": "false", "autocrlf": "true", "ignoreStat": "true"}.items():
        site.git("config", f"core.{key}", value)
    plan = 'test -x tool -a -L link -a "$(wc -c < tool)" = 5 -a "$(wc -c < dos.bat)" = 3'
    builders(site, {"app-1": r"chmod +x tool; printf 'a\r\n' > dos.bat"}, plan=plan)
    site.drain()
    assert site.on_base("ls-tree", "main", "tool").startswith("100755") and len(site.calls()) == 1


@pytest.mark.parametrize("rules", ["user/.config/git/ignore", "app/.git/info/exclude"])
def test_what_personal_ignore_rules_keep_out_is_named_and_a_plan_does_not_pass_thanks_to_it(site, rules):
    (site.root / rules).parent.mkdir(parents=True)
    (site.root / rules).write_text("*.sql\n*.pem\n.DS_Store\n")
    script = OWN_FILE + "touch add.sql key.pem .DS_Store; git add -A\n" + in_round(2, "git add -f add.sql")
    builders(site, {"app-1": script}, plan="cat add.sql")
    site.drain()
    assert shipped(site, "app-1") == {"app-1.txt", "add.sql"} and "do without:\nadd.sql" in site.calls()[1].brief
    assert site.round("app-1")["receipt"]["ignored"] == "key.pem"


def test_settings_and_an_identity_from_the_environment_reach_the_station_and_its_jobs(site):
    (site.root / "user/.gitconfig").write_text("[color]\nui = always\n[log]\nshowSignature = true\n")
    site.git("remote", "set-url", "origin", "nickname:origin.git")
    site.env |= {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{site.root}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "nickname:",
    }
    site.env |= {"GIT_AUTHOR_NAME": "From Variables", "EMAIL": "variables@example.org"}
    builders(site, {"app-1": f"set -e; git fetch -q; {OWN_FILE}git add -A; git commit -qm Draft"})
    site.drain()
    assert site.on_base("log", "-1", "--format=%an %ae", "main") == "From Variables variables@example.org"
    assert "will be by gridstation" not in site.grid("doctor").out


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_a_shallow_or_partial_clone_works_and_its_jobs_see_tags(site, option):
    site.commit({"second": ""}, push=True)
    site.on_base("tag", "v1", "main")
    site.on_base("config", "uploadpack.allowFilter", "true")
    shutil.rmtree(site.repo)
    site.git("clone", "-q", option, site.origin.as_uri(), "app", cwd=site.root)
    builders(
        site, {"app-1": f"set -e; {OWN_FILE}git add -A; git commit -qm Draft; git log -p"}, plan="git describe --tags"
    )
    site.drain()
    assert shipped(site, "app-1") == {"app-1.txt"}


@pytest.mark.parametrize("why", ["update = none", "it is closed to the user"])
def test_a_submodule_that_the_user_does_without_stops_nothing(site, why):
    site.git("config", "--global", "protocol.file.allow", "always")
    site.git("clone", "-q", ".", "../library")
    site.git("submodule", "-q", "add", "../library", "lib")
    if why == "update = none":
        site.git("config", "-f", ".gitmodules", "submodule.lib.update", "none")
    site.commit({}, push=True)
    site.git("submodule", "-q", "deinit", "lib")
    if why != "update = none":
        shutil.rmtree(site.root / "library")
    approved(site, "app-1", plan="test ! -e lib/README.md")
    site.drain()
    assert shipped(site, "app-1") == {"app-1.txt"}


@pytest.mark.parametrize("link", ['"$GRID_HOME/node_modules"', '"$PWD/README.md"'])
@pytest.mark.parametrize("staging", ["", "git add -A; git commit -qm Link"])
def test_a_link_into_the_users_checkout_or_the_worktree_does_not_ship(make_site, link, staging):
    site = make_site(files={".gitignore": "node_modules/\n"})
    (site.repo / "node_modules").mkdir()
    builders(site, {"app-1": f"ln -s {link} node_modules; ln -s README.md fine; {staging}"})
    site.drain()
    assert shipped(site, "app-1") == {"fine"}


def test_copy_keeps_links_within_a_folder_and_leads_no_job_into_the_checkout(make_site):
    site = make_site(files={".gitignore": "modules/\n"}, app={"copy": ["modules"]})
    (site.repo / "modules/.store/pad").mkdir(parents=True)
    (site.repo / "modules/.store/pad/index.js").touch()
    (site.repo / "modules/pad").symlink_to(".store/pad")
    (site.repo / "modules/away").symlink_to(site.repo / "README.md")
    approved(
        site, "app-1", plan="test -L modules/pad -a -f modules/pad/index.js -a -f modules/away -a ! -L modules/away"
    )
    site.drain()
    assert site.state("app-1") == "landed"


def test_the_pre_push_hook_judges_the_change_and_not_the_users_draft_and_its_words_reach_the_gate(site):
    refuse = r"printf '\033[31mbroken\033[0m\033(B is not allowed\n'; exit 1"
    hook(
        site.repo / ".git",
        "pre-push",
        f'echo "$1 $(cat)" > "$HOME/pushed"; ! grep -q broken README.md || {{ {refuse}; }}',
    )
    (site.repo / "README.md").write_text("broken for now\n")
    start, before = site.git("rev-parse", "HEAD"), users_own(site)
    approved(site, "app-good")
    site.drain()
    pushed = (site.root / "user/pushed").read_text().split()
    assert (pushed[0], pushed[2:]) == ("origin", [site.on_base("rev-parse", "main"), "refs/heads/main", start])
    builders(site, {"app-bad": "echo broken > README.md"})
    site.drain()
    assert "broken is not allowed" in site.gates()[0]["reason"] and users_own(site) == before


def test_the_end_of_a_remotes_long_refusal_reaches_the_gate(site):
    hook(site.origin, "pre-receive", r"seq 2000; printf '\033[1;31mno licence\033[m\n'; exit 1")
    approved(site, "app-1")
    site.drain()
    assert "remote: no licence" in site.gates()[0]["reason"]


@pytest.mark.parametrize("when", ["built", "checked"])
def test_gc_and_a_prune_from_where_the_worktrees_cannot_be_seen_cost_nothing(site, when):
    pause = f'SITE="{site.root}"; touch "$SITE/paused"; {wait_for("go")}'
    work = OWN_FILE + "git add -A; git commit -qm Draft; touch loose\n"
    builders(site, {"app-1": work + (pause if when == "built" else "")}, plan=pause if when == "checked" else "true")
    station = site.spawn("up", "--until-idle")
    until((site.root / "paused").exists)
    [record] = (site.repo / ".git").glob("worktrees/*/gitdir")
    seen = record.read_text()
    record.write_text("/not/in/this/container/.git\n")
    site.git("worktree", "prune")
    record.write_text(seen)
    site.git("reflog", "expire", "--expire=now", "--all")
    site.git("gc", "-q", "--prune=now")
    site.signal("go")
    assert station.wait(60) == 0
    assert (shipped(site, "app-1"), len(site.calls()), debris(site)) == ({"app-1.txt", "loose"}, 1, [])


GUARDS = {
    "reads the settings": (".git", '! git grep -qE "$(git config --get-all guard.pattern | head -n 1)"'),
    "runs its neighbour": (".git", 'sh "$(git rev-parse --git-common-dir)/hooks/neighbour"'),
    "finds the project from .git": (".git", 'cd "$(dirname "$0")/../.." && ! grep -q secret README.md'),
    "finds the project from its folder": (".", 'cd "$(dirname "$0")/.." && ! grep -q secret README.md'),
    "asks for the upstream": (".git", "changed=$(git diff '@{u}') && ! echo \"$changed\" | grep -q '^+secret'"),
}


@pytest.mark.parametrize("kind", GUARDS)
def test_a_pre_push_hook_refuses_what_it_should_and_nothing_else_whatever_it_leans_on(site, kind):
    folder, script = GUARDS[kind]
    hook(site.repo / folder, "pre-push", script)
    hook(site.repo / folder, "neighbour", "! grep -q secret README.md")
    if folder == ".":
        site.git("config", "core.hooksPath", "hooks")
    for pattern in ("^secret", "^other"):
        site.git("config", "--add", "guard.pattern", pattern)
    builders(site, {"app-good": OWN_FILE, "app-bad": "echo secret > README.md"})
    site.drain()
    assert (site.state("app-good"), site.state("app-bad")) == ("landed", "gated")


def test_settings_that_are_included_for_this_folder_alone_apply_to_the_clean_checkout(make_site):
    site = make_site(files={".gitattributes": "*.big filter=loud\n", "data.big": "stored\n"})
    (site.root / "work.inc").write_text('[filter "loud"]\nsmudge = tr a-z A-Z\nclean = tr A-Z a-z\n')
    site.git("config", "--global", f"includeIf.gitdir:{site.repo}/.path", str(site.root / "work.inc"))
    approved(site, "app-1", plan="grep STORED data.big && git diff --quiet")
    site.drain()
    assert shipped(site, "app-1") == {"app-1.txt"}
