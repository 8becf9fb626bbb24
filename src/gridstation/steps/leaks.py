"""Keeps a credential that a builder wrote out of all that the station records and passes on."""

from msgspec.structs import replace

from gridstation.agents.harness import RESULT_FILE
from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.engine.outcomes import Failed, Outcome
from gridstation.git.change import Change
from gridstation.git.changing import amend, message_of
from gridstation.steps.checks.credentials import Credential, credentials_shown, hide_in_file, without_credentials
from gridstation.steps.facts import Built, Fact, Facts
from gridstation.steps.step_workspace import StepWorkspace

_LEAKED_IN = Fact("leaked_in", list[tuple[str, str]])
"""The base and the head of each draft that held a credential. A later summary may say which one it took out."""


def known_credentials(workspace: StepWorkspace) -> list[Credential]:
    repository = workspace.repository
    drafts = [draft for draft in _LEAKED_IN.of(workspace.session) or [] if repository.resolve(draft[1])]
    return [credential for draft in drafts for credential in credentials_shown(repository, *draft)]


def credentials_so_far(workspace: StepWorkspace) -> tuple[list[Credential], Facts]:
    """Return those of earlier drafts and of the worktree as it is, and the facts that remember them. Clean the logs."""
    repository, base = workspace.repository, workspace.change.base
    draft = repository.commit(workspace.worktree.tree_as_it_is(), [base], "A draft")
    new = credentials_shown(repository, base, draft)
    known = [*new, *known_credentials(workspace)]
    if known:
        _hide_in_logs(workspace, known)
    return known, _remembered(workspace, base, draft) if new else {}


def without_leaks_in(workspace: StepWorkspace, outcome: Outcome) -> Outcome:
    """Hide credentials in the outcome of a builder whose work was not taken in, as when it asked or failed."""
    try:
        known, facts = credentials_so_far(workspace)
    except (GridError, OSError) as error:
        stop_if_disk_is_full(error)
        known, facts = [], {}  # The worktree is broken, and the outcome says so.
    outcome = replace(outcome, summary=without_credentials(outcome.summary, known), facts=outcome.facts | facts)
    if not isinstance(outcome, Failed):
        return outcome
    findings = tuple(replace(one, text=without_credentials(one.text, known)) for one in outcome.findings)
    return replace(outcome, findings=findings, symptom=without_credentials(outcome.symptom, known))


def without_leaks(workspace: StepWorkspace, change: Change, built: Built) -> tuple[Change, Built, Facts]:
    """Hide credentials in a new change's message, in its builder's words and in the session's logs."""
    new = credentials_shown(workspace.repository, change.base, change.head)
    known = [*new, *known_credentials(workspace)]
    built = replace(
        built,
        summary=without_credentials(built.summary, known),
        subject=without_credentials(built.subject, known),
        changes_tests=[replace(one, reason=without_credentials(one.reason, known)) for one in built.changes_tests],
    )
    if not change.is_empty and change.head != workspace.change.head:
        message = message_of(workspace.worktree, change)
        if (hidden := without_credentials(message, known)) != message:
            change = amend(workspace.worktree, change, change.tree, hidden)
    if known:
        _hide_in_logs(workspace, known)
    return change, built, _remembered(workspace, change.base, change.head) if new else {}


def _remembered(workspace: StepWorkspace, base: str, head: str) -> Facts:
    return _LEAKED_IN.set([*(_LEAKED_IN.of(workspace.session) or []), (base, head)])


def _hide_in_logs(workspace: StepWorkspace, credentials: list[Credential]) -> None:
    """Overwrite them in the logs and results of the session's agents. A log holds each file that its agent wrote."""
    session, runner = workspace.session, workspace.context.runner
    for attempt in workspace.services.ledger.attempts(session.id):
        files = runner.files(session.job_id(attempt.step, attempt.number))
        for path in (*files.parent.glob("log.*"), files / RESULT_FILE):
            if attempt.model and path.is_file() and not path.is_symlink():
                hide_in_file(path, credentials)
