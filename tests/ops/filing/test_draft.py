import os
import pty
import signal
import subprocess

import pytest
from support.scenes import approved
from support.site import is_alive, result, until, wait_for

CRITERIA = ["`total([])` returns 0", "It's $(touch pwned) \x1b[31m\nfree"]
TEXT = "- `total([])` returns 0\n- It's $(touch pwned) \\x1b[31m free"


@pytest.fixture
def bare(site):
    site.load(*({"id": f"app-{n}", "description": f"Sum {n} baskets.", "acceptance_criteria": ""} for n in (1, 2, 3)))
    site.role("draft", "touch litter\n" + result({"acceptance": CRITERIA, "usage": {"cost_usd": 0.25}}))
    return site


def test_a_proposal_changes_nothing_until_a_person_runs_its_command(bare):
    told = bare.grid("bead", "draft", "app-1").out
    [call] = bare.calls()
    assert (call.role, call.model) == ("draft", "haiku") and "Sum 1 baskets." in call.brief
    assert bare.json("show", "app-1")["acceptance_criteria"] == "" and bare.git("status", "--porcelain") == ""
    assert list((bare.root / "user").rglob("litter")) == []
    assert (bare.json("cost")["cost_usd"], bare.json("status")["today"]["calls"]) == (0.25, 1)

    command = told.partition("Accept them with: ")[2].partition("\n\n")[0]
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {command}"], cwd=bare.root, text=True)
    bare.grid(*words.split("\0")[1:-1])
    assert (bare.json("show", "app-1")["acceptance_criteria"], bare.state("app-1")) == (TEXT, "unapproved")


def test_in_a_terminal_a_person_answers_for_each(bare):
    ours, theirs = pty.openpty()
    process = bare.spawn("bead", "draft", "app-1", "app-2", stdin=theirs, stdout=theirs)
    os.write(ours, b"n\ny\n")
    assert process.wait(60) == 0
    assert [bare.json("show", bead)["acceptance_criteria"] for bead in ("app-1", "app-2")] == ["", TEXT]
    assert bare.state("app-2") == "unapproved"
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("budget", [{"day_calls": 1}, {"day_usd": 0.2}])
def test_no_call_is_made_past_the_days_budget_or_for_a_bead_with_criteria(bare, budget):
    bare.configure(budget=budget, station={"max_sessions": 1})
    approved(bare, "app-0")
    drafts = bare.json("bead", "draft", "app-0", "app-1", "app-2", code=1)
    assert [call.bead for call in bare.calls()] == ["app-1"]
    assert "already" in drafts[0]["problem"] and drafts[1]["acceptance"] and "day's budget" in drafts[2]["problem"]


def test_a_question_a_bad_answer_and_a_limit_are_each_told_and_a_limit_stops_the_rest(bare):
    bare.configure(station={"max_sessions": 1})
    bare.load({"id": "app-4", "acceptance_criteria": ""})
    scripts = {
        1: result({"acceptance": [], "question": "Which baskets?"}),
        2: result({"acceptance": 7}),
        3: "exit 75\n",
    }
    bare.role("draft", "".join(f'if [ "$GRID_BEAD_ID" = app-{n} ]; then\n{text}fi\n' for n, text in scripts.items()))
    asked, bad, limited, unasked = bare.json("bead", "draft", "app-1", "app-2", "app-3", "app-4", code=1)
    assert asked["question"] == "Which baskets?" and "malformed" in bad["problem"]
    assert "limit" in limited["problem"] and unasked["usage"] is None
    assert bare.json("cost")["unpriced_calls"] == len(bare.calls()) == 3


def test_ctrl_c_stops_the_agent_and_starts_no_other(bare):
    bare.configure(station={"max_sessions": 1})
    bare.role("draft", wait_for("never"))
    process = bare.spawn("bead", "draft", "app-1", "app-2")
    [call] = until(bare.calls)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 1
    assert not is_alive(call.pid) and bare.json("cost")["calls"] == 1
