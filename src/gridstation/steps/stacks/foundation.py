"""Works out the commit that a stacked change is to be built on, from the sessions beneath it."""

from gridstation.base.text import listed
from gridstation.beads.ready import EXTERNAL
from gridstation.engine.outcomes import Escalate
from gridstation.engine.session import Session
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.merging import Merged, merge
from gridstation.git.target import Foundation, UnmergedChange
from gridstation.steps.facts import CHANGE
from gridstation.steps.plans import pool
from gridstation.steps.project import Project, Projects
from gridstation.steps.pulls.model import PULL_REQUEST
from gridstation.steps.stacks import gates
from gridstation.steps.step_workspace import StepWorkspace


def foundation_for(workspace: StepWorkspace, *, with_latest_base: bool = False) -> Foundation | Escalate:
    """Return what the change is to stand on now, or a gate if the changes beneath it cannot be put together."""
    recorded, repository = workspace.target.foundation, workspace.repository
    changes = recorded.changes if workspace.context.stack.is_blocked else changes_beneath(workspace)
    if not changes:
        return Foundation()
    tip = repository.latest_base()
    lacks_base = with_latest_base and recorded.tops and not repository.is_ancestor(tip, recorded.commit)
    change = CHANGE.of(workspace.session)
    was_lifted_off = change and change.parents and recorded.tops and change.base != recorded.commit
    if not (lacks_base or was_lifted_off or is_outdated(workspace)):
        return recorded

    siblings = {}
    for sibling in _siblings_with_changes(workspace, changes):
        commit = _merge_all(workspace, sibling, changes, sibling.repository.latest_base())
        if isinstance(commit, Escalate):
            return commit
        siblings[sibling.name] = commit
    own = [lower for lower in changes if lower.substation == workspace.project.name]
    if not own:
        return Foundation(changes=changes, siblings=siblings)

    heads = repository.independent([lower.head for lower in own])
    needed = [tip] if with_latest_base else _needed_from_base(workspace, tip)
    is_held = all(any(repository.is_ancestor(commit, head) for head in heads) for commit in needed)
    merged_base = "" if is_held else tip
    commit = _merge_all(workspace, workspace.project, changes, merged_base)
    if isinstance(commit, Escalate):
        return commit
    tops = [next(lower for lower in own if lower.head == head) for head in heads]
    has_pull_request = commit == tops[0].head and tops[0].url
    return Foundation(
        commit=commit,
        root=repository.fork_point(commit, tip) or tip,
        changes=changes,
        tops=tuple(top.branch for top in tops),
        branch=tops[0].branch if has_pull_request else f"grid-base/{repository.ref_name(workspace.session.bead)}",
        merged_base=merged_base,
        siblings=siblings,
    )


def changes_beneath(workspace: StepWorkspace) -> tuple[UnmergedChange, ...]:
    return tuple(_unmerged(workspace.services.projects, session) for session in workspace.context.stack.below)


def is_outdated(workspace: StepWorkspace) -> bool:
    """Return whether something beneath the change has been changed, merged or added since it was put there."""
    recorded, repository = workspace.target.foundation, workspace.repository
    if workspace.context.stack.is_blocked:
        return False
    if recorded.changes != changes_beneath(workspace):
        return True
    return bool(recorded.merged_base) and not repository.is_ancestor(recorded.merged_base, repository.base_ref)


def merge_aside(workspace: StepWorkspace, project: Project, ours: str, theirs: str) -> Merged:
    """Merge two commits of the project in one of its clean checkouts."""
    work_folder, session = workspace.context.folder.parent, workspace.session.id
    repository = project.repository
    # The one that it holds may be another project's.
    pool.give_back(work_folder, session)
    checkout = CleanCheckout.inside(pool.take(work_folder, project.name, session), repository)
    try:
        return merge(checkout, ours, theirs, repository.base_ref)
    finally:
        pool.give_back(work_folder, session)


def _unmerged(projects: Projects, session: Session) -> UnmergedChange:
    change, pull = CHANGE.of(session), PULL_REQUEST.of(session)
    assert change, "a session that waits for review has a change"
    branch = projects[session.substation].repository.branch_of(session.bead)
    url = pull.url if pull and pull.head == change.head else ""
    return UnmergedChange(session.bead, session.substation, branch, change.head, url)


def _siblings_with_changes(workspace: StepWorkspace, changes: tuple[UnmergedChange, ...]) -> list[Project]:
    projects = (workspace.services.projects[name] for name in sorted({change.substation for change in changes}))
    return [project for project in projects if project.repository in workspace.repository.siblings.values()]


def _needed_from_base(workspace: StepWorkspace, tip: str) -> list[str]:
    """Return the commits of the base that the change must stand on: what it had before, and its closed blockers'."""
    repository, change = workspace.repository, CHANGE.of(workspace.session)
    needed = [workspace.target.root_of(change.base)] if change else []
    for bead in workspace.context.stack.done:
        if not bead.startswith(EXTERNAL):
            # Of a bead that a person closed, nobody knows which commit holds its work.
            needed.append(gates.landed_as(workspace, bead) or tip)
    # What has been taken off the base is not needed, and must not come back.
    return [commit for commit in needed if repository.resolve(commit) and repository.is_ancestor(commit, tip)]


def _merge_all(
    workspace: StepWorkspace, project: Project, changes: tuple[UnmergedChange, ...], base: str
) -> str | Escalate:
    """Return one commit that holds the project's changes and `base`, which may be empty. Or a gate for a conflict."""
    repository = project.repository
    names = {base: repository.base_label} if base else {}
    names |= {change.head: change.bead for change in changes if change.substation == project.name}
    first, *others = repository.independent(list(names))
    commit, merged_so_far = first, [names[first]]
    for other in others:
        merged = merge_aside(workspace, project, commit, other)
        if not merged.tree:
            return gates.conflict_gate(workspace, names[other], merged_so_far, merged.conflicts)
        message = f"Merge {names[other]} with {listed(merged_so_far)}\n"
        commit = repository.commit(merged.tree, [commit, other], message, to_ship=True)
        repository.git("update-ref", workspace.worktree.merged_ref, commit)
        merged_so_far.append(names[other])
    return commit
