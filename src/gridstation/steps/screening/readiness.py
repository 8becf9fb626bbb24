"""The readiness lens: one cheap call that grades the bead itself."""

from typing import Any

from gridstation.base.text import duration
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Again, Outcome
from gridstation.runtime.jobs import Job
from gridstation.steps.bench import Bench
from gridstation.steps.checkout import catch_up, remarked, restore
from gridstation.steps.grading import Grader


class Readiness(Grader):
    role = "readiness"
    tier = "cheap"

    def start(self, context: Context) -> Job | Outcome:
        if context.session.state.round > 1:
            bench = self.bench(context)
            remark = restore(bench, "an agent")
            if moved := catch_up(bench) or (remark and Again("")):
                return remarked(moved, remark)
        return super().start(context)

    def prepare(self, bench: Bench) -> None:
        bench.make_ready()

    def material(self, bench: Bench) -> dict[str, Any]:
        return super().material(bench) | {"time_limit": duration(bench.project.config.validation_timeout.seconds)}
