"""The order of the merge train, from the sessions' states alone."""

from gridstation.engine import transitions
from gridstation.engine.circuit import Rewinding, StepGraph, StepNode
from gridstation.engine.outcomes import Advance, Again, Escalate, Rewind
from gridstation.engine.session import Order, Session
from gridstation.engine.train import arrange

STEPS = [
    StepNode("build", "work"),
    StepNode("move", "work", ["build"], queue="q"),
    StepNode("check", "work", ["move"], queue="q"),
    StepNode("land", "work", ["check"], queue="q"),
]
CIRCUIT = StepGraph("train", STEPS, [Rewinding("rebuild", "build", 3), Rewinding("again", "move", 1, new_round=False)])


class Train:
    """Sessions that have been built, and that the test moves on as the loop would."""

    def __init__(self, names, length=9):
        built = transitions.settle(CIRCUIT, transitions.initial_state(CIRCUIT), "build", Advance(), 0)
        self.states, self.length = dict.fromkeys(names, built), length

    def arranged(self):
        sessions = [
            Session(name, "app", Order(name, ""), "", CIRCUIT, 2, "", 0, state) for name, state in self.states.items()
        ]
        return arrange(sessions, lambda *_: self.length)

    def start(self, name, path):
        self.states[name] = transitions.begin(self.states[name], path, self.arranged().cleared[name])

    def answer(self, name, path, outcome):
        self.states[name] = transitions.settle(CIRCUIT, self.states[name], path, outcome, 0)

    def run(self, name, *paths, outcome=None):
        for path in paths:
            self.start(name, path)
            self.answer(name, path, outcome or Advance())

    def requeue(self):
        names = ""
        while outdated := self.arranged().outdated:
            for name, first in outdated.items():
                self.states[name] = transitions.requeue(CIRCUIT, self.states[name], first)
                names += name
        return names

    def ahead(self):
        return {name: session.id for name, session in self.arranged().ahead.items()}


def joined(names):
    train = Train(names)
    for name in names:
        train.run(name, "move")
    return train


def test_each_joins_behind_the_last_and_they_are_checked_side_by_side():
    train = Train("abc")
    train.start("a", "move")
    assert "b" not in train.arranged().cleared
    train.answer("a", "move", Advance())
    train.run("b", "move")
    assert train.ahead() == {"b": "a", "c": "b"} and train.arranged().cleared.keys() == {"a", "b", "c"}


def test_only_the_head_lands_and_its_landing_disturbs_nobody():
    train = joined("ab")
    train.run("b", "check")
    assert "b" not in train.arranged().cleared
    train.run("a", "check", "land")
    assert train.requeue() == "" and "b" in train.arranged().cleared


def test_no_more_join_than_the_train_is_long():
    train = Train("abc", length=2)
    train.run("a", "move")
    train.run("b", "move")
    assert "c" not in train.arranged().cleared


def test_one_that_fails_stands_aside_and_is_judged_only_when_those_ahead_have_landed():
    train = joined("abcd")
    train.run("b", "check", outcome=Again("It failed.", stands_aside=True))
    assert train.requeue() == "cd" and train.ahead() == {"c": "a"} and "b" not in train.arranged().cleared
    train.run("c", "move", "check")
    train.run("a", "check", "land")
    assert {"b", "c"} <= train.arranged().cleared.keys() and "b" not in train.ahead()


def test_one_that_failed_on_top_of_a_bad_change_starts_over_in_its_place_without_it():
    train = joined("abc")
    train.run("b", "check", outcome=Again("It failed.", stands_aside=True))
    train.requeue()
    train.run("a", "check", outcome=Rewind("rebuild", "It is wrong."))
    assert train.requeue() == "b" and list(train.arranged().cleared) == ["b"] and not train.states["b"].rewinds


def test_one_that_passes_only_alone_waits_for_an_empty_train():
    train = joined("ab")
    train.run("a", "check", outcome=Again("It failed.", stands_aside=True))
    assert train.requeue() == "b"
    train.run("b", "move")
    train.run("a", "check")
    assert train.requeue() == "a" and "a" not in train.arranged().cleared
    train.run("b", "check", "land")
    assert train.arranged().cleared["a"].head_only


def test_a_paused_one_leaves_and_changes_that_will_not_land_take_turns_only_at_the_last_step():
    train = joined("ab")
    train.states["a"] = transitions.pause(CIRCUIT, train.states["a"])
    assert train.requeue() == "b"

    train = Train("ab", length=0)
    assert train.arranged().cleared == {"a": None, "b": None}
    train.run("b", "move", "check")
    train.run("a", "move", "check")
    assert list(train.arranged().cleared) == ["a"]


def test_a_gate_that_a_requeue_overtook_is_not_remembered_as_shown():
    train = joined("ab")
    train.start("b", "check")
    train.states["a"] = transitions.pause(CIRCUIT, train.states["a"])
    train.requeue()
    train.answer("b", "check", Escalate("protected", "Allow it?", "", facts={"shown": True}))
    assert train.states["b"].facts == {} and not train.states["b"].paths_with("gated")


def test_a_rewind_spends_no_cap_for_a_new_move_and_does_for_the_same_one():
    train = Train("a")
    for move in "12344":
        train.run("a", "move", outcome=Rewind("again", "It has moved.", after_move=move))
    assert train.states["a"].rewinds == {"again": 1}
    train.run("a", "move", outcome=Rewind("again", "It has moved.", after_move="4"))
    assert train.states["a"].paths_with("gated") == ["move"]
