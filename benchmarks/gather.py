"""Discovery's gather in a large repository with a large backlog.

python benchmarks/gather.py [FILES [BEADS]]

The first gather of a process also reads the store. A resident station has read it already, as the later ones have.
"""

import random
import sys
import time

from rig import Took, median_of, processor_seconds, scratch_site

from gridstation.base.home import home_at
from gridstation.compose import load
from gridstation.ops.briefing import brief
from gridstation.steps.discovery.gather import Gather

WORDS = [f"word{number}" for number in range(5000)]
FUNCTIONS_PER_FILE = 25
DECISIONS = 200
RUNS = 7
chance = random.Random(0)


def prose(length):
    """A few words are in most texts and most words are in few, as in real ones."""
    return " ".join(WORDS[int(len(WORDS) ** chance.random()) - 1] for _ in range(length))


def source(number, files):
    """About 4 KB, whose functions call those of other files."""
    return "".join(
        f'def make_{number}_{n}(value):\n    """{prose(10)}"""\n'
        f"    return make_{chance.randrange(files)}_{n}(value) + {'log_event(value)' if n == 0 else n}\n\n\n"
        for n in range(FUNCTIONS_PER_FILE)
    )


def main(files=10_000, beads=10_000):
    timings, gather = [], Gather.gather

    def timed(self, workspace):
        wall, cpu = time.perf_counter(), processor_seconds()
        gathered = gather(self, workspace)
        timings.append(Took(time.perf_counter() - wall, processor_seconds() - cpu))
        assert len(gathered.files) == len(gathered.symbols) == len(gathered.decisions) == 12 and gathered.prior_art
        assert all(one.definitions for one in gathered.symbols[1:]) and gathered.symbols[0].file_count == files
        return gathered

    Gather.gather = timed
    tree = {f"src/package{n % 100}/module{n}.py": source(n, files) for n in range(files)}
    tree |= {
        f"docs/adr/{n:04}-rule.md": f"# {prose(5)}\n\nStatus: accepted\n\n{prose(300)}\n" for n in range(DECISIONS)
    }
    with scratch_site(remote=False, files=tree, station={"circuit": "full"}) as site:
        site.load(*({"id": f"app-{n}", "title": prose(6), "description": prose(80)} for n in range(beads)))
        # As many anchors as are followed, one of which is in every file.
        anchors = " ".join(f"module{n}.py `make_{n}_3`" for n in chance.sample(range(files), 12))
        site.load({"id": "subject", "title": prose(6), "description": f"`log_event` {anchors} {prose(150)}"})
        grid = load(home_at(site.repo))
        for _ in range(RUNS + 1):
            brief(grid, "subject", "explore-code")
    size = sum(map(len, tree.values())) / 1e6
    print(f"{files:,} files ({size:.0f} MB), {beads:,} beads, {DECISIONS} decisions")
    print("first gather    ", timings[0])
    print(f"median of {RUNS} more", median_of(timings[1:]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
