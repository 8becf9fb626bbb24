import signal

import pytest
from support.site import is_alive, result, until, wait_for

DESIGN = "# Export\n\nWe want a quokka export, café style.\n"


def part(key, *after, **changes):
    usual = {"key": key, "title": f"Add the {key} file", "plan": "ls *.txt", "after": list(after)}
    return usual | {"description": f"Add a text file for the {key}.", "acceptance": "The file exists."} | changes


def planned(*beads, cost=0.5):
    return result({"title": "Export", "beads": list(beads), "usage": {"cost_usd": cost}})


def first_then(first, later):
    return f'if [ -e "$SITE/asked" ]; then\n{later}else touch "$SITE/asked"\n{first}fi\n'


def beads(site):
    return site.json("bead", "list", "--all")


def leftovers(site):
    return list(site.root.glob("user/.local/state/gridstation/*/plan-*"))


def test_a_design_becomes_a_printed_graph_of_unapproved_beads_and_its_cost_is_the_epics(site):
    site.load({"id": "app-old", "title": "Import wombats"})
    site.role("plan", planned(part("writer", "format", acceptance=["- It writes.", "It ends."]), part("format")))
    told = site.grid("plan", "-", stdin=DESIGN).out
    epic = told.split()[0]
    assert told.replace(epic, "E").splitlines()[:10] == [
        "E  Export",
        "├─ E.1  Add the format file",
        "│    The file exists.",
        "└─ E.2  Add the writer file  after E.1",
        "     - It writes.",
        "     - It ends.",
        "",
        "Their plan:",
        "    ls *.txt",
        "Filed 2 beads. It took 1 call (cost: $0.50).",
    ]
    [call] = site.calls()
    assert call.model == "opus" and "quokka" in call.brief and "app-old (task, open): Import wombats" in call.brief
    assert [site.state(f"{epic}.{number}") for number in (1, 2)] == ["unapproved"] * 2
    assert epic in site.grid("cost").out and site.json("status")["today"]["calls"] == 1


@pytest.mark.parametrize(
    "data",
    [DESIGN.replace("\n", "\r\n").encode("utf-8-sig"), DESIGN.replace("\n", "\r").encode(), DESIGN.encode("utf-16")],
    ids=["bom-crlf", "cr", "utf-16"],
)
def test_a_design_is_read_however_it_was_saved(site, data):
    site.role("plan", planned(part("format")))
    (site.root / "design.md").write_bytes(data)
    epic = site.json("plan", str(site.root / "design.md"))["epic"]
    assert site.json("show", epic)["description"] == DESIGN.strip()


def test_a_design_that_cannot_be_planned_is_refused_before_any_call(site):
    for data, why in [(b"\xef\xbb\xbf \r\n", "empty"), (b"x" * 60_001, "larger"), (b"x" * 10**6, "larger")]:
        refused = site.grid("plan", "-", stdin=data, code=1).err
        assert why in refused and "is reading" not in refused
    assert "not text" in site.grid("plan", "-", stdin=b"PK\0\1", code=1).err
    assert "No such file" in site.grid("plan", "gone.md", code=2).err
    assert "person's decision" in site.grid("plan", "-", stdin=DESIGN, env={"GRID_SESSION_ID": "s"}, code=1).err
    assert (site.calls(), beads(site)) == ([], [])


def test_an_unfit_plan_gets_one_repair_that_names_each_fault_and_then_nothing_is_filed(site):
    unfit = [part("hen", "egg"), part("egg", "hen"), part("twin"), part("twin"), part("lost", "nowhere")]
    site.role("plan", planned(*unfit, part("wordy", acceptance=["x" * 9000] * 2)))
    refused = site.grid("plan", "-", stdin=DESIGN, code=1).err
    _, repair = site.calls()
    for fault in ("in a cycle", 'the key "twin"', '"nowhere", which is no key', "10,000 characters"):
        assert fault in repair.brief and fault in refused
    assert "Nothing was filed. It took 2 calls (cost: $1.00)." in refused
    assert (beads(site), leftovers(site), site.json("cost")["cost_usd"], site.json("report")["cost_usd"]) == (
        [],
        [],
        1,
        1,
    )


@pytest.mark.parametrize(
    ("first", "fault"),
    [
        (planned(part("good"), part("bad", plan="if then")), 'The bead "Add the bad file"'),
        pytest.param(planned(part("good", type="epic")), "epic", marks=pytest.mark.long),
        pytest.param(result({"title": "Export", "beads": 7}), "malformed", marks=pytest.mark.long),
        pytest.param(":\n", "gave no plan", marks=pytest.mark.long),
    ],
    ids=["filing", "type", "malformed", "silent"],
)
def test_only_the_repaired_plan_is_filed(site, first, fault):
    site.role("plan", first_then(first, planned(part("mended"))))
    site.grid("plan", "-", stdin="- one thing\n- another\n")
    assert fault in site.calls()[1].brief.partition("was refused")[2]
    assert sorted(bead["title"] for bead in beads(site)) == ["Add the mended file", "Export"]


@pytest.mark.parametrize(
    ("script", "told"),
    [(result({"question": "Which format?"}), "asks: Which format?"), ("echo Out of tea; exit 3", "Out of tea")],
    ids=["question", "failure"],
)
def test_a_question_or_a_failure_is_told_and_not_paid_for_twice(site, script, told):
    site.role("plan", script)
    assert told in site.grid("plan", "-", stdin=DESIGN, code=1).err
    assert (len(site.calls()), beads(site)) == (1, [])


@pytest.mark.parametrize(
    ("budget", "told"), [({"day_calls": 1}, "budget.day_calls"), ({"bead_usd": 0.5}, "budget.bead_usd")]
)
def test_no_repair_is_asked_for_past_a_budget(site, budget, told):
    site.configure(budget=budget)
    site.role("plan", planned(part("hen", "hen")))
    refused = site.grid("plan", "-", stdin=DESIGN, code=1).err
    assert told in refused and "Nothing was filed" in refused and "rearm" not in refused
    assert len(site.calls()) == 1


def test_a_planner_that_crosses_the_budget_is_stopped(site):
    site.configure(budget={"day_usd": 1})
    site.role("plan", """echo '{"usage": {"cost_usd": 1.5}}'\n""" + wait_for("never") + planned(part("late")))
    assert "more than the $1.00" in site.grid("plan", "-", stdin=DESIGN, code=1).err
    assert (site.json("cost")["cost_usd"], is_alive(site.calls()[0].pid)) == (1.5, False)


def test_the_planner_reads_the_base_and_what_it_writes_or_commits_is_thrown_away(site):
    before = site.git("for-each-ref"), site.git("worktree", "list")
    vandal = 'cp README.md "$SITE/seen"; echo x > README.md; touch litter; git add -A; git commit -qm Planner\n'
    site.role("plan", vandal + first_then(planned(), planned(part("format"))))
    site.grid("plan", "-", stdin=DESIGN)
    assert (site.root / "seen").read_text() == "app\n", "the repair starts from the base too"
    assert (site.git("for-each-ref"), site.git("worktree", "list")) == before
    assert (site.git("status", "--porcelain"), leftovers(site)) == ("", [])


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_planner_ends_with_the_command(site, number):
    site.role("plan", wait_for("never"))
    (site.root / "design.md").write_text(DESIGN)
    process = site.spawn("plan", "../design.md", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    [call] = until(site.calls)
    process.send_signal(number)
    assert process.wait(30) == 1
    assert (is_alive(call.pid), beads(site), leftovers(site)) == (False, [], [])
