"""All that lies outside the engine: the clock, threads, work stores, jobs and repositories."""

import random
import sqlite3
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from gridstation.base.database import Database
from gridstation.base.errors import GridError
from gridstation.beads.edits import check_edit, edited
from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import to_bead
from gridstation.runtime.jobs import Exit, Job, Progress

# Local time, as a budget's day is, and close enough to midnight for many runs to cross it.
START = datetime(2030, 1, 15, 23, 59, 30).timestamp()


class Violation(BaseException):
    """No Exception, which the engine would take for one step's failure."""


def require(holds, invariant, detail=""):
    if not holds:
        raise Violation(f"{invariant}: {detail}")


class World:
    def __init__(self, seed, names):
        self.chance = random.Random(seed)
        self.elapsed = 0.0
        self.skew = 0.0
        self.trouble = self.chance.choice([0.05, 0.2, 0.5])
        """How often a job, a verdict or a call to git goes wrong."""
        self.hopeless = set()
        """The beads whose plan fails whatever is built, which is what drives a session to its caps."""
        self.is_serial = seed % 3 == 1
        """Whether stacks and the train are off, so that a bead waits for its blockers and one lands at a time."""
        self.is_busy = seed % 6 in (0, 2)
        """Whether it starts with many quick beads and is disturbed less, so that stacks and the train fill up."""
        self.must_hold = {}
        """By session, the beads whose work its worktree must start from."""
        self.may_land = set()
        """The sessions whose blockers were closed when their latest step started."""
        self.rung = False
        self.trace = []
        self.stores = {name: Store(self) for name in names}
        self.repositories = {name: Repository(self.chance.choice(["merge", "merge", "branch"])) for name in names}
        if self.is_busy:
            self.repositories["app"].delivery = "merge" if seed % 6 else "branch"
            self.trouble = min(self.trouble, 0.2)
        self.runner = Runner(self)

    def now(self):
        return START + self.elapsed + self.skew

    def ring(self):
        self.rung = True

    def goes_wrong(self, share=1.0):
        return self.chance.random() < self.trouble * share

    def bead_of(self, work):
        process = self.runner.processes.get(work)
        return process and process.job.env["bead"]

    def note(self, who, what):
        self.trace.append((self.elapsed, who, what))


@dataclass
class Late:
    """The answer of work that is done, while the world goes on changing."""

    answer: object

    def __call__(self):
        return self.answer


class Threads(Executor):
    """Work waits here until the run picks it, so that any order of workers, ticks and people comes up."""

    def __init__(self):
        self.waiting = []
        self.slow = []
        """Work that is not picked until `hurry` is called."""

    def submit(self, work):
        self.waiting.append((future := Future(), work))
        return future

    def run(self, index, *, answer_late=False):
        future, work = self.waiting.pop(index)
        try:
            answer = work()
        except Exception as error:
            future.set_exception(error)
        else:
            if answer_late:
                self.slow.append((future, Late(answer)))
            else:
                future.set_result(answer)

    @property
    def owe_answers(self):
        return any(isinstance(work, Late) for _, work in self.waiting + self.slow)

    def hurry(self):
        self.waiting, self.slow = self.waiting + self.slow, []


class FailingDatabase(Database):
    """After `fails_in` more writes, one fails with its statements run and its transaction still open."""

    fails_in = None
    failed = False

    @contextmanager
    def transaction(self):
        with super().transaction() as connection:
            yield connection
            if self.fails_in == 0:
                self.fails_in, self.failed = None, True
                raise sqlite3.OperationalError("database or disk is full")
            if self.fails_in:
                self.fails_in -= 1


class Store:
    """A work store in memory. People `put` and `edit`; the rest is the station's side, which an outage cuts off."""

    poll_seconds = None
    touched = ()

    def __init__(self, world):
        self._world = world
        self._records = {}
        self._version = 0
        self.truth = StoreSnapshot({})
        self.down = False
        self.on_update = None

    def put(self, bead_id, record):
        self._records[bead_id] = record
        beads = self.truth.beads | {bead_id: record and to_bead(record)}
        self.truth = StoreSnapshot({name: bead for name, bead in beads.items() if bead})
        self._version += 1
        self._world.ring()

    def edit(self, bead_id, edit):
        check_edit(self.truth, bead_id, edit)
        self.put(bead_id, edited(self._records[bead_id], edit, actor="", at=""))

    def version(self):
        self._answer()
        return self._version

    def snapshot(self):
        self._answer()
        return self.truth

    graph = snapshot

    def snapshot_around(self, ids, **_):
        return self.snapshot()

    def closed_since(self, bead_id, moment):
        return False

    def update(self, bead_id, edit, actor, *, if_status=None):
        bead = self.snapshot().get(bead_id)
        if bead is None or if_status not in (None, bead.status):
            return None
        self.edit(bead_id, edit)
        self.on_update(bead, self.truth.get(bead_id))
        if self._world.goes_wrong(0.2):
            raise GridError("The store made the write, and its answer was lost.", "Try again.")
        return self.truth.get(bead_id)

    def _answer(self):
        if self.down:
            raise GridError("The store is down.", "Bring it back.")


@dataclass
class Repository:
    """A piece of work is named after the job that built it, and a tree is that work with all the work beneath it."""

    delivery: str
    base: list = field(default_factory=list)
    worktrees: dict = field(default_factory=dict)
    """Each session's latest work."""
    branches: dict = field(default_factory=dict)
    """The work that waits for a person to merge it, by bead."""
    auto_merges: set = field(default_factory=set)
    """The sessions whose branch may be merged without the station."""
    passed: set = field(default_factory=set)
    accepted: set = field(default_factory=set)
    """Each work and lane that a critic or a person has let through."""


@dataclass
class Process:
    id: str
    job: Job
    started: float
    ends: float
    fate: Exit
    full_cost: float | None
    dice: float
    """Decides what it answers, so that it answers the same however often it is collected."""
    stop_asked: bool = False
    exit: Exit | None = None
    cost: float | None = None

    @property
    def session(self):
        return self.id.partition("/")[0]

    def cost_at(self, elapsed):
        return self.full_cost and round(self.full_cost * min(1, (elapsed - self.started) / self.fate.seconds), 2)


class Runner:
    def __init__(self, world):
        self._world = world
        self.processes = {}
        self.alive = {}
        self.on_submit = None

    def submit(self, job_id, job):
        world, chance = self._world, self._world.chance
        self.on_submit(job_id, job)
        seconds = chance.choice([0.1, 0.3, 0.3, 1.2])
        seconds *= 4 if world.is_busy and "land." in job_id else 1
        ending, code = "exited", 0
        if world.goes_wrong():
            ending, code = chance.choice(
                [("exited", 1), ("exited", 1), ("exited", 75), ("timeout", 143), ("stalled", 143)]
            )
        cost = chance.choice([None, 0.1, 0.5, 2]) if "model" in job.env else None
        fate = Exit(ending, code, seconds)
        process = Process(job_id, job, world.elapsed, world.elapsed + seconds, fate, cost, chance.random())
        self.processes[job_id] = self.alive[job_id] = process
        world.note("job", f"{job_id} starts")

    def find(self, job_id):
        process = self.processes.get(job_id)
        return Progress.ABSENT if process is None else process.exit or Progress.RUNNING

    def stop(self, job_id):
        if (process := self.alive.get(job_id)) and not process.stop_asked:
            process.stop_asked = True
            process.ends = min(process.ends, self._world.elapsed + self._world.chance.choice([0.01, 0.2]))

    def place(self, job_id):
        return None

    def files(self, job_id):
        return Path(job_id)

    def end_due(self):
        for process in [one for one in self.alive.values() if one.ends <= self._world.elapsed]:
            cut_off = process.ends < process.started + process.fate.seconds
            self.end(process, Exit("stopped", 143) if cut_off else process.fate)

    def end(self, process, how):
        del self.alive[process.id]
        process.exit, process.cost = how, process.cost_at(self._world.elapsed)
        self._world.note("job", f"{process.id} ends: {how.ending} {how.code}, cost {process.cost}")
        self._world.ring()
