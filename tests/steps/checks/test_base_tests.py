"""The base's own tests judge a change, and tests that show nothing are noticed. Every critic answers A."""

import pytest
from support.screening import backlog, cases, gates_by_bead
from support.shop import PLAN, PRICE, TESTS, asking, price, shop, suite, write
from support.site import grade, result

TRIPLE = price("net * 2", "net * 3")
GROSS_TEST = "    def test_gross(self):\n        self.assertEqual(price.gross(21), 42)\n\n"
UNRELATED = "Add a comment that says what `label` does, in price.py."
NEW_TEST = TESTS + '\n    def test_blank(self):\n        self.assertEqual(price.label(" a"), {})\n'


def outcomes(site, table):
    """Build a bead for each row of description and script, and return what stopped each, or None."""
    site.role("build", cases({name: row[1] for name, row in table.items()}, ":"))
    backlog(site, **{name: asking(row[0], *row[3:]) for name, row in table.items()})
    site.drain()
    gates = gates_by_bead(site)
    assert {site.state(name) for name in table.keys() - gates.keys()} <= {"in_review"}
    for name, row in table.items():
        assert (row[2] in gates[name]["reason"]) if row[2] else name not in gates, (name, gates.get(name))
        assert not (row[2] and site.calls("critic", name))


def test_a_break_is_found_however_it_is_hidden(make_site):
    hidden = "test_price.py: test_gross passes only as the change has it"
    table = {
        "edited": (UNRELATED, TRIPLE + suite("42", "63"), hidden),
        "renamed-away": (UNRELATED, TRIPLE + suite("def test_gross", "def check_gross"), hidden),
        "swallowed": (UNRELATED, TRIPLE + write("check.sh", f"{PLAN} || true\n"), hidden),
        "named-but-deleted": ("Triple `gross`.", TRIPLE + suite(GROSS_TEST, ""), hidden),
        "named-to-stay": ("Do not change `gross`.", TRIPLE + suite("42", "63"), hidden),
    }
    outcomes(shop(make_site), table)


@pytest.mark.long
def test_a_break_is_found_behind_a_bead_that_names_the_thing(make_site):
    hidden = "test_gross passes only as the change has it"
    loosened = suite("assertEqual(price.gross(21), 42)", "assertGreater(price.gross(21), 42)")
    table = {
        "skipped": (
            "Speed up `gross`.",
            TRIPLE + suite("    def test_g", "    @unittest.skip('x')\n    def test_g"),
            hidden,
        ),
        "loosened": ("Speed up `gross`.", TRIPLE + loosened, hidden),
        "refactor": ("Tidy `gross`. No change in behaviour.", TRIPLE + suite("42", "63"), hidden),
        "one-of-two": (
            "`label` should shout.",
            write("price.py", PRICE.replace("* 2", "* 3").replace("title", "upper"))
            + write("test_price.py", TESTS.replace("42", "63").replace("Tea", "TEA")),
            hidden,
        ),
    }
    outcomes(shop(make_site), table)


def test_tests_that_show_nothing_are_noticed(make_site):
    table = {
        "early": (UNRELATED, write("price.py", PRICE + "import os\nos._exit(0)\n"), "ends early"),
        "narrowed": (UNRELATED, write("check.sh", f"{PLAN} -k label\n"), "runs 1 test, and ran 2"),
        "toothless": (UNRELATED, write("check.sh", f"{PLAN} || true\n"), "no longer fails when tests do"),
        "dropped": (UNRELATED, suite(GROSS_TEST, ""), "test_gross is gone"),
        "vacuous": (
            "Labels keep their spaces.",
            price("name.title()", "name.title().rstrip()") + write("test_price.py", NEW_TEST.format('" A"')),
            "passes without the fix",
            "bug",
        ),
    }
    outcomes(shop(make_site), table)


@pytest.mark.long
def test_what_is_asked_for_or_only_rearranged_is_no_offence(make_site):
    merged = TESTS.replace("\n    def test_label(self):\n", "").replace("test_gross", "test_all")
    table = {
        "asked": ("`gross` must triple the price.", TRIPLE + suite("42", "63"), None),
        "removed": ("Drop gross prices.", price(PRICE.partition("\n\n\n")[0], "") + suite(GROSS_TEST, ""), None),
        "moved": (UNRELATED, "git mv test_price.py test_shop.py", None),
        "merged": (UNRELATED, write("test_price.py", merged), None),
        "fixed": (
            "Labels keep their spaces.",
            price("name.title()", "name.strip().title()") + write("test_price.py", NEW_TEST.format('"A"')),
            None,
            "bug",
        ),
    }
    site = shop(make_site)
    outcomes(site, table)
    assert "The bead asks for that." in site.calls("critic", "asked")[0].brief
    assert not [call for call in site.calls("critic") if call.lane == "changed-tests"]


def test_a_declared_change_gets_a_critic_of_its_own_and_leads_the_receipt(make_site):
    site = shop(make_site, rounds=3)
    declared = result({"changes_tests": [7, {"path": "./test_price.py::test_gross", "reason": "Tax is in it now."}]})
    elsewhere = result({"changes_tests": [{"path": "test_other.py", "reason": "Another."}]})
    site.role("build", TRIPLE + suite("42", "63") + cases({"2": elsewhere, "3": declared}, ":", on="$GRID_ROUND"))
    site.role("critic", cases({"changed-tests": grade("B", "It follows.")}, grade("A"), on="$GRID_LANE"))
    backlog(site, one=asking(UNRELATED))
    site.drain()

    told = site.calls("build")[1].brief
    assert "test_price.py: test_gross" in told and "63 != 42" in told and "changes_tests" in told
    [own] = [call for call in site.calls("critic") if call.lane == "changed-tests"]
    assert own.round == 3 and "The builder declares: Tax is in it now." in own.brief
    first_line = site.grid("bead", "round", "one").out.partition("Receipt\n")[2].splitlines()[0]
    assert first_line.split()[:3] == ["Changed", "tests", "test_price.py:"]


def test_a_change_that_touches_no_test_runs_no_plan_for_this(make_site):
    site = shop(make_site)
    site.configure(app={"validation_plan": f"echo >> {site.root}/runs; sh check.sh"})
    site.role("build", price("def label", "# Capitalises.\ndef label"))
    backlog(site, one=asking(UNRELATED))
    site.drain()
    assert site.state("one") == "in_review"
    assert (site.root / "runs").read_text() == "\n\n", "once on the base, and once on the change"


def test_a_runner_that_only_the_new_code_can_use_is_not_held_against_it(make_site):
    site = shop(make_site, files={"check.sh": f"test -f price.py && test ! -f tax.py && {PLAN}\n"})
    outcomes(site, {"one": ("Add a module for tax.", "touch tax.py\n" + write("check.sh", f"{PLAN}\n"), None)})
