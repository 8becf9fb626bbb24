"""The seeds after those that `make test` runs. `make soak` runs many more."""

from collections import Counter

import pytest
from simulation.run import REPLAY, simulate

HOLDS = {"not-ready gate", "offence gate", "author gate", "rejected gate"}


@pytest.mark.timeout(600)
def test_the_invariants_hold_for_hundreds_of_seeds_that_reach_the_rarer_gates_too():
    kinds = Counter()
    for result in map(simulate, range(35, 235)):
        assert not result.failure, f"{result.failure}\nReplay it with: {REPLAY} {result.seed}"
        kinds += result.kinds
    assert kinds.keys() >= HOLDS
    assert kinds["stacked"] and kinds["requeued"]
