"""Takes a landed change back, on the latest base, with no model."""

from gridstation.base.text import listed
from gridstation.engine.outcomes import Advance, Escalate, Outcome
from gridstation.git.change import Change
from gridstation.git.changing import rebase
from gridstation.git.comparing import changed_files
from gridstation.steps.code_step import BaseBranchStep, or_wait
from gridstation.steps.facts import BUILT, CHANGE, Built
from gridstation.steps.message import commit_message
from gridstation.steps.orders import reverted_by
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import MOST_FILES_IN_A_RECEIPT

_GIVE_UP = "File the work as a bead, and drop this one with: grid bead close {bead}"


class Revert(BaseBranchStep):
    """Makes the commit that undoes a landed change."""

    reads = ()
    writes = (CHANGE, BUILT)

    def run(self, workspace: StepWorkspace) -> Outcome:
        return or_wait(lambda: _revert(workspace))


def _revert(workspace: StepWorkspace) -> Outcome:
    order, repository, worktree = workspace.session.order, workspace.repository, workspace.worktree
    reverted = reverted_by(order)
    if not (reverted and repository.resolve(reverted.base) and repository.resolve(reverted.head)):
        return Escalate("revert", "The commits of the change that it is to take back are gone.", _GIVE_UP)
    if gate := workspace.borrowed_branch():
        return gate
    tip = repository.latest_base()
    remark = workspace.save_and_reset("a person") if worktree.exists and CHANGE.of(workspace.session) else ""
    worktree.create(tip)
    message = commit_message(order, "", order.description, [], for_forge=workspace.project.delivery.uses_forge)
    tree = repository.tree_of(reverted.base)
    backwards = Change(reverted.head, repository.commit(tree, [reverted.head], message), tree)
    change = rebase(worktree, backwards, tip, repository.base)
    if change.conflicts:
        problem = f"Later changes on {repository.base_label} touch the same lines, in {listed(list(change.conflicts))}."
        worktree.force_to(tip)
        return Escalate("revert", problem, _GIVE_UP, facts=CHANGE.set(Change(tip, tip)))
    files = changed_files(repository, change.base, change.head)
    built = Built(order.description, files=files[:MOST_FILES_IN_A_RECEIPT], file_count=len(files))
    summary = f"Took back the change of {reverted.bead}. {remark}".strip()
    return Advance(summary, {"commit": change.head}, facts=CHANGE.set(change) | BUILT.set(built))
