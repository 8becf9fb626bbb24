"""The landing: move the change to the latest base, then deliver the tree that passed."""

from msgspec.structs import replace

from gridstation.assets.code.base_step import BaseStep, or_wait
from gridstation.assets.code.bench import Bench, pinning
from gridstation.assets.code.circuits import REBASE
from gridstation.assets.code.plans.checked import RECHECK, has_passed
from gridstation.assets.git.change import rebase
from gridstation.assets.git.delivery import DELIVERIES, Delivery
from gridstation.assets.git.names import RELAND
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Finding, Outcome, Review, Rewind, Wait
from gridstation.text import listed


class Rebase(BaseStep):
    def start(self, context: Context) -> Outcome:
        bench = self.bench(context)
        if bench.facts.get(RECHECK):
            return Advance("It stays as it was delivered.")
        if borrowed := bench.borrowed_branch():
            return borrowed
        bench.make_ready()
        remark = bench.set_strays_aside("a person")
        outcome = or_wait(lambda: move_to_latest_base(bench))
        return outcome if isinstance(outcome, Wait) else replace(outcome, summary=f"{outcome.summary} {remark}".strip())


class Deliver(BaseStep):
    def start(self, context: Context) -> Outcome:
        bench = self.bench(context)
        bench.make_ready()
        change = bench.change
        if change.conflicts or not has_passed(bench.session, change, bench.plans.substations):
            return Rewind(RELAND, "The plan has not passed on this tree.")
        return self.hand_over(bench)

    def hand_over(self, bench: Bench) -> Outcome:
        return or_wait(lambda: _delivery(bench).deliver(bench.worktree, bench.change))

    def look(self, context: Context) -> Outcome | None:
        """A change that waits for a merge is checked again when the substation's plan has been edited."""
        bench = self.bench(context)
        news = self.follow(bench)
        waits = isinstance(news or context.session.state.steps[context.step.name].awaits, Review)
        if waits and not has_passed(bench.session, bench.change, bench.plans.substations):
            return Rewind(RELAND, "The substation's plan has changed.", facts={RECHECK: True})
        return news

    def follow(self, bench: Bench) -> Outcome | None:
        outcome = or_wait(lambda: _delivery(bench).look(bench.worktree, bench.change))
        return None if isinstance(outcome, Wait) else outcome


def _delivery(bench: Bench) -> Delivery:
    """With `pr`, only a change that was handed over as a branch before then comes this way."""
    name = bench.project.config.delivery
    return DELIVERIES["branch" if name == "pr" else name]


def move_to_latest_base(bench: Bench) -> Advance | Rewind:
    """Its facts are empty if the change is there already."""
    change, label, facts = bench.change, bench.repository.base_label, {}
    base = bench.repository.latest_base()
    if base != change.base and not change.conflicts:
        change = rebase(bench.worktree, change, base)
        facts = pinning(change)
    if not change.conflicts:
        return Advance(f"{'Moved to' if facts else 'Already on'} {label} at {base[:10]}.", facts=facts)
    summary = f"The change conflicts with {label} in {listed(list(change.conflicts))}."
    files = "\n".join(change.conflicts)
    evidence = f"{label} has moved. Your change was applied to it, and conflicts are marked in these files:\n{files}"
    return Rewind(REBASE, summary, (Finding("rebase", evidence),), facts=facts)
