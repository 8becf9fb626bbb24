import json
import os
import subprocess
import sys
import time

import click
import pytest
from click.testing import CliRunner
from support.seats import DISC, hand_off, hook_context, note

from gridstation.cli.commands import module_of
from gridstation.cli.prime import prime
from gridstation.ops.operations import OPERATIONS, verb_names
from gridstation.seats import prime as priming


def with_bd(site, script):
    """A bd store, and a stand-in for bd that only has to answer `prime`."""
    for folder in (site.repo / ".beads", site.root / "bin"):
        folder.mkdir(exist_ok=True)
    site.configure(app={"store": "bd"})
    site.env["PATH"] = str(site.root / "bin")
    if script:
        (site.root / "bin/bd").write_text(f"#!/bin/sh\nPATH='{os.environ['PATH']}'\n{script}\n")
        (site.root / "bin/bd").chmod(0o755)


def test_prime_gives_identity_verbs_decisions_seat_and_tracker_in_that_order(site):
    (site.repo / "docs/adr").mkdir(parents=True)
    hand_off(site)
    with_bd(site, 'echo "# Manual of bd $1"')
    text = site.grid("prime", env={"GRID_SEAT": "governor"}).out
    lines = [f"- `{name}`: {OPERATIONS[name].help}" for name in verb_names()]
    parts = [str(site.repo), *lines, "docs/adr of app", "grid search", DISC, "--wake", "walrus", "# Manual of bd prime"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_the_verbs_are_those_of_the_program_that_mounts_prime(site):
    program = click.Group("space", [prime, click.Command("launch", help="Launch a probe.")])
    program.add_command(click.Command("secret", hidden=True))
    answer = json.loads(CliRunner().invoke(program, ["prime", "--json", "--home", str(site.repo)]).stdout)
    assert answer["command"] == "space"
    assert [verb["name"] for verb in answer["verbs"]] == ["launch", "prime"]
    assert answer["verbs"][0]["help"] == "Launch a probe."


def test_prime_imports_no_other_verb(site):
    script = "import sys; from gridstation.cli import grid; grid(['prime'], standalone_mode=False); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=site.repo, env=site.env, capture_output=True, text=True)
    modules = set(done.stdout.splitlines()[-1].split())
    verbs = set(map(module_of, verb_names()))
    assert modules & verbs == {"gridstation.cli.prime"}
    assert not modules & {"rich", "aiohttp", "asyncio"}


def test_a_handoff_is_injected_only_for_its_seat_and_only_into_a_fresh_context(site):
    hand_off(site)
    three_days_ago = time.time() - 3 * 24 * 3600 - 60
    os.utime(site.repo / DISC / "one.md", (three_days_ago, three_days_ago))
    for source in ("startup", "clear", "compact"):
        context = hook_context(site, source)
        assert "walrus" in context and "archive it: `grid succession governor`" in context
    for context in (hook_context(site, "resume", GRID_SEAT_HANDOFF="walrus"), hook_context(site, seat="")):
        assert "walrus" not in context and f"A handoff has been waiting for 3 days: {DISC}/one.md" in context
    assert "walrus" not in hook_context(site, seat="scribe")


def test_the_handoff_that_the_launcher_consumed_comes_before_the_one_on_the_disc(site):
    context = hook_context(site, GRID_SEAT_HANDOFF="Feed the {{ narwhal }}.\x1b[2J")
    assert "Feed the {{ narwhal }}.\\x1b[2J" in context and "archive it:" not in context
    hand_off(site)
    context = hook_context(site, GRID_SEAT_HANDOFF="Feed the narwhal.")
    assert "narwhal" in context and "walrus" not in context and "is newer" in context


def test_the_tracker_gives_way_first_then_the_handoff_and_each_cut_is_named(site):
    with_bd(site, "seq 3000; echo the end of the manual")
    short = hook_context(site, GRID_SEAT_HANDOFF="Start here. The end of the note.")
    assert "The end of the note." in short and "\n1\n2\n" in short and "end of the manual" not in short
    assert "bytes of tracker. Print it all with: grid prime --full" in short

    hand_off(site, note("Start here. " + 'é"\n' * 5000 + "The end of the note."))
    long = hook_context(site)
    assert "Start here." in long and "end of the note" not in long and "## bd prime" not in long
    assert "bytes of handoff" in long and "- `succession`" in long
    seated = {"GRID_SEAT": "governor"}
    for form in ((), ("--json",)):
        assert 7000 < len(site.grid("prime", *form, env=seated).out.encode()) <= 8000
    whole = site.grid("prime", "--full", env=seated).out
    assert "end of the note" in whole and "end of the manual" in whole


def test_verbs_give_way_last_and_as_whole_lines():
    verbs = [priming.VerbSummary(f"verb-{number}", "Does a thing, and then it ends.") for number in range(500)]
    text = priming.render_bounded(priming.Primer("grid", verbs, handoff="Gone " * 20), as_hook=False)
    lines = [line for line in text.splitlines() if line.startswith("- `verb-")]
    assert len(text.encode()) < 8000 and len(lines) > 100 and all(line.endswith("it ends.") for line in lines)
    assert "Gone" not in text and "bytes of verbs" in text


@pytest.mark.parametrize(
    ("script", "cause"),
    [("", "bd is not installed"), ("exec sleep 60", "did not finish"), ("echo locked >&2; exit 1", "failed: locked")],
)
def test_a_missing_slow_or_failing_bd_costs_only_a_pointer(site, monkeypatch, script, cause):
    if "sleep" in script:
        monkeypatch.setattr(priming, "TRACKER_SECONDS", 0.05)
    hand_off(site)
    with_bd(site, script)
    context = hook_context(site)
    assert cause in context and "&& bd prime" in context
    assert "walrus" in context and "are: app" in context


def test_prime_answers_whatever_is_broken(site):
    hand_off(site)
    for event in ("", "not json", "[]", '{"source": 7}'):
        assert "walrus" in site.grid("prime", "--hook-json", stdin=event, env={"GRID_SEAT": "governor"}).out
    assert "cannot name a seat" in hook_context(site, seat="../..")
    (site.repo / "grid.toml").write_text("[statoin]\n")
    context = hook_context(site)
    assert 'Did you mean "station"?' in context and "walrus" in context
    homeless = site.grid("prime", cwd=site.root).out
    assert "has no grid.toml" in homeless and "- `init`" in homeless


def test_the_hook_tells_a_builder_nothing(site):
    assert hook_context(site, GRID_SESSION_ID="session-1") == ""
