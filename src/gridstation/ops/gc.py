"""`grid gc`: frees the folders of sessions that have ended. It deletes no ref, and no work that a ref does not hold."""

import time
from pathlib import Path

from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.base.files import stats_under
from gridstation.base.home import SESSION_PREFIX
from gridstation.engine.session import Session
from gridstation.git.working_copy import remove_tree
from gridstation.git.worktree import Worktree
from gridstation.packs.grid import Grid
from gridstation.steps.facts import CHANGE
from gridstation.steps.plans import pool


class SessionFolder(Struct, frozen=True):
    path: str
    bead: str | None
    bytes: int
    remark: str


class GcReport(Struct, frozen=True):
    freed: list[SessionFolder]
    kept: list[SessionFolder]
    checkouts: list[SessionFolder]
    """The clean checkouts that were freed too. Plans make new ones."""


def collect(grid: Grid, *, keep_days: float, dry_run: bool) -> GcReport:
    """Free the folders of sessions that ended over `keep_days` ago. With 0 days, free unused clean checkouts too."""
    ledger = grid.station.ledger
    collected = GcReport([], [], [])
    recent = {row[0] for row in ledger.ended_sessions(time.time() - keep_days * 24 * 3600)} if keep_days else set()
    for folder in sorted(grid.station.work_folder.glob(f"{SESSION_PREFIX}*")):
        session = ledger.session(folder.name)
        size = _size(folder)
        reason = "It ended lately." if folder.name in recent else _reason_to_keep(grid, session, folder)
        if reason:
            collected.kept.append(SessionFolder(str(folder), session.bead if session else None, size, reason))
        elif session:
            remark = "" if dry_run else _free(grid, session, folder)
            collected.freed.append(SessionFolder(str(folder), session.bead, size, remark))
    if keep_days:
        return collected

    def is_live(session_id: str) -> bool:
        session = ledger.session(session_id)
        return session is not None and not (session.state.ending and session.state.ending.done)

    for folder in pool.unused(grid.station.work_folder, is_live):
        collected.checkouts.append(SessionFolder(str(folder), None, _size(folder), ""))
        if not dry_run:
            pool.remove(folder, is_live)
    return collected


def _reason_to_keep(grid: Grid, session: Session | None, folder: Path) -> str | None:
    if session is None or session.substation not in grid.projects:
        return "This station does not know it, so it may hold unsaved work."
    if not (session.state.ending and session.state.ending.done):
        return "Its session is live. Closing the bead saves its work and frees it."
    worktree = _worktree(grid, session, folder)
    change = CHANGE.of(session)
    if worktree.unsavable:
        return "It holds files that git could not save. Delete it when you have what you need."
    if worktree.path.exists() and not (worktree.exists and change):
        return "It holds a worktree that git no longer knows. Delete it when you have what you need."
    if change and worktree.exists and worktree.edited_submodules(change.base):
        return "Its worktree has work inside a submodule, which git cannot save here."
    return None


def _free(grid: Grid, session: Session, folder: Path) -> str:
    """Remove the folder, after saving what its worktree holds. Return a remark that says where, if it had one."""
    worktree = _worktree(grid, session, folder)
    change = CHANGE.of(session)
    remark = ""
    if change and worktree.exists:
        worktree.save(worktree.status(), change.base, why=f"Left in the worktree of {session.bead}")
        worktree.remove()
        remark = f"What its worktree held is saved as {worktree.saved_ref}."
    with effect("session folder remove"):
        remove_tree(folder)
    return remark


def _worktree(grid: Grid, session: Session, folder: Path) -> Worktree:
    return Worktree(grid.projects[session.substation].repository, folder, session.bead)


def _size(folder: Path) -> int:
    return sum(file.st_size for file in stats_under(folder))
