import pytest

from gridstation.engine.turns import Turn, may_take

ANY, TWO, ALONE, OTHER = Turn("plans", 99), Turn("plans", 2), Turn("plans", 1), Turn("other", 1)


@pytest.mark.parametrize(
    ("turn", "running", "waiting", "may"),
    [
        (TWO, [TWO, OTHER], [TWO, OTHER], True),
        (TWO, [TWO, TWO], [], False),
        (ALONE, [], [ALONE, ALONE, ANY], True),
        (ALONE, [ANY], [], False),
        (ANY, [ALONE], [], False),
        (ANY, [ANY], [ALONE], False),
    ],
)
def test_a_step_runs_only_in_company_that_all_can_bear_and_lets_a_choosier_one_go_first(turn, running, waiting, may):
    assert may_take(turn, running, waiting) is may
