"""A builder may ask or decline. Each costs one call and frees its slot."""

import pytest
from support.scenes import builders, saved, shipped
from support.site import OWN_FILE, result

from gridstation.agents.harness import CallReport
from gridstation.agents.results import result_of
from gridstation.steps.build import BuildResult

ASKS = "echo draft > draft.txt\n" + result({"question": "Metres or feet?"})


@pytest.fixture
def asked(make_site):
    site = make_site(station={"max_sessions": 1, "max_rounds": 1, "circuit": "reviewed"})
    builders(site, {"app-1": ASKS, "app-2": OWN_FILE})
    site.drain()
    site.role("build", OWN_FILE)
    return site


@pytest.mark.long
def test_the_answer_reaches_the_builder_and_the_critics_in_the_same_round_and_worktree(asked):
    assert ([gate["kind"] for gate in asked.gates()], asked.state("app-2")) == (["question"], "landed")
    assert "person's decision" in asked.grid("answer", "app-1", "Feet.", env={"GRID_SESSION_ID": "x"}, code=1).err
    asked.grid("answer", "app-1", " ", code=2)
    asked.grid("answer", "app-1", "Furlongs, $(please).")
    asked.drain()
    later = asked.calls(bead="app-1")[1:]
    assert (
        all("Metres or feet?\n\nThe answer: Furlongs, $(please)." in call.brief for call in later) and len(later) == 4
    )
    assert (shipped(asked, "app-1"), asked.round("app-1")["round"]) == ({"draft.txt", "app-1.txt"}, 1)
    assert "has asked nothing" in asked.grid("answer", "app-1", "Again.", code=1).err


@pytest.mark.long
def test_resolving_leaves_the_choice_to_the_builder(asked):
    asked.grid("gate", "resolve", "app-1")
    asked.drain()
    assert "the person has left it to you" in asked.calls("build", "app-1")[1].brief


@pytest.mark.long
def test_a_builder_that_declines_is_asked_once_and_its_notes_outlive_the_bead(site):
    builders(site, {"app-1": "touch notes\n" + result({"declined": "It exists already.", "question": None})})
    site.drain()
    [gate] = site.gates()
    assert (gate["kind"], len(site.calls())) == ("declined", 1) and "exists already" in gate["reason"]
    site.grid("park", "app-1", "--reason", "True.")
    assert "notes" in site.git("ls-tree", "--name-only", *saved(site))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Done.", {"summary": "Done."}),
        ('Done.\n{"subject": "Add it"}', {"summary": "Done.", "subject": "Add it"}),
        ('Hm.\n```json\n{\n  "question": "Which?"\n}\n```\n', {"summary": "Hm.", "question": "Which?"}),
        ('{"summary": "All of it."}', {"summary": "All of it."}),
        ('It sends:\n{"question": "Why?"}\nas before.', {"summary": 'It sends:\n{"question": "Why?"}\nas before.'}),
        ('It sends:\n{"id": 1}', {"summary": 'It sends:\n{"id": 1}'}),
    ],
)
def test_a_builders_last_message_may_end_with_its_result(message, expected):
    assert result_of(CallReport(last_message=message), None, BuildResult.__struct_fields__) == expected
