"""The readiness lens: one cheap call that grades the bead itself."""

from typing import Any

from gridstation.base.text import duration
from gridstation.engine.outcomes import Outcome
from gridstation.runtime.jobs import Job
from gridstation.steps.grading import Grader
from gridstation.steps.moving import catch_up
from gridstation.steps.step_workspace import StepWorkspace


class GradeReadiness(Grader):
    """Grades the bead."""

    tier = "cheap"
    edited_by = "an agent or a person"
    brief_bytes = 40_000

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        if workspace.session.state.round > 1 and (moved := catch_up(workspace)):
            return moved
        return super().run(workspace)

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        time_limit = duration(workspace.project.config.validation_timeout.seconds)
        return super().material(workspace) | {"time_limit": time_limit}
