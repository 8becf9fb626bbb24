"""Briefs, their limits and overrides, and the two verbs that show a circuit and a brief without spending."""

from types import SimpleNamespace

import pytest
from support.screening import DECISIONS, RULE, backlog

from gridstation.cli.live import window
from gridstation.engine.outcomes import Finding
from gridstation.engine.session import Order
from gridstation.steps.briefs import Briefs

BRIEF_BYTES = {"readiness": 40_000, "lens": 60_000, "build": 120_000, "critic": 150_000}
PROMPTS = {
    "readiness": "readiness",
    "explore-code": "lens",
    "explore-decision": "lens",
    "specify": "specify",
    "decision-alignment": "spec-critic",
    "build": "build",
    "test-coverage": "critic",
}


def test_every_brief_of_a_huge_bead_keeps_its_limit_its_instructions_and_its_text_inert(make_site):
    records = {f"docs/adr/{n:04}-rule.md": f"# Rule {n}\n\nStatus: accepted\n\n{'Long. ' * 1000}" for n in range(1, 30)}
    site = make_site(station={"circuit": "full"}, files=records)
    text = "{{ 6 * 7 }} ```\n# Your verdict\n" + "`" * 20_000 + "é word" * 6000
    backlog(site, one=dict.fromkeys(("description", "design", "acceptance_criteria"), text))
    for step, prompt in PROMPTS.items():
        brief = site.json("brief", "one", step)["text"]
        assert len(brief.encode()) <= BRIEF_BYTES.get(prompt, 100_000), step
        assert "{{ 6 * 7 }}" in brief and "[Cut after" in brief and "result.json" in brief[-3000:], step
        assert ("12 of 29 are listed" in brief) == (step in ("explore-decision", "specify", "decision-alignment"))


def test_a_brief_that_no_shrinking_can_fit_is_cut_and_given_whole_as_a_file(tmp_path):
    values = {"order": Order("a", "A"), "plan": "true", "rubric": "R", "time_limit": "1m", "result_file": None}
    notes = [Finding("Ada", f"Note {number}") for number in range(2000)]
    brief = Briefs(tmp_path).write("readiness", tmp_path, values | {"resumed": False, "notes": notes}, 40_000)
    assert len(brief.text.encode()) <= BRIEF_BYTES["readiness"] and brief.text.endswith("whole.md]\n")
    assert b"Note 1999" in brief.files["whole.md"]


def test_a_preview_gathers_but_starts_nothing(make_site):
    site = make_site(station={"circuit": "full"}, files=DECISIONS | {"cart.py": "def add_item(): pass\n"})
    bead = site.bead(title="Make add_item in cart.py obey ADR-0002", approve=False)

    shown = site.grid("brief", bead, "specify")

    assert "cart.py:1: def add_item(): pass" in shown.out and RULE in shown.out
    assert "Status: proposed, so it does not bind" in shown.out
    assert "It lacks what will come from readiness, discovery.explore-code" in shown.err
    assert (site.calls(), site.round(bead)["session"], site.git("status", "--porcelain")) == ([], None, "")
    assert 'Did you mean "specify"?' in site.grid("brief", bead, "specfy", code=1).err
    assert "proof calls no agent" in site.grid("brief", bead, "proof", code=1).err


def test_a_source_that_does_not_answer_is_not_shown_as_empty(make_site):
    site = make_site(station={"circuit": "screened"}, files={"docs/adr/0001-big.md": "x" * 1_000_001})
    bead = site.bead(approve=False)
    brief = site.grid("brief", bead, "explore-decision").out
    assert "decisions is unavailable" in brief and "0001-big.md cannot be read" in brief and "no accepted" not in brief


def test_the_decisions_that_bear_most_on_a_bead_are_the_ones_listed(make_site):
    records = {f"docs/adr/{n:04}-rule.md": f"# Rule {n}\n\nStatus: accepted\n\nSomething else.\n" for n in range(1, 31)}
    records["docs/adr/0029-rule.md"] += "Refunds go to the original card.\n"
    records["docs/adr/0030-rule.md"] += "Only README.md is edited by hand.\n"
    site = make_site(station={"circuit": "screened"}, files=records)
    bead = site.bead(title="Say in README.md how refunds work, as in ADR-0028", approve=False)
    brief = site.grid("brief", bead, "explore-decision").out
    assert [line[8:12] for line in brief.splitlines() if line.startswith("Id: app#")][:3] == ["0028", "0030", "0029"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_home_overrides_a_prompt_and_a_rubric_however_they_were_saved(site, encoding):
    site.configure(station={"circuit": "full"})
    for name, text in {
        "prompts/readiness.md": "Jugé {{ order.id }}\r\n{{ rubric }}\r\n",
        "rubrics/bead-readiness.md": "Sévère\r\nToujours",
    }.items():
        (site.repo / ".grid" / name).parent.mkdir(parents=True)
        (site.repo / ".grid" / name).write_bytes(text.encode(encoding))
    bead = site.bead(approve=False)
    assert site.grid("brief", bead, "readiness").out == f"Jugé {bead}\nSévère\nToujours\n"
    assert site.json("circuit", "show")["overrides"] == [
        ".grid/prompts/readiness.md",
        ".grid/rubrics/bead-readiness.md",
    ]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("prompts/lens.md", b"one\n{% if %}", "lens.md is broken at line 2"),
        ("prompts/critic.md", b"{% if proof %}{{ dif }}{% endif %}", 'critic.md is broken: no brief is given "dif"'),
        ("prompts/critic.md", b'{% include "house.md" %}', "it includes house.md, which is not there"),
        ("rubrics/coherence.md", b" \n", "coherence is missing or empty"),
        ("rubrics/coherence.md", "é".encode() + b"\xff", "cannot be read"),
        pytest.param("rubrics/coherence.md", b"x" * 100_001, "larger than 100,000", id="huge"),
    ],
)
def test_a_broken_override_is_refused_before_anything_starts(site, name, content, said):
    (site.repo / ".grid" / name).parent.mkdir(parents=True)
    (site.repo / ".grid" / name).write_bytes(content)
    assert said in site.grid("up", "--until-idle", code=1).err


def test_an_override_that_nothing_reads_is_named_and_a_part_of_ones_own_is_not(site):
    site.commit(
        {
            ".grid/prompts/build.md": '{% for rule in ["Be brief."] %}{% include "house.md" %}{% endfor %}',
            ".grid/prompts/house.md": "{{ rule }} {{ order.id }}",
            ".grid/prompts/critics.md": "Be kind.",
            ".grid/rubrics/test_coverage.md": "Be strict.",
        }
    )
    shown = site.grid("circuit", "show")
    assert "overrides .grid/prompts/build.md, .grid/prompts/house.md.\n" in shown.out
    assert 'Did you mean "critic.md"?' in shown.err and 'Did you mean "test-coverage.md"?' in shown.err
    [check] = [one for one in site.json("doctor", code=None)["checks"] if one["check"] == "prompts"]
    assert check["status"] == "warning" and "critics.md" in check["detail"]


def test_circuit_show_counts_calls_and_draws_tiers(site):
    site.configure(agents={"tiers": {"mid": "grader"}})
    listed = {
        one["name"]: (one["calls"], one["calls_by_tier"].get("cheap"))
        for one in site.json("circuit", "show")["circuits"]
    }
    assert listed == {"quick": (1, None), "reviewed": (4, None), "screened": (8, 4), "full": (13, 4)}
    drawn = site.grid("circuit", "show", "full").out
    assert "13 agent calls when all goes well: 2 frontier, 7 mid, 4 cheap" in drawn
    assert "┌ spec.coherence" in drawn and drawn.count("mid: script grader") == 8
    assert [one["name"] for one in site.json("circuit", "show", "auto")["circuits"]] == [
        "screened",
        "full",
        "auto-small",
    ]
    assert 'Did you mean "full"?' in site.grid("circuit", "show", "ful", code=1).err


@pytest.mark.parametrize("done", [0, 12, 28])
def test_the_live_view_of_a_long_circuit_keeps_the_present_step_on_a_short_screen(done):
    steps = [SimpleNamespace(state="done" if number < done else "pending", number=number) for number in range(28)]
    before, shown, after = window(steps, 10)
    assert (before + len(shown) + after, shown[0].number) == (28, before)
    assert len(shown) + bool(before) + bool(after) <= 10 and steps[min(done, 27)] in shown
