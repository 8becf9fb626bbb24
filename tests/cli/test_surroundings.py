"""Verbs that are typed in a subfolder, or that print to an awkward place."""

import fcntl
import json
import os
import subprocess

import pytest
from support.site import GRID

FILES = {"packages/my shop/check.sh": "test -f new.txt\n", "packages/api/src/a.py": "", "tests/test_all.py": ""}
TITLE = "Café 日本語 🙂"


def plan_of(site, bead):
    return site.json("show", bead)["metadata"]["validation_plan"]


@pytest.mark.parametrize(
    ("folder", "plan", "runs_there"),
    [
        ("packages/my shop", "sh check.sh", True),
        ("packages/api", "npm test || make tests", True),
        ("packages/api", "pytest src/a.py tests/test_all.py", True),
        ("packages/api", "pytest tests/test_new.py", False),
        ("packages/api", "cd packages/api && npm test", False),
        ("tests", "cd tests && pytest", False),
        ("untracked", "make", False),
    ],
)
def test_a_plan_runs_where_it_was_typed_unless_it_cannot_mean_that(make_site, folder, plan, runs_there):
    site = make_site(files=FILES, remote=False)
    (site.repo / "untracked").mkdir()
    done = site.grid("bead", "create", "One", "--plan", plan, "--json", cwd=site.repo / folder)
    stored = json.loads(done.out)["metadata"]["validation_plan"]
    assert f"will run {'in' if runs_there else 'at the repository'}" in done.err and folder in done.err
    assert (stored.endswith(plan), stored != plan) == (True, runs_there)


def test_an_edited_plan_is_treated_alike_in_a_linked_worktree_and_is_left_alone_elsewhere(make_site):
    site = make_site(files=FILES, remote=False)
    bead = site.bead(approve=False)
    site.git("worktree", "add", "-q", "--detach", str(site.root / "linked"))
    site.grid("bead", "update", bead, "--set", "validation_plan=make", cwd=site.root / "linked/packages/api")
    assert plan_of(site, bead) == "cd ./packages/api || exit; make"
    for folder in (site.repo, site.root / "linked", site.root):
        assert site.grid("bead", "update", bead, "--plan", "make", "--home", str(site.repo), cwd=folder).err == ""
        assert plan_of(site, bead) == "make"


@pytest.mark.long
def test_run_and_compute_run_work_in_the_folder_where_they_are_typed(make_site):
    site = make_site(files=FILES, compute={"allow": ["ls"]}, app={"validation_plan": "ls *.txt"})
    here = site.repo / "packages/my shop"
    assert site.grid("compute", "run", "ls", cwd=here).out == "check.sh\n"
    assert "README.md" in site.grid("compute", "run", "--folder", ".", "ls", cwd=here).out

    site.role("build", "touch 'packages/my shop/new.txt' \"$GRID_BEAD_ID.txt\"")
    site.grid("run", "Add new.txt", "--plan", "sh check.sh", "--circuit", "quick", cwd=here)
    said = site.grid("run", "Add a file", "--circuit", "quick", cwd=here).err
    assert "default plan will run at the repository's root, not in packages/my shop" in said
    assert [call.round for call in site.calls()] == [1, 1]


def test_verbs_that_read_answer_the_same_from_a_subfolder(make_site):
    site = make_site(files={**FILES, "docs/adr/1-x.md": "# Files\n\nStatus: accepted\n"}, remote=False)
    bead = site.bead()
    for verb in ("status", "bead list", f"filing {bead}", f"mount {bead}", "search files", "assets list", "prime"):
        answers = [site.grid(*verb.split(), code=None, cwd=site.repo / name) for name in (".", "packages/api")]
        assert answers[0] == answers[1], verb


def shell(site, script, **env):
    script = f'grid() {{ "{GRID}" "$@"; }}\n{script}'
    return subprocess.run(["sh", "-c", script], cwd=site.repo, env=site.env | env, capture_output=True, timeout=60)


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["latin-1", "cp437:strict"])
def test_a_character_that_the_terminal_lacks_is_spelled_out_and_json_stays_utf_8(site, encoding):
    bead = site.bead(title=TITLE)
    listed = shell(site, f"grid bead list && grid show {bead}", PYTHONIOENCODING=encoding)
    assert (listed.returncode, listed.stdout.decode(encoding.partition(":")[0]).count("Café \\u65e5")) == (0, 2)
    assert json.loads(shell(site, f"grid show {bead} --json", PYTHONIOENCODING=encoding).stdout)["title"] == TITLE


@pytest.mark.long
@pytest.mark.parametrize("where", ["a closed pipe", "a terminal that hung up", "a full disk"])
def test_a_verb_does_its_work_whatever_becomes_of_its_output(site, where):
    reading, writing = os.openpty() if "terminal" in where else os.pipe()
    os.close(reading)
    if "disk" in where:
        os.close(writing)
        writing = os.open("/dev/full", os.O_WRONLY)
    with os.fdopen(writing, "wb") as output:
        verb = site.spawn("run", "Add a file", "--plan", "true", "--circuit", "quick", stdout=output, stderr=output)
    assert (verb.wait(60), len(site.landed())) == (0, 1)


@pytest.mark.long
def test_a_closed_pipe_ends_a_follower_and_changes_no_exit_code_but_a_result_that_does_not_fit_is_a_failure(site):
    bead = site.bead(approve=False)
    for verb, code in {"--help": 0, "watch": 0, f"mount {bead}": 1}.items():
        reading, writing = os.pipe()
        os.close(reading)
        process = site.spawn(*verb.split(), stdout=writing, stderr=subprocess.PIPE)
        os.close(writing)
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", code), verb
    assert shell(site, "grid bead list >&- 2>&- <&-").returncode == 0
    cut = shell(site, "grid bead export > /dev/full")
    assert (cut.returncode, b"could not be written: No space left" in cut.stderr) == (1, True)
    assert b"Exception ignored" not in cut.stderr
    assert b"has been deleted" in shell(site, "mkdir gone; cd gone; rmdir ../gone; grid status").stderr


@pytest.mark.long
def test_a_pipe_that_does_not_block_gets_all_of_a_long_answer(site):
    site.load(*({"id": f"app-{number}", "description": "x" * 1000} for number in range(50)))
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, False)
    process = site.spawn("bead", "export", stdout=writing)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert (len(pipe.readlines()), process.wait(60)) == (50, 0)
