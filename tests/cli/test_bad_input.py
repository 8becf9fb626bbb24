"""Each mistake gets its cause and its fix on stderr, and changes nothing."""

import shutil

import pytest


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "-shm" not in path.name}


def refused(site, *arguments, code=1, **options):
    before = files_under(site.root)
    done = site.grid(*arguments, code=code, **options)
    assert done.out == ""
    assert files_under(site.root) == before
    return done.err


@pytest.mark.parametrize(
    "verb",
    ["show", "approve", "pause", "resume", "logs", "bead round", "bead close", "bead rearm", "rework --note x"],
)
def test_an_unknown_id_is_named(site, verb):
    bead = site.bead()
    told = site.grid(*verb.split(), bead + "x", code=1).err
    assert f"{bead}x" in told and "grid " in told


def test_an_unknown_gate(site):
    assert "grid gate ls" in site.grid("gate", "resolve", "gate-9", code=1).err


@pytest.mark.parametrize(
    ("tables", "told"),
    [
        ({"station": {"circuit": "reviewd"}}, 'Did you mean "reviewed"?'),
        ({"agents": {"environment": "scrip"}}, 'Did you mean "script"?'),
        ({"agents": {"use": {"critik": "script"}}}, 'Did you mean "critic"?'),
        ({"agents": {"environments": {"script": {"command": ["no-such-agent"]}}}}, "no-such-agent"),
        ({"station": {"inherit": ["GH_TOKEN"]}}, "no job gets"),
        ({"app": {"root": "missing"}}, "missing"),
        ({"app": {"remote": "upstream"}}, "upstream"),
    ],
)
def test_a_station_that_could_not_work_does_not_start(site, tables, told):
    site.configure(**tables)
    assert told in refused(site, "up")
    assert told in refused(site, "run", "Add a file", "--plan", "true")
    assert told in site.grid("doctor", code=1).out


@pytest.mark.parametrize("verb", [["init"], ["run", "Add a file", "--plan", "true"]])
def test_a_folder_that_is_no_repository_or_has_no_commit(site, verb):
    shutil.rmtree(site.repo)
    site.repo.mkdir()
    assert "git init" in refused(site, *verb)
    site.git("init", "-q")
    assert "git commit" in refused(site, *verb)


def test_a_bead_with_no_plan_is_neither_run_nor_approved(site):
    assert "--plan" in refused(site, "run", "Add a file")
    bead = site.bead(plan=None, approve=False)
    done = site.grid("approve", bead, code=1)
    assert f"grid bead update {bead} --plan" in done.out + done.err
    assert site.state(bead) == "unapproved"


def test_run_refuses_a_blank_title_and_an_unknown_circuit(site):
    assert "title" in refused(site, "run", " ", "--plan", "true")
    assert 'Did you mean "quick"?' in refused(site, "run", "Add a file", "--plan", "true", "--circuit", "quik")


def test_a_home_that_is_not_there(site):
    assert "--home" in refused(site, "status", "--home", "nowhere")
    (site.repo / "grid.toml").unlink()
    assert "grid init" in refused(site, "status")


@pytest.mark.parametrize("verb", ["approve", "gate resolve", "rework --note x", "bead rearm", "run"])
def test_a_job_cannot_decide_for_a_person(site, verb):
    bead = site.bead(approve=False)
    assert "job" in site.grid(*verb.split(), bead, env={"GRID_SESSION_ID": "s-1", "GRID_JOB_TOKEN": "t"}, code=1).err
    assert site.state(bead) == "unapproved"


def test_the_home_is_found_from_a_subfolder_a_variable_or_an_option(site):
    bead = site.bead()
    (site.repo / "deep/down").mkdir(parents=True)
    assert site.json("show", bead, cwd=site.repo / "deep/down")["id"] == bead
    assert site.json("show", bead, cwd=site.root, env={"GRID_HOME": str(site.repo)})["id"] == bead
    assert site.json("--home", "app", "show", bead, cwd=site.root, env={"GRID_HOME": "elsewhere"})["id"] == bead


@pytest.mark.long
def test_a_sandbox_that_cannot_run_is_a_refusal_if_required_and_else_a_warning(site):
    (site.root / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1\n")
    (site.root / "bwrap").chmod(0o755)
    env = {"PATH": f"{site.root}:{site.env['PATH']}"}
    site.configure(station={"sandbox": "required"})
    assert "A sandbox is required" in refused(site, "up", env=env)
    site.configure(station={"sandbox": "auto"})
    bead = site.bead()
    assert "run with all of your access" in site.drain(env=env).err
    assert site.state(bead) == "landed"
