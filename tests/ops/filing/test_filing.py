"""The eleven rows. The texts in cases.jsonl are invented, and their results are model-labelled."""

import json
import shutil
from pathlib import Path

from support.files import contents
from support.front_door import break_store, composed

from gridstation.beads.model import Bead, Edge
from gridstation.built_in import BUILT_IN
from gridstation.ops.filing.evidence import Evidence
from gridstation.ops.filing.requirements import examine

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


def rows(site, bead, **options):
    return {row["requirement"]: row for row in site.json("filing", bead, code=None, **options)["requirements"]}


def test_every_case_gets_its_result(site):
    grid = composed(site)
    evidence, wrong = Evidence(grid), []
    for case in CASES:
        plan = case["field"] == "validation_plan"
        fields = {"metadata": {"validation_plan": case["text"]}} if plan else {case["field"]: case["text"]}
        report = examine(evidence, grid.station.substation("app"), Bead(**{"id": "app-1", "title": "A", **fields}))
        statuses = {row.requirement: row.status for row in report.requirements}
        # Where dash is not installed, as on some Macs, its row must say so.
        unprobed = case["row"] == "validation_plan_portability" and not shutil.which("dash")
        if statuses[case["row"]] != ("unanswered" if unprobed else case["expect"] + "ed"):
            wrong.append(case)
    assert wrong == []


def test_a_failing_row_quotes_the_text_its_field_and_offset_and_the_fix(site):
    site.load({"id": "app-1", "design": "梨 in /srv/app/a.py", "description": "## Acceptance\nShips 1.2.3"})
    found = rows(site, "app-1")
    assert list(found) == list(BUILT_IN.filing_checks)
    assert '"/srv/app/a.py" (design, offset 5)' in found["repo_relative_paths"]["detail"]
    assert found["repo_relative_paths"]["remedy"].endswith("grid bead update app-1 --design '...'")
    assert '"1.2.3" (description, offset 20)' in found["release_versions"]["detail"]
    assert "It fails repo_relative_paths, release_versions." in site.grid("filing", "app-1", code=1).out


def test_the_plan_is_parsed_and_never_run_and_a_broken_one_is_not_probed_again(site):
    site.configure(app={"validation_plan": "touch ran\r\nif true; then touch ran; fi\r\n"})
    site.load({"id": "app-1", "metadata": {}}, {"id": "app-2", "metadata": {"validation_plan": "touch ran\necho 'a"}})
    assert site.json("filing", "app-1")["passed"]
    broken = rows(site, "app-2")
    assert "line 2" in broken["validation_plan_syntax"]["detail"]
    assert broken["validation_plan_portability"]["status"] == "unanswered"
    assert not (site.repo / "ran").exists()


def test_without_dash_portability_is_unanswered_and_refuses_nothing(site):
    (site.root / "bin").mkdir()
    for program in ("git", "sh"):
        (site.root / "bin" / program).symlink_to(shutil.which(program))
    site.load({"id": "app-1"})
    env = {"PATH": str(site.root / "bin")}
    row = rows(site, "app-1", env=env)["validation_plan_portability"]
    assert (row["status"], row["detail"]) == ("unanswered", "dash is not installed.")
    assert "dash is not installed" in site.grid("approve", "app-1", env=env).err


def test_cited_ids_are_looked_up_in_every_store_and_a_silent_store_refuses_nothing(site):
    site.configure(substations={"lib": {"root": "."}})
    site.grid("bead", "import", "-", "--substation", "lib", stdin='{"id": "lib-7k2", "title": "A", "status": "closed"}')
    texts = {"app-1": "Follows lib-7k2.", "app-2": "Follows lib-9z9.", "old-3a1": "Follows old-4b2."}
    lines = (json.dumps({"id": name, "title": "A", "notes": text}) for name, text in texts.items())
    site.grid("bead", "import", "-", "--substation", "app", stdin="\n".join(lines))
    assert [rows(site, name)["bead_references"]["status"] for name in texts] == ["passed", "failed", "failed"]
    break_store(site, "lib")
    row = rows(site, "app-2")["bead_references"]
    assert row["status"] == "unanswered" and "The store of lib did not answer" in row["detail"]


def test_cited_decisions_must_be_recorded_in_any_status(make_site):
    records = {
        "docs/adr/0007-no-orm.md": "# 7. No ORM\n\n## Status\n\nSuperseded by 9\n",
        "docs/decisions/2026-01-02-one-queue.md": "---\nstatus: accepted\n---\n# One queue\n",
    }
    site = make_site(files=records)
    site.load(
        {"id": "app-d1", "issue_type": "decision"},
        {"id": "app-1", "design": "By ADR-0007, app#one-queue and app#app-d1.", "notes": "ADR-0099"},
        {"id": "app-2", "description": "By ADR-0008 and app#two-queues."},
    )
    assert rows(site, "app-1")["decision_references"]["detail"] == "It cites 3 decisions, and none is missing."
    detail = rows(site, "app-2")["decision_references"]["detail"]
    assert '"ADR-0008" (description, offset 3), "app#two-queues"' in detail
    (site.repo / "docs/adr/0008-broken.md").write_bytes("é".encode() + b"\xff")
    assert rows(site, "app-2")["decision_references"]["status"] == "unanswered"


def test_only_dependency_rows_count_and_an_external_one_needs_the_roster(site):
    edge = {"depends_on_id": "external:apq:login", "type": "blocks"}
    site.load({"id": "app-1", "description": "Blocked by external:x:y"}, {"id": "app-2", "dependencies": [edge]})
    assert rows(site, "app-1")["dependencies"]["status"] == "passed"
    row = rows(site, "app-2")["dependencies"]
    assert row["status"] == "failed" and 'Did you mean "app"?' in row["detail"]

    grid = composed(site)
    evidence = Evidence(grid)
    evidence.roster = {}
    bead = Bead("app-3", "A", dependencies=(Edge("external:app:login"),))
    row = examine(evidence, grid.station.substation("app"), bead).requirements[3]
    assert row.status == "failed" and "grid substation add" in row.remedy


def test_the_reads_and_the_refusals_change_no_file(site):
    site.load({"id": "app-7k2"}, {"id": "app-8m3", "acceptance_criteria": ""})
    site.grid("approve", "app-7k2")
    before = contents(site.root)
    for verb in ("filing", "mount", "show", "approve --dry-run"):
        site.grid(*verb.split(), "app-7k2")
    for verb in ("filing", "mount", "approve", "approve app-7k2", "park --reason Stuck", "unpark"):
        site.grid(*verb.split(), "app-8m3", code=1)
    assert contents(site.root) == before


def test_an_unknown_id_suggests_near_ones(site):
    site.load({"id": "app-7k2"}, {"id": "app-8m3"})
    for verb in ("filing", "mount", "show", "approve", "park --reason Stuck", "unpark", "bead draft"):
        assert "Did you mean app-7k2?" in site.grid(*verb.split(), "app-7k3", code=1).err
    for slip in ("app-72k", "app-7k", "app-7k22", "APP-7K2", "7k2"):
        assert "Did you mean app-7k2?" in site.grid("show", slip, code=1).err
    assert "Did you mean" not in site.grid("show", "app-zzz", code=1).err
