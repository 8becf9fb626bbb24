"""What the benchmarks share. Importing it also makes the tests' `support` package importable."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import Site

MB = 1e6
BARE_PYTHON = (sys.executable, "-c", "pass")
PYTHON = "python -c pass"


class Figure(NamedTuple):
    """A measure beside its floor: the least that the same work could cost on this machine, in this run."""

    work: str
    value: float
    unit: str
    floor: float | None = None
    floor_is: str = ""
    most: float | None = None
    most_times: float | None = None

    @property
    def holds(self):
        within = self.most is None or self.value <= self.most
        return within and (self.most_times is None or self.value <= self.most_times * self.floor)


class Took(NamedTuple):
    wall: float
    cpu: float

    def __str__(self):
        return f"{self.wall:6.2f} s, {self.cpu:.2f} s of CPU"


@contextmanager
def scratch_site(**tables):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder).resolve(), **tables)
        try:
            yield site
        finally:
            site.close()


def processor_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(work):
    wall, cpu = time.perf_counter(), processor_seconds()
    work()
    return Took(time.perf_counter() - wall, processor_seconds() - cpu)


def median_of(times):
    return Took(*map(statistics.median, zip(*times, strict=True)))


def by_turns(works, runs):
    """The median time of each. They take turns, so that a slow spell of the machine falls on all alike."""
    return [median_of(times) for times in zip(*([timed(work) for work in works] for _ in range(runs)), strict=True)]


def command(site, *argv, code=0):
    def run():
        done = subprocess.run(argv, cwd=site.repo, env=site.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert done.returncode == code, (argv, done.stderr)

    return run


def resting(process, seconds):
    """Its share of a core over that time, and then its memory in MB."""
    before = sum(process.cpu_times()[:4])
    time.sleep(seconds)
    return (sum(process.cpu_times()[:4]) - before) / seconds, process.memory_info().rss / MB
