"""Both ends of a job's journey, on real git and real processes. A stand-in takes the place of Temporal alone."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from support.cluster import machine_for
from support.jobs import forking
from support.scenes import in_round
from support.site import OWN_FILE, wait_for

from gridstation.base.home import home_at
from gridstation.compose import load
from gridstation.config import ComputeConfig
from gridstation.engine.lease import Lease, OpenLease
from gridstation.engine.outcomes import Usage
from gridstation.runtime.jobs import Exit
from gridstation.steps.compute.recipes import JobReply
from gridstation.workers import connection
from gridstation.workers.offer import Offer
from gridstation.workers.remote import RemoteJob, Workers
from gridstation.workers.tickets import Heartbeat, LeaseStatus
from gridstation.workers.transport import JobTransport, TransportUnavailable
from gridstation.workers.worker_job import WorkerJob


class StandIn:
    """Hands every job to one worker, whatever its queue, as a station that ignored the queues could."""

    def __init__(self, machine, offer):
        self.machine, self.offer, self.jobs = machine, offer, {}
        machine.server = self

    def is_served(self, queue):
        return True

    def start(self, ticket, queue):
        grid = load(home_at(self.machine.repo))
        worker_job = WorkerJob(grid, self.offer, ticket, lambda news: None)
        self.jobs[ticket.job] = worker_job, threading.Thread(target=worker_job.run)
        self.jobs[ticket.job][1].start()

    def lease_status(self, job_id, within):
        worker_job, thread = self.jobs[job_id]
        thread.join(0.05)
        return LeaseStatus(thread.is_alive(), self.offer.name, object(), worker_job.heartbeat)

    def stop(self, job_id):
        self.jobs[job_id][0].stop()


@pytest.fixture
def pair(make_site, tmp_path, monkeypatch, no_server):
    def make(steps, offer, station={}, **settings):  # noqa: B006
        site = make_site(compute={"temporal": no_server, "steps": dict.fromkeys(steps, "any")}, **station)
        machine = machine_for(site, tmp_path / "box", **settings)
        server = StandIn(machine, Offer("box", **offer))
        monkeypatch.setitem(
            sys.modules, "gridstation.workers.temporal_client", SimpleNamespace(TemporalClient=lambda *_: server)
        )
        monkeypatch.setattr(connection, "require_extra", lambda: None)
        return site, machine

    return make


def drain(site):
    """In this process, where the stand-in is."""
    site.grid("up", "--until-idle")


def test_a_worker_builds_with_its_own_agent_and_no_value_of_the_stations_travels(pair):
    absent = {"environments": {"script": {"command": ["not-installed"]}}}
    site, machine = pair(
        ["build", "validation"],
        {"plans": True, "agents": ("script",)},
        {"agents": absent, "files": {"gone.md": "x\n", ".gitignore": "*.dat\n"}},
        app={"env": {"KEY": "own"}, "setup": "echo prepared > litter"},
    )
    site.configure(app={"env": {"PLAN_KEY": "secret"}}, agents={"environments": {"script": {"env": {"KEY": "secret"}}}})
    build = 'echo "$KEY$PLAN_KEY" > key.txt; git rm -q gone.md; echo > forced.dat; git add -f forced.dat\n'
    machine.role("build", build + "git commit -qm Mine; chmod +x key.txt")
    bead = site.bead(plan="test -x key.txt && test -e litter")

    drain(site)

    assert (site.state(bead), site.on_base("show", "main:key.txt")) == ("landed", "own")
    assert site.landed() == {".gitignore", "forced.dat", "key.txt"}
    everything = subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=site.origin)
    assert b"The file exists." in everything
    assert b"secret" not in everything
    assert not site.on_base("for-each-ref", "refs/grid")


def test_a_worker_that_allows_only_programs_runs_no_plan_and_no_setup(pair, monkeypatch):
    monkeypatch.setattr("gridstation.engine.transitions.ATTEMPTS_PER_STEP", 1)
    site, machine = pair(["validation"], {"programs": ("cat",)}, {"files": {"cat": "#!/bin/sh\necho impostor\n"}})
    machine.configure(app={"setup": f"touch {machine.root}/ran", "copy": [".env"], "env": {"PATH": f".:{os.defpath}"}})
    (machine.repo / ".env").write_text("key\n")
    (site.repo / "cat").chmod(0o755)

    assert site.grid("compute", "run", "--label", "any", "cat", "README.md").out == "app\n"
    assert ".env" in site.grid("compute", "run", "--label", "any", "cat", ".env", code=1).out
    assert "--program" in site.grid("compute", "run", "--label", "any", "./cat", code=126).err
    bead = site.bead(plan=f"touch {machine.root}/ran")
    drain(site)

    [gate] = site.gates()
    assert "Its owner has not allowed jobs of the kind plan." in gate["reason"]
    assert (site.round(bead)["round"], (machine.root / "ran").exists()) == (1, False)


def test_a_worker_stops_a_builder_over_its_budget_unasked_and_its_work_and_a_persons_edit_are_both_kept(pair):
    site, machine = pair(["build"], {"agents": ("script",)}, {"budget": {"bead_usd": 1}})
    machine.server.stop = lambda job_id: None
    by_hand = f'echo mine > "$(echo {site.root}/user/.local/state/*/app-*/session-*/app-*)/by-hand"\n'
    machine.role("build", OWN_FILE + by_hand + """echo '{"usage": {"cost_usd": 2}}'\n""" + wait_for("never") + "> late")
    bead = site.bead()

    drain(site)

    assert ([gate["kind"] for gate in site.gates()], site.round(bead)["cost_usd"]) == (["budget"], 2)
    assert [(site.worktree(bead) / name).exists() for name in (f"{bead}.txt", "late")] == [True, False]
    [saved] = site.refs("refs/grid/saved")
    assert site.git("show", f"{saved}:by-hand") == "mine"


def test_a_worker_in_the_stations_own_clone_clears_away_only_its_own_refs(make_site):
    site = make_site()
    repository = load(home_at(site.repo)).projects["app"].repository
    station, worker = (JobTransport(repository, None, "job", end) for end in ("station", "worker"))
    worker.send(reply := worker.pack("out", {}, []), worker.ref("out"))

    assert station.fetch("out") == reply
    worker.delete_local_refs()

    assert site.git("for-each-ref", "--format=%(objectname)", "refs/grid") == reply


def workers_with(monkeypatch, lease_status, receive):
    """The station's end, with these in the place of Temporal and the git remote."""
    monkeypatch.setattr("gridstation.workers.remote.JobTransport", Mock())
    monkeypatch.setattr(OpenLease, "job", None)
    monkeypatch.setattr(RemoteJob, "receive", receive)
    workers = Workers(ComputeConfig(), {}, SimpleNamespace(lease_status=lease_status))
    monkeypatch.setattr(workers, "_remote_job", lambda open_lease: RemoteJob(open_lease, None, Mock(), None))
    return workers


def test_spend_is_counted_while_the_remote_is_away_and_after_a_reply_that_cannot_be_read(tmp_path, monkeypatch):
    statuses = [LeaseStatus(True, "box", 1, Heartbeat(replies=1, used=Usage(cost_usd=1)))] * 2
    statuses += [LeaseStatus(True, "box", 2, Heartbeat(used=Usage(cost_usd=2), cut_off=True)), LeaseStatus(False)]
    receive = Mock(side_effect=[TransportUnavailable("Away.")] * 2 + [JobReply("box", Exit("lost", reason="Garbled."))])
    workers = workers_with(monkeypatch, lambda *_: statuses.pop(0), receive)
    open_lease = OpenLease("job", tmp_path, Lease("any", "box", waiting="Away."), lambda: None)

    for _ in range(2):
        with pytest.raises(TransportUnavailable):
            workers.dispatch(open_lease)
        # Were the reason cleared at each try, each would be told as news.
        assert (open_lease.lease.waiting, open_lease.lease.used.cost_usd) == ("Away.", 1)
    workers.dispatch(open_lease)
    workers.dispatch(open_lease)

    assert (open_lease.lease.ended.reason, open_lease.lease.used) == ("Garbled.", Usage(at_least_usd=2))


@pytest.mark.parametrize("status", [None, LeaseStatus(False)], ids=["forgotten", "ended"])
def test_a_job_that_ran_while_the_station_was_away_counts_with_what_its_log_came_with(tmp_path, monkeypatch, status):
    workers = workers_with(monkeypatch, lambda *_: status, lambda _: JobReply("box", used=Usage(cost_usd=3)))
    open_lease = OpenLease("job", tmp_path, Lease("any", notes={"asked": ""}), lambda: None)

    workers.acquire(open_lease)

    lease = open_lease.lease
    assert (lease.holder, lease.ended.ending, lease.used) == ("box", "lost", Usage(at_least_usd=3))


def test_a_remote_that_hangs_holds_up_neither_a_stop_nor_a_release(pair, monkeypatch):
    site, machine = pair(["build"], {"agents": ("script",)}, {"budget": {"bead_usd": 1}})
    for module in ("worker_job", "transport"):
        monkeypatch.setattr(f"gridstation.workers.{module}.OPTIONAL_EXCHANGE_SECONDS", 0.3)
    monkeypatch.setattr("gridstation.workers.worker_job.FIRST_LOG_PAUSE_SECONDS", 0)
    # The first push of the log hangs, and so does the deletion.
    (hook := site.origin / "hooks/update").parent.mkdir()
    hang = f"touch {machine.root}/hung; SITE={site.root}; {wait_for('never')} touch {site.root}/waited-out; exit 1"
    cases = f'*"/out "*[1-9a-f]*) [ -e {machine.root}/hung ] && exit;; *" "*[1-9a-f]*) exit;;'
    hook.write_text(f'#!/bin/sh\ncase "$1 $3" in {cases} esac\n{hang}')
    hook.chmod(0o755)
    spend = """echo '{"usage": {"cost_usd": 2}}'\n"""
    machine.role("build", OWN_FILE + "echo thinking\n" + wait_for("hung") + spend + wait_for("never"))
    bead = site.bead()

    drain(site)

    assert (site.round(bead)["cost_usd"], (site.worktree(bead) / f"{bead}.txt").exists()) == (2, True)
    assert not (site.root / "waited-out").exists()


@pytest.mark.long
def test_a_worker_holds_a_job_to_its_own_limits_and_the_station_names_the_setting(pair, monkeypatch):
    monkeypatch.setattr("gridstation.engine.transitions.ATTEMPTS_PER_STEP", 1)
    site, _ = pair(["validation"], {"plans": True}, limits={"processes": 20})
    site.bead(plan=forking(60))
    drain(site)
    [gate] = site.gates()
    assert "more than 20 processes" in gate["reason"] and "limits.processes" in gate["reason"]


@pytest.mark.long
def test_a_worker_runs_check_and_setup_for_the_change_and_says_what_a_plan_rewrote(pair):
    app = {"setup": "grep -v typo README.md > installed", "validation_plan": "cmp README.md installed && echo 1 > made"}
    site, _ = pair(["validation"], {"plans": True}, station={"app": app, "files": {"made": "1\n"}}, app=app)
    assert "passed" in site.grid("check").out
    rounds = ["echo typo > README.md", "echo new > README.md; echo 2 > made", "echo 1 > made"]
    site.role("build", "".join(in_round(number, script) for number, script in enumerate(rounds, start=1)))
    bead = site.bead(plan=None)
    drain(site)
    _, second, third = site.calls()
    assert "setup failed" in second.brief and "-2\n+1" in third.brief and site.state(bead) == "landed"
