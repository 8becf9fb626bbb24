"""`grid report` and `grid review` show the night truly, in a terminal too."""

import fcntl
import os
import pty
import re
import select
import struct
import termios
from contextlib import suppress

import pytest
from support.scenes import approved, build_with, builders, chain, stacked
from support.shop import asking, price, shop, suite, write
from support.site import OWN_FILE, grade, result, until

ESCAPES = "\x1b]0;owned\x07\x1b[2J"
SECTIONS = ["Needs you", "Waits to be merged", "Landed", "Proposed by builders", "Not finished", "Cost"]


class Terminal:
    """`grid` in a real terminal of 80 columns and 24 rows."""

    def __init__(self, site, *arguments):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self._process = site.spawn(*arguments, stdin=theirs, stdout=theirs, stderr=theirs, env={"NO_COLOR": "1"})
        os.close(theirs)
        self._unread = ""

    def _read(self):
        with suppress(OSError):  # It has ended.
            while select.select([self._ours], [], [], 0)[0] and (data := os.read(self._ours, 65536)):
                self._unread += data.decode(errors="replace")
        return self._unread

    def answer(self, question, keys):
        """Wait for the question, type the keys, and return what was printed up to there."""
        until(lambda: question in self._read(), 20)
        seen, _, self._unread = self._unread.partition(question)
        os.write(self._ours, keys.encode())
        return seen

    def end(self, code=0):
        until(lambda: self._read() is not None and self._process.poll() is not None)
        printed = self._read()
        os.close(self._ours)
        assert self._process.returncode == code, printed
        return printed


def attention(site):
    return {change["id"]: "\n".join(change["attention"]) for change in site.json("review")}


def costing(dollars, model, **more):
    return result({"usage": {"model": model, "cost_usd": dollars}, **more})


def test_a_quiet_night_says_so_and_a_bad_period_is_wrong_usage(site):
    assert "nothing needs you" in site.grid("report", "--since", "99999999d").out
    assert "--since takes a duration" in site.grid("report", "--since", "yesterday", code=2).err
    assert "No change waits" in site.grid("review").out and "No change waits" in site.grid("merge", "--all").out


@pytest.mark.long
def test_a_long_night_fits_one_screen_in_order_and_its_costs_add_up(site):
    site.configure(station={"max_in_review": 50})
    asks, works = [f"app-a{n}" for n in range(3)], [f"app-w{n}" for n in range(9)]
    scripts = {bead: costing(0.25, "small", question=f"{ESCAPES}Which? " * 40) for bead in asks}
    for bead in works:
        ideas = [{"title": f"{ESCAPES}Idea {n} of {bead}"} for n in range(3)]
        scripts[bead] = OWN_FILE + costing(1.5, f"big{ESCAPES}", follow_ups=ideas)
    build_with(site, scripts)
    approved(site, *scripts, title=f"{ESCAPES}A long title " * 9)
    site.drain()
    site.grid("merge", *works[:3])
    stacked(site, {f"app-b{n}": asks[:1] for n in range(88)})

    night = site.json("report")
    assert [len(night[key]) for key in ("needs_you", "in_review", "landed", "proposed")] == [3, 6, 3, 27]
    assert sum(night["by_bead"].values()) == sum(night["by_model"].values()) == night["cost_usd"] == 14.25
    for text, columns, rows in ((site.grid("report").out, 120, 40), (Terminal(site, "report").end(), 80, 24)):
        lines = text.splitlines()
        assert sum(max(len(line) - 1, 0) // columns + 1 for line in lines) < rows, text
        assert [title for line in lines for title in SECTIONS if line.startswith(title)] == SECTIONS
        assert "\x1b" not in text and "\x07" not in text and "of 27. See all" in text
        sums = [sum(map(float, re.findall(r"\$(\d+\.\d+)", line))) for line in (lines[0], *lines[-2:])]
        assert sums == [14.25] * 3
    assert "\x1b" not in Terminal(site, "review", "--list").end()


def test_review_puts_a_blocker_first_and_shows_no_conflicting_change_as_ready(site):
    stacked(site, {"app-1": ["app-2"], "app-2": [], "app-3": []})
    site.drain()
    site.commit({"app-2.txt": "mine\n"}, push=True)
    changes = {change["id"]: change for change in site.json("review")}
    assert [bead for bead in changes if bead != "app-3"] == ["app-2", "app-1"]
    assert (changes["app-1"]["after"], changes["app-3"]["attention"]) == (["app-2"], [])
    assert changes["app-2"]["attention"] == ["It conflicts with origin/main, in app-2.txt."]
    assert "built on app-2, which cannot merge" in changes["app-1"]["obstacle"]
    assert "! It conflicts" in site.grid("report").out


@pytest.mark.long
def test_review_names_changed_tests_and_untested_parts(make_site):
    site = shop(make_site, untested_seconds=30)
    tested = suite(
        "    def test_label", "    def test_net(self):\n        assert price.net(4) == 2\n\n    def test_label"
    )
    more = "def net(gross):\n    return gross // 2\n\n\ndef label(name):"
    scripts = {
        "app-1": price("net * 2", "net * 3") + suite("42", "63"),
        "app-2": price("def label(name):", more) + tested + write("tax.py", "def tax(net):\n    return net // 5\n"),
    }
    build_with(site, scripts)
    site.load(
        {"id": "app-1", **asking("Change gross to triple the net.")}, {"id": "app-2", **asking("Add net and tax.")}
    )
    site.grid("approve", *scripts)
    site.drain()
    found = attention(site)
    assert "Changed test: test_price.py: test_gross" in found["app-1"]
    assert "Untested: " in found["app-2"] and "tax.py" in found["app-2"]


@pytest.mark.long
def test_review_names_a_ruling_a_flaky_plan_and_a_protected_path(make_site):
    site = make_site(app={"delivery": "branch", "protected": ["*.txt"]}, station={"circuit": "reviewed"})
    site.role("critic", f'if [ "$GRID_LANE" = spec-adherence ]; then\n{grade("F")}else\n{grade("A")}fi')
    builders(site, {"app-1": OWN_FILE}, plan=f"test ! -e app-1.txt || ! mkdir {site.root}/ran")
    site.drain()
    while gates := site.gates():
        ruling = ("--grade", "spec-adherence=A", "--rationale", "It is fine.") if gates[0]["kind"] == "rejected" else ()
        site.grid("gate", "resolve", gates[0]["id"], *ruling)
        site.drain()
    found = attention(site)["app-1"]
    assert "Ruling: Tester gave spec-adherence" in found and "It is fine." in found
    assert "Protected paths: app-1.txt" in found and "Flaky" in found


@pytest.mark.long
def test_the_walk_through_carries_out_each_decision(site):
    site.configure(station={"max_sessions": 1, "max_in_review": 9})
    build_with(site, {"app-1": write("app-1.txt", f"{ESCAPES}first\n")})
    stacked(site, {"app-1": [], "app-2": [], "app-3": [], "app-4": [], "app-5": ["app-4"]})
    site.drain()
    terminal = Terminal(site, "review")
    assert "app-1" in terminal.answer("quit:", "x\n")
    terminal.answer("quit:", "d\n")
    diff = terminal.answer("quit:", "m\n")
    assert "first" in diff and "\x1b" not in diff
    terminal.answer("quit:", "b\n")
    terminal.answer("differently?", " \n")
    terminal.answer("differently?", "Use two files.\n")
    terminal.answer("quit:", "r\n")
    terminal.answer("Why?", "Not wanted.\n")
    terminal.answer("quit:", "s\n")
    assert "[m]" not in terminal.answer("quit:", "q\n")
    assert "Landed on origin/main" in terminal.end()
    states = [site.state(f"app-{n}") for n in range(1, 6)]
    assert (states, len(site.calls())) == (["landed", "queued", "parked", "in_review", "in_review"], 5)
    assert "Use two files." in site.grid("brief", "app-2", "build").out


@pytest.mark.long
def test_a_walk_through_that_is_broken_off_merges_nothing_and_says_what_was_chosen(site):
    chain(site, 2)
    site.drain()
    terminal = Terminal(site, "review")
    terminal.answer("quit:", "m\n")
    terminal.answer("quit:", "\x04")
    assert "grid merge app-1" in terminal.end(code=1)
    assert site.landed() == set()
