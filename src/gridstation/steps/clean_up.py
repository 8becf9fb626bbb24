"""A session's end in git: whatever has not landed is saved under a ref before anything is removed."""

from contextlib import suppress
from pathlib import Path

from gridstation.base.text import listed
from gridstation.engine.capability import Context
from gridstation.engine.session import CleanUp, Session
from gridstation.git import private
from gridstation.git.change import Change
from gridstation.git.comparing import contains_change
from gridstation.git.git import GitError
from gridstation.git.repository import Repository
from gridstation.git.siblings import save_siblings
from gridstation.git.worktree import Worktree
from gridstation.steps.backlog_edits import after_landing
from gridstation.steps.deliveries.choice import delivery_of
from gridstation.steps.facts import BRANCH_HANDED_OVER, CHANGE
from gridstation.steps.plans import pool
from gridstation.steps.pulls.model import MERGED_WITHOUT_IT
from gridstation.steps.services import StepServices
from gridstation.steps.step_workspace import StepWorkspace


def save_and_clean_up(services: StepServices, session: Session, folder: Path) -> CleanUp:
    """Withdraw and save what has not landed, then remove the worktree and its refs. Return what became of them."""
    repository = services.projects[session.substation].repository
    change = CHANGE.of(session)
    worktree = Worktree(repository, folder, session.bead)
    pool.give_back(folder.parent, session.id)
    if services.projects[session.substation].config.stack or session.state.offered_in:
        _forget_merges(worktree)
    if change is None:
        _remove_half_made(worktree)
        return CleanUp(" ".join(_where_work_is_saved(worktree, repository.resolve(worktree.saved_ref))))
    if worktree.exists:
        # A ledger that was restored does not know of the builder that ran last.
        for git_folder in filter(private.holds_commits, sorted(folder.glob("git-*"))):
            private.import_job_repository(worktree, git_folder)
    recorded_as_landed = session.state.ending is not None and session.state.ending.result == "landed"
    # First, so that no trouble in git leaves an abandoned change free to merge.
    withdrawn = _end_delivery(services, session, folder, has_landed=recorded_as_landed)
    landed = recorded_as_landed or _is_on_base(repository, change)
    if MERGED_WITHOUT_IT.of(session):
        repository.keep(worktree.saved_ref, change.tree, [change.head], "Made after its pull request had merged")
    refs = worktree.branch_ref, worktree.drafts_ref, worktree.pushed_ref, worktree.saved_ref
    tip, drafts, pushed, saved = repository.tips(*refs)
    settled = change.head if landed else change.base
    commits = []
    if not landed:
        commits = [tip, change.head, drafts]
    elif not recorded_as_landed:
        commits = [tip]
    if _save(worktree, change, [commit for commit in commits if commit and commit != settled], settled):
        saved = repository.resolve(worktree.saved_ref)

    in_siblings = save_siblings(worktree, worktree.saved_ref)
    edited = worktree.edited_submodules(change.base) if worktree.exists else []
    if edited:
        # The worktree stays, but must free the branch for the bead's next session.
        worktree.git("checkout", "--quiet", "--detach")
    else:
        worktree.remove()
    remarks = [] if landed == recorded_as_landed else [f"Its change is on {repository.base_label} already."]
    remarks += _where_work_is_saved(worktree, saved) + in_siblings
    if withdrawn:
        remarks.append(withdrawn)
    if edited:
        remarks.append(f"Its worktree is kept at {worktree.path}, for the work inside {listed(edited)}.")
    # A branch that was handed over stays the user's if it never landed, or if they added to it or have it checked out.
    handed_over = BRANCH_HANDED_OVER.of(session)
    if tip and handed_over and (not landed or tip != change.head or repository.checkouts_of(worktree.branch)):
        remarks.append(f"The branch {worktree.branch} is kept.")
    elif tip:
        repository.git("update-ref", "-d", worktree.branch_ref, tip)
    if drafts:
        repository.git("update-ref", "-d", worktree.drafts_ref)
    # Otherwise it stays, to tell a later session which commit on the remote is the station's own.
    if pushed and recorded_as_landed:
        repository.git("update-ref", "-d", worktree.pushed_ref)
    if recorded_as_landed:
        remarks += after_landing(services, session)
    # A builder that was stopped has made no change yet, and its work is missing from the base all the same.
    has_work = not change.is_empty or saved is not None
    return CleanUp(" ".join(remarks), unlanded=has_work and not landed)


def _forget_merges(worktree: Worktree) -> None:
    for repository in (worktree.repository, *worktree.repository.siblings.values()):
        if repository.root.is_dir():
            repository.git.attempt("update-ref", "-d", worktree.merged_ref)


def _end_delivery(services: StepServices, session: Session, folder: Path, *, has_landed: bool) -> str:
    """Tell the delivery how it ended, if it was ever tried. The station may have died before recording that."""
    for path, step in session.circuit.steps.items():
        if step.capability == "git.deliver" and session.state.steps[path].attempts:
            workspace = StepWorkspace(services, Context(session, step, folder, services.runner))
            delivery = delivery_of(workspace.project, session)
            if not has_landed:
                return delivery.withdraw(workspace)
            delivery.after_landing(workspace)
    return ""


def _is_on_base(repository: Repository, change: Change) -> bool:
    """Return whether the base holds the change, without asking the remote.

    That happens when a person merges it and closes the bead, or edits the bead while it lands.
    """
    if change.is_empty:
        return False
    if not (tip := repository.resolve(repository.base_ref)):
        return False
    # A rewritten history may have lost its commits, and that must not keep the session from ending.
    with suppress(GitError):
        return contains_change(repository, tip, change.base, change.head)
    return False


def _where_work_is_saved(worktree: Worktree, saved: str | None) -> list[str]:
    remarks = [f"Work that did not land is saved as {worktree.saved_ref}."] if saved else []
    return remarks + [f"What git could not save is kept in {folder}." for folder in worktree.unsavable]


def _save(worktree: Worktree, change: Change, unlanded: list[str], settled: str) -> bool:
    """Save the `unlanded` commits and the worktree's edits, and return whether that took anything.

    At the commit `settled`, the worktree has nothing to save.
    """
    repository = worktree.repository
    why = f"Unlanded work of {worktree.branch}"
    if worktree.exists:
        status = worktree.status()
        if not unlanded and status.is_at(settled):
            return False
        worktree.save(status, change.base, *unlanded, why=why)
        return True
    # Either someone deleted the worktree, or an earlier try saved it and was cut off after removing it.
    saved = repository.resolve(worktree.saved_ref)
    unlanded = list(filter(repository.resolve, unlanded))
    if all(saved and repository.is_ancestor(commit, saved) for commit in unlanded):
        return False
    repository.keep(worktree.saved_ref, f"{unlanded[0]}^{{tree}}", [*unlanded], why)
    return True


def _remove_half_made(worktree: Worktree) -> None:
    """Remove a worktree in which no job ran, and its branch if this session made it and it has no commits."""
    repository = worktree.repository
    made = worktree.admin.exists()
    worktree.remove()
    tip = repository.resolve(worktree.branch_ref) if made else None
    if tip and repository.is_ancestor(tip, repository.base_ref):
        repository.git("update-ref", "-d", worktree.branch_ref, tip)
