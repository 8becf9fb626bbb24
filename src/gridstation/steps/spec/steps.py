"""The architect, the check of its spec, and the spec committee's critic."""

import os
from pathlib import Path
from typing import Any

import msgspec

from gridstation.base.text import counted, one_line
from gridstation.engine.outcomes import Advance, Finding, Outcome, Rewind
from gridstation.steps.circuits import RESPEC, lanes_of
from gridstation.steps.code_step import CodeStep
from gridstation.steps.discovery.lenses import AgentWithDossier
from gridstation.steps.discovery.model import GATHERED
from gridstation.steps.discovery.prior_work import prior_work_of
from gridstation.steps.facts import CHANGE, as_stored
from gridstation.steps.grading import Grader
from gridstation.steps.prose import criteria
from gridstation.steps.routes import EDIT_AT_CAP, SpecVerdict
from gridstation.steps.spec.model import DRAFT, SPEC, Spec, faults, with_criteria
from gridstation.steps.step_workspace import StepWorkspace

MAX_SPEC_BYTES = 24_000
MOST_FAULTS = 30


class Specify(AgentWithDossier):
    """Writes the spec."""

    tier = "frontier"
    reads = (CHANGE, GATHERED)
    writes = (DRAFT,)
    result = Spec
    result_name = "spec"

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        session = workspace.session
        return super().material(workspace) | {
            "rubrics": {lane: self.briefs.rubric(lane) for lane in lanes_of(session.circuit, "agent.spec-critic")},
            "draft": DRAFT.of(session),
            "findings": session.state.findings,
            "most_bytes": MAX_SPEC_BYTES,
        }

    def conclude(self, workspace: StepWorkspace, spec: Spec) -> Outcome:
        size = len(msgspec.json.encode(spec))
        if size > MAX_SPEC_BYTES:
            problem = f"The spec has {size:,} bytes, and may have {MAX_SPEC_BYTES:,}."
            return Rewind(RESPEC, problem, (*workspace.session.state.findings, Finding("specify", problem)))
        return Advance(one_line(spec.summary), facts=DRAFT.set(spec))


class SpecValidation(CodeStep):
    """Checks its form, paths and citations."""

    access = "read"
    reads = (CHANGE, DRAFT)
    writes = (SPEC,)

    def run(self, workspace: StepWorkspace) -> Outcome:
        session, root = workspace.session, workspace.worktree.path
        spec = DRAFT.of(session)
        assert spec

        def escapes(path: str) -> bool:
            return not Path(os.path.realpath(root / path)).is_relative_to(root.resolve())

        beads_criteria = "\n".join(criterion.text for criterion in criteria(session.order))
        if found := list(faults(spec, escapes, prior_work_of(workspace).is_unrecorded, beads_criteria)):
            summary = f"The spec has {counted(len(found), 'fault')}. {found[0]}"
            finding = Finding("spec validation", "\n".join(found[:MOST_FAULTS]))
            return Rewind(RESPEC, summary, (finding,), EDIT_AT_CAP)
        spec = with_criteria(spec, beads_criteria)
        summary = f"It is well formed, with {counted(len(spec.steps), 'step')} and {counted(len(spec.tests), 'test')}."
        return Advance(summary, as_stored(spec))


class SpecCritic(AgentWithDossier, Grader):
    """Grades the spec."""

    tier = "mid"
    reads = (CHANGE, SPEC)
    result = SpecVerdict

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        return super().material(workspace) | {"spec": SPEC.of(workspace.session)}

    def mend(self, workspace: StepWorkspace, result: Any) -> Any:
        # Only a D or an E has an owner. Beside another grade, a word such as "none" there spoils nothing.
        if isinstance(result, dict) and result.get("grade") not in ("D", "E"):
            return result | {"owner": ""}
        return result
