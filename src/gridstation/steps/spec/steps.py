"""The architect, the check of its spec, and the spec committee's critic."""

import os
from pathlib import Path
from typing import Any

import msgspec

from gridstation.base.text import counted, one_line
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Failed, Finding, Outcome, Rewind
from gridstation.steps.base_step import CodeStep
from gridstation.steps.bench import Bench
from gridstation.steps.checkout import remarked, restore
from gridstation.steps.circuits import RESPEC, lanes_of
from gridstation.steps.discovery.archive import Archive
from gridstation.steps.discovery.lenses import Informed
from gridstation.steps.grading import Grader
from gridstation.steps.handover import answer_as, fact, plain
from gridstation.steps.project import Projects
from gridstation.steps.prose import criteria
from gridstation.steps.routes import EDIT_AT_CAP, SpecVerdict
from gridstation.steps.spec.model import DRAFT, Spec, faults, spec_of, with_criteria

MAX_SPEC_BYTES = 24_000
MOST_FAULTS = 30


class Specify(Informed):
    role = "specify"
    tier = "frontier"
    result = Spec

    def prepare(self, bench: Bench) -> None:
        bench.make_ready()

    def material(self, bench: Bench) -> dict[str, Any]:
        session = bench.session
        return super().material(bench) | {
            "rubrics": {lane: self.briefs.rubric(lane) for lane in lanes_of(session.circuit, "agent.spec-critic")},
            "draft": fact(session, DRAFT, Spec),
            "findings": session.state.findings,
            "most_bytes": MAX_SPEC_BYTES,
        }

    def conclude(self, bench: Bench, result: Any) -> Outcome:
        spec = answer_as(Spec, result, "spec")
        if isinstance(spec, Failed):
            return spec
        if (size := len(msgspec.json.encode(spec))) > MAX_SPEC_BYTES:
            problem = f"The spec has {size:,} bytes, and may have {MAX_SPEC_BYTES:,}."
            return Rewind(RESPEC, problem, (*bench.session.state.findings, Finding("specify", problem)))
        return Advance(one_line(spec.summary), facts={DRAFT: plain(spec)})


class SpecValidation(CodeStep):
    def __init__(self, projects: Projects, archive: Archive) -> None:
        super().__init__(projects)
        self._archive = archive

    def start(self, context: Context) -> Outcome:
        bench, session = self.bench(context), context.session
        remark, spec, root = restore(bench, "the architect"), fact(session, DRAFT, Spec), bench.worktree.path
        assert spec, "check.spec must come after agent.specify"
        decisions = self._archive.decisions(session.substation, root)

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


class SpecCritic(Informed, Grader):
    role = "spec-critic"
    tier = "mid"
    result = SpecVerdict

    def material(self, bench: Bench) -> dict[str, Any]:
        return super().material(bench) | {"spec": spec_of(bench.session)}

    def conclude(self, bench: Bench, result: Any) -> Outcome:
        # Only a D or an E has an owner. Beside another grade, a word such as "none" there spoils nothing.
        if isinstance(result, dict) and result.get("grade") not in ("D", "E"):
            result = result | {"owner": ""}
        return super().conclude(bench, result)
