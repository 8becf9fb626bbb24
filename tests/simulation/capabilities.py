"""Stand-ins for git and the agents, with their real outcomes and the real routes.

They take no precaution of their own: delivery merges whatever it is handed. So it is the engine that must keep the
invariants.
"""

import errno
import os
import random

from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.base.errors import GridError
from gridstation.engine.capability import Capability, Demand, outcome_if_interrupted
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, PollSchedule, Review, Rewind, Usage, Wait
from gridstation.engine.session import CleanUp
from gridstation.engine.turns import GOES_ALONE, GoesAlone, Turn, goes_alone
from gridstation.runtime.jobs import Job
from gridstation.steps.circuits import REBASE, REBUILD, RELAND, RESPEC
from gridstation.steps.discovery.lenses import route_discovery
from gridstation.steps.discovery.model import LensReport, Violation
from gridstation.steps.discovery.offences import Standard, Standards
from gridstation.steps.facts import as_stored
from gridstation.steps.grading import outputs_before
from gridstation.steps.routes import code_route, judgement_of, readiness_route, spec_route
from simulation.world import require

PLANTED_BUG = "a planted bug"
RULE = "Never do that."
POLL = PollSchedule(60)
PARALLEL_PLANS = 2


class Simulated(Capability):
    """A step that is over at once, unless it meets one of the accidents that any step can have."""

    def __init__(self, world):
        self.world = world

    def start(self, context):
        self.risk_an_accident()
        return self.begin(context, self.world.repositories[context.session.substation], context.session.state.facts)

    def begin(self, context, repository, facts):
        return Advance()

    def risk_an_accident(self):
        if self.world.goes_wrong(0.1):
            full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            raise self.world.chance.choice(
                [GridError("git failed."), OSError("No such file."), full, KeyError(PLANTED_BUG)]
            )


class OnBase(Simulated):
    def demand(self, substation, order, step):
        return Demand(f"base:{substation}")

    def start(self, context):
        if self.world.goes_wrong(0.1):
            return Wait("The remote did not answer.", "Check the network.", backoff=2)
        return super().start(context)


class Workspace(OnBase):
    def begin(self, context, repository, facts):
        if not goes_alone(context.session) and self.world.goes_wrong(0.5):
            terms = {"validation_plan": context.session.order.terms["validation_plan"]}
            alone = GoesAlone(terms, "The base may be red.", "It goes on by itself.")
            return Again("The base is in doubt.", facts={GOES_ALONE: as_stored(alone)})
        with effect("worktree add"):
            repository.worktrees[context.session.id] = None
        placed = on_its_stack(context, repository)
        for bead in self.world.must_hold[context.session.id]:
            holds = any(self.world.bead_of(work) == bead for work in placed["base"])
            require(holds, "a dependant starts from its blockers' changes", bead)
        if alone := goes_alone(context.session):
            return Advance(facts=placed | {GOES_ALONE: as_stored(replace(alone, begun=True))})
        return Advance(facts=placed)


class Supervised(Simulated):
    """A step that is one job."""

    writes = False

    def begin(self, context, repository, facts):
        demand = self.demand(context.session.substation, context.session.order, context.step)
        env = {"bead": context.session.bead} | ({"model": demand.model} if demand and demand.model else {})
        return Job(command=("job",), workdir=context.folder, commit="", keeps_changes=self.writes, env=env, timeout=60)

    def finish(self, context, ended):
        process = context.runner.processes[context.job_id]
        repository = self.world.repositories[context.session.substation]
        with effect("collect"):
            return self.conclude(context, repository, ended, random.Random(process.dice))


class Agent(Supervised):
    """Trouble aside, it advances with whatever `answer` gives."""

    tier = "cheap"

    def demand(self, substation, order, step):
        return Demand(f"agent:{self.tier}", self.tier, "model")

    def spent(self, context):
        process = context.runner.processes[context.job_id]
        return Usage(cost_usd=process.cost if process.exit else process.cost_at(self.world.elapsed))

    def conclude(self, context, repository, ended, dice):
        if ended.code == 75:
            until = dice.choice([None, self.world.now() + 3, self.world.now() - 3])
            outcome = Wait("A limit was hit.", "Wait for it.", until, backoff=2, needs_person=dice.random() < 0.2)
        elif ended.succeeded:
            outcome = self.answer(context, repository, dice)
        else:
            failed = Failed(f"The agent ended with exit {ended.code}.", symptom="exit")
            outcome = outcome_if_interrupted("The agent", ended) or failed
        return replace(outcome, usage=self.spent(context))

    def answer(self, context, repository, dice):
        return Advance()


class Build(Agent):
    tier = "frontier"
    writes = True

    def begin(self, context, repository, facts):
        for path in lanes(context.session, "agent.readiness", "agent.lens", "agent.spec-critic"):
            passed = judged(context.session, path) in repository.accepted
            require(passed, "no builder starts for a bead that is held, or on a spec that did not pass", path)
        return super().begin(context, repository, facts)

    def answer(self, context, repository, dice):
        if dice.random() < self.world.trouble / 2:
            return Rewind(REBUILD, "The builder changed nothing.")
        if dice.random() < self.world.trouble / 3:
            return Escalate("question", "The builder asks: which?", 'Answer it with: grid answer {bead} "..."')
        repository.worktrees[context.session.id] = context.job_id
        return Advance(facts={"work": context.job_id})


class Specify(Agent):
    tier = "frontier"

    def answer(self, context, repository, dice):
        return Advance(facts={"spec": context.job_id})


class SpecCheck(Simulated):
    def begin(self, context, repository, facts):
        return Rewind(RESPEC, "The spec has a placeholder.") if self.world.goes_wrong(0.5) else Advance()


class Grader(Agent):
    def answer(self, context, repository, dice):
        grade = dice.choice("DDEF?" if dice.random() < self.world.trouble else "ABC")
        if grade == "?":
            return Failed("The critic gave no verdict.", "no-verdict")
        if grade in "ABC":
            repository.accepted.add(judged(context.session, context.step.name))
        return Advance(grade, {"grade": grade, "rationale": "So it is.", "owner": dice.choice(["", "author"])})


class Critic(Grader):
    tier = "mid"


class Lens(Agent):
    def answer(self, context, repository, dice):
        quotes = [dice.choice([RULE, "An invented rule."])] if dice.random() < self.world.trouble else []
        if RULE not in quotes:
            repository.accepted.add(judged(context.session, context.step.name))
        return Advance("", as_stored(LensReport([], [Violation("decision", "rule", quote) for quote in quotes])))


class DiscoveryRoute(Simulated):
    def begin(self, context, repository, facts):
        return route_discovery(outputs_before(context), Standards(*[lambda name: [Standard(name, RULE)]] * 3))


def routing(decide):
    class Route(Simulated):
        def begin(self, context, repository, facts):
            return decide({lane: judgement_of(output) for lane, output in outputs_before(context).items()})

    return Route


class Plan(Supervised, OnBase):
    def turn(self, session, step):
        return Turn(session.substation, 1 if session.state.facts.get("second try") else PARALLEL_PLANS)

    def begin(self, context, repository, facts):
        if tree(facts) in repository.passed:
            return Advance("This tree has already passed.", facts={GOES_ALONE: None})
        job, turn = super().begin(context, repository, facts), self.turn(context.session, context.step)
        return replace(job, env=job.env | {"turn": turn.name, "most": str(turn.most)})

    def finish(self, context, ended):
        outcome = super().finish(context, ended)
        if isinstance(outcome, Rewind) and not context.session.state.facts.get("second try"):
            return Again("The plan failed. Trying it alone.", stands_aside=True, facts={"second try": True})
        if isinstance(outcome, Rewind):
            require_nobody_ahead(context)
        return replace(outcome, facts=outcome.facts | {"second try": False})

    def conclude(self, context, repository, ended, dice):
        clashes = context.step.queue and self.world.is_busy and dice.random() < 2 * self.world.trouble
        if ended.succeeded and not clashes and context.session.bead not in self.world.hopeless:
            repository.passed.add(tree(context.session.state.facts))
            return Advance("The plan passed.", facts={GOES_ALONE: None})
        if ended.code == 75:
            remedy = "Mend the base, or: grid gate resolve {gate}"
            terms = {"validation_plan": context.session.order.terms["validation_plan"]}
            return Escalate("red-base", "The plan fails on the base.", remedy, poll=POLL, holds_terms=terms)
        rewinding = context.step.params.get("rewinding", REBUILD)
        return outcome_if_interrupted("The plan", ended) or Rewind(rewinding, "The plan failed.")

    def look(self, context):
        base = self.world.repositories[context.session.substation].base
        facts = context.session.state.facts
        latest = base + [work for work in facts["stack"] if work not in base]
        return Again("The base has moved.", facts={"base": latest}) if latest != facts["base"] else None


class Proof(Supervised):
    def conclude(self, context, repository, ended, dice):
        return Again("The plan was stopped.") if ended.ending == "stopped" else Advance()


class Rebase(OnBase):
    def begin(self, context, repository, facts):
        moved = on_its_stack(context, repository)
        if context.ahead:
            theirs = context.ahead.state.facts
            moved["base"] = [*theirs["base"], theirs["work"]]
        if facts["base"] != moved["base"] and self.world.goes_wrong():
            if context.ahead:
                return Again("It conflicts with a change ahead of it.", stands_aside=True)
            require_nobody_ahead(context)
            return Rewind(REBASE, "The change conflicts with the base.", facts=moved)
        return Advance(facts=moved if self.world.is_serial else moved | {"second try": False})


class Deliver(OnBase):
    def begin(self, context, repository, facts):
        session, work = context.session, facts["work"]
        if work in repository.base:
            return Advance("Landed.")
        require(tree(facts) in repository.passed, "only a tree that passed its plan is delivered", work)
        for lane in lanes(session, "agent.critic"):
            require((work, lane) in repository.accepted, "only work that each critic passed is delivered", work)
        if repository.delivery == "branch":
            repository.branches[session.bead] = work
            with effect("auto-merge on"):
                repository.auto_merges.add(session.id)
            handed_over = {"handed_over_in": session.state.round}
            return Review("It waits to be merged.", "Merge it with: git merge", POLL, facts=handed_over)
        if facts["base"] != repository.base:
            return Rewind(RELAND, "The base moved during the landing.")
        require(session.id in self.world.may_land, "a bead never lands before its blockers", session.bead)
        with effect("merge"):
            repository.base.append(work)
        return Advance("Landed.")

    def look(self, context):
        self.risk_an_accident()
        base = self.world.repositories[context.session.substation].base
        facts = context.session.state.facts
        if facts["work"] in base:
            return Advance("Merged.")
        if not context.stack.is_blocked and facts["stack"] != works_beneath(context):
            return Rewind(RELAND, "The stack beneath it has changed.", after_move=str(context.stack.version))
        return None

    def train_length(self, session):
        if self.world.is_serial:
            return 1
        return PARALLEL_PLANS + 1 if self.world.repositories[session.substation].delivery == "merge" else 0

    def handed_over_in(self, session):
        is_by_branch = self.world.repositories[session.substation].delivery == "branch"
        return session.state.facts.get("handed_over_in", 1) if is_by_branch else None

    def suspend(self, context):
        self.risk_an_accident()
        if self.world.goes_wrong(0.3):
            return Wait("The forge did not answer.", "", backoff=2)
        with effect("auto-merge off"):
            self.world.repositories[context.session.substation].auto_merges.discard(context.session.id)
        return Advance("Auto-merge is off.")


CAPABILITIES = {
    "git.workspace": Workspace,
    "agent.readiness": Grader,
    "route.readiness": routing(readiness_route),
    "agent.lens": Lens,
    "route.discovery": DiscoveryRoute,
    "agent.specify": Specify,
    "check.spec": SpecCheck,
    "agent.spec-critic": Critic,
    "route.spec": routing(spec_route),
    "agent.build": Build,
    "check.plan": Plan,
    "agent.critic": Critic,
    "check.proof": Proof,
    "route.code": routing(code_route),
    "git.rebase": Rebase,
    "git.deliver": Deliver,
}


def capabilities_for(world, circuits):
    """A capability with no row above can fail, wait and, if it is an agent, spend. It never routes."""
    names = {step.capability for circuit in circuits.values() for step in circuit.steps.values()}
    return {name: CAPABILITIES.get(name, Agent if name.startswith("agent.") else Simulated)(world) for name in names}


def save_and_clean_up(world, session, folder):
    repository = world.repositories[session.substation]
    busy = [process.id for process in world.runner.alive.values() if process.session == session.id]
    require(not busy, "no worktree is removed under a running job", busy)
    work = repository.worktrees.get(session.id)
    saved = session.state.ending.result == "void"
    require(saved or work is None or work in repository.base, "no work is deleted unless landed or saved", work)
    if world.goes_wrong(0.3):
        raise GridError("The worktree is locked.")
    with effect("worktree remove"):
        repository.worktrees.pop(session.id, None)
        repository.branches.pop(session.bead, None)
    return CleanUp(unlanded=work is not None and work not in repository.base)


def tree(facts):
    return *facts["base"], facts["work"]


def is_up_to_date(session, below):
    return session.state.facts.get("stack", []) == [lower.state.facts["work"] for lower in below]


def works_beneath(context):
    for lower in context.stack.below:
        require(lower.state.paths_with("in_review"), "only a change that waits for review is built on", lower.bead)
    return [lower.state.facts["work"] for lower in context.stack.below]


def on_its_stack(context, repository):
    stack = works_beneath(context)
    return {"base": repository.base + [work for work in stack if work not in repository.base], "stack": stack}


def require_nobody_ahead(context):
    """A change that was put on another's may be sent back only once that one has landed."""
    place = context.session.state.train
    require(not (place and place.behind), "no change is blamed for one ahead of it", context.session.bead)


def lanes(session, *capabilities):
    return [path for path, step in session.circuit.steps.items() if step.capability in capabilities]


def judged(session, path):
    """What a lane's pass is about, with the lane."""
    subject = {"agent.critic": "work", "agent.spec-critic": "spec"}.get(session.circuit.steps[path].capability)
    return session.state.facts.get(subject, session.id), path
