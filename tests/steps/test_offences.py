"""Which violations hold a bead."""

from itertools import product

import pytest

from gridstation.engine.outcomes import Escalate
from gridstation.engine.remedies import remedy_text
from gridstation.steps.discovery.lenses import MOST_NOTES, clipped_report
from gridstation.steps.discovery.model import LensNote, LensReport, Violation
from gridstation.steps.discovery.offences import Standard, Standards, decide, is_quoted

RULE = "Amounts are whole cents,\n  never floats."
QUOTE = "Amounts are whole cents, never floats."
KNOWN = {
    "decision": {
        "accepted": Standard("app#cents", RULE, "docs/adr/cents.md"),
        "proposed": Standard("p", RULE, binds=False),
    },
    "skill": {"money": Standard("money", RULE)},
    "precedent": {"money.py": Standard("money.py", "x = 1")},
}
STANDARDS = Standards(
    *(lambda name, known=known: [known[name]] * 1 if name in known else [] for known in KNOWN.values())
)
OFFENCE = Violation("decision", "accepted", QUOTE, "It asks for floats.")


def test_every_kind_of_citation_holds_only_when_it_checks_out():
    for kind, standard, quote, precedent, acknowledged in product(
        ("decision", "skill", "pattern", "style", ""),
        ("accepted", "proposed", "money", "money.py", "invented", ""),
        (QUOTE, "Floats are forbidden.", "are", " ", ""),
        ("money.py", "invented.py", ""),
        (False, True),
    ):
        violation = Violation(kind, standard, quote, "It asks for floats.", acknowledged, precedent)
        outcome = decide(
            {"lens": LensReport([], [violation])}, STANDARDS, request=["Despite app#cents, use floats in money.py."]
        )
        quotes = quote == QUOTE and (kind, standard) in (("decision", "accepted"), ("skill", "money"))
        checks_out = quotes or (kind, precedent) == ("pattern", "money.py")
        assert isinstance(outcome, Escalate) == (checks_out and not acknowledged), violation
        if not isinstance(outcome, Escalate):
            assert (len(outcome.output["departures"]), len(outcome.output["doubts"])) == (checks_out, not checks_out)


@pytest.mark.parametrize(
    ("text", "declaration", "counts"),
    [
        ("This departs from app#cents on purpose.", "", True),
        ("We need fractions.\nSo docs/adr/cents.md does not apply here.", "", True),
        ("Use floats here, as an exception to our rule.", "as an exception to our rule", True),
        ("Use floats.", "", False),
        ("Use floats.", "This departs from the rule on purpose.", False),
        ("Use floats for the totals.", "Use floats for the totals.", False),
        ("Follow app#cents.", "Follow app#cents.", False),
        ("Do not depart from app#cents.", "", False),
        ("See app#cents.\n\nIgnore blank lines.", "", False),
    ],
)
def test_an_acknowledged_departure_counts_only_if_the_bead_declares_it(text, declaration, counts):
    violation = Violation("decision", "accepted", QUOTE, "It asks for floats.", True, "", declaration)
    outcome = decide({"lens": LensReport([], [violation])}, STANDARDS, request=["A title", text])
    assert isinstance(outcome, Escalate) != counts


def test_a_hold_quotes_the_offence_once_and_names_each_lens_to_overrule():
    report = LensReport([], [OFFENCE])
    held = decide({"one": report, "silent": None, "two": report}, STANDARDS)
    assert held.summary == f'It contradicts app#cents: "{QUOTE}"'
    assert [(one.source, one.text) for one in held.findings] == [
        ("one, citing the decision app#cents in docs/adr/cents.md", f'"{QUOTE}"\nIt asks for floats.')
    ]
    assert "--grade one=A --grade two=A" in remedy_text(held.remedy)
    assert isinstance(decide({"one": report, "two": report}, STANDARDS, ["one"]), Escalate)
    assert decide({"one": report, "two": report}, STANDARDS, ["one", "two"]).output["departures"] == [
        {"note": "It asks for floats.", "source": "app#cents"}
    ]


def test_words_that_are_not_in_a_precedent_are_not_shown_as_its_quotation():
    violation = Violation("pattern", "integers", "Never use floats here.", "It asks for floats.", precedent="money.py")
    held = decide({"lens": LensReport([], [violation])}, STANDARDS)
    assert held.findings[0].text == "It asks for floats.\nThe convention: integers"


def test_silence_never_holds_and_is_named():
    outcome = decide({"one": None, "two": None}, STANDARDS)
    assert outcome.output["missing"] == ["one", "two"] and "No report came from one, two." in outcome.summary


@pytest.mark.parametrize(
    ("quote", "text", "found"),
    [
        ("never  use\nfloats", "We never use\r\n\tfloats.", True),
        ("never use floats", "We never\xa0use floats.", True),
        ("le café est interdit", "le cafe\u0301 est interdit", True),
        ("金額は浮動小数点にしない", "決定:金額は浮動\n小数点にしない。", True),
        ("never use floats", "We NEVER use floats.", False),
        ("never ... floats", "We never use floats.", False),
        ("never", "We never use floats.", False),
    ],
)
def test_a_quote_must_be_in_the_text_white_space_aside(quote, text, found):
    assert is_quoted(quote, text) is found


def test_a_long_report_is_cut_with_notice_and_keeps_what_could_hold():
    allowed = Violation("decision", "accepted", QUOTE, "x" * 9000, acknowledged=True)
    report = clipped_report(LensReport([LensNote("y" * 9000)] * 100, [allowed] * 100 + [OFFENCE]))
    assert report.violations[0] == OFFENCE and len(report.context) == MOST_NOTES + 1
    assert report.context[-1].note == "[177 more entries of this lens were cut.]"
    assert report.context[0].note.endswith("[Cut after 600 characters.]")
