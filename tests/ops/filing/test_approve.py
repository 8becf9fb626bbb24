import pytest
from support.front_door import break_store, follow
from support.scenes import DRAFTS, approved, saved
from support.site import is_alive, until, wait_for


def test_the_stamp_shows_the_ledgers_record(site):
    site.load({"id": "app-1"})
    [one] = site.json("approve", "app-1", "--actor", "Ada")["approved"]
    shown = site.json("show", "app-1")
    assert shown["metadata"]["grid.approved_by"] == shown["approval"]["actor"] == "Ada"
    assert shown["metadata"]["grid.approved_rev"] == shown["approval"]["revision"] == one["revision"]
    assert shown["metadata"]["grid.approved_at"].endswith("Z")


def test_an_edit_revokes_exactly_when_it_changes_what_was_decided(site):
    revoking = ["--title B", "--description B", "--design B", "--acceptance B", "--type bug", "--plan false"]
    revoking += ["--set grid.circuit=reviewed", '--set grid.agent={"env":"script"}']
    harmless = ["--notes B", "--label b", "--priority 0", "--status blocked", "--blocked-by app-0", "--set size=3"]
    edits = {f"app-{number}": edit for number, edit in enumerate(revoking + harmless)}
    approved(site, *edits)
    for bead, edit in edits.items():
        site.grid("bead", "update", bead, *edit.split())
    assert [edit for bead, edit in edits.items() if site.json("show", bead)["approval"] is None] == revoking


def test_approving_a_deferred_bead_says_that_it_will_not_start(site):
    site.load({"id": "app-1", "status": "deferred"})
    assert "It is deferred, and will not start yet" in site.grid("approve", "app-1").out


def test_approval_warns_of_each_bead_that_its_circuit_will_hold_at_intake(site):
    site.configure(station={"circuit": "auto"})
    unscreened = {"id": "unscreened", "metadata": {"validation_plan": "true", "grid.circuit": "reviewed"}}
    site.load(
        {"id": "blank"}, {"id": "tbd", "description": "TBD"}, {"id": "fine", "description": "Add it."}, unscreened
    )

    assert site.grid("approve", "fine", "unscreened", "--dry-run").err == ""
    assert "2 beads will be held at intake, for want of a real description: blank tbd\n" in (
        site.grid("approve", "--ready", "--dry-run").err
    )
    warned = site.grid("approve", "blank").err
    assert "blank will be held at intake. Its description is blank." in warned
    assert "grid bead update blank --description" in warned


def test_reopening_revokes_too_and_a_new_default_plan_does_not(site):
    site.configure(app={"validation_plan": "true"})
    approved(site, "app-1", "app-2", plan=None)
    site.grid("bead", "close", "app-1")
    assert "grid bead reopen app-1" in site.grid("approve", "app-1", code=1).err
    site.grid("bead", "reopen", "app-1")
    assert [site.state(bead) for bead in ("app-1", "app-2")] == ["unapproved", "queued"]
    site.configure(app={"validation_plan": "true && true"})
    assert site.state("app-2") == "queued"


def test_an_imported_stamp_starts_nothing(make_site):
    theirs, ours = make_site("theirs"), make_site("ours")
    approved(theirs, "app-1")
    ours.grid("bead", "import", "-", stdin=theirs.grid("bead", "export").out)
    ours.drain()
    assert ours.calls() == []
    assert "The stamp that it carries does not count." in ours.grid("mount", "app-1", code=1).out
    assert "not this station's approval" in ours.grid("show", "app-1").out


def test_a_bead_edited_while_it_runs_is_stopped_with_its_work_saved(site):
    site.role("build", DRAFTS + 'touch "$SITE/drafted"\n' + wait_for("never"))
    approved(site, "app-1", notes="For people only.")
    site.up()
    until((site.root / "drafted").exists)
    told = site.grid("bead", "update", "app-1", "--acceptance", "Something else").out
    [call], [ref] = site.calls(), saved(site)
    assert not is_alive(call.pid) and "For people only" not in call.brief
    assert ref in told and site.git("show", f"{ref}:loose.txt") == "three"
    assert (site.state("app-1"), site.landed()) == ("unapproved", set())


def test_a_waiver_passes_its_row_alone_and_is_on_record(site):
    site.load({"id": "app-1", "description": "Reads /etc/app/a.toml", "acceptance_criteria": "Ships 1.2.3"})
    one_row = ("--waive", "release_versions", "--reason", "It is the release")
    refusal = site.grid("approve", "app-1", *one_row, code=1).err
    assert "/etc/app/a.toml" in refusal and "1.2.3" not in refusal
    follow(site, site.grid("approve", "app-1", code=1).err.splitlines()[-1], filled="Both are meant")
    approval = site.json("show", "app-1")["approval"]
    assert (approval["waived"], approval["waiver_reason"]) == ("repo_relative_paths release_versions", "Both are meant")
    assert "Both are meant" in site.grid("mount", "app-1").out


@pytest.mark.parametrize(
    "arguments",
    ["", "app-1 --ready", "app-1 --limit 2", "--ready --limit 0", "app-1 --waive release_versions", "app-1 --reason x"]
    + [f"app-1 --waive {row} --reason x" for row in ("validation_plan_syntax", "no_corrupting_text")],
)
def test_wrong_usage(site, arguments):
    assert "Error: " in site.grid("approve", *arguments.split(), code=2).err


def test_ready_approves_the_most_urgent_that_pass_and_lists_the_rest(site):
    site.configure(station={"circuit": "reviewed"})
    site.load(
        *({"id": f"app-{priority}", "priority": priority} for priority in (3, 1, 2)),
        {"id": "app-bare", "acceptance_criteria": ""},
        {"id": "app-epic", "issue_type": "epic", "acceptance_criteria": ""},
        {"id": "app-waits", "dependencies": [{"depends_on_id": "app-1", "type": "blocks"}]},
    )
    told = site.grid("approve", "--ready", "--dry-run").out
    assert "Expect at most 12 agent calls" in told and "grid bead draft app-bare\n" in told
    first = site.json("approve", "--ready", "--limit", "2")
    assert ([one["id"] for one in first["approved"]], first["beyond_limit"]) == (["app-1", "app-2"], 1)
    assert {one["id"]: [row["requirement"] for row in one["reasons"]] for one in first["refused"]} == {
        "app-bare": ["acceptance_criteria"],
        "app-epic": ["driveable_type", "acceptance_criteria"],
    }
    assert [one["id"] for one in site.json("approve", "--ready")["approved"]] == ["app-3"]
    assert [site.state(bead) for bead in ("app-3", "app-waits")] == ["queued", "unapproved"]


def test_ready_goes_on_past_a_store_that_does_not_answer_and_says_so(site):
    site.load({"id": "app-1"})
    site.configure(substations={"lib": {"root": "."}})
    site.grid("bead", "create", "A", "--substation", "lib")
    break_store(site, "lib")
    assert "The store of lib did not answer" in site.grid("approve", "--ready", code=1).err
    assert site.json("show", "app-1")["approval"]


def test_run_files_nothing_that_filing_refuses_but_its_title_may_name_a_release(site):
    assert "grid run TITLE --plan" in site.grid("run", "A", "--plan", "echo 'a", code=1).err
    assert site.json("bead", "list") == []
    assert site.json("run", "Move to pear 2.3.0", "--plan", "true", "--circuit", "screened")["state"] == "landed"
