"""The code committee's critic: it grades the pinned diff on one rubric."""

from typing import Any

from gridstation.steps.checks.doc_paths import is_docs_alone
from gridstation.steps.checks.proof import PROOF
from gridstation.steps.circuits import CODE_LANES, DOCS_LANES
from gridstation.steps.facts import CHANGE
from gridstation.steps.grading import Grader
from gridstation.steps.plans.passed import PASSED
from gridstation.steps.pulls.model import reviewers_requests
from gridstation.steps.spec.model import SPEC
from gridstation.steps.step_workspace import StepWorkspace


class Critic(Grader):
    """Grades the diff."""

    tier = "mid"
    reads = (CHANGE, PASSED)
    brief_bytes = 150_000

    def skip(self, workspace: StepWorkspace) -> str | None:
        lane = workspace.context.step.params["lane"]
        if lane in CODE_LANES and lane not in DOCS_LANES and is_docs_alone(workspace):
            return "Not needed for a change of docs alone."
        return None

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        change = workspace.change
        return super().material(workspace) | {
            "spec": SPEC.of(workspace.session),
            "requests": reviewers_requests(workspace.session),
            "proof": PROOF.of(workspace.session),
            "files": workspace.repository.changed_files(change.base, change.head),
            "diff": workspace.diff(),
        }
