"""Remedies as values, and the text that packs and older ledgers give."""

from pathlib import Path

import pytest

import gridstation
from gridstation.engine.remedies import COMMANDS, Remedy, remedies_of, remedy_text
from gridstation.ops.operations import OPERATIONS

BEAD, GATE = {"id": "my bead"}, {"gate": "gate-1"}


@pytest.mark.parametrize("operation", COMMANDS)
def test_a_remedy_names_a_real_operation_and_its_command_reads_back_as_that(operation):
    assert COMMANDS[operation].startswith(f"grid {OPERATIONS[operation].verb} {{")
    [value] = remedies_of((Remedy("Whatever: the words are", operation),), "my bead", "gate-1")
    [again] = remedies_of(value.line, "my bead", "gate-1")
    assert (again.operation, again.arguments, again.command) == (operation, value.arguments, value.command)


def test_values_and_text_make_one_text_with_the_ids_quoted():
    given = (
        Remedy("Allow it", "resolve"),
        "Or drop it with: grid bead close {bead}\n\nOr wait.",
        Remedy("Or mend it, then:", "resolve", {"grades": {"a": "A", "b": "A"}}),
    )
    assert remedy_text(given, "my bead", "gate-1").splitlines() == [
        "Allow it with: grid gate resolve gate-1",
        "Or drop it with: grid bead close 'my bead'",
        "Or wait.",
        'Or mend it, then: grid gate resolve gate-1 --grade a=A --grade b=A --rationale "..."',
    ]


@pytest.mark.parametrize(
    ("line", "label", "operation", "arguments"),
    [
        ("Allow it with: grid gate resolve {gate}", "Allow it", "resolve", GATE),
        (
            "Or: grid gate resolve {gate} --grade a=A --grade b=C",
            "Or",
            "resolve",
            GATE | {"grades": {"a": "A", "b": "C"}},
        ),
        ("Redo it with: grid rework {bead} --note 'x'", "Redo it", "rework", BEAD),
        ("Read it with: grid logs 'my bead'", "Read it", "logs", BEAD),
        ("Review it at: https://example.org/pull/1", "Review it", "", {}),
        ("Review it at: javascript:alert(1)", "Review it at: javascript:alert(1)", "", {}),
        ("Not ours: grid gate resolve gate-12", "Not ours", "", {}),
        ("Not ours: grid resume other", "Not ours", "", {}),
        ("Two: grid resume {bead} && grid up", "Two", "", {}),
        ("Unclosed: grid resume 'my", "Unclosed", "", {}),
    ],
)
def test_text_names_an_operation_only_by_a_command_about_that_bead_or_gate(line, label, operation, arguments):
    [remedy] = remedies_of(line, "my bead", "gate-1")
    assert (remedy.label, remedy.operation, remedy.arguments) == (label, operation, arguments)


def test_no_built_in_gate_spells_out_the_command_of_an_operation():
    """Its button would then depend on its wording."""
    starts = [f": {form.partition('}')[0]}" for form in COMMANDS.values()]
    package = Path(gridstation.__file__).parent
    sources = [*package.glob("steps/**/*.py"), *package.glob("packs/*.py"), package / "engine/transitions.py"]
    spelt = [path.name for path in sources if any(start in path.read_text().replace("{{", "{") for start in starts)]
    assert len(sources) > 50 and spelt == []
