"""What the station adds to a bead, and whether that grows with the backlog or the ledger.

The station runs the `quick` circuit with `merge` delivery to a local bare remote, and its time includes its own start.
"""

import sqlite3
import statistics
import subprocess
from contextlib import closing

from rig import Figure, scratch_site, timed
from support.site import OWN_FILE

BEADS = 200
FEW_BEADS = 60
TRAIN_BEADS = 8
PLAN_SECONDS = 4
FINISHED_SESSIONS = 10_000
SHELL_LOOP = """set -e
for bead in "$@"; do
    git fetch -q origin main
    git worktree add -q --no-track -b "grid/$bead" "../$bead" origin/main
    cd "../$bead"
    GRID_BEAD_ID=$bead GRID_ROLE=build sh ../agent.sh < /dev/null
    git add -A
    git commit -qm "Add a file"
    bash -c true
    git fetch -q origin main
    git rebase -q origin/main
    git push -q origin HEAD:main
    cd ../app
    git worktree remove "../$bead"
    git branch -qD "grid/$bead"
done
"""
# Else the tree would grow with the backlog, and what is measured would be git's time to check it out.
IN_A_SMALL_TREE = "rm -f ./*.txt\n" + OWN_FILE


def by_hand(site, beads):
    return lambda: subprocess.run(["sh", "-c", SHELL_LOOP, "sh", *beads], cwd=site.repo, env=site.env, check=True)


def by_station(site, beads):
    site.load(*({"id": bead} for bead in beads))
    site.grid("approve", *beads)
    return lambda: site.spawn("up", "--until-idle").wait()


def after_a_long_history(site, beads):
    """One bead really lands, and its rows are copied as if the others had landed today too."""
    by_station(site, ["old"])()
    site.load(*({"id": f"old-{number}", "status": "closed"} for number in range(1, FINISHED_SESSIONS)))
    renamed = {"id": "id || n", "session": "session || n", "bead": "bead || '-' || n"}
    with closing(sqlite3.connect(site.repo / ".git/grid/control/ledger.db")) as ledger, ledger:
        copies = f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION SELECT n + 1 FROM copies LIMIT {FINISHED_SESSIONS - 1})"
        for table in ("approvals", "sessions", "session_states", "attempts", "events"):
            names = [row[1] for row in ledger.execute(f"PRAGMA table_info({table})")]
            columns = [renamed.get(name, name) for name in names]
            columns[0] = "NULL" if table == "events" else columns[0]
            ledger.execute(f"{copies} INSERT INTO {table} SELECT {', '.join(columns)} FROM copies, {table}")
        assert ledger.execute("SELECT count(ended_at) FROM sessions").fetchone() == (FINISHED_SESSIONS,)
    return by_station(site, beads)


def milliseconds_a_bead(prepare, count, build=OWN_FILE):
    beads = [f"app-{number}" for number in range(count)]
    with scratch_site(budget={"day_calls": 10**6}) as site:
        site.role("build", build)
        took = timed(prepare(site, beads))
        added = site.on_base("log", "--format=", "--name-only", "--no-renames", "--diff-filter=A", site.base).split()
        assert {f"{bead}.txt" for bead in beads} <= set(added), "not every bead landed"
    return took.wall / count * 1000


def drain():
    # The short drain bears more of the station's start, and needs more runs to even out the machine's slow spells.
    for count, runs, most_times in ((BEADS, 5, 1.5), (FEW_BEADS, 9, 2)):
        times = [[milliseconds_a_bead(side, count) for side in (by_hand, by_station)] for _ in range(runs)]
        floor, station = map(statistics.median, zip(*times, strict=True))
        work = f"Drain {count} beads, for each"
        yield Figure(work, station, "ms", floor, "a shell loop of git", most_times=most_times)


def train():
    beads = [f"app-{number}" for number in range(TRAIN_BEADS)]
    with scratch_site(station={"max_sessions": TRAIN_BEADS}) as site:
        site.load(*({"id": bead, "metadata": {"validation_plan": f"sleep {PLAN_SECONDS}"}} for bead in beads))
        site.grid("approve", *beads)
        took = timed(site.spawn("up", "--until-idle").wait)
        assert len(site.landed()) == TRAIN_BEADS, "not every bead landed"
    yield Figure(f"Land {TRAIN_BEADS} beads with a slow plan", took.wall, "s", PLAN_SECONDS, "the plan", most_times=4)


def growth():
    beside = milliseconds_a_bead(by_station, BEADS, IN_A_SMALL_TREE), f"{BEADS} beads"
    for work, prepare, count in (
        (f"Drain {BEADS * 10:,} beads, for each", by_station, BEADS * 10),
        (f"Drain {BEADS} after {FINISHED_SESSIONS:,} sessions, for each", after_a_long_history, BEADS),
    ):
        yield Figure(work, milliseconds_a_bead(prepare, count, IN_A_SMALL_TREE), "ms", *beside, most_times=1.5)
