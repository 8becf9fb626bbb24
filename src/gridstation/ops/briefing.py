"""`grid brief`: the brief that an agent was sent, or would be. It starts nothing and writes nothing."""

import time

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest
from gridstation.base.home import SESSION_PREFIX
from gridstation.beads.model import Bead
from gridstation.engine import transitions
from gridstation.engine.capability import Context
from gridstation.engine.circuit import StepGraph, StepNode
from gridstation.engine.records import Attempt
from gridstation.engine.session import Session, StepState
from gridstation.engine.station import SubstationParts
from gridstation.git.change import Change
from gridstation.packs.grid import Grid
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.briefs import BRIEF_FILE
from gridstation.steps.circuits import lane_of
from gridstation.steps.discovery.gather import Gather
from gridstation.steps.facts import CHANGE, as_stored

_MOST_BYTES = 1_000_000


class BriefReport(Struct, frozen=True):
    id: str
    step: str
    round: int
    sent: bool
    """False for a preview."""
    lacking: list[str]
    """The earlier steps of a preview that have yet to run, and whose results it therefore lacks."""
    text: str


def brief(grid: Grid, bead_id: str, name: str, round_number: int | None = None) -> BriefReport:
    """Return the latest brief that was sent for the step, or a preview if the step is still to come."""
    station = grid.station
    substation, bead = station.locate(bead_id)
    session = station.ledger.latest_session(bead.id)
    edited = session and not substation.covers(session.revision, substation.order_for(bead))
    starts_over = not bead.closed and session and (session.state.ending or edited)
    if session is None or (starts_over and round_number is None):
        session = _unstarted(substation, bead)
    step = _agent_step(grid, session.circuit, name)
    calls = [attempt for attempt in station.ledger.attempts(session.id) if attempt.step == step.name and attempt.model]
    status = session.state.steps[step.name].status
    if round_number is not None:
        calls = [call for call in calls if call.round == round_number]
    elif (status == "pending" and not session.state.ending) or (status != "done" and not calls):
        return _preview(grid, session, step)
    if not calls:
        when = f" in round {round_number}" if round_number else ""
        raise GridError(
            f"No agent ran {step.name} of {bead.id}{when}.", f"See what ran with: grid bead round {bead.id}"
        )
    return _sent(grid, session, calls[-1])


def _agent_step(grid: Grid, circuit: StepGraph, name: str) -> StepNode:
    """Return the circuit's agent step that has this name or lane."""
    capabilities = grid.station.capabilities
    steps = [step for step in circuit.steps.values() if isinstance(capabilities.get(step.capability), AgentStep)]
    if found := [step for step in steps if name in (step.name, lane_of(step))]:
        return found[0]
    problem = f"{name} calls no agent" if name in circuit.steps else f'there is no step named "{name}"'
    raise GridError(f"In the {circuit.name} circuit, {problem}.", nearest(name, [step.name for step in steps]))


def _sent(grid: Grid, session: Session, call: Attempt) -> BriefReport:
    data = grid.station.runner.output(session.job_id(call.step, call.number), BRIEF_FILE, _MOST_BYTES)
    if data is None:
        why = "grid gc has freed its session's folder" if call.ended_at else "it is being written: try again"
        raise GridError(f"The brief of {call.step} is not on this machine, for {why}.")
    return BriefReport(session.bead, call.step, call.round, True, [], data.decode(errors="replace"))


def _unstarted(substation: SubstationParts, bead: Bead) -> Session:
    """Return the session that the bead would start with. It is not stored."""
    order = substation.order_for(bead)
    circuit = substation.circuit_for(order)
    state = transitions.initial_state(circuit)
    name = f"{SESSION_PREFIX}preview"
    return Session(name, substation.name, order, order.revision(), circuit, bead.priority, "", time.time(), state)


def _preview(grid: Grid, session: Session, step: StepNode) -> BriefReport:
    """Render the step's brief from what is known so far. Of the earlier steps, only those that gather are run."""
    station, circuit, state = grid.station, session.circuit, session.state
    if CHANGE.of(session) is None:
        repository = grid.projects[session.substation].repository
        repository.check()
        base = repository.resolve(repository.base_ref) or "HEAD"
        state = replace(state, facts=state.facts | CHANGE.set(Change(base, base)))
    before = [path for path in circuit.steps if path != step.name and step.name in circuit.onward_from(path)]
    lacking = []

    def context_of(node: StepNode) -> Context:
        begun = replace(session, state=transitions.begin(state, node.name))
        return Context(begun, node, station.work_folder / session.id, station.runner)

    for earlier in (circuit.steps[path] for path in before if state.steps[path].status != "done"):
        capability = station.capabilities.get(earlier.capability)
        if isinstance(capability, Gather):
            gathered = as_stored(capability.gather(capability.workspace(context_of(earlier))))
            state = replace(state, steps=state.steps | {earlier.name: StepState("done", output=gathered)})
        elif isinstance(capability, AgentStep):
            lacking.append(earlier.name)
    agent = station.capabilities[step.capability]
    assert isinstance(agent, AgentStep)
    return BriefReport(session.bead, step.name, state.round, False, lacking, agent.preview(context_of(step)))
