"""Verbs and a resting station on large backlogs, each in starts of a bare interpreter or in megabytes."""

import json
import random
import subprocess
import sys

import psutil
from rig import BARE_PYTHON, PYTHON, Figure, by_turns, command, resting, scratch_site
from support.beads import record, under
from support.site import GRID, until

RUNS = 21
REST_SECONDS = 60
WORDS = [f"word{number}" for number in range(5000)]
CITING = "The total in lib/basket.py is wrong for an empty basket, as app-{other} found. See ADR-0001. " * 10
# It treats the garbage collector as `grid` does, or the libraries would seem dearer than they are in a verb.
IMPORT_LIBRARIES = """import gc
gc.set_threshold(100_000)
import click, hashlib, msgspec, pathlib, sqlite3, tomllib
gc.freeze()
"""
LIBRARIES = (sys.executable, "-c", IMPORT_LIBRARIES)
RSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e3
PRINT_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
NOTE_EACH_PROCESS = """import sys
STARTS = {"subprocess.Popen", "os.posix_spawn", "os.fork", "os.system"}
sys.addaudithook(lambda event, _: event in STARTS and open(%r, "ab", buffering=0).write(b"."))
"""


def backlog(size):
    """About 800 bytes a bead. A fifth are open, and most have a blocker or a parent among the hundred before them."""
    chance = random.Random(size)
    for number in range(size):
        earlier = [f"app-{one}" for one in chance.sample(range(max(number - 100, 0), number), min(number, 2))]
        edges = [edge for edge in (*earlier[:1], *map(under, earlier[1:])) if chance.random() < 0.6]
        text = {"title": " ".join(chance.choices(WORDS, k=6)), "description": " ".join(chance.choices(WORDS, k=50))}
        state = {"status": "open" if chance.random() < 0.2 else "closed", "priority": chance.randrange(5)}
        yield record(f"app-{number}", *edges, **text, **state, acceptance_criteria="It works.")


def peak_megabytes(site, *verb):
    # Through a small process: a child's peak starts at the size of the process that forked it.
    peak = subprocess.check_output([sys.executable, "-c", PRINT_PEAK, GRID, *verb], cwd=site.repo, env=site.env)
    return int(peak) / RSS_PER_MB


def import_backlog(site, size):
    """Import that many beads, and return the peak of memory."""
    with (site.root / "backlog.jsonl").open("w") as file:
        file.writelines(json.dumps(one) + "\n" for one in backlog(size))
    return peak_megabytes(site, "bead", "import", str(site.root / "backlog.jsonl"))


def in_starts(site, commands, runs=RUNS):
    """Yield a figure for each name, with its command and its bar."""
    works = [command(site, *argv) for argv, _ in commands.values()]
    floor, *times = by_turns([command(site, *BARE_PYTHON), *works], runs)
    for (name, (_, bar)), took in zip(commands.items(), times, strict=True):
        yield Figure(name, took.wall * 1000, "ms", floor.wall * 1000, PYTHON, most_times=bar)


def show_and_status(size, bar):
    verbs = (["show", "app-5000"], ["status"])
    return {f"grid {verb[0]} at {size}": ((GRID, *verb), bar) for verb in verbs}


def verbs():
    with scratch_site() as site:
        import_backlog(site, 10_000)
        libraries = {"Importing the libraries alone": (LIBRARIES, None), "grid --help": ((GRID, "--help"), 6)}
        yield from in_starts(site, libraries | show_and_status("10,000", 6))
    with scratch_site(files={"docs/adr/0001-totals.md": "# Totals\n\nStatus: accepted\n"}) as site:
        site.load(*({"id": f"app-{n}", "description": CITING.format(other=n // 2)} for n in range(10_000)))
        dry_run = (GRID, "approve", "--ready", "--dry-run")
        yield from in_starts(site, {"grid approve --ready --dry-run at 10,000": (dry_run, 60)}, runs=7)


def large():
    with scratch_site(app={"validation_plan": "true"}) as site, scratch_site() as smaller:
        beside = import_backlog(smaller, 10_000), "of 10,000"
        yield Figure("Import of 100,000: memory", import_backlog(site, 100_000), "MB", *beside, most=150)
        yield from in_starts(site, show_and_status("100,000", 8))
        yield from in_starts(site, {"grid bead ready at 100,000": ((GRID, "bead", "ready"), 20)}, runs=7)
        yield Figure("grid bead ready at 100,000: memory", peak_megabytes(site, "bead", "ready"), "MB", most=100)
        yield from at_rest(site)
        site.run("approve", "--ready", "--limit", "5000")
        yield from in_starts(site, show_and_status("100,000, 5,000 approved", 8))


def at_rest(site):
    started = site.root / "started"
    started.touch()
    (site.root / "sitecustomize.py").write_text(NOTE_EACH_PROCESS % str(started))
    station = psutil.Process(site.up(env={"PYTHONPATH": str(site.root)}).pid)
    until(lambda: station.cpu_percent(2) == 0)
    before = started.stat().st_size
    assert before, "a station runs git as it starts, and that went unseen"
    share, memory = resting(station, REST_SECONDS)
    yield Figure("At rest with 100,000: processor", share * 100, "%", most=0.1)
    yield Figure("At rest with 100,000: memory", memory, "MB", most=80)
    yield Figure("At rest with 100,000: processes started", started.stat().st_size - before, "", most=0)
    site.run("down")
