"""The three lenses, which report and decide nothing, and the route that checks what they cite."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from gridstation.base.text import counted, one_line, printable
from gridstation.engine.outcomes import Advance, Failed, Outcome
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.answers import clipped
from gridstation.steps.circuits import lane_of
from gridstation.steps.code_step import CodeStep
from gridstation.steps.commit_tree import CommitTree, path_in_repository, split_line_number
from gridstation.steps.discovery.model import DOSSIER, GATHERED, Coverage, Gathered, LensNote, LensReport, Violation
from gridstation.steps.discovery.offences import Standard, Standards, decide
from gridstation.steps.discovery.prior_work import prior_work_of
from gridstation.steps.facts import CHANGE, as_stored
from gridstation.steps.grading import outputs_before
from gridstation.steps.moving import catch_up
from gridstation.steps.request import request_texts
from gridstation.steps.routes import EFFECT_OF_GRADE
from gridstation.steps.skills import applicable_skills
from gridstation.steps.step_workspace import StepWorkspace

MOST_NOTES = 12
MOST_VIOLATIONS = 12
MAX_TEXT_CHARACTERS = 600


class AgentWithDossier(AgentStep):
    """An agent that is told what discovery has found so far."""

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        session = workspace.session
        gathered = GATHERED.of(session)
        prior_work = prior_work_of(workspace)
        references = gathered.decisions if gathered else []
        records = [
            record
            for reference in references
            for record in prior_work.find(reference.id)
            if printable(record.path) == reference.path
        ]
        return super().material(workspace) | {"gathered": gathered, "dossier": DOSSIER.of(session), "records": records}


class Lens(AgentWithDossier):
    """Takes notes and cites violations."""

    tier = "cheap"
    reads = (CHANGE, GATHERED)
    brief_bytes = 60_000
    result = LensReport
    result_name = "report"

    def skip(self, workspace: StepWorkspace) -> str | None:
        gathered = GATHERED.of(workspace.session) or Gathered()
        sources = {
            "explore-decision": {"decisions": gathered.decisions, "skills": gathered.skills},
            "explore-prior-art": {"prior art": gathered.prior_art},
        }.get(workspace.lane, {})
        # A source that did not answer is not an empty one.
        answered = all(gathered.coverage.get(source) == Coverage("complete") for source in sources)
        if sources and answered and not any(sources.values()):
            return f"It has nothing to read: no {' or '.join(sources)} bear on the bead."
        return None

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        question = self.briefs.rubric(workspace.lane)
        return super().material(workspace) | {"question": question, "most_notes": MOST_NOTES}

    def give_up(self, workspace: StepWorkspace, failed: Failed) -> Outcome:
        return Advance(f"It gave no report. {failed.summary}", facts=failed.facts, usage=failed.usage)

    def conclude(self, workspace: StepWorkspace, report: LensReport) -> Outcome:
        summary = f"{counted(len(report.context), 'note')}, {counted(len(report.violations), 'violation')}."
        return Advance(summary, as_stored(clipped_report(report)))


def clipped_report(report: LensReport) -> LensReport:
    """Cut a report down to size, and add a note that says how many entries were dropped."""
    clip = partial(clipped, most=MAX_TEXT_CHARACTERS)
    notes = [LensNote(clip(entry.note), one_line(entry.source)) for entry in report.context if entry.note]
    violations = [
        # A quote is cut without a mark, so that what is left of it can still be found.
        Violation(
            one_line(violation.kind),
            one_line(violation.standard),
            violation.quote[:MAX_TEXT_CHARACTERS],
            clip(violation.contradiction),
            violation.acknowledged,
            one_line(violation.precedent),
            violation.declaration[:MAX_TEXT_CHARACTERS],
        )
        for violation in sorted(report.violations, key=lambda violation: violation.acknowledged)[:MOST_VIOLATIONS]
    ]
    cut = len(notes[MOST_NOTES:]) + len(report.violations[MOST_VIOLATIONS:])
    notes = notes[:MOST_NOTES]
    if cut:
        notes.append(LensNote(f"[{cut:,} more entries of this lens were cut.]"))
    return LensReport(notes, violations)


class DiscoveryRoute(CodeStep):
    """Checks the citations, and holds it on an offence."""

    access = "read"
    edited_by = "a lens or a person"
    reads = (CHANGE, GATHERED)
    writes = (DOSSIER,)

    def run(self, workspace: StepWorkspace) -> Outcome:
        session = workspace.session
        skipped = [lane_of(session.circuit.steps[path]) for path, step in session.state.steps.items() if step.skipped]
        outputs = {lens: output for lens, output in outputs_before(workspace.context).items() if lens not in skipped}
        return catch_up(workspace) or route_discovery(outputs, self._standards(workspace), request_texts(session))

    def _standards(self, workspace: StepWorkspace) -> Standards:
        session = workspace.session
        root = workspace.worktree.path
        tree = CommitTree(workspace.repository, workspace.change.base)
        prior_work = prior_work_of(workspace)
        gathered = GATHERED.of(session)

        def decision(name: str) -> list[Standard]:
            found = prior_work.find(name)
            return [
                Standard(record.id, f"{record.title}\n{record.text}", record.path, record.binds, record.title)
                for record in found
            ]

        def skill(name: str) -> list[Standard]:
            # Only skills that were there before a lens ran, since git does not restore a folder that it ignores.
            offered = {reference.path for reference in gathered.skills} if gathered else set()
            return [
                Standard(found.name, found.text, found.path)
                for found in applicable_skills(root)
                if name in (found.name, found.path) and found.path in offered
            ]

        def precedent(name: str) -> list[Standard]:
            bead = prior_work.bead(name) if name != session.bead else None
            return [Standard(name, f"{bead.title}\n{bead.description}")] if bead else file_precedent(name, tree)

        return Standards(decision, skill, precedent)


def route_discovery(
    outputs: Mapping[str, dict[str, Any]], standards: Standards, request: Sequence[str] = ()
) -> Outcome:
    """Decide on the lenses' outputs. A lens gives no grade itself, so a grade there is a person's ruling."""
    reports = {
        lens: msgspec.convert(output, LensReport) if "context" in output else None for lens, output in outputs.items()
    }
    overruled = [lens for lens, output in outputs.items() if EFFECT_OF_GRADE.get(output.get("grade", "")) == "advance"]
    return decide(reports, standards, overruled, request)


def file_precedent(cited: str, tree: CommitTree) -> list[Standard]:
    """Return the file or folder of the base that is cited, if any. A line or a name given with it must be in it."""
    name, line = (cited, None) if tree.has(cited) else split_line_number(cited)
    path = path_in_repository(name)
    if path is None or not tree.has(path):
        return []
    text = tree.text(path)
    if line is None:
        symbol = re.split(r"[:#.]", cited.strip("` ").removeprefix(name))[-1].removesuffix("()")
        found = symbol in text
    else:
        found = 1 <= line <= len(text.splitlines())
    return [Standard(cited, text)] if found else []
