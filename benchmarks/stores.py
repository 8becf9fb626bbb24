"""Verbs as whole `grid` processes, on backlogs of the sizes given, a long chain and, with $GRID_TEST_TOOLS, real bd."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from backlogs import RSS_PER_MB, backlog
from rig import scratch_site
from support.beads import record
from support.real_bd import BdServer
from support.site import GRID


def chain(size):
    return (record(f"app-{number}", *([f"app-{number - 1}"] if number else [])) for number in range(size))


def measure(site, *verb, runs=3, code=0):
    def once():
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([GRID, *verb], cwd=site.repo, env=site.env, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) == code, verb
        return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / RSS_PER_MB

    wall, cpu, megabytes = map(statistics.median, zip(*(once() for _ in range(runs)), strict=True))
    print(f"  {' '.join(verb):<36}{wall:6.2f} s {cpu:6.2f} s CPU {megabytes:6.0f} MB", flush=True)


def run(title, records, *verbs, refused=None):
    print(title)
    with scratch_site(remote=False) as site:
        with (site.repo / "backlog.jsonl").open("w") as file:
            file.writelines(json.dumps(one) + "\n" for one in records)
        measure(site, "bead", "import", "backlog.jsonl", runs=1)
        for verb in verbs:
            measure(site, *verb.split())
        if refused:
            measure(site, *refused.split(), code=1)


def reaction(server, size):
    """From the end of `bd update` to the line that `grid watch` prints."""
    with scratch_site(remote=False, app={"store": "bd"}) as site:
        site.env |= server.env
        bd = server.init(site.repo, "app")
        site.load(*backlog(size))
        print(f"{size:,} beads in bd")
        measure(site, "show", "app-0")
        measure(site, "bead", "ready")
        watch, delays = site.spawn("watch", "--json", stdout=subprocess.PIPE), []
        watch.stdout.readline()
        for number in range(9):
            bd("update", "app-0", "--title", f"Edit {number}")
            start = time.perf_counter()
            watch.stdout.readline()
            delays.append(time.perf_counter() - start)
        print(f"  {'bd update to its line in watch':<36}{statistics.median(delays):6.2f} s")


def with_bd(program):
    with tempfile.TemporaryDirectory() as folder:
        server = BdServer(Path(folder), program)
        try:
            for size in (100, 1000):
                reaction(server, size)
        finally:
            server.stop()


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or [10_000, 100_000]):
        run(f"{size:,} beads", backlog(size), "bead ready", "bead ready --json", "bead export", "bead board")
    run("A chain 10,000 deep", chain(10_000), "bead ready", "bead graph", refused="bead dep add app-0 app-9999")
    if tools := os.environ.get("GRID_TEST_TOOLS"):
        with_bd(Path(tools).expanduser() / "bin/bd")
