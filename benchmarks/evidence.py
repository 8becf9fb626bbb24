"""What the scan and the base's tests add to a change that touches no test, in a large project.

That is the time of their steps, and the whole of the build's, because the search for credentials starts
there. Beads go one at a time, so that none waits for another.
"""

import statistics

from rig import Figure, scratch_site

FILES = 10_000
BEADS = 6
CHANGE = """for n in $(seq 20); do
  seq -f "value_%g = compute(key, '$GRID_BEAD_ID', limit=$n)" 100 >> package$n/module$n.py
done"""


def evidence():
    files = {f"package{number % 200}/module{number}.py": f"VALUE = {number}\n" * 40 for number in range(FILES)}
    settings = {"station": {"max_sessions": 1, "circuit": "reviewed"}, "app": {"validation_plan": "echo 9 passed"}}
    with scratch_site(files=files, **settings) as site:
        site.role("build", CHANGE)
        beads = [f"app-{number}" for number in range(BEADS)]
        site.load(*({"id": bead, "metadata": {}} for bead in beads))
        site.grid("approve", *beads)
        site.spawn("up", "--until-idle").wait()
        stories = sorted(map(site.round, beads), key=lambda story: story["steps"][0]["started_at"])
        assert {story["state"] for story in stories} == {"landed"}
    first, *later = (sum(map(_seconds, story["steps"])) for story in stories)
    yield Figure("Build, scan and base tests of 2,000 lines", statistics.median(later), "s", most=1)
    yield Figure("The same, for the first bead of all", first, "s", most=1)


def _seconds(step):
    is_counted = step["path"] == "build" or step["path"].startswith("evidence.")
    return step["ended_at"] - step["started_at"] if is_counted else 0
