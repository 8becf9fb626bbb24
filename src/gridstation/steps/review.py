"""The code committee's critic: it grades the pinned diff on one rubric."""

from typing import Any

from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Outcome
from gridstation.runtime.jobs import Job
from gridstation.steps.checks.doc_paths import is_docs_alone
from gridstation.steps.checks.proof import proof_of
from gridstation.steps.circuits import CODE_LANES, DOCS_LANES
from gridstation.steps.grading import Grader
from gridstation.steps.pulls.model import reviewers_requests
from gridstation.steps.spec.model import spec_of
from gridstation.steps.step_workspace import StepWorkspace


class Critic(Grader):
    role = "critic"
    tier = "mid"

    def start(self, context: Context) -> Job | Outcome:
        lane = context.step.params["lane"]
        if lane in CODE_LANES and lane not in DOCS_LANES and is_docs_alone(self.workspace(context)):
            return Advance("Not needed for a change of docs alone.")
        return super().start(context)

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        change = workspace.change
        return super().material(workspace) | {
            "spec": spec_of(workspace.session),
            "requests": reviewers_requests(workspace.session),
            "proof": proof_of(workspace.session),
            "files": workspace.repository.changed_files(change.base, change.head),
            "diff": workspace.repository.diff(change.base, change.head, "--find-renames").decode(errors="replace"),
        }
