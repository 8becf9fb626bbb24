"""Every way that a session's state changes, as pure functions from one state to the next."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, assert_never

from msgspec.structs import replace

from gridstation.base.text import counted
from gridstation.engine.circuit import Rewinding, StepGraph
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Finding, Outcome, Review, Rewind, Wait
from gridstation.engine.planner import LONGEST_RETRY_SECONDS, needs_slot, startable
from gridstation.engine.remedies import Remedy
from gridstation.engine.session import (
    CleanUp,
    Ending,
    Hold,
    LifecycleFailure,
    RecordedRuling,
    SessionState,
    StepState,
    TrainPlace,
)

ATTEMPTS_PER_STEP = 3
MOST_REPEATS = 60
"""The cap on `Again` in a row, which a step with several jobs returns after each. A paid call has ATTEMPTS_PER_STEP."""
FIRST_RETRY_SECONDS = 1

RETRY_REMEDY = (Remedy("Read its output", "logs"), Remedy("Then try it again", "resolve"))
FIX_REMEDY = (Remedy("Mend that, then try it again", "resolve"),)


def initial_state(circuit: StepGraph) -> SessionState:
    """Return the state in which a session starts."""
    return SessionState({path: StepState() for path in circuit.steps}, has_slot=True)


def claimed(state: SessionState) -> SessionState:
    return replace(state, claimed=True, lifecycle_failure=None)


def begin(state: SessionState, path: str, place: TrainPlace | None = None) -> SessionState:
    """Start a new attempt at the step. One in a queue may come with a place in the train."""
    number = state.attempts + 1
    step = state.steps[path]
    state = replace(state, attempts=number, train=place)
    return _with_step(state, path, status="running", attempts=step.attempts + 1, attempt=number, not_before=0)


def settle(circuit: StepGraph, state: SessionState, path: str, outcome: Outcome, now: float) -> SessionState:
    """Apply a step's outcome."""
    if state.steps[path].superseded:
        # A gate's facts say what a person has been shown, and this gate never opens.
        facts = {} if isinstance(outcome, Escalate) else outcome.facts
        return _tidied(circuit, _reset(replace(state, facts=state.facts | facts), path))
    state = replace(state, facts=state.facts | outcome.facts)
    if isinstance(outcome, Review) or state.steps[path].status == "in_review":
        state = replace(state, offered_in=state.round)
    if isinstance(outcome, Review):
        state = replace(state, offered_as=outcome.summary)
    repeats = 0
    if isinstance(outcome, Again):
        repeats = state.steps[path].repeats + (1 if outcome.counts else 0)
    state = _with_step(state, path, status="pending", awaits=None, summary=outcome.summary, repeats=repeats)
    state = replace(state, train=_place_after(state.train, outcome))
    match outcome:
        case Advance():
            state = _with_step(state, path, status="done", output=outcome.output, skipped=outcome.skipped, failures=0)
            if outcome.clears_findings:
                state = replace(state, findings=())
        case Rewind():
            state = _rewind(circuit, state, path, outcome)
        case Escalate():
            state = _gate(state, path, outcome)
        case Failed():
            state = _fail(state, path, outcome, now)
        case Review():
            state = _with_step(state, path, status="in_review", awaits=replace(outcome, facts={}, usage=None))
        case Again(counts=True) if repeats >= (ATTEMPTS_PER_STEP if outcome.usage else MOST_REPEATS):
            summary = f"{outcome.summary} The step has started over {repeats} times in a row."
            state = _gate(state, path, Escalate("repeats", summary, RETRY_REMEDY))
        case Wait() | Again():
            pass
        case _:
            assert_never(outcome)
    return _tidied(circuit, state)


def requeue(circuit: StepGraph, state: SessionState, first: str) -> SessionState:
    """Start a queue over from its first step. The session keeps its number in the train."""
    place = replace(state.train, behind="", aside=False) if state.train else None
    return _tidied(circuit, replace(_back_to(circuit, state, first), train=place))


def hold(circuit: StepGraph, state: SessionState, path: str, reason: Hold | None) -> SessionState:
    return _tidied(circuit, _with_step(state, path, hold=reason))


def pause(circuit: StepGraph, state: SessionState) -> SessionState:
    return _tidied(circuit, replace(state, paused=True))


def retry(
    circuit: StepGraph,
    state: SessionState,
    *,
    steps: Collection[str] = (),
    rulings: Mapping[str, dict[str, Any]] | None = None,
    waivers: Mapping[str, dict[str, Any]] | None = None,
    note: Finding | None = None,
    fresh_caps: bool = False,
    unpause: bool = False,
) -> SessionState:
    """Move a stopped session on. This is the one transition behind `gate resolve`, `rework`, `rearm` and `resume`.

    Gated `steps` run again. `rulings` replace steps' outputs and go on record, and `waivers` only go on record, for
    their steps to read. A `note` starts a new round from the latest point that a rewinding goes back to.
    """
    ruled = {**(rulings or {}), **(waivers or {})}
    recorded = (RecordedRuling(path, state.round, ruling) for path, ruling in ruled.items())
    state = replace(state, rulings=(*state.rulings, *recorded))
    if note:
        gated = [state.steps[path].awaits for path in state.paths_with("gated")]
        findings = tuple(finding for gate in gated if isinstance(gate, Escalate) for finding in gate.findings)
        state = replace(state, notes=(*state.notes, note), findings=findings or state.findings)
        if rewinding := _latest_reached(circuit, state):
            state = replace(_back_to(circuit, state, rewinding.to), round=state.round + 1)
    for path in steps:
        if state.steps[path].status == "gated":
            state = _reset(state, path)
    for path, output in (rulings or {}).items():
        state = _with_step(_reset(state, path), path, status="done", output=output, summary="Ruled by a person.")
    if fresh_caps:
        # A person has now asked, so a cap of none allows one, unless the note has started that round already.
        capped_at_none = (name for name, back in circuit.rewindings.items() if back.limit == 0 and not note)
        state = replace(state, rewinds=dict.fromkeys(capped_at_none, -1))
    return _tidied(circuit, replace(state, paused=state.paused and not unpause))


def answer(circuit: StepGraph, state: SessionState, path: str, note: Finding) -> SessionState:
    """Run a gated step again in the same round, with a person's reply among the notes."""
    return retry(circuit, replace(state, notes=(*state.notes, note)), steps=[path])


def end(
    circuit: StepGraph, state: SessionState, result: Literal["landed", "void"], reason: str, code: str = ""
) -> SessionState:
    """Decide how the session ends, unless that has been decided already."""
    return _tidied(circuit, replace(state, ending=state.ending or Ending(result, reason, code=code)))


def retired(state: SessionState, clean_up: CleanUp) -> SessionState:
    """Mark the ending as carried out, and add what became of the work."""
    assert state.ending
    reason = f"{state.ending.reason} {clean_up.remark}".strip()
    ending = replace(state.ending, reason=reason, done=True, unlanded=clean_up.unlanded)
    return replace(state, ending=ending, lifecycle_failure=None)


def stuck(state: SessionState, trouble: str, now: float) -> SessionState:
    """Record a failure to claim or to retire, give up the slot, and set the time of the next try."""
    failures = state.lifecycle_failure.failures if state.lifecycle_failure else 0
    delay = min(FIRST_RETRY_SECONDS * 2 ** min(failures, 20), LONGEST_RETRY_SECONDS)
    return replace(state, lifecycle_failure=LifecycleFailure(trouble, failures + 1, now + delay), has_slot=False)


def _rewind(circuit: StepGraph, state: SessionState, path: str, outcome: Rewind) -> SessionState:
    rewinding = circuit.rewindings.get(outcome.rewinding)
    at_cap = (outcome.at_cap,) if isinstance(outcome.at_cap, str) else outcome.at_cap
    remedy = (Remedy("Guide the next round", "rework"), *at_cap)
    if rewinding is None or path not in circuit.onward_from(rewinding.to):
        summary = f'{outcome.summary} The circuit has no way back named "{outcome.rewinding}" from this step.'
        return _gate(state, path, Escalate("circuit", summary, remedy, outcome.findings))
    if outcome.after_move not in ("", state.last_move) and not rewinding.new_round:
        return replace(_back_to(circuit, state, rewinding.to), last_move=outcome.after_move)
    taken = state.rewinds.get(rewinding.name, 0)
    if taken >= rewinding.limit:
        spent = f"Its cap of {counted(rewinding.limit, rewinding.name)} is spent."
        why = spent if rewinding.limit else f"No {rewinding.name} is allowed until a person asks for one."
        gate = Escalate("cap", f"{outcome.summary} {why}", remedy, outcome.findings, outcome.poll)
        return _gate(state, path, gate)
    state = replace(_back_to(circuit, state, rewinding.to), rewinds=state.rewinds | {rewinding.name: taken + 1})
    if not rewinding.new_round:
        return state
    return replace(state, round=state.round + 1, findings=outcome.findings or (Finding(path, outcome.summary),))


def _back_to(circuit: StepGraph, state: SessionState, first: str) -> SessionState:
    for path in circuit.onward_from(first):
        running = state.steps[path].status == "running"
        state = _with_step(state, path, superseded=True) if running else _reset(state, path)
    return state


def _place_after(place: TrainPlace | None, outcome: Outcome) -> TrainPlace | None:
    if place is None:
        return None
    if isinstance(outcome, Again) and outcome.stands_aside and not place.head_only:
        return replace(place, aside=True)
    if place.aside and isinstance(outcome, Advance):
        # What failed beside others and passed alone might do so for ever.
        return TrainPlace(head_only=True)
    return TrainPlace() if place.aside and isinstance(outcome, Rewind) else place


def _latest_reached(circuit: StepGraph, state: SessionState) -> Rewinding | None:
    targets = {rewinding.to: rewinding for rewinding in circuit.rewindings.values() if rewinding.new_round}
    reached = [path for path in circuit.steps if path in targets and state.steps[path].attempts]
    return targets[reached[-1]] if reached else None


def _fail(state: SessionState, path: str, outcome: Failed, now: float) -> SessionState:
    failures = state.steps[path].failures + 1
    if failures >= ATTEMPTS_PER_STEP:
        summary = f"{outcome.summary} That was attempt {failures} of {ATTEMPTS_PER_STEP}."
        # A step that failed before any job ran, as in git, has no log to read.
        remedy = RETRY_REMEDY if outcome.findings or outcome.kind in ("timeout", "stalled") else FIX_REMEDY
        return _gate(state, path, Escalate(outcome.kind, summary, remedy, outcome.findings))
    return _with_step(state, path, failures=failures, not_before=now + FIRST_RETRY_SECONDS * 2 ** (failures - 1))


def _gate(state: SessionState, path: str, gate: Escalate) -> SessionState:
    return _with_step(state, path, status="gated", summary=gate.summary, awaits=replace(gate, facts={}, usage=None))


def _reset(state: SessionState, path: str) -> SessionState:
    step = state.steps[path]
    return replace(state, steps=state.steps | {path: StepState(attempts=step.attempts, attempt=step.attempt)})


def _with_step(state: SessionState, path: str, **changes: Any) -> SessionState:
    return replace(state, steps=state.steps | {path: replace(state.steps[path], **changes)})


def _tidied(circuit: StepGraph, state: SessionState) -> SessionState:
    """Apply what follows from any change: a finished circuit lands, an ending closes gates, idle places are freed."""
    if state.ending is None and len(state.paths_with("done")) == len(state.steps):
        state = replace(state, ending=Ending("landed", state.steps[next(reversed(circuit.steps))].summary))
    if state.ending:
        for path in (*state.paths_with("gated"), *state.paths_with("in_review")):
            state = _with_step(state, path, status="pending", awaits=None)
    active = state.paths_with("running") + startable(circuit, state)
    place = state.train if any(circuit.steps[path].queue for path in active) else None
    return replace(state, has_slot=state.has_slot and needs_slot(circuit, state), train=place)
