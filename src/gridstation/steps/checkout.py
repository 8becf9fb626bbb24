"""The worktree as the steps that only read it need it."""

from pathlib import Path

from msgspec.structs import replace

from gridstation.engine.outcomes import Again, Outcome, Wait
from gridstation.steps.base_step import or_wait
from gridstation.steps.bench import Bench
from gridstation.steps.landing import move_to_latest_base


def checkout_of(bench: Bench) -> Path:
    """A brief can be previewed before there is a worktree."""
    return bench.worktree.path if bench.worktree.exists else bench.repository.root


def restore(bench: Bench, reader: str) -> str:
    """Undoes what a reader changed. The answer is a remark on that, or empty."""
    bench.make_ready()
    return bench.set_strays_aside(f"{reader} or a person")


def remarked(outcome: Outcome, remark: str) -> Outcome:
    return replace(outcome, summary=f"{outcome.summary} {remark}".strip())


def catch_up(bench: Bench) -> Again | Wait | None:
    """Moves a bead that has been held to the latest base, where a person may have put the answer."""
    step, states = bench.context.step, bench.session.state.steps
    routes = [path for path in step.depends_on if bench.session.circuit.steps[path].capability.startswith("route.")]
    if all(states[path].attempts == 1 for path in (step.name, *routes)) or not bench.change.is_empty:
        return None
    moved = or_wait(lambda: move_to_latest_base(bench))
    if isinstance(moved, Wait):
        return moved
    return Again(moved.summary, facts=moved.facts) if moved.facts else None
