"""Leases on this machine's own slots, which need nothing but Python and git."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
from msgspec.structs import replace
from support.packs import offer
from support.site import ROUND_FILE, toml, until

from gridstation.base.errors import GridError
from gridstation.base.home import home_at
from gridstation.compose import load
from gridstation.engine.lease import LeasingRunner, lease_in
from gridstation.engine.slots import OwnSlots
from gridstation.runtime.jobs import Exit, Job, Need, Progress
from gridstation.workers import running


def test_a_job_waits_for_a_slot_and_a_second_runner_finds_every_lease(tmp_path):
    first, second = (LeasingRunner(lambda: tmp_path, lambda: None, lambda _: OwnSlots(tmp_path, 1)) for _ in range(2))
    script = 'echo "$0" >> ran; while [ ! -e go ]; do sleep 0.02; done'
    for name in ("a", "b", "c"):
        job = Job(
            command=("sh", "-c", script, name), workdir=tmp_path, commit="", inherit=("PATH",), timeout=60, need=Need()
        )
        first.submit(name, job)
        until(lambda: lease_in(tmp_path / name).holder or lease_in(tmp_path / name).waiting)  # noqa: B023
    assert lease_in(tmp_path / "b").waiting == "Every slot of this machine is taken (slots = 1)."
    assert [second.find(name) for name in "abz"] == [Progress.RUNNING, Progress.RUNNING, Progress.ABSENT]

    second.stop("b")
    until(lambda: second.find("b") == Exit("stopped"))
    (tmp_path / "go").touch()
    until(lambda: all(isinstance(second.find(name), Exit) for name in "ac"))

    assert second.find("c").succeeded
    assert (tmp_path / "ran").read_text() == "a\nc\n"

    first.submit("d", replace(job, workdir=tmp_path / "gone"))
    until(lambda: isinstance(first.find("d"), Exit))
    assert first.find("d").reason == f"{tmp_path}/gone was deleted while it waited for a slot."


def test_a_command_is_bounded_and_leaves_the_checkout_alone(make_site):
    allowed = ["cat", "echo", "rm", "seq", "sleep", "no-such-program"]
    site = make_site(remote=False, compute={"allow": allowed}, files={"inner/a.txt": "old\n"})
    (site.repo / "inner/a.txt").write_text("edited\n")

    def run(*arguments, code=0):
        answer = site.json("compute", "run", *arguments, code=code)
        assert answer["exit_code"] == code
        return answer["problem" if code >= 124 else "output"]

    assert run("--folder", "inner", "--", "cat", "a.txt") == "edited"
    assert run("--", "echo", "  $HOME; *") == "  $HOME; *"
    assert run("--", "rm", "README.md") == ""
    assert "missing" in run("--", "cat", "missing", code=1)
    counted = run("--", "seq", "100000")
    assert len(counted) < 65_000 and "left out" in counted and counted.endswith("100000")
    assert run("--timeout", "0.1s", "--", "sleep", "60", code=124).startswith("It reached its time limit of ")
    assert "not on the allow-list" in run("--", "sh", "-c", "true", code=126)
    assert "not on the allow-list" in run("--", "./cat", code=126)
    assert "outside the checkout" in run("--folder", "..", "--", "cat", code=126)
    assert "not installed" in run("--", "no-such-program", code=127)

    assert site.git("status", "--porcelain") == "M inner/a.txt"
    assert site.refs() == ["refs/heads/main"]
    assert len(site.git("worktree", "list").splitlines()) == 1


def test_a_program_that_ends_in_no_time_is_not_taken_for_a_refused_one(make_site, monkeypatch):
    site, result_of = make_site(remote=False, compute={"allow": ["sh"]}), running.result_of
    monkeypatch.setattr(
        running, "result_of", lambda runner, job, ended, where: result_of(runner, job, replace(ended, seconds=0), where)
    )

    assert site.grid("compute", "run", "sh", "-c", "echo mine; exit 127", code=127)[1:] == ("mine\n", "")
    assert site.grid("compute", "run", "true", code=126).out == ""


def test_a_circuit_step_runs_a_command_in_a_slot_and_sends_a_failure_back(make_site, monkeypatch):
    site = make_site(
        station={"packs": ["second"], "circuit": "second"}, compute={"allow": ["grep"], "steps": {"build": "local"}}
    )
    offer(
        site,
        "second",
        """
        from gridstation import Circuit, Pack, Step

        GREP = {"command": "grep -q 2 round.txt"}
        CHECK = Step(name="check", capability="compute.run", after="validation", params=GREP)
        PACK = Pack(name="second", circuits=[Circuit(name="second", extends="quick", steps=[CHECK])])
        """,
    )
    monkeypatch.syspath_prepend(site.env["PYTHONPATH"])
    site.role("build", ROUND_FILE)
    bead = site.bead()

    site.drain()

    story = site.round(bead)
    assert (story["state"], story["round"]) == ("landed", 2)
    assert "grep ended with exit 1." in site.calls()[1].brief
    assert {step["path"]: step["where"] for step in story["steps"] if step["where"]} == {
        "build": "this machine",
        "check": "this machine",
    }


@pytest.mark.parametrize(
    ("compute", "said"),
    [
        ({"steps": {"validaton": "local"}}, 'Did you mean "validation"?'),
        ({"steps": {"workspace": "local"}}, "is no step or role that can take a lease"),
        ({"steps": {"critic": "gpu"}}, "compute.temporal is missing"),
        ({"steps": {"build": "a/b"}}, 'cannot be "a/b"'),
        ({"temporal": "http://localhost"}, "is no host and port"),
        ({"key_env": "sk-123.abc"}, "is no variable's name"),
        ({"tls_cert": "me.pem"}, "go together"),
        ({"remote": "--mirror"}, "is no remote's name"),
        ({"expiry": "1s"}, "too short"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, compute, said):
    (tmp_path / "grid.toml").write_text(toml({"compute": compute}))
    with pytest.raises(GridError) as refusal:
        load(home_at(tmp_path))
    assert said in str(refusal.value)


def test_workers_are_refused_with_a_remedy_where_they_could_not_work(make_site, monkeypatch, no_server):
    site = make_site(compute={"temporal": no_server, "steps": {"validation": "any"}})
    probe = "import sys; from gridstation.cli import grid; grid(['status'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], cwd=site.repo, env=site.env, text=True).split()
    remote = "gridstation.workers.remote"
    assert find_spec(remote), "A module that does not exist is never loaded."
    assert not {"temporalio", "asyncio", remote} & set(loaded)

    monkeypatch.setitem(sys.modules, "temporalio", None)
    for verb in (["up"], ["worker", "--plans"], ["compute", "run", "--label", "any", "true"]):
        assert "pip install '.[cluster]'" in site.grid(*verb, code=1).err
    assert "you have allowed none" in site.grid("worker", code=1).err
    assert 'Did you mean "script"?' in site.grid("worker", "--agent", "scrip", code=1).err
    site.configure(compute={"temporal": None, "steps": None})
    assert "--temporal localhost:7233" in site.grid("worker", "--plans", code=1).err
    site.configure(compute={"temporal": no_server, "steps": {"validation": "any"}, "remote": "jobs"})
    assert "git remote add jobs URL" in site.grid("up", code=1).err
