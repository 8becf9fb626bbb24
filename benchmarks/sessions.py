"""Where one station's limit lies: the real loop and ledger in the simulated world, with many sessions at once.

    python benchmarks/sessions.py [--sessions 100 300 1000]

All sessions are brought to their build at once. It measures the processor time of a tick and of a round of metering
with all of them running, and then of taking every bead to its end. Git, agents and Temporal are not in these figures.
"""

import argparse
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from rig import timed
from simulation.run import Run

from gridstation.engine.loop import METER_SECONDS
from gridstation.engine.station import Limits


def settle(run):
    """Ticks, and runs all the work that was handed out, until only jobs are left."""
    run.loop.tick()
    while run.threads.waiting:
        while run.threads.waiting:
            run.threads.run(0)
        run.loop.tick()


def measure(count, folder):
    run = Run(0, folder, Limits(count, count, bead_usd=1e9, day_usd=1e9, day_calls=10**9))
    world = run.world
    world.trouble, world.repositories["app"].delivery = 0, "merge"
    # The audit checks every invariant at every turn, and would be most of what is measured.
    world.runner.on_submit = world.stores["app"].on_update = lambda *_: None
    for _ in range(count):
        run.person.approve("app", run.person.file("app", "quick", 2))
    run.start(scope=None)

    def meter():
        world.skew += METER_SECONDS
        settle(run)

    def finish():
        while run.loop.cache.sessions:
            world.elapsed += 2
            world.runner.end_due()
            settle(run)

    start = timed(lambda: settle(run)).cpu
    assert len(world.runner.alive) == count, "not every session is building"
    tick = statistics.median(timed(run.loop.tick).cpu for _ in range(9))
    metering = statistics.median(timed(meter).cpu for _ in range(9))
    rest = timed(finish).cpu
    assert len(world.repositories["app"].base) == count, "not every bead landed"
    run.close()
    print(
        f"{count:>5,} sessions: a tick {tick * 1000:.1f} ms, metering {metering / METER_SECONDS:.0%} of a core, "
        f"starting all {start:.1f} s, {(start + rest) / count * 1000:.0f} ms a landed bead, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == 'darwin' else 10)} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sessions", type=int, nargs="+", default=[100, 300, 1000])
    for count in parser.parse_args().sessions:
        with tempfile.TemporaryDirectory() as folder:
            measure(count, Path(folder))


if __name__ == "__main__":
    main()
