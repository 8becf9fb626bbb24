"""A pack's capabilities on a real station."""

import json

import pytest
from support.packs import begin_trial


@pytest.mark.long
def test_each_answer_and_each_fault_of_a_capability_touches_only_its_own_bead(site):
    site.role("build", "echo $GRID_BEAD_ID > $GRID_BEAD_ID.txt; [ $GRID_BEAD_ID != app-looks ] || ln -s README.md link")
    faulty = ("breaks", "exits", "cancelled", "forgets", "mistypes", "strays")
    begin_trial(site, "looks", "runs", "judges", "lacks", "stumbles", *faulty)
    assert json.loads(site.drain("--json").out), "what a capability prints stays out of the JSON"

    assert site.landed() == {"app-looks.txt", "link", "app-runs.txt", "app-stumbles.txt"}
    [summary] = [step["summary"] for step in site.round("app-looks")["steps"] if step["path"] == "trial"]
    seen = ["app", {"level": "high"}, ["app-looks.txt", "link"], ["app-looks\n", None, None], None]
    assert summary.startswith(json.dumps(seen)) and "changed by the step trial" in summary
    assert [call.round for call in site.calls() if call.round > 1] == [2], "only the failing job spent a round"
    assert "walrus" in site.calls(bead="app-runs")[1].brief

    [where] = next(gate["evidence"] for gate in site.gates() if gate["bead"] == "app-breaks")
    assert "pack_trial.py" in where["text"].splitlines()[0]
    gates = {gate["bead"].removeprefix("app-"): (gate["kind"], gate["reason"]) for gate in site.gates()}
    assert {gates[name][0] for name in faulty} == {"error"}
    assert gates.pop("judges") == ("trial", "Exit 3: app-judges")
    for name, said in {
        "lacks": "no-such-linter, or a program that it needs, could not be started",
        "breaks": "ZeroDivisionError",
        "exits": "It raised SystemExit(0).",
        "cancelled": "CancelledError",
        "mistypes": "The evidence of Rewind cannot be ['a']. Give a string.",
        "strays": "Give a path from the repository's root.",
        "forgets": "trial.check answered None",
    }.items():
        assert said in gates.pop(name)[1]
    assert not gates


def test_an_edit_made_at_a_gate_before_the_build_ships_if_the_step_never_used_the_worktree(site):
    begin_trial(site, "asks", after="workspace")
    site.drain()
    (site.worktree("app-asks") / "by-hand.txt").write_text("Mine\n")
    site.grid("gate", "resolve", "app-asks")
    site.drain()
    assert site.landed() == {"app-asks.txt", "by-hand.txt"}
