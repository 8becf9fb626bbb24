"""One run: a storm of faults and commands, a calm, and then a person who follows every remedy."""

import random
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from msgspec.structs import replace

from gridstation.base import crashpoints
from gridstation.base.database import DatabaseError
from gridstation.base.errors import DiskFull
from gridstation.base.home import Home
from gridstation.engine.ledger import Ledger
from gridstation.engine.loop import Loop
from gridstation.engine.schema import MIGRATIONS
from gridstation.engine.station import WORK_FOLDER, Limits, StationParts, SubstationParts
from gridstation.steps.circuits import built_in_circuits, resolve_circuit, with_configured_steps
from gridstation.steps.orders import order_for
from simulation.audit import Audit
from simulation.capabilities import capabilities_for, is_up_to_date, save_and_clean_up
from simulation.faults import FAULTS
from simulation.people import ACTIONS, Person
from simulation.world import FailingDatabase, Threads, Violation, World, require

REPLAY = "PYTHONPATH=tests .venv/bin/python -m simulation --seed"
STORM_STEPS = (200, 400, 900)
MOST_STEPS_TO_REST = 20_000
MOST_WRITES_IN_A_TICK = 2000
MOST_ROUNDS_OF_REMEDIES = 40
QUIET_LOOKS = 3
LONGEST_DAY = 25 * 3600


class Killed(BaseException):
    """Nothing in the engine catches it, just as nothing catches SIGKILL."""


class Result(NamedTuple):
    seed: int
    failure: str | None
    trace: list[tuple[float, str, str]]
    kinds: Counter
    """How often each kind of event and gate came up."""

    def story(self):
        return "\n".join(f"{at:11.3f}  {who:8}{what}" for at, who, what in self.trace)


def simulate(seed):
    with tempfile.TemporaryDirectory(prefix="grid-simulation-") as folder:
        run, failure = Run(seed, Path(folder)), None
        try:
            with mock.patch.object(crashpoints, "_reach", run.reach):
                run.storm()
                run.calm()
                run.mend()
        except Violation as violation:
            failure = str(violation)
        except Exception:
            failure = f"the station does not crash: {traceback.format_exc()}"
        finally:
            run.close()
    return Result(seed, failure, run.world.trace, run.audit.kinds)


BY_PULL_REQUEST = SimpleNamespace(config=SimpleNamespace(hooks=False), delivery=SimpleNamespace(uses_forge=True))


class Run:
    def __init__(self, seed, folder, limits=None):
        self.world = world = World(seed, ["app", "lib"][: 1 + seed % 2])
        self.chance = chance = world.chance
        circuits = built_in_circuits(max_rounds=chance.randint(1, 3))
        if seed % 5 == 4:
            circuits = {name: with_configured_steps([BY_PULL_REQUEST], circuit) for name, circuit in circuits.items()}
        limits = limits or Limits(
            max_sessions=chance.randint(1, 3),
            max_in_review=chance.choice([1, 10]),
            bead_usd=chance.choice([3, 100]),
            day_usd=chance.choice([6, 1000, 1000]),
            day_calls=chance.choice([7, 1000, 1000]),
        )
        if world.is_busy:
            limits = replace(limits, max_sessions=5, max_in_review=4, day_usd=1000, day_calls=1000)
        world.note("setting", f"{limits}, trouble {world.trouble}")
        substations = {
            name: SubstationParts(
                name=name,
                prefix=name,
                store=store,
                order_for=partial(order_for, "make test"),
                circuit_for=partial(resolve_circuit, circuits, "quick"),
                save_and_clean_up=partial(save_and_clean_up, world),
                stacks_on=frozenset() if world.is_serial else frozenset([name]),
                max_stack=3,
                is_up_to_date=is_up_to_date,
            )
            for name, store in world.stores.items()
        }
        ledger, verbs_ledger = (Ledger(folder / "ledger.db", synchronous=False) for _ in range(2))
        ledger.database = FailingDatabase(folder / "ledger.db", MIGRATIONS, label="ledger", synchronous=False)
        ledger.set_setting(WORK_FOLDER, "/work")
        capabilities = capabilities_for(world, circuits)
        self.station = StationParts(
            Home(folder, folder), ledger, substations, capabilities, world.runner, limits, world
        )
        self._verbs_station = replace(self.station, ledger=verbs_ledger)
        self.person = Person(world, self._verbs_station, circuits, self._verb_was_run)
        self.audit = Audit(world, self._verbs_station, self.person)
        self.loop = self.threads = self.rest = self.dies_in = None
        self._stormy = self._in_effect = False
        self._writes = 0
        # Each run leaves some disturbances out, so that the others get to their rare combinations.
        self._actions, self._faults = (
            {one: weight * chance.choice([0.01, 1, 1, 3]) for one, weight in table.items()}
            for table in (ACTIONS, FAULTS)
        )

    # The three phases

    def storm(self):
        chance = self.chance
        if self.world.is_busy:
            self.person.plan_a_night()
        for _ in range(chance.randint(1, 4)):
            self.person.think_of_work()
        self.audit.glance()
        self._stormy, people, faults = True, chance.choice([0.03, 0.1, 0.3]), chance.choice([0.01, 0.05, 0.15])
        if self.world.is_busy:
            people, faults = people / 5, faults / 5
        for _ in range(max(STORM_STEPS) if self.world.is_busy else chance.choice(STORM_STEPS)):
            if chance.random() < people:
                self._person_acts()
            elif chance.random() < faults:
                self._pick(self._faults)(self)
                self.audit.glance()
            elif self.loop is None and chance.random() < 0.4:
                beads = [bead.id for _, bead in self.person.beads()]
                self.start({chance.choice(beads)} if beads and chance.random() < 0.15 else None)
            elif not self.step():
                self.pass_time(until=min([*self.timers(), self.world.now() + 2]))
            if self.loop and chance.random() < 0.1:
                self.threads.hurry()
            if chance.random() < 0.04 and (unfinished := self.audit.statuses()):
                self._follow_remedies([chance.choice(unfinished)])

    def calm(self):
        """Faults stop. The station gets as far as it can alone, and then a restart must find nothing to do."""
        world = self.world
        world.note("phase", "faults stop")
        self._stormy, world.trouble, world.hopeless = False, 0, set()
        self.dies_in = self.station.ledger.database.fails_in = None
        for store in world.stores.values():
            store.down = False
        if self.loop:
            self.threads.hurry()
        self.audit.glance()
        self.come_to_rest()
        self.audit.at_rest()
        done = self.audit.progress
        self.stop("stopped while idle")
        self.come_to_rest()
        require(self.audit.progress == done, "an idle station has left nothing undone")

    def mend(self):
        self.world.note("phase", "a person follows the remedies")
        for _ in range(MOST_ROUNDS_OF_REMEDIES):
            if not (unfinished := self.audit.statuses()):
                break
            self._follow_remedies(unfinished)
            self.come_to_rest()
            self.audit.at_rest()
        require(not unfinished, "the remedies get every bead landed", [(one.id, why) for _, one, why in unfinished])
        self.audit.at_the_end()

    # The station's process

    def stop(self, how):
        if self.loop:
            self.world.note("station", how)
        self.loop = self.threads = self.rest = None

    def close(self):
        for station in (self.station, self._verbs_station):
            station.ledger.database.close()

    def timers(self):
        return self.rest.resume_times + self.rest.check_times if self.rest else []

    def reach(self, point):
        """At a crash point the station may die, or a person may get in between its look and its write."""
        if not self._in_effect:
            return
        self._writes += 1
        require(self._writes < MOST_WRITES_IN_A_TICK, "a tick comes to an end")
        if self.dies_in == 0:
            self.dies_in = None
            raise Killed(point)
        self.dies_in = self.dies_in and self.dies_in - 1
        if self._stormy and self.chance.random() < 0.01:
            self._in_effect = False
            self._person_acts()
            self._in_effect = True

    def start(self, scope):
        self.world.note("station", "up" if scope is None else f"up for {scope or 'a verb'}")
        self.threads, ids = Threads(), random.Random(self.chance.random())
        self.loop = Loop(self.station, self.threads, scope=scope, clock=self.world.now, chance=ids)
        self.world.ring()

    def _verb_was_run(self):
        """With the station down, a verb takes the lock and runs a loop that may start nothing."""
        self.world.ring()
        if self.loop is None:
            self.start(scope=set())

    def step(self):
        """Runs a worker or a tick, if there is one to run. The loop ticks only when a real one would wake."""
        world = self.world
        world.elapsed += 0.002
        world.runner.end_due()
        if self.loop is None:
            return False
        awake = world.rung or any(timer <= world.now() for timer in self.timers())
        if not (choices := len(self.threads.waiting) + awake):
            return False
        choice = self.chance.randrange(choices)
        self._in_effect, self._writes = True, 0
        try:
            if choice < len(self.threads.waiting):
                self.threads.run(choice, answer_late=self._stormy and self.chance.random() < 0.05)
            else:
                self.tick()
        except Killed as killed:
            self.stop(f"killed {killed}")
        finally:
            self._in_effect = False
        return True

    def tick(self):
        loop, database, self.world.rung = self.loop, self.station.ledger.database, False
        try:
            self.rest = loop.tick()
        except Killed:
            self.audit.after_tick(None)
            raise
        except (DatabaseError, DiskFull) as error:
            if isinstance(error, DatabaseError) and not database.failed:
                raise
            database.failed = False
            self.audit.after_tick(None)
            # The process waits for its workers before it exits, and nobody takes their answers.
            self.threads.hurry()
            with suppress(Killed):
                while self.threads.waiting:
                    self.threads.run(0)
            self.stop(f"stops loudly with {type(error).__name__}")
            return
        require(not database.failed, "a failed ledger write stops the station")
        self.audit.after_tick(loop, answers_pending=self.threads.owe_answers)
        if (loop.exit_mode or loop.scope is not None) and not self.rest.busy:
            alive = list(self.world.runner.alive)
            require(not (loop.exit_mode == "down" and alive), "down leaves no job", alive)
            self.stop("ends")

    # Time and chance

    def come_to_rest(self):
        """Rest is when nothing is under way or due by itself, and a few more looks at everything change nothing."""
        looks = Counter()
        for _ in range(MOST_STEPS_TO_REST):
            if self.loop is None:
                self.start(scope=None)
            if self.step():
                continue
            if self.rest.busy:
                require(self.world.runner.alive, "a busy station has something that will wake it")
                self.pass_time(until=min(self.timers(), default=float("inf")))
            elif self.rest.resume_times:
                wait = max(self.rest.resume_times) - self.world.now()
                require(wait <= LONGEST_DAY, "a clock that was set back holds nothing up", f"a wait of {wait} s")
                self.pass_time(until=min(self.rest.resume_times))
            elif self.rest.check_times and looks[self.audit.progress] < QUIET_LOOKS:
                looks[self.audit.progress] += 1
                self.pass_time(until=max(self.rest.check_times))
            else:
                return
        raise Violation("the station comes to rest")

    def pass_time(self, until):
        world = self.world
        ends = [process.ends for process in world.runner.alive.values()]
        world.elapsed = max(world.elapsed, min([*ends, world.elapsed + until - world.now()]))

    def _person_acts(self):
        beads = self.person.beads()
        if not beads or self.chance.random() < 0.06:
            self.person.think_of_work()
        else:
            self.person.act(self._pick(self._actions), *self.chance.choice(beads))
        self.audit.glance()

    def _follow_remedies(self, statuses):
        for name, bead, standing in statuses:
            self.person.follow(standing.remedy, name, bead)
            self.audit.glance()

    def _pick(self, weights):
        return self.chance.choices(list(weights), list(weights.values()))[0]
