"""What a person does: with grid's verbs, or behind the station's back with another tool."""

from contextlib import suppress

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.model import Edge, timestamp
from gridstation.engine import intents
from gridstation.engine.intents import Park, Pause, Retry
from gridstation.engine.records import Approval
from gridstation.steps.circuits import CIRCUIT_TERM
from gridstation.steps.rulings import rulings
from simulation.capabilities import judged

ACTOR = "pat"
MOST_BEADS = 7


class Person:
    """Each action takes a substation's name and a bead. The station's ledger connection is a verb's own."""

    def __init__(self, world, station, circuits, wake):
        self._world, self._chance = world, world.chance
        self._station, self._ledger = station, station.ledger
        self._circuits = circuits
        self._wake = wake
        self._filed = 0
        self.granted = {}
        """The revision of each bead that is approved, as far as the person's own verbs go."""
        self.expects = set()
        """The beads that the person has approved, and done nothing since to stop."""

    def beads(self):
        return [(name, bead) for name, store in self._world.stores.items() for bead in store.truth.beads.values()]

    def act(self, action, name, bead):
        self._world.note("person", f"{action.__name__.replace('_', ' ')} {bead.id}")
        with suppress(GridError):
            action(self, name, bead)

    def file(self, name, circuit, priority):
        self._filed += 1
        store, bead_id = self._world.stores[name], f"{name}-{self._filed}"
        record = {"id": bead_id, "title": "Work", "priority": priority, "metadata": {CIRCUIT_TERM: circuit}}
        store.put(bead_id, record | {"created_at": timestamp(self._world.now())})
        self._world.note("person", f"file {bead_id}: P{priority}, {circuit}")
        return store.truth.get(bead_id)

    def think_of_work(self):
        if self._filed < MOST_BEADS:
            name = self._chance.choice(list(self._world.stores))
            # Short circuits more often, or few beads would get as far as the landing while faults last.
            shares = [1 / len(circuit.steps) for circuit in self._circuits.values()]
            (circuit,) = self._chance.choices(list(self._circuits), shares)
            bead = self.file(name, circuit, self._chance.randrange(3))
            if self._chance.random() < 0.3:
                self._world.hopeless.add(bead.id)
            for action, share in ((Person.add_blocker, 0.3), (Person.approve, 0.9)):
                if self._chance.random() < share:
                    self.act(action, name, bead)

    def plan_a_night(self):
        """File and approve quick beads. Where changes wait for review, most depend on earlier ones."""
        store = self._world.stores["app"]
        for _ in range(MOST_BEADS - 1):
            earlier = list(store.truth.beads)
            bead = self.file("app", "quick", 2)
            if self._world.repositories["app"].delivery == "branch":
                blockers = self._chance.sample(earlier, min(len(earlier), self._chance.choice([0, 1, 1, 2])))
                store.edit(bead.id, Edit(add_edges=tuple(map(Edge, blockers))))
            self.approve("app", store.truth.get(bead.id))

    def approve(self, name, bead):
        if not bead.closed:
            self.granted[bead.id] = revision = self._station.substations[name].order_for(bead).revision()
            self._ledger.approve(Approval(bead.id, name, revision, ACTOR, self._world.now()))
            if bead.status == "open" or (bead.status, bead.assignee) == ("in_progress", self._station.claimant):
                self.expects.add(bead.id)
            self._wake()

    def edit(self, name, bead):
        self._withdraw(name, bead, {"description": f"Text {len(self._world.trace)}"})

    def edit_and_approve(self, name, bead):
        self.edit(name, bead)
        self.approve(name, self._world.stores[name].truth.get(bead.id))

    def close(self, name, bead):
        self._withdraw(name, bead, {"status": "closed"})

    def reopen(self, name, bead):
        if bead.closed:
            self._withdraw(name, bead, {"status": "open"})

    def reopen_and_approve(self, name, bead):
        self.reopen(name, bead)
        self.approve(name, self._world.stores[name].truth.get(bead.id))

    def take(self, name, bead):
        self.expects.discard(bead.id)
        if bead.status == "open":
            self._world.stores[name].edit(bead.id, Edit({"status": "in_progress", "assignee": ACTOR}))

    def hand_back(self, name, bead):
        self._world.stores[name].edit(bead.id, Edit({"status": "open", "defer_until": ""}))

    def defer(self, name, bead):
        self._world.stores[name].edit(bead.id, Edit({"defer_until": timestamp(self._world.now() + 5)}))

    def delete(self, name, bead):
        self._world.stores[name].put(bead.id, None)

    def add_blocker(self, name, bead):
        store = self._world.stores[name]
        store.edit(bead.id, Edit(add_edges=(Edge(self._chance.choice(list(store.truth.beads))),)))

    def drop_blockers(self, name, bead):
        targets = tuple(edge.depends_on_id for edge in bead.dependencies)
        self._world.stores[name].edit(bead.id, Edit(remove_edges=targets))

    def merge(self, name, bead):
        repository = self._world.repositories[name]
        if (work := repository.branches.get(bead.id)) and work not in repository.base:
            repository.base.append(work)

    def push(self, name, bead):
        self._world.repositories[name].base.append("a person's commit")

    def pause(self, name, bead):
        self._ask(Pause(bead.id, ACTOR))

    def park(self, name, bead):
        session = self._ledger.latest_session(bead.id)
        if session and not session.state.ending and not bead.closed:
            self.expects.discard(bead.id)
            self._world.stores[name].edit(bead.id, Edit({"status": "deferred"}))
            self._ask(Park(bead.id, session.id, f"Parked by {ACTOR}."))

    def unpark(self, name, bead):
        if bead.status == "deferred" and not intents.unanswered(self._ledger):
            self.hand_back(name, bead)
            self.approve(name, self._world.stores[name].truth.get(bead.id))

    def resume(self, name, bead):
        self._ask(Retry(bead.id, ACTOR, "resume"))

    def rework(self, name, bead):
        self._ask(Retry(bead.id, ACTOR, "rework", note="Do better."))

    def rearm(self, name, bead):
        self._ask(Retry(bead.id, ACTOR, "rearm"))

    def resolve(self, name, bead):
        for gate in self._gates(bead):
            self._ask(Retry(bead.id, ACTOR, "resolve", gate.id))

    def answer(self, name, bead):
        for gate in (gate for gate in self._gates(bead) if gate.kind == "question"):
            self._ask(Retry(bead.id, ACTOR, "answer", gate.id, "That one."))

    def overrule(self, name, bead):
        for gate in self._gates(bead):
            session = self._ledger.session(gate.session)
            steps = session.circuit.steps
            near = steps[gate.step].depends_on if gate.step.endswith("route") else [gate.step]
            about = [path for path in near if "lane" in steps[path].params]
            ruled = rulings(session, gate, dict.fromkeys(about, "A"), "It is fine.", ACTOR).outputs
            self._world.repositories[name].accepted |= {judged(session, path) for path in ruled}
            self._ask(Retry(bead.id, ACTOR, "resolve", gate.id, rulings=ruled))

    def follow(self, remedy, name, bead):
        """Runs the first command that the remedy names."""
        named = sorted((remedy.index(command), command) for command in COMMANDS if command in remedy)
        if named:
            self.act(COMMANDS[named[0][1]], name, bead)

    def _gates(self, bead):
        return [gate for gate in self._ledger.open_gates() if gate.bead == bead.id]

    def _ask(self, intent):
        intents.submit(self._ledger, intent)
        self._wake()

    def _withdraw(self, name, bead, fields):
        """`grid bead` withdraws the approval with the edit. Another tool leaves it to the station to notice."""
        self.expects.discard(bead.id)
        self._world.stores[name].edit(bead.id, Edit(fields))
        if self._chance.random() < 0.5 and (approval := self._ledger.approval(bead.id)):
            self._ledger.revoke(approval, f"Edited by {ACTOR}.", self._world.now())
            self.granted.pop(bead.id, None)
            self._wake()


ACTIONS = {
    Person.approve: 4,
    Person.edit: 2,
    Person.close: 2,
    Person.reopen: 1,
    Person.reopen_and_approve: 3,
    Person.take: 1,
    Person.defer: 1,
    Person.delete: 0.3,
    Person.add_blocker: 1,
    Person.drop_blockers: 1,
    Person.merge: 4,
    Person.push: 2,
    Person.pause: 2,
    Person.park: 1,
    Person.unpark: 2,
    Person.resume: 4,
    Person.rework: 2,
    Person.rearm: 2,
    Person.resolve: 4,
    Person.answer: 3,
    Person.overrule: 3,
}

COMMANDS = {
    "grid approve": Person.approve,
    "--description": Person.edit_and_approve,
    "grid answer": Person.answer,
    "grid unpark": Person.unpark,
    "grid resume": Person.resume,
    "grid rework": Person.rework,
    "grid bead rearm": Person.rearm,
    "grid gate resolve": Person.resolve,
    "grid bead dep remove": Person.drop_blockers,
    "--status open": Person.hand_back,
    "git merge": Person.merge,
}
