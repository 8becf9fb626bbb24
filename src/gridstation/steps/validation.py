"""Runs the bead's plan and the substation's on a clean checkout of the pinned change."""

from msgspec.structs import replace

from gridstation.base.text import listed
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Finding, Outcome, Rewind
from gridstation.engine.turns import GOES_ALONE
from gridstation.steps.base_guards import pushed_by_the_builder
from gridstation.steps.bench import Bench
from gridstation.steps.build import take_hand_edits
from gridstation.steps.checks.hooks import awaits_hooks
from gridstation.steps.circuits import REBUILD, REHOOK
from gridstation.steps.landing import leave_a_failing_base
from gridstation.steps.plans import gates
from gridstation.steps.plans.blame import Excused, blame
from gridstation.steps.plans.checked import RECHECK, Checked, checked, has_passed, passing
from gridstation.steps.plans.model import Procedure, Run, with_second_try
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.spec.model import absent_tests, spec_of
from gridstation.steps.tree import Tree

_NO_MORE_DOUBT = {GOES_ALONE: None, gates.TROUBLE: None, RECHECK: False}


class Validation(RunsStep):
    def begin(self, bench: Bench) -> Outcome | None:
        bench.make_ready()
        if not bench.plans.first:
            return gates.no_plan_gate(bench, bench.change.base)
        if "rewinding" not in bench.context.step.params and (gate := pushed_by_the_builder(bench)):
            return gate
        if checked(bench.session) and has_passed(bench.session, bench.change, bench.plans.substations):
            return _once_hooked(bench, Advance("This tree has already passed.", facts=_NO_MORE_DOUBT))
        if not bench.facts.get(RECHECK) and not bench.status().is_at(bench.change.head):
            return take_hand_edits(bench)
        return _unkept_promise(bench) or leave_a_failing_base(bench)

    def procedure(self, bench: Bench) -> Procedure[Outcome]:
        change, plans = bench.change, bench.plans
        said, passed, excused, flaky = [], [], "", False
        for plan in filter(None, plans):
            what = gates.PLAN if plan == plans.first else gates.SUBSTATIONS_PLAN
            run = Run(what, change.head, change.base, plan)
            ran = yield from with_second_try(run)
            if ran.passed:
                said.append(f"{ran.told(what)}{', at its second try: it is flaky' if ran.flaky else ''}.")
                passed.append(plan)
                flaky |= ran.flaky
                continue
            verdict = yield from blame(bench, run, ran)
            if not isinstance(verdict, Excused):
                return replace(verdict, facts=verdict.facts | ({RECHECK: False} if isinstance(verdict, Rewind) else {}))
            excused = verdict.reason
            said.append(f"{what} does not bind it. {excused}")
        for plan in passed:
            bench.project.record.note(plan, gates.state_of(bench.project, change.head))
        if flaky:
            bench.project.record.note_flake(bench.session.id, bench.session.bead)
        earlier = checked(bench.session)
        latest = Checked(change.tree, change.base, plans.substations, excused, flaky or bool(earlier and earlier.flaky))
        facts = passing(bench.session, change, latest) | _NO_MORE_DOUBT
        return _once_hooked(bench, Advance(" ".join(said), {"commit": change.head}, facts=facts))

    def look(self, context: Context) -> Outcome | None:
        return gates.look(self.bench(context))


def _once_hooked(bench: Bench, passed: Advance) -> Outcome:
    if "rewinding" in bench.context.step.params or not awaits_hooks(bench):
        return passed
    return Rewind(REHOOK, f"{passed.summary} The commit hooks have yet to see this commit.", facts=passed.facts)


def _unkept_promise(bench: Bench) -> Rewind | None:
    """Not asked again in the landing, where the base may have renamed a test that was there."""
    spec = None if "rewinding" in bench.context.step.params else spec_of(bench.session)
    if not (absent := absent_tests(spec, Tree(bench.repository, bench.change.head)) if spec else []):
        return None
    summary = f"The change lacks a test that the spec promised: {listed(absent)}."
    return Rewind(
        REBUILD, summary, (Finding("validation", "\n".join(["The spec promised these tests. Add them:", *absent])),)
    )
