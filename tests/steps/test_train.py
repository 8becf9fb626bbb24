"""The merge train on real git. The beads enter it together, because the first one's landing plan waits for the rest."""

import pytest
from support.scenes import build_with, builders, debris, files_of, landings
from support.site import OWN_FILE, until

BEADS = [f"app-{number}" for number in range(1, 5)]
# Each plan in the train says what it sees, and then waits until the last bead's has begun.
SIDE_BY_SIDE = """if [ "$GRID_STEP_PATH" = land.validation ]; then
  touch "$HOME/began-$GRID_BEAD_ID"
  for _ in $(seq 600); do [ -e "$HOME/began-app-4" ] && break; sleep 0.05; done
  test -e "$HOME/began-app-4" || touch "$HOME/gave-up"
fi
"""
RECORD_PASS = 'git rev-parse HEAD^{tree} >> "$HOME/passed"'


def night(site, check="true", scripts=None):
    """Build each bead once the one before it has begun its plan in the train, on a base that has moved meanwhile."""
    wait = 'for _ in $(seq 600); do [ -e "$HOME/{}" ] && break; sleep 0.05; done\n'
    turns = dict(zip(BEADS, ["moved", *(f"began-{bead}" for bead in BEADS[:-1])], strict=True))
    build_with(
        site,
        {bead: wait.format(turn) + (scripts or {}).get(bead, OWN_FILE) for bead, turn in turns.items()},
    )
    plan = {"validation_plan": f"{SIDE_BY_SIDE}{check} && {RECORD_PASS}"}
    site.load(*({"id": bead, "metadata": plan} for bead in BEADS))
    site.grid("approve", *BEADS)
    station = site.spawn("up", "--until-idle")
    until(lambda: len(site.calls()) == len(BEADS))
    site.commit({"theirs": ""}, push=True)
    start = site.git("rev-parse", "HEAD")
    (site.root / "user/moved").touch()
    station.wait(100)
    passed = (site.root / "user/passed").read_text().split()
    assert set(site.on_base("log", "--format=%T", f"{start}..main").split()) <= set(passed)
    assert not (site.root / "user/gave-up").exists(), "the plans ran one after another"
    return site.on_base("log", "--reverse", "--format=%(trailers:key=Refs,valueonly)", f"{start}..main").split()


def test_changes_are_checked_side_by_side_each_on_those_ahead_and_land_in_that_order(site):
    assert night(site) == BEADS and len(site.calls()) == 4 and debris(site) == []
    assert len((site.root / "user/passed").read_text().split()) == 8, "each plan ran once alone, and once in the train"


@pytest.mark.long
def test_one_that_fails_leaves_and_those_behind_it_land_without_a_rebuild(site):
    site.configure(station={"max_rounds": 1})
    mends = 'if [ "$GRID_ROUND" = 1 ]; then touch bad; else rm bad; touch good; fi'
    assert night(site, "! ls theirs bad", {"app-2": mends})[0] == "app-1"
    assert [len(site.calls(bead=bead)) for bead in BEADS] == [1, 2, 1, 1]
    assert site.landed() == {"theirs", "good", "app-1.txt", "app-3.txt", "app-4.txt"}


@pytest.mark.long
def test_a_conflict_with_one_ahead_that_never_lands_costs_nothing(site):
    scripts = {
        "app-1": 'if [ "$GRID_ROUND" = 1 ]; then touch bad; echo one > same; else git rm -q bad same; touch good; fi',
        "app-2": 'echo two > same; touch "$HOME/began-app-2"',
    }
    night(site, "! ls theirs bad", scripts)
    assert [len(site.calls(bead=bead)) for bead in BEADS] == [2, 1, 1, 1]
    [commit] = landings(site, "app-2")
    assert site.on_base("show", f"{commit}:same") == "two" and "bad" not in files_of(site, commit, site.origin)


@pytest.mark.long
def test_a_change_that_is_sent_back_from_the_train_is_rebuilt_without_the_one_ahead(site):
    hold = 'if [ "$GRID_STEP_PATH" = land.validation ]; then touch "$HOME/began-$GRID_BEAD_ID"; '
    hold += 'for _ in $(seq 1200); do [ -e "$HOME/go" ] && break; sleep 0.05; done; fi'
    after = 'for _ in $(seq 600); do [ -e "$HOME/{}" ] && break; sleep 0.05; done\n'
    scripts = {"app-1": after.format("moved") + OWN_FILE, "app-2": after.format("began-app-1") + "ls > seen"}
    builders(site, scripts, plan=hold)
    site.up()
    until(lambda: len(site.calls()) == 2)
    site.commit({"theirs": ""}, push=True)
    (site.root / "user/moved").touch()
    until((site.root / "user/began-app-2").exists)
    assert "app-1.txt" in files_of(site, "grid/app-2")
    site.grid("pause", "app-2")
    site.grid("pause", "app-1")
    site.grid("rework", "app-2", "--note", "Again.")
    (site.root / "user/go").touch()
    site.reaches("app-2", "landed")
    assert site.landed() == {"theirs", "seen"} and "app-1.txt" not in site.on_base("show", "main:seen")


@pytest.mark.long
@pytest.mark.parametrize("besides", ["true", "touch two"])
def test_an_edit_that_one_ahead_makes_too_is_not_lost_when_that_one_fails(site, besides):
    scripts = {
        "app-1": 'if [ "$GRID_ROUND" = 1 ]; then touch bad; echo fix > same; else git rm -q bad same; touch good; fi',
        "app-2": f'echo fix > same; {besides}; touch "$HOME/began-app-2"',
    }
    night(site, "! ls theirs bad", scripts)
    assert "same" in site.landed()
