"""The example pack with one part of each kind, built and installed as a user has it, on a real station."""

import json
import sys

import pytest
from support.packs import install_example
from support.site import OWN_FILE, result

MIGRATION = "mkdir -p migrations; echo 'DROP TABLE users;' > migrations/$GRID_BEAD_ID.sql\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install_example("sampler-pack", tmp_path_factory.mktemp("installed"))


@pytest.fixture
def site(site, installed):
    sys.path.insert(0, str(installed))  # The site puts the path back.
    site.env["PYTHONPATH"] = str(installed)
    site.configure(station={"packs": ["sampler"]})
    return site


def steps_of(site, bead):
    return {step["path"]: step for step in site.round(bead)["steps"]}


def test_the_agent_step_is_skipped_passes_sends_back_or_asks_a_person_and_is_paid_for(site):
    site.configure(station={"circuit": "careful"}, agents={"tiers": {"cheap": "tiny"}})
    site.commit({"schema.sql": "CREATE TABLE users; -- {{ 6 * 7 }}\n"}, push=True)
    site.role("build", f'{OWN_FILE}[ "$GRID_BEAD_ID" = app-plain ] || {{\n{MIGRATION}}}')
    verdicts = {"app-safe/1": "none", "app-slip/1": "mistake", "app-slip/2": "none", "app-meant/1": "intended"}
    answers = "".join(
        f"{case})\n{result({'risk': risk, 'why': f'It is {risk}.', 'usage': {'cost_usd': 0.25}})};;\n"
        for case, risk in verdicts.items()
    )
    site.role("migrations", f'touch stray.txt\ncase "$GRID_BEAD_ID/$GRID_ROUND" in\n{answers}esac')
    site.load(*({"id": f"app-{name}"} for name in ("plain", "safe", "slip", "meant")))
    assert "Say whether" not in site.grid("brief", "app-safe", "build").out
    assert "whether running them can lose data" in site.grid("brief", "app-safe", "migrations").out
    site.grid("approve", "--ready")
    site.drain()

    skipped = steps_of(site, "app-plain")["migrations"]
    assert (skipped["state"], skipped["skipped"], skipped["summary"]) == ("done", True, "It has no migration.")
    assert "skipped" in site.grid("bead", "round", "app-plain").out and not site.calls("migrations", "app-plain")
    [call] = site.calls("migrations", "app-safe")
    assert call.model == "tiny" and site.round("app-safe")["cost_usd"] == 0.25
    assert all(text in call.brief for text in ("+DROP TABLE users;", "{{ 6 * 7 }}", '"intended"', "Add a file"))
    assert "It is mistake." in site.calls("build", "app-slip")[1].brief

    [gate] = site.gates()
    assert (gate["bead"], gate["kind"], gate["evidence"][0]["text"]) == ("app-meant", "migrations", "It is intended.")
    assert [remedy["operation"] for remedy in gate["remedies"]] == ["resolve", "rework"]
    site.grid("gate", "resolve", gate["id"])
    site.drain()
    assert len(site.calls("migrations", "app-meant")) == 1
    assert {f"app-{name}.txt" for name in ("plain", "safe", "slip", "meant")} <= site.landed()
    assert "stray.txt" not in site.landed()
    shown = site.grid("circuit", "show", "careful").out
    assert "Asks whether a migration can lose data" in shown and "tiny" in shown


def test_the_harness_builds_reports_its_cost_and_a_limit_holds_the_agent(site):
    acme = site.root / "packages/acme"
    usage = {"type": "usage", "input": 1200, "output": 80, "dollars": 0.5}
    limit = {"type": "error", "status": 429, "text": "Slow down"}
    acme.write_text(
        f'#!/bin/sh\necho "$@ $ACME_KEY $OTHER_KEY" >> "{site.root}/arguments"; cat > /dev/null\n'
        f"""[ -e "{site.root}/limited" ] && echo '{json.dumps(limit)}' && exit 1\n"""
        f"""{OWN_FILE}echo '{json.dumps(usage)}'; echo '{{"type": "done", "text": "Added the walrus."}}'\n"""
    )
    acme.chmod(0o755)
    site.env |= {"PATH": f"{acme.parent}:{site.env['PATH']}", "ACME_KEY": "fake", "OTHER_KEY": "secret"}
    site.configure(agents={"environment": "acme"})
    assert "agents.environments.acme has no model" in site.grid("status", code=1).err
    site.configure(agents={"environments": {"acme": {"model": "large"}}})
    bead = site.bead()
    site.drain()
    report = site.round(bead)
    assert (report["state"], report["cost_usd"], report["receipt"]["summary"]) == ("landed", 0.5, "Added the walrus.")
    assert (site.root / "arguments").read_text().split() == ["--json", "--model", "large", "--edit", "fake"]

    site.signal("limited")
    held = site.bead()
    site.drain("--max-wait", "0s", code=None)
    report = site.round(held)
    assert (report["state"], report["reason_code"]) == ("queued", "limit") and "Slow down" in report["reason"]
    assert site.gates() == []


def test_the_delivery_writes_a_patch_that_lands_when_applied_and_is_withdrawn_with_its_bead(site):
    site.configure(app={"delivery": "patch"})
    wanted, dropped = site.bead(), site.bead()
    site.drain()
    patches = {bead: site.root / f"app-patches/{bead}.patch" for bead in (wanted, dropped)}
    assert sorted(site.grid("patches").out.splitlines()) == sorted(map(str, patches.values()))
    assert site.state(wanted) == "in_review" and f"git am {patches[wanted]}" in site.round(wanted)["remedy"]
    assert site.landed() == set()

    site.git("am", "-q", str(patches[wanted]))
    site.git("push", "-q", "origin", "main")
    site.configure(app={"delivery": "merge"})  # What a delivery has published stays its own.
    site.drain()
    assert (site.state(wanted), site.state(dropped)) == ("landed", "in_review")
    site.grid("bead", "close", dropped)
    assert not patches[dropped].exists() and site.refs(f"refs/grid/saved/{dropped}")


def test_the_forge_gets_one_pull_request_and_its_merge_lands_the_bead(site):
    site.configure(app={"delivery": "pr", "pr": {"forge": "folder", "repository": "example.org/team/app"}})
    site.role("describe", result({"title": "Add the walrus", "summary": "It was missing."}))
    assert "REVIEW_FOLDER is not set" in site.grid("doctor", code=1).out
    site.env["REVIEW_FOLDER"] = str(site.root / "reviews")
    assert "example.org/team/app answers." in site.grid("doctor", code=None).out
    bead = site.bead()
    site.drain()
    site.grid("rework", bead, "--note", "Once more.")
    site.role("build", "echo more >> README.md")
    site.drain()
    [file] = (site.root / "reviews/team/app").iterdir()
    saved = json.loads(file.read_text())
    assert (saved["title"], saved["branch"], site.state(bead)) == ("Add the walrus", f"grid/{bead}", "in_review")

    site.on_base("update-ref", "refs/heads/main", f"grid/{bead}")
    file.write_text(json.dumps(saved | {"state": "merged"}))
    site.drain()
    assert site.state(bead) == "landed" and site.refs("refs/grid/") == []


def test_the_filing_check_has_its_row_and_refuses_an_approval(site):
    bead = site.bead("--type", "bug", approve=False)
    row = site.json("filing", bead, code=1)["requirements"][-1]
    assert (row["requirement"], row["status"]) == ("steps_to_reproduce", "failed")
    refusal = site.grid("approve", bead, code=1)
    assert '"To reproduce"' in refusal.out + refusal.err
    site.grid("bead", "update", bead, "--description", "## To reproduce\nRun it twice, and see the second fail.")
    site.grid("approve", bead)
