import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.screening import DECISIONS, SPEC, backlog, cases, report
from support.seats import hook_context
from support.site import grade, result

from released.promises import PROMPTS, RELEASES, answers, names, prompt_names, public_names, unpack

every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@every_release
def test_every_verb_option_setting_and_route_is_still_there(release):
    assert set((release / "names.txt").read_text().splitlines()) - set(names()) == set()


@every_release
def test_every_public_python_name_and_parameter_is_still_there(release):
    then = public_names(release / "interface.txt")
    assert "Run(timeout_seconds=600)" in then
    assert then - public_names(release.parents[1] / "packs/interface.txt") == set()


@every_release
def test_every_prompt_with_its_variables_and_their_attributes_is_still_there(release):
    then = prompt_names(release / "prompts")
    assert {"build.md", "critic.md: rubric", "bead.md: .title"} <= then
    assert then - prompt_names(PROMPTS) == set()


@every_release
@pytest.mark.long
def test_a_home_that_overrides_every_prompt_with_the_released_one_lands_a_bead(release, make_site):
    site = make_site(station={"circuit": "full"}, files=DECISIONS)
    shutil.copytree(release / "prompts", site.repo / ".grid/prompts")
    for file in (site.repo / ".grid/prompts").iterdir():
        file.write_text(f"Overridden.\n{file.read_text()}")
    site.role("lens", report(notes=["README.md is the only file."]))
    site.role("specify", result(SPEC))
    # A round is sent back at each stage, for the parts of a prompt that only a second round has.
    site.role("spec-critic", cases({"1": grade("D")}, grade("A"), on="$GRID_ROUND"))
    site.role("critic", cases({"2": grade("D")}, grade("A"), on="$GRID_ROUND"))
    backlog(site, one={})
    site.drain()
    assert site.state("one") == "landed" and site.round("one")["round"] == 3
    assert all(call.brief.startswith("Overridden.") for call in site.calls())


@every_release
def test_a_released_home_opens_whole_and_its_work_goes_on(release, site):
    unpack(release, site)
    then = json.loads((release / "answers.json").read_text())
    for question, now in answers(site, then).items():
        assert {path: now.get(path, "is gone") for path in then[question]} == then[question], question
    assert "walrus" in hook_context(site)
    [saved] = site.refs("refs/grid/saved/app-parked")
    assert site.git("show", f"{saved}:app-parked.txt") == "app-parked"

    calls = len(site.calls())
    site.grid("gate", "resolve", site.gates()[0]["id"], "--grade", "regression-risk=A", "--rationale", "It does not.")
    site.grid("resume", "app-paused")
    site.git("merge", "-q", "grid/lib-review", cwd=site.root / "lib")
    site.drain()
    assert {"app-gated.txt", "app-blocked.txt", "app-paused.txt", "half.txt"} <= site.landed()
    assert site.state("lib-review") == "landed"
    assert {call.bead for call in site.calls()[calls:] if call.role == "build"} == {"app-paused", "app-blocked"}


@pytest.mark.parametrize(("file", "label"), [("control/ledger.db", "ledger"), ("stores/app.db", "work store")])
def test_a_file_from_a_later_release_is_refused_by_name_and_left_alone(site, file, label):
    unpack(RELEASES[-1], site)
    path = site.repo / ".git/grid" / file
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    for verb in (["approve", "far-1"], ["show", "app-landed"]):
        refusal = site.grid(*verb, code=1).err
        assert f"The {label} at {path} has format 999" in refusal and "Upgrade gridstation" in refusal
    assert path.read_bytes() == before
