"""How long filing, mount, show and bulk approval take on a large embedded store, and how the scanners scale.

python benchmarks/front_door.py [--beads 10000]
"""

import argparse
import time
from functools import partial

from backlogs import CITING
from rig import by_turns, command, scratch_site
from support.site import GRID

from gridstation.steps import prose, scanners

SCANNERS = (
    scanners.absolute_paths,
    scanners.file_anchors,
    scanners.symbol_anchors,
    scanners.exact_versions,
    scanners.nul_bytes,
    partial(scanners.bead_ids, prefixes=["app"]),
    partial(scanners.decision_citations, substations=["app"]),
    prose.acceptance_section,
)


def timed(site, *arguments, runs=11, code=0):
    print(f"grid {' '.join(arguments):<32}", *by_turns([command(site, GRID, *arguments, code=code)], runs))


def commands(count):
    with scratch_site(files={"docs/adr/0001-totals.md": "# Totals\n\nStatus: accepted\n"}) as site:
        waits = {"dependencies": [{"depends_on_id": "app-1", "type": "blocks"}]}
        site.load(
            *({"id": f"app-{n}", "description": CITING.format(other=n // 2)} for n in range(count - 1)),
            {"id": "app-last", "description": CITING.format(other=7), **waits},
        )
        timed(site, "--version")
        timed(site, "approve", "--ready", "--limit", "200", runs=1)
        site.grid("approve", "--ready")
        print(f"With {count:,} beads, all but one approved:")
        for verb in ("filing", "mount", "show"):
            timed(site, verb, "app-last", code=int(verb == "mount"))
        timed(site, "show", "app-lsat", runs=3, code=1)


def scanning():
    for unit in ("/", ".", "/a.", "1.", "`a", "app-", CITING.format(other=7)):
        seconds = []
        for size in (250_000, 1_000_000):
            text, start = unit * (size // len(unit)), time.process_time()
            for scanner in SCANNERS:
                found = scanner(text)
                if scanner is not prose.acceptance_section:
                    list(found)
            seconds.append(time.process_time() - start)
        print(f"All scanners on {unit[:9]!r:<12} 250 kB: {seconds[0]:.2f} s CPU, 1 MB: {seconds[1]:.2f} s CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beads", type=int, default=10_000)
    commands(parser.parse_args().beads)
    scanning()
