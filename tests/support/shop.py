"""A small Python project with tests, and scripts that change it."""

import sys
from shlex import quote

PLAN = f"{quote(sys.executable)} -B -S -m unittest -q"
PRICE = "def gross(net):\n    return net * 2\n\n\ndef label(name):\n    return name.title()\n"
TESTS = """\
import unittest

import price


class Prices(unittest.TestCase):
    def test_gross(self):
        self.assertEqual(price.gross(21), 42)

    def test_label(self):
        self.assertEqual(price.label("tea"), "Tea")
"""
SHOP = {"price.py": PRICE, "test_price.py": TESTS, "check.sh": f"{PLAN}\n"}


def write(path, text):
    """Script that writes a file."""
    return f'mkdir -p "$(dirname {quote(path)})"; printf %s {quote(text)} > {quote(path)}\n'


def price(old, new):
    assert old in PRICE
    return write("price.py", PRICE.replace(old, new))


def suite(old, new):
    assert old in TESTS
    return write("test_price.py", TESTS.replace(old, new))


def shop(make_site, rounds=1, circuit="reviewed", files=None, **app):
    """A site whose beads each leave a branch, so that all start from one base."""
    return make_site(
        station={"circuit": circuit, "max_rounds": rounds, "max_in_review": 50},
        files=SHOP | (files or {}),
        app={"validation_plan": "sh check.sh", "delivery": "branch"} | app,
    )


def asking(description, kind="task"):
    return {"title": "A change", "description": description, "issue_type": kind, "metadata": {}}
