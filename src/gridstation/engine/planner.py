"""The planner: what one session needs next."""

from msgspec import Struct

from gridstation.engine.circuit import StepGraph
from gridstation.engine.session import SessionState

LONGEST_RETRY_SECONDS = 300


class Claim(Struct, frozen=True):
    """Mark the bead as taken in its work store."""


class TakeSlot(Struct, frozen=True):
    """Give the session a slot."""


class Start(Struct, frozen=True):
    path: str


class Stop(Struct, frozen=True):
    path: str


class Look(Struct, frozen=True):
    """Ask a waiting step whether the world has moved, as often as its poll schedule says."""

    path: str


class Retire(Struct, frozen=True):
    """Carry out the session's ending."""


class Sleep(Struct, frozen=True):
    until: float


Action = Claim | TakeSlot | Start | Stop | Look | Retire | Sleep


def plan(circuit: StepGraph, state: SessionState, now: float) -> list[Action]:
    """Return the actions that bring a session closer to its end.

    It does no I/O and is level-triggered: the answer depends on what is, never on what happened last. So it may be
    asked at any time, a restart is just one more call, and an action is asked for again until the state shows it done.
    No action means that the session waits on a running step, a hold or a person.
    """
    halted = state.paused or state.ending is not None
    if stops := [Stop(path) for path in state.paths_with("running") if halted or state.steps[path].superseded]:
        return [*stops]
    if state.lifecycle_failure and _is_ahead(state.lifecycle_failure.not_before, now):
        return [Sleep(state.lifecycle_failure.not_before)]
    if state.ending:
        return [] if state.ending.done else [Retire()]
    if state.paused:
        return []
    if not state.claimed:
        return [Claim()]

    actions: list[Action] = [Look(path) for path, step in state.steps.items() if step.poll]
    if not (paths := startable(circuit, state)):
        return actions
    if not state.has_slot:
        return [*actions, TakeSlot()]
    for path in paths:
        not_before = state.steps[path].not_before
        actions.append(Sleep(not_before) if _is_ahead(not_before, now) else Start(path))
    return actions


def _is_ahead(retry_at: float, now: float) -> bool:
    """Return whether a retry is still to come. One further off than any retry can be means a clock set back."""
    return now < retry_at <= now + LONGEST_RETRY_SECONDS


def due(circuit: StepGraph, state: SessionState) -> list[str]:
    """Return the pending steps whose dependencies are all done."""
    done = set(state.paths_with("done"))
    return [path for path in state.paths_with("pending") if done.issuperset(circuit.steps[path].depends_on)]


def startable(circuit: StepGraph, state: SessionState) -> list[str]:
    """Return the due steps that nothing holds back."""
    if state.paused or state.ending:
        return []
    return [path for path in due(circuit, state) if state.steps[path].hold is None]


def needs_slot(circuit: StepGraph, state: SessionState) -> bool:
    return bool(state.paths_with("running") or startable(circuit, state))


def queue_steps(circuit: StepGraph, path: str) -> list[str]:
    """Return the steps that are in the same queue as that one, in order."""
    return [step.name for step in circuit.steps.values() if step.queue == circuit.steps[path].queue]
