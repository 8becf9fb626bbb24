"""The readiness lens: one cheap call that grades the bead itself."""

from typing import Any

from gridstation.base.text import duration
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Again, Outcome
from gridstation.runtime.jobs import Job
from gridstation.steps.checkout import catch_up, remarked, restore
from gridstation.steps.grading import Grader
from gridstation.steps.step_workspace import StepWorkspace


class GradeReadiness(Grader):
    role = "readiness"
    tier = "cheap"

    def start(self, context: Context) -> Job | Outcome:
        if context.session.state.round > 1:
            workspace = self.workspace(context)
            remark = restore(workspace, "an agent")
            if moved := catch_up(workspace) or (remark and Again("")):
                return remarked(moved, remark)
        return super().start(context)

    def prepare(self, workspace: StepWorkspace) -> None:
        workspace.make_ready()

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        return super().material(workspace) | {
            "time_limit": duration(workspace.project.config.validation_timeout.seconds)
        }
