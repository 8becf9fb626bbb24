"""Makes the session's change from what a builder, or a person, has left in the worktree."""

from collections.abc import Sequence

from msgspec.structs import replace

from gridstation.base.text import counted, listed, printable
from gridstation.engine.outcomes import Advance, Again, Escalate, Finding, Outcome, Rewind
from gridstation.engine.remedies import Remedy
from gridstation.git.change import Change
from gridstation.git.changing import builders_commits, describe_conflicts
from gridstation.git.comparing import changed_files, changed_paths
from gridstation.steps.circuits import REBUILD
from gridstation.steps.facts import BUILT, CHANGE, Built, DeclaredTestChange, Fact, Facts
from gridstation.steps.leaks import without_leaks
from gridstation.steps.step_workspace import StepWorkspace

MOST_FILES_IN_A_RECEIPT = 50
BUILDERS_COMMITS = Fact("builders_commits", list[str])
"""The commits that builders made themselves."""
MESSAGE_IN_DOUBT = Fact("hooks_refused", bool)
"""The commit hooks or a critic may have refused the message, so a new one counts although no file has changed."""
UNSCANNED = Fact("unscanned", bool)
"""The change has edits made by hand, which the scan has yet to see."""


def take_work(
    workspace: StepWorkspace, subject: str, summary: str, changes_tests: Sequence[DeclaredTestChange] = ()
) -> Outcome:
    """Commit what is in the worktree, and pin it. No change, or one with conflict markers, is a failed round."""
    if edited := workspace.worktree.edited_submodules(workspace.change.base):
        problem = f"The change has work inside the submodule {listed(edited)}, which belongs to another repository."
        remedy = (Remedy(f"Push it or move it out of {workspace.worktree.path}, then:", "resolve"),)
        return Escalate("submodule", problem, remedy)
    before = workspace.built
    subject = subject or before.subject
    has_new_message = subject != before.subject or bool(MESSAGE_IN_DOUBT.of(workspace.session))
    change = workspace.commit_change(subject, summary, reword=has_new_message and not workspace.change.is_empty)
    # A declaration stands until a later one about the same file replaces it.
    declared = {one.path: one for one in (*before.changes_tests, *changes_tests)}
    built = Built(summary, subject, changes_tests=list(declared.values()))
    change, built, leaks = without_leaks(workspace, change, built)
    if problem := _problem_with(change, built.summary):
        earlier = tuple(finding for finding in workspace.session.state.findings if finding.source != "build")
        return Rewind(REBUILD, problem, (*earlier, Finding("build", problem)), facts=CHANGE.set(change) | leaks)

    ignored = listed(list(map(printable, workspace.worktree.personally_ignored())), 20)
    built = replace(built, ignored=ignored, unresolved=_left_unresolved(workspace, change))
    built = _with_files(workspace, change, built)
    facts = CHANGE.set(change) | BUILT.set(built) | BUILDERS_COMMITS.set(builders_commits(workspace.worktree)) | leaks
    left_out = f" Your own ignore rules leave out {ignored}." if ignored else ""
    return Advance(f"Changed {counted(built.file_count, 'file')}.{left_out}", {"commit": change.head}, facts=facts)


def take_hand_edits(workspace: StepWorkspace) -> Outcome:
    """Take in a person's fix, made at a gate or during a pause. No job leaves edits, so these are theirs."""
    taken = take_work(workspace, "", workspace.built.summary)
    facts = taken.facts | UNSCANNED.set(True)
    return Again("Took in edits made by hand.", facts=facts) if isinstance(taken, Advance) else taken


def amended_change(workspace: StepWorkspace, change: Change) -> Facts:
    """Return the facts that pin a change whose files the station itself has edited."""
    return CHANGE.set(change) | BUILT.set(_with_files(workspace, change, workspace.built))


def _problem_with(change: Change, summary: str) -> str:
    if change.unmarked:
        return f"Its work was done on another commit, and part of it did not apply.\n{describe_conflicts(change)}"
    if change.is_empty:
        return "The builder changed nothing." + (f" It said: {summary}" if summary else "")
    if change.conflicts:
        return f"Conflict markers are left in {listed(list(change.conflicts))}."
    return ""


def _with_files(workspace: StepWorkspace, change: Change, built: Built) -> Built:
    files = changed_files(workspace.repository, change.base, change.head)
    return replace(built, files=files[:MOST_FILES_IN_A_RECEIPT], file_count=len(files))


def _left_unresolved(workspace: StepWorkspace, change: Change) -> str:
    """Return, for the receipt, the conflicts without markers whose files the builder then left alone."""
    before = workspace.change
    if not before.unmarked:
        return workspace.built.unresolved
    touched = [printable(path) for path in changed_paths(workspace.repository, before.head, change.head)]
    return "\n".join(line for line in before.unmarked if not any(line.startswith(f"{path}: ") for path in touched))
