"""The changes that wait for a person, in an order in which they can merge, each with what deserves their eye."""

import time
from contextlib import suppress
from shlex import quote

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.text import listed, one_line
from gridstation.engine import admission
from gridstation.engine.session import Session
from gridstation.engine.snapshot import StationSnapshot, observe
from gridstation.git.changing import as_left_on_branch
from gridstation.git.comparing import FileChange, changed_files, patch_between
from gridstation.git.merging import conflicts_between
from gridstation.git.repository import BaseUnavailable, Repository
from gridstation.git.worktree import Worktree
from gridstation.ops.calls import Arguments, Caller, OneBead
from gridstation.ops.morning.landed_change import as_landed
from gridstation.packs.grid import Grid
from gridstation.steps.deliveries.protocol import FRESH_SECONDS
from gridstation.steps.facts import BRANCH_HANDED_OVER, CHANGE, FOUNDATION, MERGE_ASKED_IN
from gridstation.steps.pulls.url import pull_request_url
from gridstation.steps.receipt import Receipt, receipt_so_far
from gridstation.steps.stacks.trial_merge import has_gone_stale


class WaitingChange(Struct, frozen=True):
    id: str
    title: str
    substation: str
    branch: str
    after: list[str]
    """The waiting changes that it is built on, lowest first."""
    attention: list[str]
    obstacle: str
    """Why it cannot merge as it is, or empty."""
    summary: str
    files: list[FileChange]
    round: int
    pull_request_url: str | None
    merging: bool
    """A person has asked for its merge, which is under way."""


class ChangeDiff(Struct, frozen=True):
    id: str
    base: str
    head: str
    files: list[FileChange]
    patch: str


def review(caller: Caller, _: Arguments) -> list[WaitingChange]:
    return waiting_changes(caller.grid, observe_with_latest_bases(caller.grid))


def observe_with_latest_bases(grid: Grid) -> StationSnapshot:
    """Observe the station, and fetch the base of each substation that has a change waiting."""
    snapshot = observe(grid.station, time.time())
    for name in {session.substation for session in snapshot.in_review}:
        with suppress(BaseUnavailable):  # It is then judged by the base as last seen.
            grid.projects[name].repository.latest_base(within=FRESH_SECONDS)
    return snapshot


def waiting_changes(grid: Grid, snapshot: StationSnapshot) -> list[WaitingChange]:
    """Return them oldest first, each right after those that it is built on. No remote is asked."""
    waiting = {session.bead: session for session in waiting_sessions(snapshot)}
    beneath = {bead: _beneath(snapshot, session) for bead, session in waiting.items()}
    tops = [bead for bead in waiting if not any(bead in lower for lower in beneath.values())]
    order = dict.fromkeys(bead for top in tops for bead in (*beneath[top], top) if bead in waiting)
    changes: dict[str, WaitingChange] = {}
    for bead in order:
        changes[bead] = _describe(grid, snapshot, waiting[bead], beneath[bead], changes)
    return list(changes.values())


def waiting_sessions(snapshot: StationSnapshot) -> list[Session]:
    live = (session for session in snapshot.in_review if admission.live_session(snapshot, session.bead))
    return [session for session in live if not session.state.paused and session.substation in snapshot.graphs]


def diff(caller: Caller, arguments: OneBead) -> ChangeDiff:
    """Return the bead's latest change, whether it waits, has landed or was put aside. Those beneath it are left out."""
    substation, bead = caller.grid.station.locate(arguments.id)
    session = caller.grid.station.ledger.latest_session(bead.id)
    change = CHANGE.of(session) if session else None
    repository = caller.grid.projects[substation.name].repository
    if session is None or change is None or change.is_empty:
        raise GridError(f"{bead.id} has no change.", f"See where it stands with: grid bead round {quote(bead.id)}")
    if session.state.paths_with("in_review") and BRANCH_HANDED_OVER.of(session):
        worktree = Worktree(repository, caller.grid.station.work_folder / session.id, bead.id)
        with suppress(BaseUnavailable):  # A merge would land what people have added to its branch.
            change = as_left_on_branch(worktree, change) or change
    commits: tuple[str, str] | None = change.base, change.head
    if not repository.resolve(change.head):
        commits = as_landed(repository, bead.id, change, repository.base_ref)
    if commits is None:
        find = f"git log --grep {quote(f'Refs: {bead.id}')} {quote(repository.base_label)}"
        raise GridError(f"git no longer has the commit of {bead.id}.", f"If it landed, find it with: {find}")
    patch = patch_between(repository, *commits, "--find-renames").decode(errors="replace")
    return ChangeDiff(bead.id, *commits, changed_files(repository, *commits), patch)


def attention_in(receipt: Receipt) -> list[str]:
    """Return what a person should look at, the gravest first."""
    ruled = [grade for grade in receipt.grades if grade.ruled_by]
    refuted = [grade for grade in receipt.grades if grade.is_refuted]
    remarks = [
        *(f"Changed test: {change}" for change in receipt.changed_tests),
        *(f"Ruling: {waiver.text}" for waiver in receipt.waivers),
        *(f"Ruling: {grade.ruled_by} gave {grade.lane} a {grade.grade}: {grade.rationale}" for grade in ruled),
        *(f"Refuted: {grade.lane} gave a {grade.grade}, and its own checks passed." for grade in refuted),
    ]
    proof = receipt.proof
    lists = {
        "Protected paths": receipt.protected,
        "Untested": list(map(str, receipt.untested.parts)),
        "Skipped tests": proof.skipped if proof else [],
    }
    remarks += [f"{label}: {listed(entries)}" for label, entries in lists.items() if entries]
    if receipt.flaky:
        remarks.append("Flaky: a plan failed, and then passed on the same tree.")
    if receipt.excused:
        remarks.append(f"A plan did not pass. {receipt.excused}")
    if receipt.unresolved:
        remarks.append(f"Conflicts left as they were: {receipt.unresolved}")
    return [one_line(remark, 500) for remark in remarks]


def _beneath(snapshot: StationSnapshot, session: Session) -> list[str]:
    """Return the beads whose changes it stands on. While they are being moved, its own record of them serves."""
    stack, foundation = snapshot.stack_of(session), FOUNDATION.of(session)
    if not stack.is_blocked or foundation is None:
        return [lower.bead for lower in stack.below]
    return [lower.bead for lower in foundation.changes if lower.bead in snapshot.sessions]


def _describe(
    grid: Grid, snapshot: StationSnapshot, session: Session, after: list[str], earlier: dict[str, WaitingChange]
) -> WaitingChange:
    repository = grid.projects[session.substation].repository
    receipt = receipt_so_far(session, grid.station.ledger.attempts(session.id))
    in_the_way = [bead for bead in after if bead not in earlier or earlier[bead].obstacle]
    if in_the_way:
        obstacle = f"It is built on {in_the_way[0]}, which cannot merge now."
    elif not after and (hold := snapshot.hold_by_blockers(session)):
        obstacle = hold.reason
    else:
        obstacle = _conflict(repository, session, after)
    return WaitingChange(
        id=session.bead,
        title=session.order.title,
        substation=session.substation,
        branch=repository.branch_of(session.bead),
        after=after,
        attention=[*filter(None, [obstacle]), *attention_in(receipt)],
        obstacle=obstacle,
        summary=receipt.summary,
        files=receipt.files,
        round=session.state.round,
        pull_request_url=pull_request_url(session),
        merging=MERGE_ASKED_IN.of(session) == session.state.round,
    )


def _conflict(repository: Repository, session: Session, after: list[str]) -> str:
    change, tip = CHANGE.of(session), repository.resolve(repository.base_ref)
    if not (change and tip) or tip == change.base:
        return ""
    foundation = FOUNDATION.of(session)
    landed = [lower.head for lower in foundation.changes if lower.bead not in after] if foundation else []
    # A change beneath it may be a sibling's, in another repository.
    highest = next(filter(repository.resolve, reversed(landed)), "") if after else change.base
    if paths := conflicts_between(repository, tip, change.base, change.head, highest):
        return f"It conflicts with {repository.base_label}, in {listed(list(paths))}."
    return f"It no longer passes with {repository.base_label}." if has_gone_stale(session) else ""
