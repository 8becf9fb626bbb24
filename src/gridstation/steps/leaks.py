"""Keeps a credential that a builder wrote out of all that the station records and passes on."""

from msgspec.structs import replace

from gridstation.agents.harness import RESULT_FILE
from gridstation.git.change import Change
from gridstation.git.changing import amend, message_of
from gridstation.steps.checks.credentials import Credential, credentials_in, hide_in_file, without_credentials
from gridstation.steps.facts import Built, Fact, Facts
from gridstation.steps.step_workspace import StepWorkspace

_LEAKED_IN = Fact("leaked_in", list[tuple[str, str]])
"""The base and the head of each draft that held a credential. A later summary may say which one it took out."""


def known_credentials(workspace: StepWorkspace) -> list[Credential]:
    repository = workspace.repository
    drafts = [draft for draft in _LEAKED_IN.of(workspace.session) or [] if repository.resolve(draft[1])]
    return [credential for draft in drafts for credential in credentials_in(repository, *draft)]


def without_leaks(workspace: StepWorkspace, change: Change, built: Built) -> tuple[Change, Built, Facts]:
    """Hide credentials in a new change's message, in its builder's words and in the session's logs."""
    new = credentials_in(workspace.repository, change.base, change.head)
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
    drafts = [*(_LEAKED_IN.of(workspace.session) or []), (change.base, change.head)]
    return change, built, _LEAKED_IN.set(drafts) if new else {}


def _hide_in_logs(workspace: StepWorkspace, credentials: list[Credential]) -> None:
    """Overwrite them in the logs and results of the session's agents. A log holds each file that its agent wrote."""
    session, runner = workspace.session, workspace.context.runner
    for attempt in workspace.services.ledger.attempts(session.id):
        files = runner.files(session.job_id(attempt.step, attempt.number))
        for path in (*files.parent.glob("log.*"), files / RESULT_FILE):
            if attempt.model and path.is_file() and not path.is_symlink():
                hide_in_file(path, credentials)
