"""The invariants. The audit keeps its own counts, from the world and the event log, and trusts none of the engine's.

The engine cannot act on an edit in the instant that it is made. So where an invariant speaks of a bead's present
text, the audit asks that it held at some moment while the store was answering: since the tick before or, if a worker
is late with its answer, since that worker looked.
"""

from collections import Counter, defaultdict
from datetime import date
from typing import NamedTuple

from gridstation.engine.bead_status import BeadStatuses
from gridstation.engine.snapshot import observe
from simulation.capabilities import PLANTED_BUG
from simulation.world import require

ATTEMPTS_PER_STEP = 3


class Moment(NamedTuple):
    stores: dict
    granted: dict


class Audit:
    def __init__(self, world, station, person):
        self._world, self._station, self._ledger, self._person = world, station, station.ledger, person
        self._heard = 0
        self.kinds = Counter()
        self._moments = []
        self._sessions = {}
        self._live = {}
        self._unspent = set()
        self._paused = set()
        self._handed_over = set()
        """The beads whose live session has had a change wait for review."""
        self._rewinds = defaultdict(Counter)
        self._failures = defaultdict(Counter)
        self._running = {}
        """The job of each session and step whose attempt is open."""
        self._attempts = Counter()
        self._limits = {}
        """When each resource's limit was announced, and when it lifts."""
        self._days = {}
        """The day on which each paid attempt began."""
        self._charged = defaultdict(float)
        """Dollars that the engine has been told of, by bead since its last rearm, and by day."""
        world.runner.on_submit = self._job_starts
        for store in world.stores.values():
            store.on_update = self._station_writes

    @property
    def progress(self):
        """A count of the events, less those that only note a hold coming or going."""
        return self.kinds.total() - sum(self.kinds[kind] for kind in ("held", "released", "budget", "stacked"))

    def glance(self):
        stores = {name: store.truth for name, store in self._world.stores.items() if not store.down}
        self._moments.append(Moment(stores, dict(self._person.granted)))

    def after_tick(self, loop, *, answers_pending=False):
        """`loop` is None if the station died in it."""
        if self._read_on() and loop:
            self._books_agree(loop)
        for process in self._world.runner.alive.values() if loop else ():
            state = loop.cache.sessions[process.job.env["bead"]].state
            launching = (process.session, process.id.partition("/")[2].partition("-")[2]) in loop.tasks
            halted = (state.paused or state.ending) and not launching
            require(process.stop_asked or not halted, "a paused or ending session's jobs are stopped", process.id)
        if not answers_pending:
            self._moments.clear()
        self.glance()

    def statuses(self):
        """What `grid status` would say of each bead that is not closed."""
        snapshot = observe(self._station, self._world.now())
        statuses, found = BeadStatuses(snapshot), []
        for name, bead in self._person.beads():
            if name in snapshot.graphs and not bead.closed:
                standing = statuses.of(self._station.substations[name], bead)
                explained = (
                    standing.reason.text and standing.reason.code and (standing.remedy or standing.state == "running")
                )
                require(explained, "every bead that is not moving has a reason and a remedy", f"{bead.id} {standing}")
                found.append((name, bead, standing))
        return found

    def at_rest(self):
        """With faults over and nothing left for the station to do by itself."""
        require(not self._world.runner.alive, "an idle station has no job", list(self._world.runner.alive))
        for name, bead, standing in self.statuses():
            stalled = standing.state == "running" or (standing.state == "queued" and not standing.needs_person)
            require(not stalled, "no bead stalls in silence", f"{bead.id} {standing}")
            lost = standing.state == "unapproved" and bead.id in self._person.expects
            require(not lost or self._follows_dropped_work(name, bead), "no approval is lost", bead.id)
        for _, bead in self._person.beads():
            require(not (bead.closed and self._ledger.approval(bead.id)), "a closed bead has no approval", bead.id)
        for session in self._ledger.live_sessions():
            self._auto_merge_follows(session)
            self._stands_on_its_blockers(session)

    def _follows_dropped_work(self, name, bead):
        """A person must approve it anew if a blocker that had a session is closed or gone, and did not land."""
        graph, base = self._world.stores[name].truth, self._world.repositories[name].base
        for edge in bead.dependencies:
            blocker, session = graph.get(edge.depends_on_id), self._ledger.latest_session(edge.depends_on_id)
            if (
                (blocker is None or blocker.closed)
                and session
                and not any(work.startswith(session.id) for work in base)
            ):
                return True
        return False

    def _stands_on_its_blockers(self, session):
        stack = observe(self._station, self._world.now()).stack_of(session)
        if session.state.paths_with("in_review") and not (session.state.paused or stack.is_blocked):
            works = [lower.state.facts["work"] for lower in stack.below]
            require(session.state.facts["stack"] == works, "a waiting change is restacked by itself", session.bead)
            self.kinds["stacked"] += bool(works)

    def _auto_merge_follows(self, session):
        state, graph = session.state, self._world.stores[session.substation].truth
        is_on = session.id in self._world.repositories[session.substation].auto_merges
        suspensions = [step.suspension for step in state.steps.values() if step.suspension]
        if state.ending or any(one.remark and not one.done for one in suspensions):
            return  # What could not be done is being told.
        blockers = [graph.get(edge.depends_on_id) for edge in graph.get(session.bead).dependencies]
        is_blocked = any(one and not one.closed for one in blockers)
        is_rebuilt = state.round > state.facts.get("handed_over_in", 1)
        if state.paused or is_blocked or is_rebuilt:
            require(not is_on, "auto-merge is off while a bead is held back", session.bead)
        elif state.paths_with("in_review"):
            require(is_on, "auto-merge comes back by itself", session.bead)

    def at_the_end(self):
        require(not self._live, "every session ends", self._live)
        for repository in self._world.repositories.values():
            require(not repository.worktrees, "no worktree is left behind", repository.worktrees)
        paid = [one for one in self._world.runner.processes.values() if "model" in one.job.env]
        calls = self._ledger.calls(0)
        booked = len(calls), round(sum(call.usage.cost_usd or 0 for call in calls), 2)
        true = len(paid), round(sum(one.cost or 0 for one in paid), 2)
        require(booked == true, "every call and every dollar is in the ledger", f"{booked}, and in truth {true}")

    # Effects, as they happen

    def _job_starts(self, job_id, job):
        runner = self._world.runner
        require(job_id not in runner.processes, "an attempt runs once", job_id)
        require(job_id in self._running.values(), "an attempt is recorded before it runs", job_id)
        beside = [one for one in runner.alive.values() if one.job.env["bead"] == job.env["bead"]]
        alone = not beside or not (job.keeps_changes or any(one.job.keeps_changes for one in beside))
        require(alone, "a builder has its bead to itself", job_id)
        if turn := job.env.get("turn"):
            plans = [job, *(one.job for one in runner.alive.values() if one.job.env.get("turn") == turn)]
            require(all(len(plans) <= int(one.env["most"]) for one in plans), "plans take turns", job_id)

    def _station_writes(self, before, after):
        self._world.note("store", f"{after.id} is {after.status}")
        self.glance()
        session = self._sessions[self._live[after.id]]
        if after.closed and not before.closed:
            base = self._world.repositories[session.substation].base
            landed = any(work.startswith(session.id) for work in base)
            require(landed, "a bead is closed only when its change is on the base", after.id)
        elif not after.closed:
            ours = before.status == "open" or before.assignee == self._station.claimant
            require(ours and not before.closed, "the station leaves other people's beads alone", after.id)

    # Events

    def _read_on(self):
        events = self._ledger.events(after=self._heard)
        for event, following in zip(events, [*events[1:], None], strict=False):
            self._heard = event.number
            self.kinds[f"{event.details.get('gate_kind', '')} {event.kind}".strip()] += 1
            where = " ".join(filter(None, (event.bead, event.kind, event.step)))
            self._world.note("station", f"{where}: {event.message}".removesuffix(": "))
            if event.session and event.session not in self._sessions:
                self._sessions[event.session] = self._ledger.session(event.session)
            session = self._sessions.get(event.session)
            if event.kind != "started" and event.kind != "gate":
                self._attempt_ends(event)
            self._limits = {
                resource: (began, lifts)
                for resource, (began, lifts) in self._limits.items()
                if began <= event.at < lifts and event.kind != "resume"
            }
            match event.kind:
                case "limit":
                    self._limits[event.details["resource"]] = event.at, event.details["until"]
                case "approved":
                    self._unspent.add((event.bead, event.details["rev"]))
                    self._paused -= set() if event.bead in self._live else {event.bead}
                case "admitted":
                    self._admitted(session)
                case "started":
                    self._started(session, event)
                case "review":
                    self._handed_over.add(event.bead)
                case "voiding":
                    self._voiding(self._ledger.session(session.id))
                case "landed" | "void":
                    del self._live[event.bead]
                    self._handed_over.discard(event.bead)
                    self._paused.discard(event.bead)
                    self._person.expects -= {event.bead} if event.kind == "landed" else set()
                case "gate":
                    bug = event.details["gate_kind"] == "error" and PLANTED_BUG not in event.message
                    require(not bug, "no step breaks unless it was made to", event.message)
                    self._failures[session.id][event.step] = 0
                case _:
                    self._count_against_caps(session, event, gated=bool(following) and following.kind == "gate")
        return bool(events)

    def _admitted(self, session):
        require(session.bead not in self._live, "a bead has one live session", session.bead)
        self._live[session.bead] = session.id
        approval = session.bead, session.order.revision()
        require(approval in self._unspent, "no agent starts unapproved", f"{session.bead} has no unused approval")
        self._unspent.remove(approval)
        self._may_move(session, needs_blockers_closed=True)

    def _started(self, session, event):
        queue = session.circuit.steps[event.step].queue
        self._may_move(session, needs_blockers_closed=bool(queue))
        for other, path in ((self._sessions[one], path) for one, path in self._running):
            rival = other.id != session.id and other.substation == session.substation
            both_land = path == event.step == "land.deliver" or self._world.is_serial
            is_same_queue = queue and other.circuit.steps[path].queue == queue
            require(not (rival and is_same_queue and both_land), "one landing at a time")
        self._attempts[session.id] += 1
        self._running[session.id, event.step] = job_id = session.job_id(event.step, self._attempts[session.id])
        limits, day = self._station.limits, date.fromtimestamp(event.at)
        require(len({one for one, _ in self._running}) <= limits.max_sessions, "max_sessions holds", self._running)
        demand = self._station.demand_of(session, event.step)
        require(demand.resource not in self._limits, "nothing starts on a resource that is limited", job_id)
        if demand.model:
            self._days[job_id] = day
            calls = sum(one == day for one in self._days.values())
            require(calls <= limits.day_calls, "the day's calls are capped", job_id)
            require(self._charged[day] < limits.day_usd + 1e-9, "the day's dollars are capped", job_id)
            require(self._charged[session.bead] < limits.bead_usd + 1e-9, "a bead's dollars are capped", job_id)

    def _attempt_ends(self, event):
        if job_id := self._running.pop((event.session, event.step), None):
            process = self._world.runner.processes.get(job_id)
            require(process is None or process.exit, "a job has ended before it is collected", job_id)
            if process is None:
                self._days.pop(job_id, None)
            elif process.cost:
                self._charged[event.bead] += process.cost
                self._charged[self._days[job_id]] += process.cost

    def _may_move(self, session, *, needs_blockers_closed):
        require(session.bead not in self._paused, "nothing starts for a paused bead", session.bead)
        granted = any(moment.granted.get(session.bead) == session.revision for moment in self._moments)
        require(granted, "no agent starts unapproved", f"the approval of {session.bead} was withdrawn")
        views = [(graph, bead) for graph, bead in self._views(session) if self._is_as_approved(session, bead)]
        require(views, "no agent starts unapproved", f"{session.bead} is edited, closed, gone or unknown")
        blockers = [[graph.get(edge.depends_on_id) for edge in bead.dependencies] for graph, bead in views]
        open_blockers = [{one.id for one in each if one and not one.closed} for each in blockers]
        self._world.must_hold[session.id] = set() if self._world.is_serial else set.intersection(*open_blockers)
        self._world.may_land -= {session.id}
        self._world.may_land |= set() if all(open_blockers) else {session.id}
        if needs_blockers_closed:
            handed_over = set() if self._world.is_serial else self._handed_over
            clear = any(blockers <= handed_over for blockers in open_blockers)
            require(clear, "a bead neither starts nor lands before its blockers", session.bead)

    def _voiding(self, session):
        claimant = self._station.claimant
        lapsed = any(
            not self._is_as_approved(session, bead) or (bead.status != "open" and bead.assignee != claimant)
            for _, bead in self._views(session)
        )
        withdrawn = any(moment.granted.get(session.bead) != session.revision for moment in self._moments)
        require(
            lapsed or withdrawn or session.state.ending.parked, "a session is voided only on evidence", session.bead
        )

    def _count_against_caps(self, session, event, *, gated):
        if event.kind == "paused":
            self._paused.add(event.bead)
        if event.kind in ("resume", "rework"):
            self._paused.discard(event.bead)
        if event.kind == "rearm":
            self._charged[event.bead] = 0
        if session is None:
            return
        rewinds, failures = self._rewinds[session.id], self._failures[session.id]
        if event.kind in ("rework", "rearm"):
            rewinds.clear()
        if event.kind == "rearm":
            rewinds.subtract(name for name, one in session.circuit.rewindings.items() if one.limit == 0)
        if event.kind in ("rework", "rewind", "requeued"):
            failures.clear()
        if event.kind == "advance":
            failures[event.step] = 0
        if event.kind == "failed" and not gated and not self._is_ending(session):
            failures[event.step] += 1
            require(failures[event.step] < ATTEMPTS_PER_STEP, "a step's attempts are capped", event.step)
        if event.kind == "rewind" and not gated and not self._is_ending(session):
            rewinds[name := event.details["rewinding"]] += 1
            require(rewinds[name] <= session.circuit.rewindings[name].limit, "a session's rounds are capped", name)

    def _is_ending(self, session):
        return self._ledger.session(session.id).state.ending is not None

    def _views(self, session):
        graphs = [graph for moment in self._moments if (graph := moment.stores.get(session.substation))]
        return [(graph, graph.get(session.bead)) for graph in graphs]

    def _is_as_approved(self, session, bead):
        order_for = self._station.substations[session.substation].order_for
        return bead is not None and not bead.closed and order_for(bead) == session.order

    def _books_agree(self, loop):
        durable = {session.id: session.state for session in self._ledger.live_sessions()}
        believed = {session.id: session.state for session in loop.cache.sessions.values()}
        require(durable == believed, "what the station believes is in the ledger")
        gates = {(gate.session, gate.step) for gate in self._ledger.open_gates()}
        for status, recorded in (("gated", gates), ("running", self._running.keys())):
            steps = {(name, path) for name, state in durable.items() for path in state.paths_with(status)}
            require(steps == recorded, f"each {status} step has its record", steps ^ recorded)
