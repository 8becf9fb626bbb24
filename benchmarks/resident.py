"""What a running station costs: its reaction to an approval, a flood of output, and many waiting agents."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
from rig import BARE_PYTHON, MB, PYTHON, Figure, by_turns, command, scratch_site
from support.site import GRID, OWN_FILE, until

RUNS = 21
ASLEEP = "Python asleep"


@contextmanager
def python_asleep():
    script = "import sys; print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield psutil.Process(process.pid)


def reaction():
    with scratch_site() as site:
        site.role("build", 'touch "$SITE/started-$GRID_BEAD_ID"\n' + OWN_FILE)
        site.up()

        def delay(approve):
            bead = site.bead(approve=False)
            mark, start = site.root / f"started-{bead}", time.time()
            approve("approve", bead)
            site.reaches(bead, "landed")
            return (mark.stat().st_mtime - start) * 1000

        floor = by_turns([command(site, *BARE_PYTHON)], RUNS)[0].wall * 1000
        # The second also holds the start of the command's own interpreter, which comes before the approval.
        for work, approve, bar in (("Approval", site.grid, None), ("Typing grid approve", site.run, 10)):
            median = statistics.median(delay(approve) for _ in range(RUNS))
            yield Figure(f"{work} to the agent starting", median, "ms", floor, PYTHON, most_times=bar)


def sleepers(count=100):
    with scratch_site(station={"max_sessions": count}) as site, scratch_site() as idle, python_asleep() as bare:
        beads = [f"app-{number}" for number in range(count)]
        site.role("build", "exec sleep 600")
        for one in (site, idle):
            one.load(*({"id": bead} for bead in beads))
        idle.up()
        station = psutil.Process(site.up().pid)
        alone = station.memory_full_info().uss
        site.grid("approve", *beads)
        until(lambda: len(site.calls()) == count, 300)
        assert len(station.children()) == count, "not every wrapper is counted"
        each = (sum(one.memory_full_info().uss for one in (station, *station.children())) - alone) / count
        yield Figure(
            f"{count} agents asleep: memory for each", each / MB, "MB", bare.memory_full_info().uss / MB, ASLEEP, 5
        )
        floor, busy = by_turns([command(one, GRID, "status") for one in (idle, site)], RUNS)
        work = f"{count} agents asleep: grid status"
        # Reading the sessions adds up to a tenth, and noise as much again.
        yield Figure(work, busy.wall * 1000, "ms", floor.wall * 1000, "when idle", most_times=1.25)


def flood():
    with scratch_site() as site:
        one_line, messages = (
            r"head -c 50000000 /dev/zero | tr '\0' '\377'",
            """yes '{"type": "noise"}' | head -c 950000000""",
        )
        site.role("build", f"set -e\n{one_line}\n{messages}\n{OWN_FILE}")
        station = psutil.Process(site.up().pid)
        peak = before = station.memory_info().rss
        bead = site.bead()
        while (state := site.state(bead)) != "landed":
            assert state in ("queued", "running"), state
            for _ in range(20):
                peak = max(peak, station.memory_info().rss)
                time.sleep(0.01)
        yield Figure("An agent prints 1 GB: the station's peak", peak / MB, "MB", before / MB, "before it", most=100)
