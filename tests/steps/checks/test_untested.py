"""The parts of a change that no test misses."""

from support.screening import backlog, steps_of
from support.shop import PRICE, TESTS, asking, shop, write

NEW_CODE = PRICE + "\n\ndef net(gross):\n    return gross // 2\n\n\ndef unused():\n    return 1\n"
NEW_TEST = TESTS + "\n    def test_net(self):\n        self.assertEqual(price.net(4), 2)\n"


def test_each_part_is_taken_back_alone_and_the_result_stops_nothing(make_site):
    site = shop(make_site, files={"stock.py": "LIMIT = 1\n"}, untested_seconds=600)
    others = write("stock.py", "LIMIT = 2\n") + write("README.md", "More.\n") + write("notes.py", "# Only words.\n")
    site.role("build", write("price.py", NEW_CODE) + write("test_price.py", NEW_TEST) + others)
    backlog(site, one=asking("Add `net`."))
    site.drain()
    story = site.round("one")
    assert story["state"] == "in_review"
    assert story["untested"] == [{"path": "price.py", "line": 13}, {"path": "stock.py", "line": 1}]
    said = "The plans pass without 2 of the 3 parts tried: price.py:13, stock.py:1."
    assert said in site.calls("critic")[0].brief and said in site.grid("bead", "round", "one").out


def test_the_budget_ends_a_plan_that_hangs_without_a_part(make_site):
    site = shop(make_site, untested_seconds=1)
    site.role("build", write("a.py", "A = 1\n"))
    backlog(site, one=asking("Add a module.") | {"metadata": {"validation_plan": "[ -f a.py ] || sleep 600"}})
    site.drain()
    assert (site.state("one"), site.round("one")["untested"]) == ("in_review", [])
    assert "do not finish within 1s" in steps_of(site, "one")["evidence.untested"]["summary"]
