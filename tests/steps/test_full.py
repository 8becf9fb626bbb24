"""The full circuit on a real station: the spec, its committee, and the story that is told afterwards."""

import re
from collections import Counter

import pytest
from support.screening import DECISIONS, RULE, SPEC, backlog, cases, gates_by_bead, report
from support.site import OWN_FILE, grade, result

ROUND = "$GRID_BEAD_ID/$GRID_ROUND"


def test_a_feature_is_specified_respecified_built_and_accounted_for(make_site):
    other = {"command": ["sh", "-c", 'exec sh "$0"', "{agent}"], "model": "other"}
    site = make_site(station={"circuit": "auto"}, files=DECISIONS)
    other["command"][-1] = str(site.root / "agent.sh")
    site.configure(
        agents={
            "use": {"lens": "other", "explore-code": "script", "coherence": "other"},
            "environments": {"other": other},
        }
    )
    good = SPEC | {"acceptance": ["It holds the id"], "tests": ["tests/check.sh"], "decisions": ["app#no-loose-files"]}
    bad = SPEC | {"touches": ["../outside.txt"], "decisions": ["ADR-0009"]}
    site.role("lens", report(notes=["README.md is the only file."]))
    site.role(
        "specify",
        "echo x > litter\n" + cases({"*/1": result(bad)}, result(good | {"usage": {"cost_usd": 0.5}}), on=ROUND),
    )
    site.role(
        "spec-critic", cases({"coherence/2": grade("D", "Step one is zebra.")}, grade("B"), on="$GRID_LANE/$GRID_ROUND")
    )
    site.role("build", OWN_FILE + cases({"*/4": "mkdir tests; echo 'ls one.txt' > tests/check.sh"}, ":", on=ROUND))
    backlog(site, one={"issue_type": "feature", "metadata": {"validation_plan": "sh tests/check.sh"}})

    site.drain()

    assert site.landed() - DECISIONS.keys() == {"one.txt", "tests/check.sh"}
    assert Counter((call.role, call.model) for call in site.calls()) == {
        ("readiness", "haiku"): 1,
        ("lens", "haiku"): 1,
        ("lens", "other"): 2,
        ("specify", "opus"): 3,
        ("spec-critic", "sonnet"): 6,
        ("spec-critic", "other"): 2,
        ("build", "opus"): 2,
        ("critic", "sonnet"): 3,
    }
    first, second, third = (call.brief for call in site.calls("specify"))
    assert RULE in first and "README.md is the only file." in first and "sent back" not in first.partition("###")[2]
    for call in site.calls("spec-critic"):
        assert re.search(r"## The rubric\n\n(.*?)\n\n## ", call.brief, re.S)[1] in first
        assert "Create the file next to README.md" in call.brief and "zebra" not in call.brief
    assert '"../outside.txt", which is not inside' in second and '"ADR-0009", which is not recorded' in second
    assert "Step one is zebra." in third and "The last spec:" in third
    built, rebuilt = (call.brief for call in site.calls("build"))
    assert "- The file exists.\n- It holds the id" in built and "zebra" not in built and "only file" not in built
    assert "promised" in rebuilt and "tests/check.sh" in rebuilt.partition("sent back")[2]
    assert ["describe the whole change" in brief for brief in (built, rebuilt)] == [False, True]

    story = site.round("one")
    assert [(one["round"], one["step"]) for one in story["setbacks"]] == [
        (1, "spec.validation"),
        (2, "spec.route"),
        (3, "validation"),
    ]
    assert (story["cost_usd"], story["proof"]["result"], len(story["receipt"]["grades"])) == (1.0, "fails-before", 8)
    told = site.grid("bead", "round", "one").out
    for words in (
        "Round 2: sent back by spec.route",
        "zebra",
        "1. Create the file",
        "Fails before, passes after",
        "$1.00",
        "changed by the step specify",
    ):
        assert words in told

    assert site.grid("brief", "one", "specify").out == third
    assert site.grid("brief", "one", "build", "--round", "3").out == built
    assert site.grid("brief", "one", "coherence").out == [c for c in site.calls() if c.lane == "coherence"][-1].brief
    assert "in round 1" in site.grid("brief", "one", "build", "--round", "1", code=1).err


@pytest.mark.long
def test_a_spec_that_cannot_pass_gates_before_any_build_and_a_person_can_move_it(make_site):
    site = make_site(station={"circuit": "full", "max_sessions": 5})
    wordy = result(SPEC | {"summary": "word " * 6000})
    site.role("specify", cases({"wordy": wordy, "mute": result({"summary": "No lists."})}, result(SPEC)))
    owned = result({"grade": "E", "rationale": "Which file?", "owner": "author"})
    site.role(
        "spec-critic",
        cases(
            {"author/coherence/1": owned, "refused/coherence/*": grade("F")},
            result({"grade": "A", "rationale": "Sound.", "owner": "none"}),
            on="$GRID_BEAD_ID/$GRID_LANE/$GRID_ROUND",
        ),
    )
    backlog(site, "wordy", "mute", "author", "refused")

    site.drain()

    gates = gates_by_bead(site)
    assert {bead: (gate["kind"], len(site.calls("specify", bead))) for bead, gate in gates.items()} == {
        "wordy": ("cap", 3),
        "mute": ("no-verdict", 3),
        "author": ("author", 1),
        "refused": ("rejected", 1),
    }
    assert site.calls("build") == [] and "may have 24,000" in site.calls("specify", "wordy")[1].brief
    assert (
        "only a critic" in site.grid("gate", "resolve", "mute", "--grade", "specify=A", "--rationale", "x", code=1).err
    )

    site.grid("rework", "author", "--note", "The one at the top.")
    preview = site.grid("brief", "author", "specify")
    site.grid("gate", "resolve", "refused", "--grade", "coherence=B", "--rationale", "It is safe.")
    site.drain()

    assert site.landed() == {"author.txt", "refused.txt"}
    assert preview.out == site.calls("specify", "author")[1].brief and "This is a preview" in preview.err
    assert "The one at the top." in preview.out and "Which file?" in preview.out
    assert "Which file?" not in site.calls("build", "author")[0].brief
