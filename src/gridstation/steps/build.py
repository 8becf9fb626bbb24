"""The builder: one agent that changes the worktree."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.base.text import listed, one_line, printable
from gridstation.engine.outcomes import Advance, Escalate, Finding, Outcome, Rewind
from gridstation.engine.remedies import Remedies, Remedy
from gridstation.git.git import GitError
from gridstation.runtime.jobs import Exit, Job
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.answers import clipped, well_formed
from gridstation.steps.backlog_edits import FollowUp, file_follow_ups
from gridstation.steps.checks.credentials import without_credentials
from gridstation.steps.conventions import instructions, recent_subjects
from gridstation.steps.discovery.model import DOSSIER, GATHERED
from gridstation.steps.facts import BUILT, CHANGE, DeclaredTestChange, Fact
from gridstation.steps.leaks import credentials_so_far, known_credentials, without_leaks_in
from gridstation.steps.make_worktree import RED_BASE_OUTPUT
from gridstation.steps.message import MAX_SUMMARY_CHARACTERS
from gridstation.steps.moving import conflict_finding, move_before_rework
from gridstation.steps.skills import skill_references
from gridstation.steps.spec.model import SPEC
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import MESSAGE_IN_DOUBT, take_work
from gridstation.steps.worktree_access import with_remark

QUESTION, DECLINED = "question", "declined"
"""The kinds of gate that `grid answer` answers."""
_STOPPED = Fact("builder_stopped", str)
"""What the builder asked, or why it declined."""
_MOST_CHARACTERS = 4000
_MOST_READ = 20_000
_TEXT_FIELDS = ("summary", "subject", "question", "declined")


class BuildResult(Struct, frozen=True):
    summary: str = ""
    subject: str = ""
    question: str = ""
    declined: str = ""
    changes_tests: list[DeclaredTestChange] = []
    follow_ups: list[FollowUp] = []


class UntakenWork(Struct, frozen=True):
    """A builder's finished work that could not be committed. It keeps a retry from paying for the work again."""

    round: int
    summary: str
    subject: str = ""
    changes_tests: list[DeclaredTestChange] = []


_UNTAKEN = Fact("untaken", UntakenWork)


class Build(AgentStep):
    """Makes the change."""

    tier = "frontier"
    access = "write"
    writes = (CHANGE, BUILT)
    result = BuildResult
    result_required = False
    brief_bytes = 120_000
    gate_kind = "failed"

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        untaken = _UNTAKEN.of(workspace.session)
        if untaken and untaken.round == workspace.session.state.round:
            return _take_or_remember(workspace, untaken)
        return move_before_rework(workspace) or super().run(workspace)

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        session, state = workspace.session, workspace.session.state
        return super().material(workspace) | {
            "spec": SPEC.of(session),
            "gathered": GATHERED.of(session),
            "dossier": DOSSIER.of(session),
            "skills": skill_references(workspace.checkout),
            "protected": workspace.project.config.protected,
            "substations_plan": workspace.plans.substations if workspace.plans.own else "",
            "red_base_output": RED_BASE_OUTPUT.of(session) if workspace.change.is_empty else None,
            "setup": workspace.project.config.setup,
            "hooks": workspace.project.config.hooks,
            "siblings": list(workspace.repository.siblings),
            "subjects": recent_subjects(workspace.repository, workspace.change.base),
            "instructions": instructions(workspace.repository, workspace.change.base),
            "stopped": _STOPPED.of(session),
            "base": workspace.change.base,
            "round": state.round,
            "tried_before": workspace.step_state.attempts > 1,
            "findings": _findings(workspace),
        }

    def collect(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        outcome = super().collect(workspace, ended)
        if isinstance(outcome, Advance | Rewind):
            return outcome
        outcome = without_leaks_in(workspace, outcome)
        has_stopped = isinstance(outcome, Escalate) and outcome.kind in (QUESTION, DECLINED)
        return replace(outcome, facts=outcome.facts | _STOPPED.set(outcome.summary)) if has_stopped else outcome

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        given = result if isinstance(result, dict) else {}
        known = known_credentials(workspace)
        texts = {name: given[name] for name in _TEXT_FIELDS if isinstance(given.get(name), str)}
        said = {name: without_credentials(printable(text).strip()[:_MOST_READ], known) for name, text in texts.items()}
        answer = replace(msgspec.convert(said, BuildResult), changes_tests=_declarations(given.get("changes_tests")))
        if answer.question or answer.declined:
            return with_remark(_stop_for_a_person(answer), _file_follow_ups(workspace, given))
        summary = answer.summary[:MAX_SUMMARY_CHARACTERS]
        work = UntakenWork(workspace.session.state.round, summary, answer.subject, answer.changes_tests)
        return with_remark(_take_or_remember(workspace, work), _file_follow_ups(workspace, given))


def _file_follow_ups(workspace: StepWorkspace, given: dict[str, Any]) -> str:
    """File what the builder proposes, and return a remark. A store's trouble must not void the paid build."""
    entries = well_formed(FollowUp, given.get("follow_ups"))[:50]
    if not entries:
        return ""
    session = workspace.session
    known, _ = credentials_so_far(workspace)
    proposed = [
        FollowUp(*(without_credentials(text[:_MOST_READ], known) for text in (entry.title, entry.description)))
        for entry in entries
    ]
    try:
        filed = file_follow_ups(workspace.services.stores[session.substation], session.bead, proposed)
    except GridError as error:
        stop_if_disk_is_full(error)
        return f"It proposes {listed([one_line(one.title, 80) for one in proposed], 3)}, which could not be filed."
    return f"It proposes {listed(filed)}." if filed else ""


def _declarations(given: Any) -> list[DeclaredTestChange]:
    """Return the entries of `changes_tests` that name a file and give a reason."""
    entries = [entry for entry in well_formed(DeclaredTestChange, given) if entry.path and entry.reason]
    return [DeclaredTestChange(one_line(entry.path), one_line(entry.reason, 1000)) for entry in entries[:50]]


def _findings(workspace: StepWorkspace) -> tuple[Finding, ...]:
    """Return what sent the change back, and any conflict that has come up since, when it was moved."""
    findings, change = workspace.session.state.findings, workspace.change
    if not change.conflicts or any(finding.source in ("rebase", "build") for finding in findings):
        return findings
    return (*findings, conflict_finding(change, workspace.target.label))


def _stop_for_a_person(answer: BuildResult) -> Escalate:
    """Return a gate for the builder's question or refusal. The worktree stays as the builder left it."""
    remedy: Remedies
    if answer.question:
        kind, summary = QUESTION, f"The builder asks: {clipped(answer.question, _MOST_CHARACTERS)}"
        remedy = Remedy("Answer it", "answer"), Remedy("Or leave it to the builder", "resolve")
    else:
        kind, summary = DECLINED, f"The builder declined: {clipped(answer.declined, _MOST_CHARACTERS)}"
        remedy = (
            Remedy("If it is wrong, tell it why", "answer"),
            'If it is right, put the bead aside with: grid park {bead} --reason "..."',
            "Or, if the base already does what was asked: grid bead close {bead}",
        )
    return Escalate(kind, summary, remedy)


def _take_or_remember(workspace: StepWorkspace, work: UntakenWork) -> Outcome:
    """Commit the builder's work. If that opens a gate, remember the work for the next try."""
    try:
        outcome = take_work(workspace, work.subject, work.summary, work.changes_tests)
    except GitError as error:
        stop_if_disk_is_full(error)
        remedy = (Remedy(f"It is in {workspace.worktree.path}. Mend the cause, then:", "resolve"),)
        outcome = Escalate("workspace", f"The builder's work could not be committed. {error.problem}", remedy)
    untaken = work if isinstance(outcome, Escalate) else None
    facts = _UNTAKEN.set(untaken) | _STOPPED.set(None) | MESSAGE_IN_DOUBT.set(False)
    return replace(outcome, facts=outcome.facts | facts)
