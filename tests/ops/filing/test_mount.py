import contextlib
import os
import random
from unittest import mock

import pytest
from msgspec.structs import replace
from support.beads import record, under
from support.front_door import blocked, break_store, composed, follow, preconditions
from support.scenes import approved
from support.site import OWN_FILE, result

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.model import Edge
from gridstation.engine import resident
from gridstation.engine.capability import Capability
from gridstation.engine.lock import announced
from gridstation.engine.outcomes import Escalate
from gridstation.ops.filing.approve import approve
from gridstation.ops.filing.mount import PRECONDITIONS, mount

LATER, EARLIER = "2999-01-01T00:00:00Z", "2001-01-01T00:00:00Z"


class StopsAtOnce(Capability):
    def start(self, context):
        return Escalate("test", "It has started.", "")


def random_backlog(chance, ids):
    def edge(number):
        target = chance.choice([*ids[:number], "app-gone", "external:app:login", "external:app:later"])
        kinds = ["blocks", "parent-child", "waits-for", "related"]
        return [{"depends_on_id": target, "type": chance.choice(kinds)}]

    for number, bead in enumerate(ids):
        oddities = [{"dependencies": edge(number)} for _ in range(8)]
        oddities += [{"status": status} for status in ("closed", "deferred", "blocked", "in_progress", "hooked")]
        oddities += [{"defer_until": LATER}, {"defer_until": EARLIER}, {"pinned": True}, {"ephemeral": True}]
        oddities += [{"issue_type": "epic"}, {"acceptance_criteria": ""}, {"metadata": {}}, {"assignee": "Ada"}]
        yield {"id": bead} | chance.choice(oddities) | chance.choice([{}, {}, chance.choice(oddities)])
    yield {"id": "app-login", "status": "closed", "labels": ["provides:login"]}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_the_station_starts_exactly_the_beads_that_mount_does_not_call_blocked(make_site, seed):
    site, chance, ids = make_site(station={"max_sessions": 64}), random.Random(seed), [f"app-{n}" for n in range(50)]
    site.load(*random_backlog(chance, ids))
    with mock.patch.dict(os.environ, site.env, clear=True):
        grid = composed(site)
        store = grid.station.substation("app").store
        afterwards = [Edit({"title": "Edited"}), Edit({"notes": "ADR-1 /srv/a/b.py"}), Edit({"status": "closed"})]
        afterwards += [
            Edit(metadata={"grid.circuit": "none"}),
            *(Edit(add_edges=(Edge("external:nowhere:x", kind),)) for kind in ("blocks", "waits-for")),
        ]
        for bead in chance.sample(ids, 45):
            with contextlib.suppress(GridError):
                approve(grid, [bead], "Ada")
            if chance.random() < 0.3:
                store.update(bead, chance.choice(afterwards), "Ada")
        answers = [mount(grid, bead) for bead in ids]

        station = replace(grid.station, capabilities=dict.fromkeys(grid.station.capabilities, StopsAtOnce()))
        with (
            resident.station_lock(station),
            announced(station, "verb", {}),
            resident.new_loop(station, "verb", None) as loop,
        ):
            resident.serve(loop, lambda rest: not rest.busy)
    started = {bead for bead in ids if station.ledger.latest_session(bead)}
    assert started == {one.id for one in answers if one.verdict != "BLOCKED"}
    assert 5 < len(started) < 45
    rows = [row for one in answers for row in one.preconditions]
    assert all(row.detail and bool(row.remedy) == (row.outcome != "PASS") for row in rows)


def test_each_printed_remedy_clears_its_row_and_the_bead_then_lands(site):
    edges = [{"depends_on_id": target, "type": "blocks"} for target in ("app-0", "external:nowhere:x")]
    bad = {"issue_type": "epic", "acceptance_criteria": "", "metadata": {}, "dependencies": edges}
    site.load({"id": "app-0"}, {"id": "app-1", "status": "hooked", "assignee": "Ada", "defer_until": LATER, **bad})
    assert list(blocked(site, "app-1")) == list(PRECONDITIONS[:7])
    site.grid("bead", "dep", "remove", "app-1", "external:nowhere:x")
    for name in PRECONDITIONS[:7]:
        follow(site, blocked(site, "app-1")[name]["remedy"])
        assert name not in blocked(site, "app-1")
    site.grid("pause", "app-1")
    follow(site, blocked(site, "app-1")["session_occupancy"]["remedy"])
    assert [row["outcome"] for row in preconditions(site, "app-1", code=0).values()] == ["PASS"] * 9 + ["UNCHECKED"]
    site.drain()
    assert site.state("app-1") == "landed"
    follow(site, blocked(site, "app-1")["session_occupancy"]["remedy"])
    assert list(blocked(site, "app-1")) == ["approval_stamp"]


def test_it_embeds_filing_and_gives_each_target_its_state(site):
    targets = ("app-open", "app-done", "app-gone", "external:app:login")
    edges = [{"depends_on_id": target, "type": "blocks"} for target in targets]
    site.load({"id": "app-open"}, {"id": "app-done", "status": "closed"}, {"id": "app-1", "dependencies": edges})
    answer = site.json("mount", "app-1", code=1)
    assert answer["filing"] == site.json("filing", "app-1")
    assert [one["state"] for one in answer["dependencies"]] == ["open", "closed", "missing", "not shipped"]
    site.grid("bead", "close", "app-open")
    follow(site, blocked(site, "app-1")["dependencies"]["remedy"].replace("ID", "app-done"))
    passed = preconditions(site, "app-1")["dependencies"]
    assert passed["outcome"] == "PASS" and "external:app:login (shipped)" in passed["detail"]


def test_what_a_child_inherits_is_traced_to_its_parent(site):
    unset = {"status": "deferred", "defer_until": "0001-01-01T00:00:00Z"}
    site.load(record("app-0"), record("app-epic", "app-0", **unset), record("app-1", under("app-epic")))
    rows = blocked(site, "app-1")
    assert rows["dependencies"]["remedy"].endswith("grid mount app-epic")
    assert rows["defer_state"]["detail"] == "Its parent app-epic is deferred until further notice."


def test_spent_rounds_and_a_spent_budget_block_until_the_bead_is_rearmed(make_site):
    site = make_site(station={"max_rounds": 1})
    site.role("build", OWN_FILE + result({"usage": {"cost_usd": 11}}))
    approved(site, "app-1", plan=f"test -e '{site.root}/mended'")
    site.drain()
    rows = blocked(site, "app-1")
    assert list(rows) == ["session_occupancy", "verdict_cap"] and "grid park" in rows["session_occupancy"]["remedy"]
    site.grid("rework", "app-1", "--note", "Again")
    site.drain()
    assert "budget is spent" in blocked(site, "app-1")["verdict_cap"]["detail"]
    site.signal("mended")
    site.role("build", "touch more")
    follow(site, blocked(site, "app-1")["verdict_cap"]["remedy"])
    site.drain()
    assert site.state("app-1") == "landed"


def test_three_failed_starts_block_until_the_bead_is_rearmed(site):
    (site.repo / ".git/worktrees").write_text("A file where git needs a folder.")
    approved(site, "app-1")
    with mock.patch("gridstation.engine.transitions.FIRST_RETRY_SECONDS", 0):
        site.drain()
    row = blocked(site, "app-1")["mount_attempt_cap"]
    assert row["detail"] == "3 starts failed before any step ran." and site.calls() == []
    (site.repo / ".git/worktrees").unlink()
    follow(site, row["remedy"])
    site.drain()
    assert site.state("app-1") == "landed"


def test_what_the_ledger_knows_of_capacity_blocks_the_last_row(make_site):
    site = make_site(station={"max_in_review": 1}, budget={"day_calls": 1}, app={"delivery": "branch"})
    approved(site, "app-1")
    site.drain()
    approved(site, "app-2")
    assert "in review" in blocked(site, "app-1")["session_occupancy"]["detail"]
    [row] = blocked(site, "app-2").values()
    assert "max_in_review" in row["detail"] and "day's budget" in row["detail"]
    site.drain()
    assert site.round("app-2")["session"] is None


def test_a_store_that_does_not_answer_is_unchecked_and_exits_3(site):
    site.load({"id": "app-1", "dependencies": [{"depends_on_id": "external:lib:login", "type": "blocks"}]})
    site.configure(substations={"lib": {"root": "."}})
    theirs = site.json("bead", "create", "A", "--substation", "lib")["id"]
    site.grid("approve", "app-1")
    break_store(site, "lib")
    row = preconditions(site, "app-1", code=3)["dependencies"]
    assert row["outcome"] == "UNCHECKED" and "lib did not answer" in row["detail"]
    assert {row["outcome"] for row in preconditions(site, theirs, code=3).values()} == {"UNCHECKED"}


def test_a_huge_answer_is_cut_and_keeps_all_its_rows(site):
    edges = [{"depends_on_id": f"external:app:{'梨' * 40}{number}", "type": "blocks"} for number in range(300)]
    site.load({"id": "app-1", "dependencies": edges, "notes": "/srv/a/b.py " * 3000})
    for flags in ([], ["--json"]):
        assert len(site.grid("mount", "app-1", *flags, code=1).out.encode()) <= 8000
    answer = site.json("mount", "app-1", code=1)
    assert (len(answer["preconditions"]), len(answer["filing"]["requirements"])) == (10, 11)
    assert answer["withheld"]["command"] == "grid mount app-1 --full --json"
    assert len(site.json("mount", "app-1", "--full", code=1)["dependencies"]) == 300
