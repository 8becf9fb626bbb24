"""The architect, the check of its spec, and the spec committee's critic."""

import os
from pathlib import Path
from typing import Any

import msgspec

from gridstation.base.text import counted, one_line
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Failed, Finding, Outcome, Rewind
from gridstation.steps.checkout import remarked, restore
from gridstation.steps.circuits import RESPEC, lanes_of
from gridstation.steps.code_step import CodeStep
from gridstation.steps.discovery.lenses import AgentWithDossier
from gridstation.steps.discovery.prior_work import PriorWork
from gridstation.steps.facts import answer_as, fact, plain
from gridstation.steps.grading import Grader
from gridstation.steps.project import Projects
from gridstation.steps.prose import criteria
from gridstation.steps.routes import EDIT_AT_CAP, SpecVerdict
from gridstation.steps.spec.model import DRAFT, Spec, faults, spec_of, with_criteria
from gridstation.steps.step_workspace import StepWorkspace

MAX_SPEC_BYTES = 24_000
MOST_FAULTS = 30


class Specify(AgentWithDossier):
    role = "specify"
    tier = "frontier"
    result = Spec

    def prepare(self, workspace: StepWorkspace) -> None:
        workspace.make_ready()

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        session = workspace.session
        return super().material(workspace) | {
            "rubrics": {lane: self.briefs.rubric(lane) for lane in lanes_of(session.circuit, "agent.spec-critic")},
            "draft": fact(session, DRAFT, Spec),
            "findings": session.state.findings,
            "most_bytes": MAX_SPEC_BYTES,
        }

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        spec = answer_as(Spec, result, "spec")
        if isinstance(spec, Failed):
            return spec
        if (size := len(msgspec.json.encode(spec))) > MAX_SPEC_BYTES:
            problem = f"The spec has {size:,} bytes, and may have {MAX_SPEC_BYTES:,}."
            return Rewind(RESPEC, problem, (*workspace.session.state.findings, Finding("specify", problem)))
        return Advance(one_line(spec.summary), facts={DRAFT: plain(spec)})


class SpecValidation(CodeStep):
    def __init__(self, projects: Projects, prior_work: PriorWork) -> None:
        super().__init__(projects)
        self._prior_work = prior_work

    def start(self, context: Context) -> Outcome:
        workspace, session = self.workspace(context), context.session
        remark, spec, root = restore(workspace, "the architect"), fact(session, DRAFT, Spec), workspace.worktree.path
        assert spec, "check.spec must come after agent.specify"
        decisions = self._prior_work.decisions(session.substation, root)

        def escapes(path: str) -> bool:
            return not Path(os.path.realpath(root / path)).is_relative_to(root.resolve())

        asked = "\n".join(one.text for one in criteria(session.order))
        if found := list(faults(spec, escapes, decisions.is_unrecorded, asked)):
            summary = f"The spec has {counted(len(found), 'fault')}. {found[0]}"
            finding = Finding("spec validation", "\n".join(found[:MOST_FAULTS]))
            return remarked(Rewind(RESPEC, summary, (finding,), EDIT_AT_CAP), remark)
        spec = with_criteria(spec, asked)
        summary = f"It is well formed, with {counted(len(spec.steps), 'step')} and {counted(len(spec.tests), 'test')}."
        return remarked(Advance(summary, plain(spec)), remark)


class SpecCritic(AgentWithDossier, Grader):
    role = "spec-critic"
    tier = "mid"
    result = SpecVerdict

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        return super().material(workspace) | {"spec": spec_of(workspace.session)}

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        # Only a D or an E has an owner. Beside another grade, a word such as "none" there spoils nothing.
        if isinstance(result, dict) and result.get("grade") not in ("D", "E"):
            result = result | {"owner": ""}
        return super().conclude(workspace, result)
