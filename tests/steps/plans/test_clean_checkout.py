"""The plan that lets a change land runs on a clean checkout of exactly that tree."""

import shutil
import subprocess
import sys

import pytest
from support.scenes import approved, builders, debris, in_round, saved, shipped, users_own
from support.site import OWN_FILE, ROUND_FILE, until

pytestmark = pytest.mark.long
IGNORE = {".gitignore": "*.local\nnode_modules/\n"}


def one_after_another(site, scripts, plan):
    for bead, script in scripts.items():
        builders(site, {bead: script}, plan=plan)
        site.drain()


def test_a_builder_is_told_which_ignored_files_made_its_plan_pass(make_site):
    site = make_site(files=IGNORE)
    made = "echo 1 > rates.local; touch notes.local\n" + OWN_FILE
    builders(site, {"app-1": made + in_round(2, "git add -f rates.local")}, plan="cat rates.local")
    site.drain()
    assert "or do without:\nrates.local\nnotes.local\n" in site.calls()[1].brief
    assert shipped(site, "app-1") == {"app-1.txt", "rates.local"}


def test_a_package_that_the_builder_installed_and_did_not_declare_is_named(make_site):
    site = make_site(files=IGNORE, station={"max_rounds": 1}, app={"setup": "mkdir -p node_modules/declared"})
    builders(site, {"app-1": OWN_FILE + "mkdir node_modules/pad; touch node_modules/pad/x"}, plan="ls node_modules/pad")
    site.drain()
    assert "It needs files that git ignores: node_modules/pad." in site.gates()[0]["reason"]


def test_ignored_files_that_make_no_difference_are_not_blamed(make_site):
    site = make_site(files=IGNORE)
    builders(site, {"app-1": ROUND_FILE + "touch notes.local"}, plan="grep 2 round.txt")
    site.drain()
    assert site.state("app-1") == "landed" and "notes.local" not in site.calls()[1].brief


def test_what_one_plan_leaves_does_not_help_the_next(make_site):
    site = make_site(files=IGNORE, station={"max_rounds": 1})
    one_after_another(site, {"app-1": OWN_FILE}, plan="touch cache.local loose")
    one_after_another(site, {"app-2": OWN_FILE}, plan="test -e cache.local -o -e loose")
    assert (site.state("app-1"), site.state("app-2")) == ("landed", "gated")


def test_a_setup_that_builds_from_the_sources_runs_for_every_tree(make_site):
    site = make_site(files=IGNORE | {"src/name": "old\n"}, app={"setup": "cat src/* > built.local"})
    scripts = {"app-1": "echo one > src/name", "app-2": "echo two > src/name"}
    one_after_another(site, scripts, plan="cmp src/name built.local")
    assert (site.on_base("show", "main:src/name"), len(site.calls())) == ("two", 2)


def test_a_setup_that_only_installs_runs_again_when_the_dependencies_differ_or_a_plan_has_added_one(make_site):
    site = make_site(files=IGNORE | {"package.json": "one\n"}, app={"setup": "npm ci"})
    (site.root / "bin").mkdir()
    (site.root / "bin/npm").write_text(
        '#!/bin/sh\npwd >> "$HOME/setups"; for one in $(cat package.json); do mkdir -p node_modules/$one; done\n'
    )
    (site.root / "bin/npm").chmod(0o755)
    site.env["PATH"] = f"{site.root}/bin:{site.env['PATH']}"
    as_declared = 'test "$(ls node_modules)" = "$(cat package.json)"'

    def setups_after(bead, script, plan=as_declared):
        one_after_another(site, {bead: script}, plan)
        assert site.state(bead) == "landed"
        return (site.root / "user/setups").read_text().count("/checkout-")

    assert setups_after("app-1", OWN_FILE) == setups_after("app-2", OWN_FILE) == 1
    assert setups_after("app-3", "echo two > package.json") == 2
    assert setups_after("app-4", OWN_FILE, plan="mkdir node_modules/extra") == 2
    assert setups_after("app-5", OWN_FILE) == 3


def test_a_change_that_breaks_setup_goes_back_to_its_builder(make_site):
    site = make_site(files={"needs": "one\n"}, app={"setup": "grep -x one needs || { echo no such package; false; }"})
    builders(site, {"app-1": OWN_FILE + in_round(1, "echo typo > needs") + in_round(2, "echo one > needs")})
    site.drain()
    assert site.state("app-1") == "landed" and "no such package\n```" in site.calls()[1].brief


def test_a_plan_that_rewrites_a_tracked_file_has_the_builder_commit_that(make_site):
    site = make_site(files={"schema": "1\n", "generated": "1\n"})
    builders(site, {"app-1": "echo 2 > schema\n" + in_round(2, "cp schema generated")}, plan="cp schema generated")
    site.drain()
    assert "-1\n+2" in site.calls()[1].brief and shipped(site, "app-1") == {"schema", "generated"}


def test_a_plan_that_rewrites_a_file_differently_each_time_costs_no_rebuild(make_site):
    site = make_site(files={"stamp": ""})
    approved(site, "app-1", plan="echo $$ > stamp")
    site.drain()
    [gate] = site.gates()
    assert (gate["kind"], len(site.calls())) == ("plan", 1) and "rewrites stamp differently" in gate["reason"]


def test_a_file_that_a_person_adds_to_the_worktree_while_the_plan_runs_is_saved(site):
    flag = site.root / "added"
    approved(site, "app-1", plan=f"touch {flag}.now; until [ -e {flag} ]; do sleep 0.05; done")
    station = site.spawn("up", "--until-idle")
    until(flag.with_suffix(".now").exists)
    (site.worktree("app-1") / "idea").write_text("mine\n")
    flag.touch()
    assert station.wait(60) == 0
    [ref] = saved(site)
    assert (site.git("show", f"{ref}:idea"), shipped(site, "app-1")) == ("mine", {"app-1.txt"})


@pytest.mark.parametrize("where", ["inside", "copied", "active", "conda", "unnamed"])
def test_the_users_python_environment_neither_answers_nor_is_written_to(make_site, where):
    site = make_site(files={"src/shop.py": "TOTAL = 3\n", ".gitignore": ".venv/\n"}, station={"max_rounds": 1})
    venv = site.repo / ".venv" if where in ("inside", "copied") else site.root / "environment"
    site.configure(app={"copy": [".venv"] if where == "copied" else []})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "shop.pth").write_text(f"{site.repo / 'src'}\n")
    shutil.copy(shutil.which("true"), venv / "bin/compiler")
    site.env["PATH"] = f"{venv}/bin:{site.env['PATH']}"
    site.env |= {"active": {"VIRTUAL_ENV": str(venv)}, "conda": {"CONDA_PREFIX": str(venv)}}.get(where, {})
    guarded = 'compiler && test -z "${VIRTUAL_ENV#$PWD/.venv}$CONDA_PREFIX" -a "$PIP_REQUIRE_VIRTUALENV" = true'
    builders(site, {"app-broken": "echo 'not a program' > src/shop.py"}, plan="python3 -c 'import shop'")
    approved(site, "app-other", plan=guarded)
    site.drain()
    assert (site.on_base("show", "main:src/shop.py"), site.state("app-other")) == ("TOTAL = 3", "landed")


def test_setup_makes_an_environment_with_our_uv_and_the_builder_and_the_plan_get_their_own(make_site):
    site = make_site(app={"setup": f"uv venv --quiet --python {sys.executable}"})
    own = 'test "$(command -v python)" = "$PWD/.venv/bin/python" -a "$VIRTUAL_ENV" = "$PWD/.venv"'
    builders(site, {"app-1": f"{own} && {OWN_FILE}"}, plan=own)
    before = users_own(site)
    site.drain()
    assert (shipped(site, "app-1"), users_own(site)) == ({"app-1.txt"}, before)


@pytest.mark.parametrize("staging", ["", "git add -A", "git add --renormalize ."])
def test_files_that_git_calls_changed_on_checkout_are_no_change(make_site, staging):
    site = make_site(files={"old.md": "a\r\nb\r\n"}, station={"max_rounds": 1})
    (site.repo / ".gitattributes").write_text("* text\n")
    site.git("add", ".gitattributes")
    site.git("commit", "-qm", "Normalise new files")
    site.git("push", "-q", "origin", "main")
    builders(site, {"app-idle": f"touch old.md\n{staging}", "app-1": f"{OWN_FILE}touch old.md\n{staging}"})
    site.drain()
    assert "changed nothing" in site.round("app-idle")["reason"] and shipped(site, "app-1") == {"app-1.txt"}


def test_gc_frees_the_checkouts_and_one_whose_commit_git_has_pruned_is_made_anew(make_site):
    site = make_site(station={"max_rounds": 1})
    approved(site, "app-1", plan="false")
    site.drain()
    site.grid("bead", "close", "app-1")
    site.drain()
    site.git("update-ref", "-d", *saved(site))
    site.git("reflog", "expire", "--expire=now", "--all")
    site.git("gc", "-q", "--prune=now")
    one_after_another(site, {"app-2": OWN_FILE}, plan="test ! -e app-1.txt")
    assert (site.state("app-2"), debris(site)) == ("landed", [])
    assert any("checkout-app" in one["path"] for one in site.json("gc")["checkouts"])
    assert not list((site.root / "user").glob(".local/state/gridstation/*/checkout-*"))


def test_new_attributes_apply_to_files_that_did_not_change(make_site):
    site = make_site(files={"data": "a\n"}, station={"max_rounds": 1})
    scripts = {"app-1": OWN_FILE, "app-2": "echo 'data text eol=crlf' > .gitattributes"}
    one_after_another(site, scripts, plan='test "$(wc -c < data)" = 2')
    assert (site.state("app-1"), site.state("app-2")) == ("landed", "gated")


def test_cargos_cache_stays_warm_and_its_programs_do_not(make_site):
    site = make_site(files={".gitignore": "target\n"})
    build = "mkdir -p target/debug/deps; touch target/CACHEDIR.TAG target/debug/tool target/debug/deps/lib.rlib"
    one_after_another(site, {"app-1": OWN_FILE}, plan=build)
    one_after_another(site, {"app-2": OWN_FILE}, plan="test -f target/debug/deps/lib.rlib -a ! -e target/debug/tool")
    assert site.state("app-2") == "landed"
