"""The proof, the docs committee and protected paths, on a real station."""

import sys

import psutil
import pytest
from support.screening import backlog, cases, gates_by_bead, steps_of
from support.site import OWN_FILE, until

OLD_TESTS = "def test_kept(): pass\ndef test_dropped(): pass\n"


def plan(text):
    return {"metadata": {"validation_plan": text}}


@pytest.mark.long
def test_the_proof_is_evidence_for_critics_and_the_receipt_and_never_a_veto(make_site):
    site = make_site(
        station={"circuit": "reviewed"},
        files={"tests/test_old.py": OLD_TESTS, "tests/gone.sh": ":\n"},
        app={"validation_timeout": "3s"},
    )
    builds = {
        "proven": OWN_FILE + "echo 'echo looked; touch litter; test -f proven.txt' > tests/proven.sh\n"
        "echo /deps > .gitignore; mkdir deps; touch deps/installed",
        "hollow": OWN_FILE + "echo true > tests/hollow.sh; rm tests/gone.sh\n"
        "printf '@pytest.mark.skip\\ndef test_kept(): pass\\n' > tests/test_old.py",
        "hanging": OWN_FILE + "echo 'test -f hanging.txt || sleep 60' > tests/hanging.sh",
        "alone": "echo true > tests/alone.sh",
        "rust": "printf '#[test]\\nfn adds() {}\\n' > lib.rs",
    }
    site.role("build", cases(builds, OWN_FILE))
    site.role(
        "critic",
        'test "$(git branch --show-current)" = "grid/$GRID_BEAD_ID" || exit 1\n'
        'test "$GRID_BEAD_ID" != proven || test -f deps/installed -a ! -e litter || exit 1\n'
        + (site.root / "roles/critic").read_text(),
    )
    backlog(site, "untested", "rust", **{bead: plan(f"sh tests/{bead}.sh") for bead in list(builds)[:4]})

    site.drain()

    proofs = {bead: site.round(bead)["receipt"]["proof"] for bead in (*builds, "untested")}
    assert {bead: proof["result"] for bead, proof in proofs.items()} == {
        "proven": "fails-before",
        "hollow": "passes-before",
        "hanging": "unfinished",
        "alone": "only-tests",
        "rust": "beside-code",
        "untested": "no-tests",
    }
    assert proofs["hollow"]["deleted"] == ["tests/gone.sh", "tests/test_old.py: test_dropped"]
    assert proofs["hollow"]["skipped"] == ["tests/test_old.py: @pytest.mark.skip"]
    assert all(
        "Proves nothing" in call.brief and "Skipped: tests/test_old.py" in call.brief
        for call in site.calls("critic", "hollow")
    )
    assert "```\nlooked\n```" in site.calls("critic", "proven")[0].brief
    assert "litter" not in site.landed() and site.refs("refs/grid/saved") == []


def test_no_plan_runs_the_bytecode_of_another_commit(make_site):
    files = {"calc.py": "SUM = 1 - 2\n", ".gitignore": "__pycache__\n"}
    site = make_site(station={"circuit": "reviewed"}, files=files)
    # Python trusts its bytecode while a source has the same size and second.
    site.role("build", "echo 'SUM = 1 + 2' > calc.py; echo 'import calc; assert calc.SUM == 3' > test_calc.py")
    backlog(site, one=plan(f"touch -t 202601010000 calc.py; {sys.executable} test_calc.py"))

    site.drain()

    assert site.round("one")["proof"]["result"] == "fails-before"


@pytest.mark.long
def test_a_station_killed_during_the_proof_gives_the_next_builder_its_own_work_back(make_site):
    site = make_site(station={"circuit": "reviewed"})
    site.role("build", f'ls one.txt >> "$SITE/seen"\n{OWN_FILE}echo "$GRID_ROUND" > test_round')
    waiting = site.root / "waiting"
    backlog(
        site, one=plan(f"test -f one.txt || {{ test -e '{waiting}' || {{ touch '{waiting}'; sleep 60; }}; false; }}")
    )
    station = site.up()
    until(waiting.exists)
    psutil.Process(station.pid).kill()
    station.wait()

    site.grid("rework", "one", "--note", "Once more.")
    site.drain()

    assert (site.state("one"), (site.root / "seen").read_text()) == ("landed", "one.txt\n")
    assert site.round("one")["proof"]["result"] == "fails-before"


def test_docs_alone_get_one_critic_and_a_check_of_their_paths(make_site):
    site = make_site(station={"circuit": "reviewed"}, files={"src/a.py": "", ".gitignore": "src/built.js\n"})
    builds = {
        "docs/1": "echo 'See [this](gone.md), `src/a.py` and `src/built.js`.' > GUIDE.MD",
        "docs/2": "echo 'See [this](README.md), `src/a.py` and `src/built.js`.' > GUIDE.MD",
    }
    site.role(
        "build", cases(builds, "echo '[a](gone.md)' | tee notes.md > requirements.txt", on="$GRID_BEAD_ID/$GRID_ROUND")
    )
    backlog(site, "docs", "mixed")

    site.drain()

    assert [(call.role, call.lane) for call in site.calls(bead="docs")] == [
        ("build", ""),
        ("build", ""),
        ("critic", "spec-adherence"),
    ]
    assert "1 missing path: gone.md." in site.calls("build", "docs")[1].brief
    assert [(site.state(bead), site.round(bead)["calls"]) for bead in ("docs", "mixed")] == [
        ("landed", 3),
        ("landed", 4),
    ]


def test_a_protected_path_lands_only_when_a_person_allows_that_very_change(site):
    site.role("build", 'mkdir -p .github/workflows; echo "on: push" > ".github/workflows/$GRID_BEAD_ID.yml"')
    backlog(site, "allowed", "reworked")

    site.drain()

    gate = gates_by_bead(site)["allowed"]
    assert (gate["kind"], site.landed()) == ("protected", set()) and "+on: push" in gate["evidence"][0]["text"]

    site.grid("gate", "resolve", gate["id"])
    site.grid("rework", "reworked", "--note", "Leave CI alone.")
    site.drain()

    assert site.landed() == {".github/workflows/allowed.yml"}
    assert site.round("allowed")["receipt"]["protected"] == [".github/workflows/allowed.yml"]
    assert (site.round("reworked")["round"], steps_of(site, "reworked")["land.protected"]["state"]) == (2, "gated")
    assert "Leave CI alone." in site.calls("build", "reworked")[1].brief


def test_an_edit_that_the_base_moves_into_a_protected_path_is_gated_and_asked_about_once(make_site):
    site = make_site(files={"ci.yml": "steps:\n" + "- run: true\n" * 9})
    moving = "git mv ci.yml .gitlab-ci.yml; git commit -qm Move; git push -q origin main"
    site.role("build", f'echo "- run: more" >> ci.yml; cd "$GRID_HOME"; {moving}')
    backlog(site, "one")

    site.drain()

    [gate] = site.gates()
    assert gate["reason"] == "The change touches a protected path: .gitlab-ci.yml."

    site.commit({"later.txt": ""}, push=True)
    (site.worktree("one") / ".gitlab-ci.yml").write_text("Not reviewed.")
    site.grid("gate", "resolve", "one")
    site.drain()

    assert site.state("one") == "landed" and site.on_base("show", "main:.gitlab-ci.yml").endswith("- run: more")
    assert site.git("show", f"{site.refs('refs/grid/saved')[0]}:.gitlab-ci.yml") == "Not reviewed."


def test_a_protected_pattern_outside_the_repository_is_refused(site):
    site.configure(app={"protected": ["../secrets"]})
    assert "substations.app.protected" in site.grid("status", code=1).err
