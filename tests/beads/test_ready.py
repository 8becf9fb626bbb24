import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.beads import FAR_OFF, LONG_AGO, record, snapshot, under

from gridstation.beads.graph import blocking_path, cycles
from gridstation.beads.ready import Readiness, ready_beads

NOW = 2e9
ANY_CHILD, ALSO_BLOCKS = '{"gate":"any-children"}', '{"also_blocks":true}'
AROUND = [
    record("open"),
    *(record(status, status=status) for status in ("closed", "pinned", "in_progress", "blocked", "deferred", "hooked")),
    record("flagged", pinned=True),
    record("wisp", ephemeral=True),
    record("waiting", "open"),
    record("waiting.child", under("waiting")),
    record("waiting.closed", under("waiting"), status="closed"),
    record("future", defer_until=FAR_OFF),
    record("future.child", under("future")),
    record("lapsed", status="deferred", defer_until=LONG_AGO),
    record("unset", status="deferred", defer_until="0001-01-01T00:00:00Z"),
    record("done", status="closed"),
    record("done.child", under("done"), status="closed"),
]
READY = {
    "with no edge": record("it"),
    "as an epic": record("it", issue_type="epic"),
    "of an unknown type": record("it", issue_type="convoy"),
    "when assigned": record("it", assignee="bob"),
    "as a template": record("it", is_template=True),
    "with no history": record("it", no_history=True),
    "after its deferral": record("it", defer_until=LONG_AGO),
    "deferred to the year 1": record("it", defer_until="0001-01-01T00:00:00+01:00"),
    "behind a closed bead": record("it", "closed"),
    "behind a pinned status": record("it", "pinned"),
    "behind a missing bead": record("it", "absent"),
    "conditionally behind a closed bead": record("it", ("conditional-blocks", "closed")),
    "with inert edges": record("it", ("related", "open"), ("invented", "waiting"), ("tracks", "external:web:ui")),
    "under an open parent": record("it", under("open")),
    "under a parent whose status is blocked": record("it", under("blocked")),
    "under a closed child of a blocked bead": record("it", under("waiting.closed")),
    "under a child of a deferred bead": record("it", under("future.child")),
    "under a parent whose deferral lapsed": record("it", under("lapsed")),
    "with only a dotted id": record("waiting.1"),
    "waiting for a childless bead": record("it", ("waits-for", "open")),
    "waiting for children that are closed": record("it", ("waits-for", "done")),
    "waiting for any child when one is closed": record("it", ("waits-for", "waiting", ANY_CHILD)),
    "behind a shipped capability": record("it", "external:web:api"),
}
NOT_READY = {
    **{f"while {one}": record("it", status=one) for one in ("in_progress", "blocked", "deferred", "closed", "hooked")},
    **{f"as a {one}": record("it", issue_type=one) for one in ("gate", "molecule", "message", "merge-request")},
    **{f"as infrastructure: {one}": record("it", issue_type=one) for one in ("agent", "role", "rig")},
    **{f"behind {one}": record("it", one) for one in ("open", "in_progress", "deferred", "hooked", "flagged", "wisp")},
    "when flagged pinned": record("it", pinned=True),
    "when ephemeral": record("it", ephemeral=True),
    "before its deferral ends": record("it", defer_until=FAR_OFF),
    "with status deferred after the date": record("it", status="deferred", defer_until=LONG_AGO),
    "conditionally behind an open bead": record("it", ("conditional-blocks", "open")),
    "under a blocked parent": record("it", under("waiting")),
    "under a blocked grandparent": record("it", under("waiting.child")),
    "under a parent deferred to a date": record("it", under("future")),
    "under a parent deferred with no date": record("it", under("deferred")),
    "under a parent deferred to the year 1": record("it", under("unset")),
    "waiting for all children": record("it", ("waits-for", "waiting", "{}")),
    "waiting for any child when none is closed": record("it", ("waits-for", "future", ANY_CHILD)),
    "waiting for a live bead that also blocks": record("it", ("waits-for", "open", ALSO_BLOCKS)),
    "behind a capability whose bead is open": record("it", "external:web:ui"),
    "behind an unknown substation": record("it", "external:nowhere:api"),
}


@pytest.mark.parametrize("case", [*READY, *NOT_READY])
def test_the_ready_rule(case):
    bead = (READY | NOT_READY)[case]
    web = snapshot(record("a", status="closed", labels=["provides:api"]), record("b", labels=["provides:ui"]))
    ready = {one.id for one in ready_beads(snapshot(*AROUND, bead), {"web": web}, NOW)}
    assert (bead["id"] in ready) == (case in READY)


def test_ready_beads_come_by_priority_then_age_then_id():
    earlier = "2020-01-01T00:30:00.123456789+01:00"
    beads = snapshot(record("b"), record("a"), record("older", created_at=earlier), record("urgent", priority=0))
    assert [one.id for one in ready_beads(beads, {}, NOW)] == ["urgent", "older", "a", "b"]


def test_a_chain_of_parents_ten_thousand_deep_passes_its_blocker_down():
    chain = [record(str(number), under(str(number + 1))) for number in range(10_000)]
    beads = snapshot(*chain, record("10000", "blocker"), record("blocker"))
    assert [one.id for one in ready_beads(beads, {}, NOW)] == ["blocker"]
    assert len(blocking_path(beads, "0", "blocker")) == 10_002
    assert [len(one) for one in cycles(snapshot(*chain, record("10000", "0")), ["0"])] == [10_001]


NAMES = st.sampled_from("abcdef")
EDGES = st.lists(st.tuples(st.sampled_from(["blocks", "parent-child"]), NAMES), max_size=3)
TANGLES = st.dictionaries(NAMES, st.tuples(st.sampled_from(["open", "open", "closed"]), EDGES))


@settings(max_examples=60)
@given(TANGLES)
def test_in_any_tangle_blocking_and_cycles_are_what_their_definitions_say(tangle):
    beads = snapshot(*(record(name, *edges, status=status) for name, (status, edges) in tangle.items()))
    live = {name: edges for name, (status, edges) in tangle.items() if status == "open"}
    blocked = set()
    for _ in live:
        blocked |= {
            n for n, edges in live.items() for kind, to in edges if to in (live if kind == "blocks" else blocked)
        }
    readiness = Readiness(beads, {})
    assert {name for name in live if readiness.blockers(beads.get(name))} == blocked
    assert {name for name in tangle if readiness.is_ready(beads.get(name), 0)} == live.keys() - blocked

    targets, found = {name: {to for _, to in edges} for name, (_, edges) in tangle.items()}, cycles(beads, beads.beads)
    assert all(cycle[number] in targets[cycle[number - 1]] for cycle in found for number in range(len(cycle)))
    rest = targets.keys() - {name for cycle in found for name in cycle}
    for _ in tangle:
        rest = {name for name in rest if targets[name] & rest}
    assert not rest
