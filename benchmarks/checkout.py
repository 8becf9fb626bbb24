"""What the clean checkout adds to a bead in a large project that has nothing to install.

That is the time of the steps that run the plan, less the plan's own. Beads go one at a time, so that none waits for
another. The first also makes the checkout, which later ones reuse.
"""

import statistics

from rig import Figure, scratch_site

FILES = 10_000
BEADS = 6


def checkout():
    files = {f"package{number % 200}/module{number}.py": f"VALUE = {number}\n" * 40 for number in range(FILES)}
    with scratch_site(files=files, station={"max_sessions": 1}) as site:
        beads = [f"app-{number}" for number in range(BEADS)]
        site.load(*({"id": bead} for bead in beads))
        site.grid("approve", *beads)
        site.spawn("up", "--until-idle").wait()
        stories = sorted(map(site.round, beads), key=lambda story: story["steps"][0]["started_at"])
        assert {story["state"] for story in stories} == {"landed"}
    first, *later = (
        sum(step["ended_at"] - step["started_at"] for step in story["steps"] if step["path"].endswith("validation"))
        for story in stories
    )
    yield Figure(f"Clean checkout of {FILES:,} files, for a bead", statistics.median(later), "s", most=2)
    yield Figure("The same, for the first bead of all", first, "s")
