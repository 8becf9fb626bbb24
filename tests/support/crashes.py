"""Scenarios for the crash tests, and what must be the same however often the station died in one.

To cover a new circuit or delivery, add a row to `SCENARIOS`. Its crash points are found by running it.
"""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from gridstation.beads.edits import Edit
from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.model import Edge
from support.github_server import PULL_REQUESTS, github
from support.killer import Request, lines
from support.scenes import (
    DRAFTS,
    approved,
    build_with,
    builders,
    colleague,
    debris,
    hook,
    in_round,
    landings,
    merge_by_hand,
    saved,
    stacked,
)
from support.screening import DECISIONS, OFFENCE, SPEC, cases, report
from support.site import OWN_FILE, ROUND_FILE, grade, result, until, wait_for

BEAD = "app-1"
RECORD_PASS = 'git rev-parse HEAD^{tree} >> "$HOME/.cache/passed-trees"'
COMMIT = "git add -A; git commit -qm Draft\n"


class Scenario(NamedTuple):
    """`play` is given a site made with `options`, and a station to `drain`, or to act beside while it is `running`."""

    play: Callable
    options: dict
    ends: str = "landed"
    tools: tuple = ()
    only: str = ""
    """A pattern for the places to kill it at, where other scenarios cover the rest."""
    through: str = ""
    """The same, for a place together with the calls that lead to it."""

    def is_killed_at(self, place):
        return re.search(self.only, place.partition(" | ")[0]) and re.search(self.through, place)


def rebuilt_reviewed_and_pushed(site, station):
    (site.repo / ".env").write_text("SECRET=1\n")
    second = "mv broken test_new.py\n" + result({"summary": "Mended."}) + colleague(site, "touch theirs")
    site.role("build", in_round(1, OWN_FILE + "touch broken\n" + COMMIT) + in_round(2, second))
    site.role("critic", grade("B"))
    approved(site, BEAD, plan=None)
    station.drain()


def conflicting_and_merged_locally(site, station):
    theirs = '(cd "$SITE/app" && echo theirs > README.md && git commit -qam Theirs)\n'
    # The second builder starts a rebase that conflicts, and leaves it.
    second = "echo both > README.md; git commit -qam Both; git rebase -q --onto main~ HEAD~; touch later"
    site.role("build", in_round(1, "echo mine > README.md\n" + theirs) + in_round(2, second))
    approved(site, BEAD, plan=RECORD_PASS)
    station.drain()


def built_elsewhere_and_squashed(site, station):
    site.git("switch", "-qc", "side")
    site.commit({"foreign": ""})
    site.git("switch", "-q", "main")
    site.role("build", "git switch -q --detach side\n" + OWN_FILE + COMMIT)
    approved(site, BEAD, plan=RECORD_PASS)
    station.drain()
    site.git("merge", "-q", "--squash", f"grid/{BEAD}")
    site.git("commit", "-qC", f"grid/{BEAD}")
    site.git("push", "-q", "origin", "main")
    station.drain()


def committed_in_a_sandbox(site, station):
    site.role("build", DRAFTS)
    approved(site, BEAD, plan=RECORD_PASS)
    station.drain()


def held_by_a_red_base(site, station):
    approved(site, BEAD, plan=None)
    station.drain()
    assert [gate["kind"] for gate in site.gates()] == ["red-base"]
    site.commit({"mended": ""}, push=True)
    station.drain()


def paused_then_voided(site, station):
    site.role("build", DRAFTS + 'touch "$SITE/drafted"\n' + wait_for("never"))
    approved(site, BEAD)
    with station.running():
        until((site.root / "drafted").exists)
        site.grid("pause", BEAD)
    site.role("build", 'touch more "$SITE/resumed"\n' + wait_for("never"))
    site.grid("resume", BEAD)
    with station.running():
        until((site.root / "resumed").exists)
        site.grid("bead", "update", BEAD, "--title", "Something else")
    [ref] = saved(site)
    assert site.git("diff", "--name-only", "main", ref).split() == ["README.md", "committed.txt", "loose.txt", "more"]
    assert "Draft" in site.git("log", "--format=%s", ref) and ref in site.grid("bead", "round", BEAD).out


def held_on_a_decision_until_it_is_superseded(site, station):
    site.role("lens", cases({"explore-decision": report(OFFENCE)}, report(notes=["Mind."]), on="$GRID_LANE"))
    approved(site, BEAD, plan=RECORD_PASS, description="Add a file.")
    station.drain()
    assert [gate["kind"] for gate in site.gates()] == ["offence"]
    site.commit({path: text.replace("accepted", "superseded") for path, text in DECISIONS.items()}, push=True)
    site.grid("gate", "resolve", BEAD)
    station.drain()


def respecified_and_allowed_a_protected_path(site, station):
    site.role("specify", in_round(1, "touch stray\n" + result(SPEC | {"steps": ["TBD"]})) + in_round(2, result(SPEC)))
    site.role("build", OWN_FILE + "touch Jenkinsfile")
    approved(site, BEAD, plan=RECORD_PASS, description="Add a file.")
    station.drain()
    assert [gate["kind"] for gate in site.gates()] == ["protected"]
    site.grid("gate", "resolve", BEAD)
    station.drain()


def proposed_mended_and_squashed(site, station):
    site.role("build", ROUND_FILE)
    site.role("describe", result({"title": "Count the rounds", "summary": ""}))
    site.configure(app={"pr": {"labels": ["bot"]}})
    with github(site) as hub:
        approved(site, BEAD, plan=RECORD_PASS)
        station.drain()
        pull = hub.pull_of(BEAD)
        theirs = hub.push(pull.branch, {"theirs": ""})
        hub.check(pull, log="It broke.")
        hub.comment_on_line(pull, "wanda", "Mend it.")
        station.drain()
        assert site.on_base("rev-parse", f"{pull.branch}^") == theirs
        hub.merge(pull)
        station.drain()
        assert (hub.pulls, len(pull.comments), set(pull.labels)) == ([pull], 1, {"bot"})


def asked_formatted_and_tried_twice(site, station):
    site.git("clone", "-q", ".", "../library")
    hook(site.repo / ".git", "pre-commit", "grep -q DONE new || { echo DONE > new; false; }")
    asks = 'if mkdir "$SITE/asked"; then\n' + DRAFTS + "git stash -q\n" + result({"question": "Which?"}) + "exit\nfi\n"
    hook(site.repo / ".git", "pre-push", "grep -q DONE new")
    site.role("build", asks + "echo done > new; echo edited > ../library/README.md")
    approved(site, BEAD, plan=f'test -e "$HOME/tried" || {{ touch "$HOME/tried"; exit 1; }}; {RECORD_PASS}')
    station.drain()
    site.grid("answer", BEAD, "That one.")
    station.drain()
    assert site.git("for-each-ref", "refs/grid/saved", cwd=site.root / "library")


def held_back_queued_ejected_and_merged(site, station):
    site.role("build", ROUND_FILE)
    site.configure(app={"pr": {"auto_merge": "squash"}})
    with github(site) as hub:
        hub.requires_checks = hub.has_queue = True
        approved(site, BEAD, plan=RECORD_PASS)
        station.drain()
        pull = hub.pull_of(BEAD)
        site.load({"id": "app-2"})

        def block_until_ready():
            # As bd would: by a write to the store that no verb follows up.
            store = EmbeddedStore(next((site.repo / ".git").rglob("app.db")), "app")
            store.update(BEAD, Edit(add_edges=(Edge(depends_on_id="app-2", type="blocks"),)), "wanda")
            station.drain()
            assert (pull.auto_merge, pull.queued) == (None, False)
            hub.check(pull, "SUCCESS")
            site.grid("bead", "dep", "remove", BEAD, "app-2")
            station.drain()

        for _ in ("with auto-merge on", "in the queue"):
            block_until_ready()
            assert pull.queued
        hub.dequeue(pull, "failed_checks", log="It broke.")
        station.drain()
        assert pull.auto_merge
        hub.has_queue = False
        block_until_ready()
        assert (hub.pulls, pull.state) == ([pull], "MERGED")


def stacked_on_two_touched_up_and_squashed(site, station):
    stacked(site, {"app-l": [], "app-r": [], BEAD: ["app-l", "app-r"]}, plan=RECORD_PASS)
    station.drain()
    site.git("switch", "-q", f"grid/{BEAD}")
    site.commit({"by-hand": ""})
    theirs = site.git("rev-parse", "HEAD")
    site.git("switch", "-q", "main")
    for blocker in ("app-l", "app-r"):
        merge_by_hand(site, blocker)
        station.drain()
    assert theirs in site.git("rev-list", f"grid/{BEAD}")
    site.git("merge", "-q", "--squash", f"grid/{BEAD}")
    site.git("commit", "-qm", f"Add it\n\nRefs: {BEAD}")
    site.git("push", "-q", "origin", "main")
    station.drain()


def stacked_pull_requests_retargeted(site, station):
    with github(site) as hub:
        stacked(site, {"app-0": [], BEAD: ["app-0"]}, plan=RECORD_PASS)
        build_with(site, {BEAD: "cp README.md copy"})
        site.configure(app={"validation_plan": "test ! -f copy || cmp README.md copy"})
        station.drain()
        lower, upper = hub.pulls
        hub.push("main", {"README.md": "new\n"})
        station.drain()
        assert upper.base == f"grid-base/{BEAD}"
        site.grid("rework", "app-0", "--note", "Again.")
        station.drain()
        assert (upper.base, hub.tip(f"grid-base/{BEAD}")) == (lower.branch, None)
        for pull in (lower, upper):
            assert pull.base == "main"
            hub.merge(pull)
            station.drain()
        assert hub.pulls == [lower, upper]


def followed_stood_aside_and_landed(site, station):
    # The first waits in the train until the second has failed there, and the third has begun on top of the first alone.
    plan = f"""if [ "$GRID_STEP_PATH" = land.validation ]; then
      SITE="{site.root}"; touch "$SITE/in-$GRID_BEAD_ID"
      case $GRID_BEAD_ID in
        {BEAD}) {wait_for("third-alone")};;
        app-2) {wait_for("in-app-3")};;
        app-3) test -f bad || touch "$SITE/third-alone";;
      esac
    fi
    ! ls theirs bad && {RECORD_PASS}"""
    mended = 'for _ in $(seq 1200); do git --git-dir="$SITE/origin.git" cat-file -e main:app-3.txt && break; sleep 0.05'
    scripts = {
        BEAD: wait_for("app-2-began") + wait_for("app-3-began") + OWN_FILE + colleague(site, "touch theirs"),
        "app-2": in_round(1, wait_for(f"in-{BEAD}") + "touch bad") + in_round(2, f"{mended}; done; mv bad good"),
        "app-3": wait_for("in-app-2") + OWN_FILE,
    }
    builders(site, {bead: f'touch "$SITE/{bead}-began"\n{script}' for bead, script in scripts.items()}, plan=plan)
    station.drain()
    assert site.landed() == {"theirs", f"{BEAD}.txt", "good", "app-3.txt"}


SCENARIOS = {
    "stack": Scenario(
        stacked_on_two_touched_up_and_squashed,
        {"app": {"delivery": "branch", "stack": True}, "station": {"max_sessions": 1}},
        only=r"^after ",
        through=r"_merge_all|merge_for_trial|take_in_commits|_forget_merges|land\.rebase.*head_before_theirs",
    ),
    "stacked-pr": Scenario(
        stacked_pull_requests_retargeted,
        {"app": {"delivery": "pr", "stack": True}},
        through=r"own_base|retarget_those_above|^after .*_report_round",
    ),
    "train": Scenario(followed_stood_aside_and_landed, {}, through=r"^after (.*follow:|ledger requeued|git push)"),
    "reviewed": Scenario(
        rebuilt_reviewed_and_pushed,
        {
            "station": {"circuit": "reviewed"},
            "app": {
                "setup": "touch made",
                "copy": [".env"],
                "validation_plan": f"touch litter && test -f made -a -f .env -a ! -f broken && {RECORD_PASS}",
            },
        },
    ),
    "conflict": Scenario(conflicting_and_merged_locally, {"remote": False}),
    "branch": Scenario(built_elsewhere_and_squashed, {"app": {"delivery": "branch"}}),
    "red-base": Scenario(held_by_a_red_base, {"app": {"validation_plan": f"test -f mended && {RECORD_PASS}"}}),
    "sandbox": Scenario(
        committed_in_a_sandbox,
        {"station": {"sandbox": "required"}, "sandbox": {"writable": ["../calls", "../briefs"]}},
        tools=("bwrap",),
    ),
    "screened": Scenario(
        held_on_a_decision_until_it_is_superseded,
        {"station": {"circuit": "screened"}, "files": DECISIONS},
        only=r"^(?!.*meter).*(intake|readiness|discovery\.(anchors|explore-decision|route))",
    ),
    "full": Scenario(
        respecified_and_allowed_a_protected_path,
        {"station": {"circuit": "full"}},
        only=r"^(?!.*meter).*(specify|spec\.(validation|coherence|route)|protected)",
    ),
    "pr": Scenario(
        proposed_mended_and_squashed, PULL_REQUESTS, only=r"^(?!.*meter).*(describe|deliver|retire|clos|landed)"
    ),
    "hooks": Scenario(
        asked_formatted_and_tried_twice,
        {"app": {"hooks": True, "siblings": ["../library"]}},
        only=r"^(?!.*meter).*(in build|commit-hooks|deliver|_put_away)",
    ),
    "auto-merge": Scenario(
        held_back_queued_ejected_and_merged,
        PULL_REQUESTS,
        only=r"^after (ledger suspending|gh (Disable|Enable|Dequeue|Enqueue|Merge))",
    ),
    "void": Scenario(paused_then_voided, {}, ends="unapproved"),
}


def aftermath(site, scenario):
    """Checks what must always hold, and answers with what must equal that of a run with no crash."""
    assert (site.state(BEAD), site.gates()) == (scenario.ends, [])
    assert len(landings(site, BEAD)) == (scenario.ends == "landed")
    for commit in landings(site, BEAD):
        assert site.on_base("rev-parse", f"{commit}^{{tree}}") in lines(site.root / "user/.cache/passed-trees")
    assert debris(site) == saved(site)
    commands = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
    assert [command for command in commands if f"{site.root}/" in command] == []
    bead, story = site.json("show", BEAD), site.round(BEAD)
    return {
        "agent calls": Counter(call[:4] for call in site.calls()),
        "rounds": story["round"],
        "bead": (bead["status"], bool(bead.get("assignee"))),
        "history": site.on_base("log", "--format=%B", "--patch", site.base, "--", ":!grid.toml"),
        "saved": len(saved(site)),
        "checkout": site.git("status", "--porcelain"),
    }


class Station:
    """A station on one site that dies once at each of `places` that it reaches, and is started again."""

    def __init__(self, killer, site, places):
        self._killer, self._site, self._places = killer, site, places

    @contextmanager
    def running(self):
        site = self._site
        request = Request(str(site.root), str(site.repo), site.env, self._places)
        print(json.dumps(request), file=self._killer.stdin, flush=True)
        yield
        assert self._killer.stdout.readline() == "0\n", (site.root / "station.log").read_text()

    def drain(self):
        with self.running():
            pass


class Run(NamedTuple):
    aftermath: dict
    passed: list
    killed: list


@contextmanager
def player(make_site, scenario):
    """Gives a function that plays the scenario on a new site, with the station killed at some places."""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    sites = []

    def play(places=(), like=None):
        sites.append(site := make_site(f"site-{len(sites)}", **scenario.options))
        (site.root / "user/.cache").mkdir()  # Where a plan may write, also in a sandbox.
        try:
            scenario.play(site, Station(killer, site, list(places)))
            left = aftermath(site, scenario)
            assert left == (like.aftermath if like else left)
        except Exception as error:
            error.add_note("\n  ".join([f"In {site.root} the station was killed at:", *lines(site.root / "killed")]))
            raise
        return Run(left, list(dict.fromkeys(lines(site.root / "passed"))), lines(site.root / "killed"))

    with subprocess.Popen([sys.executable, "-m", "support.killer"], env=env, start_new_session=True, **pipes) as killer:
        try:
            yield play
        finally:
            os.killpg(killer.pid, signal.SIGKILL)
            for site in sites[-1:]:
                site.grid("down", code=None)
