"""A scratch repository with a bare remote, a scratch HOME and a shell script for an agent, driven through `grid`."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil
from click.testing import CliRunner

from gridstation.cli import grid

GRID = str(Path(sys.executable).with_name("grid"))

# Each call records itself and its brief, then runs the script for its role. $SITE is the site's folder.
AGENT = r"""SITE=$(dirname "$0"); export SITE
cat > "$SITE/briefs/$$"
printf '%s\n' "$GRID_BEAD_ID|$GRID_ROLE|$GRID_LANE|$GRID_ROUND|$GRID_MODEL|$$" >> "$SITE/calls"
. "$SITE/roles/$GRID_ROLE"
"""
OWN_FILE = 'echo "$GRID_BEAD_ID" > "$GRID_BEAD_ID.txt"\n'
ROUND_FILE = 'echo "$GRID_ROUND" > round.txt\n'


def result(value):
    """Script that writes an agent's result."""
    return f"cat > \"$GRID_RESULT\" <<'JSON'\n{json.dumps(value)}\nJSON\n"


def grade(letter, rationale="As the rubric says."):
    return result({"grade": letter, "rationale": rationale})


def wait_for(flag):
    """Script that waits, for a minute at most, until the test calls `site.signal(flag)`."""
    return f'for _ in $(seq 1200); do [ -e "$SITE/{flag}" ] && break; sleep 0.05; done\n'


def until(condition, seconds=60):
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"not true within {seconds} s"
        # Ever less often, for asking takes the processor from what is waited for.
        time.sleep(min(0.03 + waited / 20, 0.2))
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def toml(tables, prefix=""):
    plain = [f"{json.dumps(k)} = {json.dumps(v, ensure_ascii=False)}" for k, v in tables.items() if type(v) is not dict]
    inner = [
        toml(value, f"{prefix}.{json.dumps(key)}".lstrip(".")) for key, value in tables.items() if type(value) is dict
    ]
    return "\n".join([*([f"[{prefix}]"] if prefix else []), *plain, *inner, ""])


def merged(base, changes):
    both = {
        key: merged(base[key], value) for key, value in changes.items() if type(base.get(key)) is type(value) is dict
    }
    return {key: value for key, value in (base | changes | both).items() if value is not None}


class Call(NamedTuple):
    bead: str
    role: str
    lane: str
    round: int
    model: str
    pid: int
    brief: str


class Output(NamedTuple):
    code: int
    out: str
    err: str


class Site:
    """`app` holds settings of its one substation. Other keywords are tables of grid.toml; None removes a key."""

    def __init__(self, root, *, remote=True, files=None, app=None, **tables):
        self.root, self.repo, self.origin = root, root / "app", root / "origin.git" if remote else None
        self.processes = []
        for folder in ("app", "user", "briefs", "roles"):
            (root / folder).mkdir(parents=True)
        (root / "user/.gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.org\n")
        (root / "agent.sh").write_text(AGENT)
        (root / "calls").touch()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.role("build", OWN_FILE)
        for role in ("readiness", "spec-critic", "critic"):
            self.role(role, grade("A"))
        self.role("lens", result({"context": [], "violations": []}))
        self.role("specify", result({"summary": "Add it.", "acceptance": ["The file exists."], "steps": ["Write it."]}))
        self.config = {
            "station": {"circuit": "quick", "sandbox": "off", "keep_awake": False},
            "agents": {
                "environment": "script",
                "environments": {"script": {"command": ["sh", str(root / "agent.sh")]}},
            },
            "substations": {"app": {"root": ".", "base": "main", "delivery": "merge", "untested_seconds": 0}},
        }
        self.configure(app=app, **tables)
        self.base = self.config["substations"]["app"].get("base", "main")
        self.git("init", "-q", "-b", self.base, "--template=")
        self.commit({"README.md": "app\n", **(files or {})}, "Start")
        if remote:
            self.git("clone", "-q", "--bare", "--template=", ".", str(self.origin))
            self.git("remote", "add", "origin", str(self.origin))
            self.git("update-ref", f"refs/remotes/origin/{self.base}", "HEAD")

    # Setting the scene

    def configure(self, app=None, **tables):
        self.config = merged(merged(self.config, tables), {"substations": {"app": app or {}}})
        (self.repo / "grid.toml").write_text(toml(self.config))

    def role(self, role, script):
        # Replaced, not rewritten, for a running agent may be reading it.
        (self.root / "roles/new").write_text(script + "\n")
        (self.root / "roles/new").replace(self.root / "roles" / role)

    def signal(self, flag):
        (self.root / flag).touch()

    def git(self, *arguments, cwd=None):
        done = subprocess.run(["git", *arguments], cwd=cwd or self.repo, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, (arguments, done.stderr)
        return done.stdout.strip()

    def commit(self, files, message="A person's commit", *, push=False):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-qm", message)
        if push:
            self.git("pull", "-q", "--rebase", "origin", self.base)
            self.git("push", "-q", "origin", self.base)

    def bead(self, *options, title="Add a file", plan="ls *.txt", approve=True):
        described = ("--description", "Add a text file named after this bead.", "--acceptance", "The file exists.")
        made = self.json("bead", "create", *described, *(("--plan", plan) if plan else ()), *options, "--", title)
        if approve:
            self.grid("approve", made["id"])
        return made["id"]

    def load(self, *records, substation=None):
        usual = {"title": "Add a file", "priority": 2, "acceptance_criteria": "The file exists."}
        usual |= {"metadata": {"validation_plan": "true"}, "created_at": "2026-01-01T00:00:00Z"}
        lines = "".join(json.dumps(usual | record) + "\n" for record in records)
        self.grid("bead", "import", "-", *(("--substation", substation) if substation else ()), stdin=lines)

    # Running grid

    def grid(self, *arguments, code=0, stdin="", env=None, cwd=None):
        """Runs a short verb inside the test's own process, which is ten times as quick as `run`."""
        with mock.patch.dict(os.environ, self.env | (env or {}), clear=True), contextlib.chdir(cwd or self.repo):
            done = CliRunner().invoke(grid, arguments, input=stdin, catch_exceptions=False, prog_name="grid")
        assert code in (None, done.exit_code), (arguments, done.stdout, done.stderr)
        return Output(done.exit_code, done.stdout, done.stderr)

    def json(self, *arguments, **options):
        split = arguments.index("--") if "--" in arguments else len(arguments)
        return json.loads(self.grid(*arguments[:split], "--json", *arguments[split:], **options).out)

    def spawn(self, *arguments, env=None, cwd=None, **options):
        with (self.root / "station.log").open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "text": True} | options
            process = subprocess.Popen([GRID, *arguments], cwd=cwd or self.repo, env=self.env | (env or {}), **options)
        self.processes.append(process)
        return process

    def run(self, *arguments, code=0, **options):
        """Runs `grid` as a process of its own, to its end."""
        process = self.spawn(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        out, err = process.communicate(timeout=100)
        assert "Traceback (most recent" not in err, err
        assert code in (None, process.returncode), (arguments, out, err)
        return Output(process.returncode, out, err)

    def drain(self, *arguments, **options):
        """In the test's own process, which saves half a second, unless it needs an environment of its own."""
        done = (self.run if "env" in options else self.grid)("up", "--until-idle", *arguments, **options)
        assert "Traceback (most recent" not in done.err, done.err
        return done

    def up(self, **options):
        station = self.spawn("up", **options)
        until(lambda: station.poll() is not None or self.json("status")["pid"] == station.pid)
        assert station.returncode is None, (self.root / "station.log").read_text()
        return station

    # Looking at what happened

    def calls(self, role=None, bead=None):
        rows = [line.rsplit("|", 5) for line in (self.root / "calls").read_text().splitlines()]
        calls = [
            Call(name, its_role, lane, int(number), model, int(pid), (self.root / "briefs" / pid).read_text())
            for name, its_role, lane, number, model, pid in rows
        ]
        return [call for call in calls if role in (None, call.role) and bead in (None, call.bead)]

    def round(self, bead):
        return self.json("bead", "round", bead)

    def state(self, bead):
        return self.round(bead)["state"]

    def reaches(self, bead, state):
        until(lambda: self.state(bead) == state)

    def gates(self):
        return self.json("gate", "ls")

    def worktree(self, bead):
        return Path(self.round(bead)["worktree"])

    def on_base(self, *arguments):
        return self.git(*arguments, cwd=self.origin or self.repo)

    def landed(self):
        """The files on the base branch, less the two that every site starts with."""
        names = self.on_base("ls-tree", "-r", "-z", "--name-only", self.base).split("\0")
        return set(names) - {"README.md", "grid.toml", ""}

    def refs(self, prefix="refs/"):
        return self.git("for-each-ref", "--format=%(refname)", prefix).splitlines()

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                process.terminate()
                try:
                    process.wait(20)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()
        # Agents outlive a killed station on purpose.
        if self.processes and self.repo.exists():
            self.grid("down", code=None)
