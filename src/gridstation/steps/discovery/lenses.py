"""The three lenses, which report and decide nothing, and the route that checks what they cite."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from gridstation.base.text import counted, one_line, printable
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Failed, Outcome
from gridstation.runtime.jobs import Exit
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.answers import answer_as, clipped
from gridstation.steps.code_step import CodeStep, is_last_try
from gridstation.steps.commit_tree import CommitTree, inside, without_place
from gridstation.steps.discovery.model import DOSSIER, GATHERED, LensNote, LensReport, Violation
from gridstation.steps.discovery.offences import Standard, Standards, decide
from gridstation.steps.discovery.prior_work import prior_work_of
from gridstation.steps.facts import CHANGE, plain
from gridstation.steps.grading import outputs_before
from gridstation.steps.moving import catch_up
from gridstation.steps.routes import EFFECT_OF_GRADE
from gridstation.steps.skills import applicable_skills
from gridstation.steps.step_workspace import StepWorkspace

MOST_NOTES = 12
MOST_VIOLATIONS = 12
MAX_TEXT_CHARACTERS = 600


class AgentWithDossier(AgentStep):
    """An agent that is told what discovery has found so far."""

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        session, gathered = workspace.session, GATHERED.of(workspace.session)
        decisions = prior_work_of(workspace).decisions(session.substation, workspace.checkout)
        listed = gathered.decisions if gathered else []
        records = [record for one in listed for record in decisions.find(one.id) if printable(record.path) == one.path]
        return super().material(workspace) | {"gathered": gathered, "dossier": DOSSIER.of(session), "records": records}


class Lens(AgentWithDossier):
    """Takes notes and cites violations."""

    tier = "cheap"
    reads = (CHANGE, GATHERED)
    brief_bytes = 60_000
    result = LensReport

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        question = self.briefs.rubric(workspace.context.step.params["lane"])
        return super().material(workspace) | {"question": question, "most_notes": MOST_NOTES}

    def finish(self, context: Context, ended: Exit) -> Outcome:
        outcome = super().finish(context, ended)
        if isinstance(outcome, Failed) and is_last_try(context):
            return Advance(f"It gave no report. {outcome.summary}", facts=outcome.facts, usage=outcome.usage)
        return outcome

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        report = answer_as(LensReport, result, "report")
        if isinstance(report, Failed):
            return report
        summary = f"{counted(len(report.context), 'note')}, {counted(len(report.violations), 'violation')}."
        return Advance(summary, plain(bounded(report)))


def bounded(report: LensReport) -> LensReport:
    clip = partial(clipped, most=MAX_TEXT_CHARACTERS)
    notes = [LensNote(clip(one.note), one_line(one.source)) for one in report.context if one.note]
    violations = [
        # A quote is cut without a mark, so that what is left of it can still be found.
        Violation(
            one_line(one.kind),
            one_line(one.standard),
            one.quote[:MAX_TEXT_CHARACTERS],
            clip(one.contradiction),
            one.acknowledged,
            one_line(one.precedent),
        )
        for one in sorted(report.violations, key=lambda one: one.acknowledged)[:MOST_VIOLATIONS]
    ]
    cut = len(notes[MOST_NOTES:]) + len(report.violations[MOST_VIOLATIONS:])
    return LensReport(
        notes[:MOST_NOTES] + [LensNote(f"[{cut:,} more entries of this lens were cut.]")] * bool(cut), violations
    )


class DiscoveryRoute(CodeStep):
    """Checks the citations, and holds it on an offence."""

    access = "read"
    follows = "a lens or a person"
    reads = (CHANGE, GATHERED)
    writes = (DOSSIER,)

    def run(self, workspace: StepWorkspace) -> Outcome:
        return catch_up(workspace) or route_discovery(outputs_before(workspace.context), self._standards(workspace))

    def _standards(self, workspace: StepWorkspace) -> Standards:
        session, root, tree = (
            workspace.session,
            workspace.worktree.path,
            CommitTree(workspace.repository, workspace.change.base),
        )
        decisions, gathered = prior_work_of(workspace).decisions(session.substation, root), GATHERED.of(session)

        def decision(name: str) -> list[Standard]:
            found = decisions.find(name)
            return [Standard(one.id, f"{one.title}\n{one.text}", one.path, one.binds) for one in found]

        def skill(name: str) -> list[Standard]:
            # Those that were there before a lens ran, since git does not restore a skill folder that it ignores.
            offered = {one.path for one in gathered.skills} if gathered else set()
            found = (one for one in applicable_skills(root) if name in (one.name, one.path) and one.path in offered)
            return [Standard(one.name, one.text, one.path) for one in found]

        def precedent(name: str) -> list[Standard]:
            bead = prior_work_of(workspace).bead(session.substation, name) if name != session.bead else None
            return [Standard(name, f"{bead.title}\n{bead.description}")] if bead else file_precedent(name, tree)

        return Standards(decision, skill, precedent)


def route_discovery(outputs: Mapping[str, dict[str, Any]], standards: Standards) -> Outcome:
    """The only grade that a lens ever has is a person's ruling."""
    reports = {lens: msgspec.convert(one, LensReport) if "context" in one else None for lens, one in outputs.items()}
    overruled = [lens for lens, one in outputs.items() if EFFECT_OF_GRADE.get(one.get("grade", "")) == "advance"]
    return decide(reports, standards, overruled)


def file_precedent(cited: str, tree: CommitTree) -> list[Standard]:
    """A file or folder of the base. A line or a name that is given with a file must be in it."""
    name, line = (cited, None) if tree.has(cited) else without_place(cited)
    if (path := inside(name)) is None or not tree.has(path):
        return []
    text = tree.text(path)
    symbol = "" if line is not None else re.split(r"[:#.]", cited.strip("` ").removeprefix(name))[-1].removesuffix("()")
    found = symbol in text if line is None else 1 <= line <= len(text.splitlines())
    return [Standard(cited, text)] if found else []
