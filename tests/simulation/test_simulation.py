"""The first seeds, and proof that the simulation can fail. More seeds run with the integration tests."""

import os
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from gridstation.engine import admission, budget, claims, ledger_cache, stacks, tasks, train, transitions, turns
from gridstation.engine.outcomes import Advance
from gridstation.engine.records import Charges, Event
from simulation.run import REPLAY, simulate

SEEDS = range(35)
EVENTS = {"landed", "void", "rewind", "failed", "again", "limit", "budget", "review", "stuck", "paused", "revoked"}
ANSWERS = {"answer", "resume", "rework", "rearm", "resolve", "cap gate", "budget gate", "red-base gate", "error gate"}


def test_the_invariants_hold_through_storms_that_reach_every_part_of_the_engine():
    kinds, stories = Counter(), ""
    for result in map(simulate, SEEDS):
        assert not result.failure, f"{result.failure}\nReplay it with: {REPLAY} {result.seed}"
        kinds, stories = kinds + result.kinds, stories + result.story()
    assert kinds.keys() >= EVENTS | ANSWERS
    for fault in ("killed before", "killed after", "ends: lost", "with DatabaseError", "is down", "clock jumps"):
        assert fault in stories


def test_a_reading_of_spend_that_arrives_after_its_bead_has_started_anew_is_dropped():
    assert simulate(9679).failure is None


def test_a_bead_that_is_reopened_approved_and_closed_between_two_reads_loses_its_approval():
    assert simulate(3082).failure is None


def test_a_new_approval_frees_a_bead_from_a_dropped_blocker_though_the_clock_was_set_back():
    assert simulate(844).failure is None


def test_a_limit_that_is_reported_just_as_the_clock_is_set_back_is_not_prolonged():
    assert simulate(5407).failure is None


def test_a_seed_gives_the_same_trace_in_another_process():
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "1"}
    done = subprocess.run([sys.executable, "-m", "simulation", "--seed", "5"], env=env, capture_output=True, text=True)
    assert done.stdout == f"{simulate(5).story()}\n\nSeed 5 keeps every invariant.\n", done.stderr
    assert simulate(6).trace != simulate(5).trace


def admit_without_approval(patch):
    patch.setattr(admission, "_approval", lambda *_: ())


def go_on_after_an_edit(patch):
    patch.setattr(admission, "reason_to_void", lambda *_: None)


def forget_the_caps_in_a_restart(patch):
    def forgetful(self, *arguments, opening=ledger_cache.LedgerCache.__init__):
        opening(self, *arguments)
        for session in [one for one in self.sessions.values() if one.state.rewinds]:
            self.change(session, replace(session.state, rewinds={}), Event("restarted", ""))

    patch.setattr(ledger_cache.LedgerCache, "__init__", forgetful)


def forget_the_days_spend(patch):
    patch.setattr(budget, "charged_today", lambda *_: Charges())


def close_a_voided_bead(patch):
    patch.setattr(claims, "release", partial(claims.close, reason="Done."))


def pass_work_that_was_sent_back(patch):
    def lenient(circuit, state, path, outcome):
        return transitions.settle(circuit, state, path, Advance(facts=outcome.facts), 0)

    patch.setattr(transitions, "_rewind", lenient)


def sleep_through_a_workers_end(patch):
    def quiet(self, executor, wake, opening=tasks.Tasks.__init__):
        opening(self, executor, lambda: None)

    patch.setattr(tasks.Tasks, "__init__", quiet)


def ignore_turns(patch):
    patch.setattr(turns, "may_take", lambda *_: True)


def let_nobody_stand_aside(patch):
    patch.setattr(transitions, "_place_after", lambda place, outcome: place)


def land_out_of_order(patch):
    def at_once(members, unlanded, arrangement):
        arrangement.cleared.update({member.session.id: None for member in members})

    patch.setattr(train, "_arrange_train", at_once)
    patch.setattr(train, "_allow_one_last_step", lambda *_: None)


def start_a_dependant_on_nothing(patch):
    def hollow(*arguments, stack_of=stacks.stack_of):
        return replace(stack_of(*arguments), below=())

    patch.setattr(stacks, "stack_of", hollow)


BREAKS = {
    let_nobody_stand_aside: "no change is blamed for one ahead of it",
    land_out_of_order: "one landing at a time",
    start_a_dependant_on_nothing: "a dependant starts from its blockers' changes",
    ignore_turns: "plans take turns",
    admit_without_approval: "no agent starts unapproved",
    go_on_after_an_edit: "no agent starts unapproved",
    forget_the_caps_in_a_restart: "a session's rounds are capped",
    forget_the_days_spend: "the day's calls are capped",
    close_a_voided_bead: "a bead is closed only when its change is on the base",
    pass_work_that_was_sent_back: "is delivered",
    sleep_through_a_workers_end: "a busy station has something that will wake it",
}


@pytest.mark.parametrize("break_it", BREAKS)
@pytest.mark.long
def test_an_engine_that_is_broken_on_purpose_is_caught(monkeypatch, break_it):
    break_it(monkeypatch)
    caught = next(result for result in map(simulate, range(500)) if BREAKS[break_it] in (result.failure or ""))
    monkeypatch.undo()
    assert simulate(caught.seed).failure is None
