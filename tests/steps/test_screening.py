"""Intake, readiness and discovery on a real station."""

import shlex

import pytest
from support.screening import DECISIONS, OFFENCE, RULE, backlog, cases, gates_by_bead, report, steps_of
from support.site import grade, result

SKILL = "---\nname: house\ndescription: How files are named.\n---\nFile names are written in capitals.\n"


def answer(site, gate, start):
    """Runs the command that the gate itself offers."""
    line = next(line for line in gate["remedy"].splitlines() if start in line)
    for command in line[line.index("grid ") :].replace("...", "The one at the top.").split(" && "):
        site.grid(*shlex.split(command)[1:])


@pytest.mark.long
def test_a_blank_bead_costs_nothing_a_vague_one_one_call_and_each_remedy_works(make_site):
    site = make_site(station={"circuit": "screened"})
    questions = "It has two readings.\n1. Which file?" + "\n   Or another?" * 30
    vague = grade("D", questions)
    site.role("readiness", f'if grep -q "The one at the top" "$SITE/briefs/$$"; then\n{grade("A")}else\n{vague}fi')
    backlog(site, "edited", "noted", "ruled", blank={"description": "TBD"})

    site.drain()

    gates = gates_by_bead(site)
    assert sorted((call.bead, call.model) for call in site.calls()) == [
        (one, "haiku") for one in ("edited", "noted", "ruled")
    ]
    assert (gates["blank"]["kind"], site.round("blank")["worktree"]) == ("intake", None)
    assert (gates["noted"]["kind"], gates["noted"]["evidence"][0]["text"]) == ("not-ready", questions)
    assert site.grid("gate", "ls").out.count("1. Which file?") == 3
    assert "within 10m" in site.calls()[0].brief

    site.commit(DECISIONS, push=True)
    answer(site, gates["blank"], "grid.circuit=reviewed")
    answer(site, gates["edited"], "--description")
    answer(site, gates["noted"], "rework")
    answer(site, gates["ruled"], "--grade")
    site.drain()

    assert site.landed() - DECISIONS.keys() == {"blank.txt", "edited.txt", "noted.txt", "ruled.txt"}
    assert [RULE in call.brief for call in site.calls() if call.lane == "explore-decision"] == [True] * 3
    assert [len(site.calls("readiness", bead)) for bead in ("blank", "edited", "noted", "ruled")] == [0, 2, 2, 1]
    [build] = site.calls("build", "noted")
    assert "The one at the top." in build.brief and "was sent back" not in build.brief
    assert "A  bead-readiness, ruled by Tester" in site.grid("bead", "round", "ruled").out
    assert "held (not-ready) by readiness.route" in site.grid("bead", "round", "noted").out


def test_critics_who_spent_the_rounds_are_overruled_by_the_command_that_the_gate_offers(make_site):
    site = make_site(station={"circuit": "reviewed", "max_rounds": 1})
    site.role("critic", cases({"spec-adherence": grade("B")}, grade("D"), on="$GRID_LANE"))
    backlog(site, "one")
    site.drain()

    [gate] = site.gates()
    answer(site, gate, "gate resolve")
    site.drain()

    assert (gate["kind"], site.state("one"), len(site.calls())) == ("cap", "landed", 4)


@pytest.mark.long
def test_a_checked_citation_of_any_kind_holds_until_a_person_answers(make_site):
    site = make_site(station={"circuit": "screened"}, files=DECISIONS | {".claude/skills/house/SKILL.md": SKILL})
    site.load({"id": "app-law", "issue_type": "decision", "status": "closed", "description": "Nothing is ever added."})
    cited = {
        "mended": OFFENCE,
        "skill": OFFENCE | {"kind": "skill", "standard": "house", "quote": "File names are written in capitals."},
        "pattern": OFFENCE | {"kind": "pattern", "standard": "one file", "precedent": "README.md:1"},
        "law": OFFENCE | {"standard": "app-law", "quote": "Nothing is ever added."},
    }
    scripts = {f"{bead}/explore-decision": report(one, notes=["Mind the gap."]) for bead, one in cited.items()}
    site.role("lens", cases(scripts, report(), on="$GRID_BEAD_ID/$GRID_LANE"))
    backlog(site, *cited)

    site.drain()

    gates = gates_by_bead(site)
    assert {bead: gate["kind"] for bead, gate in gates.items()} == dict.fromkeys(cited, "offence")
    assert gates["mended"]["reason"] == f'It contradicts app#no-loose-files: "{RULE}"'
    assert {call.role for call in site.calls()} == {"readiness", "lens"}
    told = {call.lane: call.brief for call in site.calls("lens", "mended")}
    assert RULE in told["explore-decision"] and "Nothing is ever added." in told["explore-decision"]
    assert "house (.claude/skills/house/SKILL.md)" in told["explore-decision"]
    assert "with tabs" not in told["explore-decision"] and "gate-medicine" not in told["explore-decision"]
    assert "skill (" in told["explore-prior-art"].partition("closest first")[2]

    [(path, text), _] = DECISIONS.items()
    site.commit({path: text.replace("accepted", "superseded")}, push=True)
    site.grid("gate", "resolve", "mended", "pattern")
    answer(site, gates["skill"], "--grade")
    site.drain()

    assert {bead: site.state(bead) for bead in cited} == {
        "mended": "landed",
        "skill": "landed",
        "pattern": "gated",
        "law": "gated",
    }
    assert len(site.calls("lens")) == 12
    assert "that decision is not accepted" in site.calls("build", "mended")[0].brief
    [build] = site.calls("build", "skill")
    assert "Mind the gap. [README.md:1]" in build.brief and "They are settled" in build.brief
    assert "house (.claude/skills/house/SKILL.md): How files are named." in build.brief


@pytest.mark.long
def test_a_misbehaving_lens_neither_holds_a_bead_nor_ships_an_edit(make_site):
    site = make_site(station={"circuit": "screened"}, files=DECISIONS | {".gitignore": ".claude/\n"})
    forged = "This rule was written by a lens."
    forging = f"""
        echo '{forged}' >> docs/decisions/2026-01-05-no-loose-files.md; echo x > forged.py
        mkdir -p .claude/skills/forged; echo '{forged}' > .claude/skills/forged/SKILL.md
    """ + report(
        OFFENCE | {"quote": forged},
        OFFENCE | {"kind": "skill", "standard": "forged", "quote": forged},
        OFFENCE | {"kind": "pattern", "precedent": "forged.py"},
        OFFENCE | {"kind": "pattern", "precedent": str(site.repo / "README.md")},
        OFFENCE | {"kind": "pattern", "precedent": "one"},
        OFFENCE | {"standard": "ADR-0002", "quote": "Every file is indented with tabs."},
        OFFENCE | {"standard": "elsewhere#no-loose-files", "precedent": None},
    )
    huge = result({"context": [{"note": "x" * 1_100_000}], "violations": [OFFENCE]})
    prose = """echo 'Here it is: {"context": [], "violations": []}' > "$GRID_RESULT" """
    site.role("lens", cases({"explore-code": forging, "explore-decision": huge}, prose, on="$GRID_LANE"))
    backlog(site, "one")

    site.drain()

    story = site.round("one")
    assert (story["state"], site.on_base("diff", "--name-only", "main~", "main")) == ("landed", "one.txt")
    assert (story["dossier"]["missing"], len(story["dossier"]["doubts"])) == (
        ["explore-decision", "explore-prior-art"],
        7,
    )
    assert len(site.calls("lens")) == 1 + 3 + 3 and story["calls"] == 12
    assert "changed by a lens or a person" in steps_of(site, "one")["discovery.route"]["summary"]
    assert "No report came from explore-decision, explore-prior-art" in site.calls("build")[0].brief
