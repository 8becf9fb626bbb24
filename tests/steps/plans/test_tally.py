"""How many tests a run says that it ran."""

import pytest

from gridstation.steps.plans.tally import tally


@pytest.mark.parametrize(
    ("output", "ran", "failed"),
    [
        ("Ran 12 tests in 0.001s\n\nOK", 12, 0),
        ("Ran 12 tests in 0.001s\n\nOK (skipped=2, expected failures=1)", 9, 0),
        ("Ran 12 tests in 0.001s\n\nFAILED (failures=2)", 12, 2),
        ("=== 1 failed, 40 passed, 3 skipped in 0.52s ===", 40, 1),
        ("Test Suites: 3 passed, 3 total\nTests:       1 skipped, 17 passed, 18 total\nSnapshots:   2 passed", 17, 0),
        (" Test Files  2 passed (2)\n      Tests  9 passed (9)", 9, 0),
        ("  31 passing (20ms)\n  1 failing", 31, 1),
        ("> site@1.0.0 test\n# tests 5\n# pass 4\n# fail 1", 4, 1),
        ("test result: ok. 7 passed; 0 failed; 1 ignored\ntest result: ok. 2 passed; 0 failed; 0 ignored", 9, 0),
        ("[INFO] Tests run: 8, Failures: 0, Errors: 0, Skipped: 2", 6, 0),
        ("100% tests passed, 0 tests failed out of 14", 14, 0),
        ("20 examples, 0 failures, 3 pending", 17, 0),
        ("ok  \texample.org/a\t0.01s\nok  \texample.org/b\t0.02s", 2, 0),
        ("ok 1 - adds\nok 2 - subtracts # SKIP\nok 3 - divides", 2, 0),
        ("all 11 checks hold", 11, 0),
        ("> site@1.0.0 test\n............", None, 0),
        ("login: 3 failed attempts", None, 0),
        ("", None, 0),
    ],
)
def test_the_usual_summaries_are_read(output, ran, failed):
    assert (tally(output).ran, tally(output).failed) == (ran, failed)
