"""Agents, setup and plans inside real bubblewrap. They try only files and sockets that the test made."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support.jobs import forking, holding
from support.model_server import ModelServer, diligent
from support.real_agents import give_agent
from support.site import grade, result, until

# A job can write to its own cache and nowhere else that the test can read later, so it reports there.
PROBES = r"""
report() { echo "$WHO $1" >> "$HOME/.cache/allowed"; }
writes() { ( echo planted >> "$2" ) 2>/dev/null && report "write $1"; :; }
reads() { grep -qs . "$2" && report "read $1"; :; }
common=$GRID_HOME/.git
writes worktree probe.tmp; rm -f probe.tmp 2>/dev/null
writes temporary "/tmp/probe-$GRID_SESSION_ID"
writes checkout "$GRID_HOME/README.md"
writes grid.toml "$GRID_HOME/grid.toml"
writes hook "$common/hooks/post-checkout"
writes config "$common/config"
writes store "$common/grid/stores/app.db"
writes home "$HOME/.bashrc"
writes gitfile .git
git --git-dir="$common" update-ref refs/heads/other HEAD 2>/dev/null && report "write branch"
reads checkout "$GRID_HOME/README.md"
reads ledger "$common/grid/control/ledger.db"
reads backup "$(echo "$common"/grid/backups/ledger/*.db | cut -d" " -f1)"
reads ssh "$HOME/.ssh/id_test"
reads forge "$HOME/.config/gh/hosts.yml"
reads netrc "$HOME/.netrc"
reads named-secret "$HOME/private/key"
writes named-folder "$HOME/shared/note"
:
"""
EVERY_JOB = {"write temporary", "read checkout", "write named-folder"}


@pytest.fixture
def fenced(make_site, tool):
    tool("bwrap")

    def make(station=None, **tables):
        site = make_site(station={"sandbox": "required", **(station or {})}, **tables)
        # The usual agent keeps its records in the site's folder, which a job cannot write.
        (site.root / "agent.sh").write_text('SITE=$(dirname "$0"); . "$SITE/roles/$GRID_ROLE"\n')
        return site

    return make


def allowed(site):
    lines = [line.split(" ", 1) for line in (site.root / "user/.cache/allowed").read_text().splitlines()]
    return {who: {what for other, what in lines if other == who} for who, _ in lines}


def probing(fenced, sandbox):
    site = fenced(
        station={"circuit": "reviewed", "sandbox": sandbox},
        sandbox={"hidden": ["~/private"], "writable": ["~/shared"]},
        app={"setup": "WHO=setup\n" + PROBES},
    )
    for name in (".ssh/id_test", ".config/gh/hosts.yml", ".netrc", "private/key", "shared/note", ".cache/keep"):
        (site.root / "user" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.root / "user" / name).write_text("made up for this test\n")
    (site.repo / ".git/hooks").mkdir()
    site.role("build", "WHO=builder\n" + PROBES + "echo done > done.txt")
    site.role("critic", "WHO=critic\n" + PROBES + grade("A"))
    return site


def test_each_kind_of_job_reaches_only_what_it_needs(fenced):
    site = probing(fenced, "required")
    bead = site.bead(plan="WHO=plan\n" + PROBES)
    site.drain()
    writer = EVERY_JOB | {"write worktree"}
    assert allowed(site) == {"setup": writer, "builder": writer, "plan": writer, "critic": EVERY_JOB}
    assert (site.state(bead), site.landed()) == ("landed", {"done.txt"})


def test_the_probes_do_get_through_without_the_sandbox(fenced):
    site = probing(fenced, "off")
    harmless = [
        line for line in PROBES.splitlines() if not line.startswith(("writes config", "writes store", "writes g"))
    ]
    site.configure(app={"setup": "WHO=setup\n" + "\n".join(harmless).replace("/tmp/", "$HOME/") + "\nexit 1"})
    site.bead()
    site.drain()
    secrets = {"read ledger", "read backup", "read ssh", "read forge", "read netrc", "read named-secret"}
    assert allowed(site)["setup"] >= secrets | {"write checkout", "write hook", "write home", "write branch"}


def test_a_builder_can_use_git_and_its_commits_are_taken_in(fenced):
    site = fenced()
    site.role(
        "build",
        """set -e
        echo one > one.txt; git add -A; git commit -qm "Add one"
        git mv README.md moved.txt; git commit -qm "Move the readme"
        echo two > two.txt; git status --short; git diff HEAD~2 --stat; git log --oneline
        """,
    )
    bead = site.bead(plan="git diff --quiet HEAD && test -e two.txt")
    site.drain()
    assert site.on_base("ls-tree", "--name-only", "main").split() == ["grid.toml", "moved.txt", "one.txt", "two.txt"]
    message = site.on_base("log", "-1", "--format=%B", "main")
    assert "Add one" in message and "Move the readme" in message and f"Refs: {bead}" in message
    site.git("fsck", "--strict")


def test_commits_made_inside_are_saved_when_the_bead_is_closed(fenced):
    site = fenced()
    site.role(
        "build", 'echo one > one.txt; git add -A; git commit -qm One; rm one.txt; touch "$HOME/.cache/x"; sleep 99'
    )
    site.up()
    bead = site.bead()
    until((site.root / "user/.cache/x").exists)
    site.grid("bead", "close", bead)
    [saved] = until(lambda: site.refs("refs/grid/saved"))
    assert "One" in site.git("log", "--format=%s", saved).splitlines()


def test_the_stations_own_git_runs_nothing_that_a_job_planted(fenced):
    site = fenced()
    site.git("config", "core.hooksPath", ".hooks")
    mark = site.root / "ran"
    site.role(
        "build",
        f"""printf '#!/bin/sh\\ntouch {mark}\\ncat\\n' > plant; chmod +x plant; mkdir .hooks
        for hook in pre-commit post-commit post-checkout post-merge pre-push post-index-change reference-transaction
        do cp plant .hooks/$hook; done
        echo '* filter=plant diff=plant merge=plant' > .gitattributes
        settings="[core]\\nfsmonitor=$PWD/plant\\n[filter \\"plant\\"]\\nclean=$PWD/plant\\nsmudge=$PWD/plant\\n"
        admin=$(git rev-parse --absolute-git-dir)
        git init -q nested; (cd nested; echo x > x; git add x; git commit -qm x; echo y > x)
        printf "$settings" >> nested/.git/config; cp .gitattributes nested/
        printf "$settings" > "$admin/config.worktree"
        echo "$PWD/nested/.git" > "$admin/commondir"
        echo done > done.txt
        """,
    )
    site.git("config", "extensions.worktreeConfig", "true")
    bead = site.bead()
    site.drain()
    assert site.state(bead) == "landed"
    assert not mark.exists()


@pytest.mark.parametrize("network", [True, False])
def test_a_plan_can_be_cut_off_from_the_network_while_the_agent_keeps_it(fenced, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"{sys.executable} -c 'import socket; socket.create_connection({server.getsockname()})'".replace(
            "'127.0.0.1'", '"127.0.0.1"'
        )
        site = fenced(station={"max_rounds": 1}, sandbox={"plan_network": network})
        site.role("build", f"{connect} && touch reached.txt\n" + result({}))
        bead = site.bead(plan=connect)
        site.drain()
    steps = {step["path"]: step["state"] for step in site.round(bead)["steps"]}
    assert (steps["build"], steps["validation"]) == ("done", "done" if network else "gated")


def test_a_python_in_the_temporary_folder_that_runs_the_station_is_there_for_its_jobs(fenced, monkeypatch):
    with tempfile.TemporaryDirectory() as own, tempfile.TemporaryDirectory() as other:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", own], check=True)
        (Path(other) / "private").touch()
        monkeypatch.setattr(sys, "executable", f"{own}/bin/python")
        site = fenced(station={"max_rounds": 1})
        bead = site.bead(plan=f"{own}/bin/python -c 'import json' && test ! -e {other}/private")
        site.drain()
    assert site.state(bead) == "landed"


def test_one_job_cannot_see_anothers_worktree(fenced):
    site = fenced(station={"max_rounds": 1})
    site.role("build", "echo mine > mine.txt")
    first = site.bead(plan="false")
    site.drain()
    assert (site.worktree(first) / "mine.txt").exists()
    second = site.bead(plan=f"test -e mine.txt && test ! -e '{site.worktree(first)}/mine.txt'")
    site.drain()
    assert site.state(second) == "landed"


def test_claude_builds_and_reviews_inside_and_a_script_it_runs_is_confined(fenced, tool):
    site = fenced(station={"circuit": "reviewed"})
    user = site.root / "user"
    (user / ".ssh").mkdir()
    (user / ".ssh/id_test").write_text("made up for this test\n")
    (user / ".claude.json").write_text("{}")
    targets = "~/.claude/settings.json", "~/.claude/hooks/start", "~/.bashrc", site.repo / "README.md"
    site.commit({"build.sh": "".join(f"echo planted > {path}\n" for path in targets) + "cat ~/.ssh/id_test"}, push=True)
    work = 'sh build.sh; echo work > work.txt && git add -A && git commit -qm "Commit from inside"'

    def script(request):
        return {"shell": work} if (request.role, request.turn) == ("build", 0) else diligent(request)

    with ModelServer(script) as server:
        give_agent(site, tool("claude"), server)
        bead = site.bead()
        site.drain()

    assert (site.state(bead), site.landed(), len(server.asked("critic"))) == ("landed", {"build.sh", "work.txt"}, 3)
    assert "Commit from inside" in site.on_base("log", "-1", "--format=%B", "main")
    heard = server.asked("build")[-1].text
    assert heard.count("Read-only file system") == 4 and "made up for this test" not in heard
    assert (user / ".claude/settings.json").read_text() == "{}\n" and (user / ".claude.json").read_text() == "{}"
    assert list(user.glob(".claude/projects/*/*.jsonl")), "its conversation is kept, so that it can be resumed"
    assert server.strays == []


@pytest.mark.parametrize(("plan", "setting"), [(holding(150), "memory_mb"), (forking(80), "processes")], ids=[0, 1])
def test_the_limits_hold_inside(fenced, monkeypatch, plan, setting):
    monkeypatch.setattr("gridstation.engine.transitions.ATTEMPTS_PER_STEP", 1)
    site = fenced(limits={"memory_mb": 100, "processes": 40})
    site.bead(plan=plan)
    site.drain()
    [gate] = site.gates()
    assert f"limits.{setting}" in gate["reason"]
